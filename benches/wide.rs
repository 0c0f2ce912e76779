//! Every route, page and command, at the usual size and at ten times it.

use std::time::Duration;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    measure::{heading, monitors, ms, ping_load, timed},
    support::{
        client::Reply,
        database::{self, Backend},
        process::{Process, Ran, flowwatch},
        setup::{ADMIN, Setup},
        visitor::Visitor,
    },
};

const ROUNDS: usize = 9;

type Times = Vec<(String, Duration)>;

pub async fn run(backends: &[Backend]) {
    let mut names = vec![String::new()];
    let mut columns = Vec::new();
    for (backend, size) in backends.iter().flat_map(|backend| [(*backend, 1), (*backend, 10)]) {
        names.push(format!("{backend:?} × {size}"));
        columns.push(measure(backend, size).await);
    }
    heading(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for (row, (name, _)) in columns[0].iter().enumerate() {
        println!("| {name} | {} |", columns.iter().map(|times| ms(times[row].1)).collect::<Vec<_>>().join(" | "));
    }
}

/// A different word for each number, which no fingerprint takes for an id.
fn word(n: usize) -> String {
    n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'k')).collect()
}

fn letter(n: usize) -> Value {
    let error = format!("order {n} is {}", word(n % 50));
    json!({"workflow": format!("m{}", n % 20), "item_id": n, "error": error, "http_status": 503, "payload": {"id": n, "note": "x".repeat(300)}})
}

fn batch(range: std::ops::Range<usize>, entry: impl Fn(usize) -> Value) -> Value {
    range.map(entry).collect()
}

