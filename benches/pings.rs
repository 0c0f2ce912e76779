//! Pings under load beside Pushgateway, and the agent at rest.

use std::{
    fs::File,
    io::Write,
    time::{Duration, Instant},
};

use tokio::{net::TcpStream, process::Command, time::sleep};

use crate::{
    measure::{heading, load, median, memory, monitors, ms, ping_load, processor_time, timed},
    support::{database::Backend, eventually, process::Process, setup::Setup},
};

const ROUNDS: usize = 3;
const SECONDS: u32 = 8;

/// The rounds of each take turns, so that a busy moment of the machine's falls on all alike.
pub async fn rates(backends: &[Backend]) {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let options = [
        format!("--web.listen-address={address}"),
        "--persistence.file=".into(),
        "--push.disable-consistency-check".into(),
    ];
    let gateway = Process::spawn(Command::new("prometheus-pushgateway").args(options));
    eventually("Pushgateway", async || TcpStream::connect(address).await.ok()).await;
    let mut agents = Vec::new();
    for (backend, count) in backends.iter().flat_map(|backend| [(*backend, 1000), (*backend, 100_000)]) {
        let setup = Setup::new(backend, &monitors(count, "every = '1h'")).await;
        agents.push((
            format!("flowwatch, {backend:?}"),
            count,
            Process::run(setup.folder.path()).await,
            Vec::new(),
            setup,
        ));
    }
    let mut gateway_rates = Vec::new();
    for _ in 0..ROUNDS {
        gateway_rates
            .push(load(&format!("http://{address}"), "/metrics/job/m", "up 1\n", 1000, SECONDS).await.per_second);
        for (_, count, agent, rates, _) in &mut agents {
            rates.push(ping_load(&agent.url, *count, SECONDS).await.per_second);
        }
    }
    heading(&["", "Monitors", "Pings a second", "Of Pushgateway's", "Peak memory"]);
    let base = median(gateway_rates);
    let row = |name: &str, count: usize, rate: f64, process: &Process| {
        println!(
            "| {name} | {count} | {rate:.0} | {:.0}% | {:.0} MB |",
            rate / base * 100.0,
            memory(process.id(), "VmHWM")
        );
    };
    row("Pushgateway, in memory", 1000, base, &gateway);
    for (name, count, agent, rates, _) in agents {
        row(&name, count, median(rates), &agent);
    }
}

pub async fn at_rest() {
    heading(&["Monitors", "First start", "Restart", "Idle memory", "Idle processor", "A lone ping", "One sync"]);
    for count in [1000, 100_000] {
        let setup = Setup::new(Backend::Sqlite, &monitors(count, "every = '1h'")).await;
        let mut starts = Vec::new();
        let agent = loop {
            let started = Instant::now();
            let mut agent = Process::run(setup.folder.path()).await;
            starts.push(started.elapsed());
            if starts.len() == 4 {
                break agent;
            }
            agent.end(rustix::process::Signal::TERM).await;
        };
        sleep(Duration::from_secs(3)).await;
        let before = processor_time(agent.id());
        let idle = Duration::from_secs(30);
        sleep(idle).await;
        let busy = processor_time(agent.id()).saturating_sub(before).div_duration_f64(idle);
        let resident = memory(agent.id(), "VmRSS");
        let ping = timed(1001, async |n| agent.ping(&format!("m{}", n % count)).await).await;
        let mut file = File::create(setup.path("sync")).unwrap();
        // What a lone ping's commit does to the write-ahead log.
        let sync = timed(1001, async |_| file.write_all(&[1; 8192]).and_then(|()| file.sync_all()).unwrap()).await;
        let first = ms(starts.remove(0));
        let restart = ms(median(starts));
        println!(
            "| {count} | {first} | {restart} | {resident:.0} MB | {:.2}% | {} | {} |",
            busy * 100.0,
            ms(ping),
            ms(sync)
        );
    }
}
