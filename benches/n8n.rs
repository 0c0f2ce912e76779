//! Polls of a fake n8n with 500 workflows of 20 nodes each, and 10,000 executions.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use flowwatch::{clock::Clock, domain::time::Time};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    measure::{heading, memory, ms, processor_time},
    support::{database::Backend, eventually, n8n::N8n, process::Process, setup::Setup, time},
};

async fn instance() -> N8n {
    let n8n = N8n::start().await;
    let step = |n| json!({"name": format!("Step {n}"), "type": "n8n-nodes-base.code", "parameters": {"jsCode": "x".repeat(500)}});
    for n in 0..500 {
        let rule = json!({"rule": {"interval": [{"triggerAtHour": n % 24, "triggerAtMinute": n % 60}]}});
        let trigger = json!({"name": "Daily", "type": "n8n-nodes-base.scheduleTrigger", "parameters": rule});
        n8n.publish(&format!("w{n}"), &format!("Flow {n}"), &(1..20).map(step).chain([trigger]).collect::<Vec<_>>());
    }
    list(&n8n, 1..=10_000);
    n8n
}

fn list(n8n: &N8n, ids: std::ops::RangeInclusive<u64>) {
    for id in ids {
        n8n.list(id, &format!("w{}", id % 500), "trigger", if id % 97 == 0 { "error" } else { "success" }, "09:00");
        let mut data = n8n.data();
        let now = json!(Clock::system().now());
        let execution = data.executions.get_mut(&id).unwrap();
        execution["startedAt"] = now.clone();
        execution["stoppedAt"] = now;
    }
}

pub async fn run(backends: &[Backend]) {
    heading(&["Poll", "Requests", "Time, with the fake's", "flowwatch's processor time", "Peak memory"]);
    for backend in backends {
        let n8n = instance().await;
        let began = Arc::new(Mutex::new(None::<Time>));
        let first_request = began.clone();
        n8n.data().meddle = Some(Box::new(move |_, _| {
            first_request.lock().unwrap().get_or_insert_with(|| Clock::system().now());
            None
        }));
        let setup = Setup::new(*backend, &n8n.config("").replace("'1m'", "'1d'")).await;
        let mut agent = Process::run(setup.folder.path()).await;
        let mut requests = 0;
        let mut spent = Duration::ZERO;
        let mut ended = None;
        for (poll, new) in [("The first", 0), ("Idle", 0), ("10,000 new executions, 1% failed", 10_000)] {
            if ended.is_some() {
                list(&n8n, 10_001..=10_000 + new);
                // A reload polls at once.
                agent.signal(Signal::HUP);
            }
            let checked =
                async || agent.get("checks/prod").await["checked_at"].as_str().map(time).filter(|at| Some(*at) > ended);
            let end = eventually("the poll", checked).await;
            assert_eq!(agent.get("checks/prod").await["value"], 500);
            let took = end - began.lock().unwrap().take().unwrap();
            let made = n8n.requests(requests).len();
            let used = processor_time(agent.id()) - spent;
            let peak = memory(agent.id(), "VmHWM");
            println!("| {poll} ({backend:?}) | {made} | {} | {} | {peak:.0} MB |", ms(took.duration()), ms(used));
            requests += made;
            spent += used;
            ended = Some(end);
        }
        agent.end(Signal::TERM).await;
    }
}
