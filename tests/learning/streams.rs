//! Seeded streams of events, and the random numbers behind them.

use fastrand::Rng;
use flowwatch::domain::time::{Span, Time};

use crate::support::time;

/// A Monday.
pub fn first_day() -> Time {
    time("2027-01-04")
}

/// Events that come at random for `days`. `an_hour` gives their rate on a weekday (0 is Monday) at an hour, in UTC.
pub fn at_random(seed: u64, days: i64, an_hour: impl Fn(i64, i64) -> f64) -> Vec<Time> {
    let mut rng = Rng::with_seed(seed);
    let mut times = Vec::new();
    for hour in 0..days * 24 {
        let rate = an_hour(hour / 24 % 7, hour % 24);
        let mut into_hour = 0.0;
        loop {
            into_hour -= (1.0 - rng.f64()).ln() / rate;
            if into_hour >= 1.0 || rate == 0.0 {
                break;
            }
            times.push(first_day() + Span::hours(hour) + Span((into_hour * 3.6e6) as i64));
        }
    }
    times
}

/// Open from 9 to 17, and closed on Sundays.
pub fn shop(weekday: i64, hour: i64) -> f64 {
    if weekday < 6 && (9..17).contains(&hour) { 6.0 } else { 0.0 }
}

/// A factor around 1 with a long tail: the logarithm is normal, with the deviation `spread`.
pub fn scatter(rng: &mut Rng, spread: f64) -> f64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    (normal * spread).exp()
}
