//! The past that the demo's learning monitors start with, since nobody would wait a week for them to learn it.

use crate::domain::{
    learning::runs::Ended,
    time::{Span, Time},
};

const DAYS: i64 = 21;

/// Runs at random, up to `until`. They are frequent in the eight hours before this time of day and the four after.
fn runs(until: Time, now: Time, count: impl Fn() -> Option<i64>) -> Vec<Ended> {
    let minutes = (1..DAYS * 24 * 60).rev().filter(|ago| {
        let hours_ago = ago / 60 % 24;
        let an_hour = if (8..20).contains(&hours_ago) { 0.3 } else { 8.0 };
        fastrand::f64() < an_hour / 60.0
    });
    let times = minutes.map(|ago| now - Span::mins(ago)).filter(|at| *at < until).chain([until]);
    times.map(|at| Ended { count: count(), ..Ended::at(at) }).collect()
}

/// By the monitor's slug. The webhook's sender stopped six hours ago, and the import is still well.
pub fn histories(now: Time) -> [(String, Vec<Ended>); 2] {
    [
        ("new-leads-webhook".into(), runs(now - Span::hours(6), now, || None)),
        ("contact-import".into(), runs(now - Span::mins(1), now, || Some(fastrand::i64(180..220)))),
    ]
}
