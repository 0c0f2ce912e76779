//! The JSON inside rows is part of the format: what was written can be read, and keeps its meaning.

use fastrand::Rng;
use flowwatch::{
    domain::{
        alert::Alert,
        check,
        counts::Counts,
        delivery::Pace,
        downtime::Downtime,
        fingerprint,
        layers::{Defaults, Layers},
        learning::{nodes::NodesPast, runs::RunsPast, sampling::Sampled},
        letter,
        monitor::Gap,
        name::Patterns,
        polled::publishing::Versions,
        rules::Rules,
        run::{Outcome, Report, Signal},
        schedule::Schedule,
        subject::{State, Subject, Type},
        time::{Span, Time, Zone},
    },
    n8n::memory::Memory,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::assert_says_as_much;

fn rewritten<T: Serialize + DeserializeOwned>(stored: &Value) -> Value {
    json!(serde_json::from_value::<T>(stored.clone()).unwrap_or_else(|why| panic!("{why} in {stored}")))
}

/// A member that is renamed, dropped or given another form fails this. Add new members to the file, and change none.
#[test]
fn a_value_of_each_stored_type_with_every_member_is_kept_whole() {
    let snapshots: Value = serde_json::from_str(include_str!("stored.json")).unwrap();
    for (name, stored) in snapshots.as_object().unwrap() {
        let rewrite = match name.split(' ').next().unwrap() {
            "Alert" => rewritten::<Alert>,
            "Counts" => rewritten::<Counts>,
            "Defaults" => rewritten::<Defaults>,
            "Downtime" => rewritten::<Downtime>,
            "Layers" => rewritten::<Layers>,
            "Execution" => rewritten::<letter::Execution>,
            "Memory" => rewritten::<Memory>,
            "NodesPast" => rewritten::<NodesPast>,
            "RunsPast" => rewritten::<RunsPast>,
            "Sampled" => rewritten::<Sampled>,
            "Pace" => rewritten::<Pace>,
            "Patterns" => rewritten::<Patterns>,
            "Rules" => rewritten::<Rules>,
            "State" => rewritten::<State>,
            "Versions" => rewritten::<Versions>,
            other => panic!("no stored type is named {other}"),
        };
        assert_says_as_much(&rewrite(stored), stored, name);
    }
}

/// Rows are found by these, so another result would file a letter twice.
#[test]
fn fingerprints_are_as_they_were_released() {
    assert_eq!(fingerprint::of_json("{ \"total\": 1.5, \"city\": \"Zürich\" }"), "Pg8zBZzxRmh0MCbTxefriAJA");
    assert_eq!(letter::item_key("order 7"), "item D8ifiuGTlLSN69Y1O7mtM5Pz");
}

/// Anything from a millisecond to far past the year 9999.
fn any_size(random: &mut Rng) -> i64 {
    let bits = random.u32(1..56);
    random.i64(1..1 << bits)
}

#[test]
fn whatever_is_written_can_be_read() {
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let name = "job".parse().unwrap();
        let mut subject = Subject::new(1, Type::Monitor, &name);
        for _ in 0..8 {
            let span = Span(any_size(random));
            let now = Time(any_size(random) * random.choice([1, 1, -1]).unwrap());
            let Subject { rules, state, .. } = &mut subject;
            match random.u8(..6) {
                0 => {
                    let schedule = Schedule::Any(vec![Schedule::Every(span), Schedule::Within(span)]);
                    let rules = Rules { schedule, grace: Some(span), max_runtime: Some(span), ..Rules::default() };
                    subject.take_rules(rules, now);
                }
                1 => state.monitor.start(Some("\0\"\u{10ffff}"), now),
                2 => drop(state.monitor.end(rules, &Report::new(Signal::Log, now), Outcome::Success, None)),
                3 => drop(subject.excuse(Gap { from: now - span, to: now }, now)),
                4 => drop(subject.look(now, &Zone::UTC)),
                _ => state.check.value = check::Value::Number(random.choice([f64::NAN, f64::MAX, -0.5]).unwrap()),
            }
            assert_eq!(serde_json::from_value::<Rules>(json!(subject.rules)).unwrap(), subject.rules, "seed {seed}");
            rewritten::<State>(&json!(subject.state));
        }
    }
}
