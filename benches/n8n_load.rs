//! What an idle watch of 200 workflows costs a real n8n, and how soon a failure is in Slack. All settings are defaults.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    lab::{Lab, hook, versioned},
    measure::{heading, ms, processor_time},
    support::{database::Backend, eventually, process::Process, setup::Setup},
};

const WORKFLOWS: usize = 200;
/// The list of workflows is read twice in this time.
const WATCHED_FOR: Duration = Duration::from_secs(240);

/// About 13 kB of nodes, as the average public template has.
fn nodes(number: usize, random: &mut fastrand::Rng) -> Vec<Value> {
    let mut word = || String::from_iter(std::iter::repeat_with(|| random.lowercase()).take(6));
    let mut step = |index| {
        let code: Vec<_> = (0..12).map(|_| format!("item.json.{} = $json.{} ?? '';", word(), word())).collect();
        versioned(&format!("Step {index}"), "code", 2.0, json!({"jsCode": code.join("\n")}))
    };
    [hook(&format!("flow-{number}"))].into_iter().chain((0..20).map(&mut step)).collect()
}

/// The processor time that n8n uses and the bytes that it writes, in each 30 s.
async fn cost(process: u32) -> (Duration, f64) {
    let written = || {
        let io = std::fs::read_to_string(format!("/proc/{process}/io")).unwrap();
        io.split_once("wchar:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    let time_before = processor_time(process);
    let written_before = written();
    tokio::time::sleep(WATCHED_FOR).await;
    let share = 30.0 / WATCHED_FOR.as_secs_f64();
    ((processor_time(process) - time_before).mul_f64(share), (written() - written_before) * share)
}

pub async fn run() {
    let lab = Lab::start(25794).await;
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..WORKFLOWS {
        lab.publish_line(&format!("Flow {number}"), &nodes(number, &mut random), json!({})).await;
    }
    let words = ["one", "two", "three", "four", "five"];
    for word in words {
        let fail = versioned("Check", "stopAndError", 1.0, json!({"errorMessage": format!("trial {word}")}));
        lab.publish_line(word, &[hook(word), fail], json!({})).await;
    }
    let process = std::fs::read_to_string(lab.folder().join("pid")).unwrap().trim().parse().unwrap();
    let setup =
        Setup::new(Backend::Sqlite, &format!("[[n8n]]\nurl = '{}'\napi_key = '{}'", lab.client.url, lab.key)).await;
    let mut agent = Process::run(setup.folder.path()).await;
    setup.slack.wait_for(1).await;

    let mut slowest = Duration::ZERO;
    for (index, word) in (0..).zip(words) {
        // Each failure comes at another point between two polls.
        tokio::time::sleep(Duration::from_secs(index * 2)).await;
        let failed_at = Instant::now();
        lab.hook(word, &json!({})).await;
        let is_told = |text: &String| text.contains(&format!("trial {word}"));
        eventually("the alert", async || setup.slack.texts().into_iter().find(is_told)).await;
        slowest = slowest.max(failed_at.elapsed());
    }
    heading(&["A real n8n, each 30 s", "Its processor time", "It writes"]);
    let (time, bytes) = cost(process).await;
    println!("| Watched | {} | {:.0} kB |", ms(time), bytes / 1000.0);
    agent.end(Signal::TERM).await;
    let (time, bytes) = cost(process).await;
    println!("| By itself | {} | {:.0} kB |", ms(time), bytes / 1000.0);
    println!("\nThe slowest of {} failures was in Slack after {:.1} s.", words.len(), slowest.as_secs_f64());
}
