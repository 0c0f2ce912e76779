//! What learning costs: the rate of pings with it and without, the agent at rest, and a backtest.

use std::time::{Duration, Instant};

use flowwatch::{
    clock::Clock,
    domain::{learning::runs::Ended, time::Span},
    service::presence,
};
use tokio::time::sleep;

use crate::{
    measure::{heading, median, memory, monitors, ms, ping_load, processor_time},
    support::{
        database::Backend,
        process::{Process, Ran, flowwatch},
        setup::Setup,
        world::World,
    },
};

const MONITORS: usize = 10_000;
const ROUNDS: usize = 5;

/// An agent whose monitors have these `rules`, and eight weeks of hourly runs if they are to have a history.
async fn agent(rules: &str, has_history: bool) -> (Process, Setup) {
    let now = Clock::system().now();
    let world = World::start_at(Setup::new(Backend::Sqlite, &monitors(MONITORS, rules)).await, now).await;
    if has_history {
        let hourly = (0..8 * 7 * 24).map(|hours| now - Span::hours(hours));
        // One very busy hour keeps the load from being told as a surge.
        let mut times: Vec<_> = hourly.chain([now - Span::days(20); 300]).collect();
        times.sort_unstable();
        let runs: Vec<_> = times.into_iter().map(Ended::at).collect();
        for monitor in 0..MONITORS {
            world.app.give_history(&format!("m{monitor}"), &runs).await.unwrap();
        }
    }
    presence::leave(&world.app).await.unwrap();
    world.app.store.close().await;
    let World { setup, .. } = world;
    (Process::run(setup.folder.path()).await, setup)
}

pub async fn run() {
    let agents = [
        ("Scheduled, `learn = false`", agent("every = '1d'\nlearn = false", false).await),
        ("Scheduled, with 8 weeks of history", agent("every = '1d'", true).await),
        ("Event-driven, `learn = false`", agent("learn = false", false).await),
        ("Event-driven, with 8 weeks of history", agent("", true).await),
    ];
    sleep(Duration::from_secs(3)).await;
    let idle = Duration::from_secs(30);
    let before = agents.each_ref().map(|(_, (agent, _))| processor_time(agent.id()));
    sleep(idle).await;
    let mut at_rest = Vec::new();
    for ((_, (agent, _)), before) in agents.iter().zip(before) {
        let busy = processor_time(agent.id()).saturating_sub(before).div_duration_f64(idle);
        at_rest.push(format!("{:.0} MB | {:.2}%", memory(agent.id(), "VmRSS"), busy * 100.0));
    }
    // The rounds take turns, so that a busy moment of the machine's falls on all alike.
    let mut rates = vec![Vec::new(); agents.len()];
    for _ in 0..ROUNDS {
        for ((_, (agent, _)), rates) in agents.iter().zip(&mut rates) {
            rates.push(ping_load(&agent.url, MONITORS, 5).await.per_second);
        }
    }
    heading(&["10,000 monitors", "Pings a second", "Idle memory", "Idle processor"]);
    for (((name, _), rates), at_rest) in agents.iter().zip(rates).zip(at_rest) {
        println!("| {name} | {:.0} | {at_rest} |", median(rates));
    }
    backtests(&agents[0].1.1).await;
}

async fn backtests(setup: &Setup) {
    heading(&["A backtest of a million rows, over", "Time"]);
    for years in [1, 10] {
        let mut rng = fastrand::Rng::with_seed(1);
        let now = Clock::system().now();
        let rows: String =
            (0..1_000_000).map(|_| format!("{}\n", now - Span(rng.i64(0..Span::days(365 * years).0)))).collect();
        setup.write("runs.csv", format!("at\n{rows}"));
        let started = Instant::now();
        Ran::of(&mut flowwatch(setup.folder.path(), &["backtest", "runs.csv", "--json"])).await.ok();
        println!("| {} | {} |", flowwatch::domain::text::plural(years, "year"), ms(started.elapsed()));
    }
}