/// At size 1: 1,000 monitors of which a tenth have failed, 100,000 runs, 10,000 letters, 10,000 keys and 1,000 errors.
async fn measure(backend: Backend, size: usize) -> Times {
    let tables = "# no [slack]\n[webhook]\nurl = '${TARGET}'\n[[replay]]\nworkflow = 'm1'\nurl = '${TARGET}'\n\
        [[check]]\nname = 'up'\nevery = '1h'\nhttp.url = '${TARGET}'\n";
    let config = format!("{tables}{}", monitors(1000 * size, "every = '1d'"));
    let setup = Setup::new(backend, &config).await;
    let mut agent = Process::run(setup.folder.path()).await;
    let mut times = Times::new();
    let mut runs = 0;
    while runs < 100_000 * size as u64 {
        runs += ping_load(&agent.url, 1000 * size, 1).await.answered;
    }
    for n in 0..100 * size {
        agent.ping(&format!("m{}/fail", n * 10)).await;
    }
    intake(&agent, size, &mut times).await;
    if backend == Backend::Postgres {
        // As autovacuum will have, where this much has built up over time.
        database::execute(&setup.database, "VACUUM ANALYZE").await;
    }
    routes(&agent, &mut times).await;
    pages(&agent, &mut times).await;
    commands(&agent, &setup, size, &mut times).await;

    setup.configure(&format!("retention.runs = '1s'\n{config}"));
    let pruning = timed(1, async |_| {
        agent.signal(Signal::HUP);
        let left = format!("SELECT count(*) FROM (SELECT 1 FROM run LIMIT {0}) AS some_runs", 2000 * size);
        while database::count(&setup.database, &left).await == 2000 * size as i64 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    times.push(("Pruning every run".into(), pruning.await));
    agent.end(Signal::TERM).await;
    times
}

async fn intake(agent: &Process, size: usize, times: &mut Times) {
    let thousand = |round: usize| round * 1000..(round + 1) * 1000;
    let key = |n| json!({"scope": "m1", "key": format!("key {n}"), "lease": "1h", "payload": {"id": n}});
    let failure =
        |n: usize| json!({"workflow": format!("m{}", n % 200), "message": format!("order {n} is {}", word(n))});
    let run = |n| json!({"monitor": "m2", "rid": n, "total": 5, "log": "a line of the log\n".repeat(5000)});
    let cases: [(_, _, &dyn Fn(usize) -> Value); 3] =
        [("dead-letters", 10, &letter), ("keys/claim", 10, &key), ("errors", 1, &failure)];
    for (path, rounds, entry) in cases.into_iter().chain([("keys/commit", 10, &key as _)]) {
        let many =
            timed(rounds * size, async |round| agent.report(path, batch(thousand(round), entry)).await.ok()).await;
        let one = timed(101, async |n| agent.report(path, entry(1_000_000 + n)).await.ok()).await;
        times.extend([(format!("`POST /{path}`"), one), (format!("`POST /{path}`, 1,000 entries"), many)]);
    }
    times.push((
        "`POST /runs` with a 90 kB log".into(),
        timed(101, async |n| agent.report("runs", run(n)).await.ok()).await,
    ));
}

async fn routes(agent: &Process, times: &mut Times) {
    let reads = "monitors monitors?status=failed monitors?search=m999 monitors/m5 monitors/m5/runs monitors/m5/days checks \
        incidents incidents?subject=m0 alerts alerts?status=pending silences digest errors errors?workflow=m1 errors/1 \
        dead-letters dead-letters?workflow=m1&status=waiting dead-letters?status=uncertain dead-letters?error=nowhere \
        dead-letters/1 dead-letters/export";
    for path in reads.split_whitespace() {
        times.push((
            format!("`GET /{path}`"),
            timed(ROUNDS, async |_| assert_eq!(agent.call(Method::GET, path, "").await.status, 200)).await,
        ));
    }
    let writes = [
        (Method::POST, "incidents/1/ack", json!(null)),
        (Method::POST, "silences", json!({"match": ["m1*", "tag:acme"], "for": "1h"})),
        (Method::PATCH, "monitors/m7", json!({"tags": ["acme"], "expect": {"min": 1}})),
        (Method::PATCH, "errors/1", json!({"notes": "known"})),
        (Method::PATCH, "dead-letters/1", json!({"replay_payload": {}})),
    ];
    for (method, path, body) in writes {
        times.push((
            format!("`{method} /{path}`"),
            timed(ROUNDS, async |_| agent.call(method.clone(), path, &body).await.ok()).await,
        ));
    }
}

async fn pages(agent: &Process, times: &mut Times) {
    let visitor = Visitor::admin(agent).await;
    let paths = "/ /?search=m999 /monitors/m1 /checks/up /incidents /alerts /silences /errors /errors/1 /dead-letters \
        /dead-letters?status=waiting&error=nowhere /dead-letters/1 /metrics /?tag=acme /incidents/1 /incidents?search=nowhere \
        /alerts?search=nowhere /errors?search=nowhere /dead-letters?search=nowhere /dead-letters?search=%C3%BCber \
        /new-monitor /export";
    for path in paths.split_whitespace() {
        let request = || visitor.request(Method::GET, &path[1..]).bearer_auth(ADMIN);
        times.push((
            format!("Page `{path}`"),
            timed(ROUNDS, async |_| assert_eq!(Reply::of(request()).await.status, 200)).await,
        ));
    }
}

async fn commands(agent: &Process, setup: &Setup, size: usize, times: &mut Times) {
    let lines: String = (2_000_000..2_000_000 + 10_000 * size)
        .map(|n| format!("{}\n", letter(n).to_string().replace("\"m1\"", "\"m2\"")))
        .collect();
    setup.write("letters.jsonl", lines);
    let often = [
        "token admin",
        "validate",
        "status",
        "check up",
        "digest",
        "errors list",
        "dlq list",
        "dlq show 1",
        "exec m3 -- true",
    ];
    let once = ["dlq replay --workflow m1 --yes --rate 100000", "dlq export --format csv", "dlq import letters.jsonl"];
    for (line, rounds) in often.map(|line| (line, ROUNDS)).into_iter().chain(once.map(|line| (line, 1))) {
        let run = async |_| {
            Ran::of(
                flowwatch(setup.folder.path(), &line.split(' ').collect::<Vec<_>>()).env("FLOWWATCH_URL", &agent.url),
            )
            .await
            .ok()
        };
        times.push((format!("`flowwatch {line}`"), timed(rounds, run).await));
    }
}
