//! Load, timing, and what the kernel knows of a process.

use std::{
    fs,
    time::{Duration, Instant},
};

use tokio::process::Command;

use crate::support::{process::Ran, setup::INGEST};

/// A configuration's monitors, named m0, m1 and so on.
pub fn monitors(count: usize, rules: &str) -> String {
    (0..count).map(|n| format!("[[monitor]]\nname = 'm{n}'\n{rules}\n")).collect()
}

pub struct Load {
    pub answered: u64,
    pub per_second: f64,
}

/// POSTs `body` to `path` followed by a random one of `names` numbers, over 256 connections.
pub async fn load(url: &str, path: &str, body: &str, names: usize, seconds: u32) -> Load {
    let script = tempfile::NamedTempFile::new().unwrap();
    let lua = format!(
        "local all = {{}}
        function init() for n = 1, {names} do all[n] = wrk.format('POST', '{path}' .. (n - 1), nil, {body:?}) end end
        function request() return all[math.random({names})] end"
    );
    fs::write(&script, lua).unwrap();
    let mut wrk = Command::new("wrk");
    let report = Ran::of(wrk.args(["-t1", "-c256", &format!("-d{seconds}s"), url, "-s"]).arg(script.path())).await.ok();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let words: Vec<_> = report.split_whitespace().collect();
    let beside = |word: &str, offset: isize| {
        words[words.iter().position(|each| *each == word).unwrap().wrapping_add_signed(offset)]
    };
    Load { answered: beside("requests", -1).parse().unwrap(), per_second: beside("Requests/sec:", 1).parse().unwrap() }
}

pub async fn ping_load(url: &str, monitors: usize, seconds: u32) -> Load {
    load(url, &format!("/ping/{INGEST}/m"), "", monitors, seconds).await
}

/// `VmRSS` for now, or `VmHWM` for the most there has been, in MB.
pub fn memory(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.split_once(&format!("{field}:")).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
        * 1024.0
        / 1e6
}

/// The time that a process's threads have spent on a core.
pub fn processor_time(process: u32) -> Duration {
    let of_thread = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()
    };
    fs::read_dir(format!("/proc/{process}/task"))
        .unwrap()
        .flatten()
        .filter_map(of_thread)
        .map(Duration::from_nanos)
        .sum()
}

pub fn median<T: PartialOrd + Copy>(mut samples: Vec<T>) -> T {
    samples.sort_by(|a, b| a.partial_cmp(b).unwrap());
    samples[samples.len() / 2]
}

/// The median time of `rounds` calls, each of which is given its number.
pub async fn timed<T>(rounds: usize, mut work: impl AsyncFnMut(usize) -> T) -> Duration {
    let mut times = Vec::new();
    for round in 0..rounds {
        let started = Instant::now();
        work(round).await;
        times.push(started.elapsed());
    }
    median(times)
}

pub fn ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1000.0;
    format!("{ms:.*} ms", if ms < 1.0 { 2 } else { usize::from(ms < 10.0) })
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
