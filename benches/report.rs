//! The monthly report on 1,000 monitors that have a year of figures.

use flowwatch::{clock::Clock, domain::report::Month, domain::time::Zone};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    measure::{heading, monitors, ms, timed},
    support::{
        database::{self, Backend},
        process::Process,
        setup::Setup,
    },
};

pub async fn run(backends: &[Backend]) {
    heading(&["Report on 1,000 monitors", "JSON", "CSV", "HTML", "JSON, as one client's"]);
    for backend in backends {
        let clients = "[[client]]\nname = 'all'\nmatch = 'm*'\n";
        let setup = Setup::new(*backend, &format!("{clients}{}", monitors(1000, "every = '1d'"))).await;
        let mut agent = Process::run(setup.folder.path()).await;
        fill(&agent, &setup).await;
        if *backend == Backend::Postgres {
            database::execute(&setup.database, "VACUUM ANALYZE").await;
        }
        let report = agent.get("reports/last?client=all").await;
        assert!(report["monitors"].as_array().unwrap().len() == 1000 && report["totals"]["runs"].as_i64() > Some(0));
        let mut times = Vec::new();
        for query in ["", "format=csv", "format=html", "client=all"] {
            let path = format!("reports/last?{query}");
            times.push(ms(timed(9, async |_| assert_eq!(agent.call(Method::GET, &path, "").await.status, 200)).await));
        }
        println!("| {backend:?} | {} |", times.join(" | "));
        agent.end(Signal::TERM).await;
    }
}

/// Figures for each monitor on each day of twelve months, 100 open incidents and 10,000 dead letters.
async fn fill(agent: &Process, setup: &Setup) {
    let months =
        std::iter::successors(Some(Month::of(Clock::system().now(), &Zone::UTC)), |month| Some(month.previous()));
    let mut months: Vec<_> = months.skip(1).take(12).collect();
    months.reverse();
    for day in months.into_iter().flat_map(Month::days) {
        let columns = "day, subject_id, runs, failed, items";
        let sql = format!("INSERT INTO report_day ({columns}) SELECT {}, id, 288, id % 3, 5000 FROM subject", day.0);
        database::execute(&setup.database, &sql).await;
    }
    for n in 0..100 {
        agent.ping(&format!("m{}/fail", n * 10)).await;
    }
    for round in 0..10 {
        let letter = |n| json!({"workflow": format!("m{}", n % 200), "item_id": round * 1000 + n});
        agent.report("dead-letters", (0..1000).map(letter).collect::<Value>()).await.ok();
    }
}
