//! Many monitors going late at one instant.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use flowwatch::{
    clock::Clock,
    domain::time::{Span, Time, Zone},
};
use tokio::time::sleep;

use crate::{
    measure::{heading, monitors, ms},
    support::{database::Backend, fake::Answer, process::Process, setup::Setup},
};

pub async fn run(backends: &[Backend]) {
    heading(&["", "Late at once", "The last reaches a webhook after", "Slowest ping meanwhile"]);
    for (backend, count) in backends.iter().flat_map(|backend| [(*backend, 1000), (*backend, 100_000)]) {
        let clock = Clock::system();
        let slot = Time(clock.now().0 / 1000 * 1000) + Span::secs(if count > 1000 { 20 } else { 3 });
        let rules = format!("cron = '{}'\ngrace = '0s'", Zone::UTC.local(slot).strftime("%S %M %H * * *"));
        let config = format!(
            "# no [slack]\n[webhook]\nurl = '${{TARGET}}'\n[[monitor]]\nname = 'well'\n{}",
            monitors(count, &rules)
        );
        let setup = Setup::new(backend, &config).await;
        let told = Arc::new(Mutex::new((0, slot)));
        let tally = told.clone();
        setup.target.behave(move |seen| {
            let mut tally = tally.lock().unwrap();
            *tally = (tally.0 + seen.body.matches(r#""kind":"late""#).count(), Clock::system().now());
            Answer::new(200, "")
        });
        let agent = Process::run(setup.folder.path()).await;
        assert!(clock.now() < slot, "the agent was not ready before the slot");
        sleep((slot - clock.now()).duration()).await;
        let mut slowest = Duration::ZERO;
        while told.lock().unwrap().0 < count {
            assert!(clock.now() - slot < Span::mins(2), "not every alert came");
            let started = Instant::now();
            agent.ping("well").await;
            slowest = slowest.max(started.elapsed());
            sleep(Duration::from_millis(20)).await;
        }
        println!("| {backend:?} | {count} | {} | {} |", ms((told.lock().unwrap().1 - slot).duration()), ms(slowest));
    }
}
