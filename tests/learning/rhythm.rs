//! The rhythm rule, on streams that are made from a seed.

use flowwatch::domain::{
    learning::{backtest::Backtest, calendar::Calendar},
    time::{Span, Time, Zone},
};

use super::streams::{at_random, first_day, shop};
use crate::support::{span, time};

fn backtest(times: Vec<Time>) -> Backtest {
    Backtest::of(times, Calendar::without_holidays(&Zone::UTC))
}

fn deadline_after(times: Vec<Time>) -> Time {
    backtest(times).runs.last().unwrap().deadline_at.unwrap()
}

fn every(interval: &str, days: i64) -> Vec<Time> {
    let step = span(interval);
    (0..Span::days(days).0 / step.0).map(|number| first_day() + step * number).collect()
}

#[test]
fn healthy_streams_seldom_raise_an_alarm() {
    let rates: [fn(i64, i64) -> f64; 5] = [
        shop,
        |_, _| 1.0,
        |_, _| 0.1,
        |_, _| 0.04,
        |weekday, hour| if weekday < 5 && hour / 8 == 1 { 0.4 } else { 0.0 },
    ];
    let alarms: Vec<_> =
        (1..).zip(rates).map(|(seed, rate)| backtest(at_random(seed, 365, rate)).incidents.len()).collect();
    assert!(alarms.iter().sum::<usize>() <= rates.len(), "over one a stream a year: {alarms:?}");
}

#[test]
fn a_shop_that_stops_in_the_morning_is_noticed_that_day_and_sunday_costs_nothing() {
    let until = |end: &str| at_random(1, 40, shop).into_iter().filter(|at| *at < time(end)).collect();
    let tuesday = deadline_after(until("2027-02-02T10:00Z"));
    assert!((time("2027-02-02T11:00Z")..time("2027-02-02T14:00Z")).contains(&tuesday), "{tuesday}");
    // Saturday's silence runs over Sunday, and Monday may be a day off.
    let saturday = deadline_after(until("2027-02-07"));
    assert!((time("2027-02-09T09:00Z")..time("2027-02-09T14:00Z")).contains(&saturday), "{saturday}");
}

#[test]
fn runs_like_clockwork_are_missed_soon() {
    for (interval, least, most) in [("1m", "30m", "31m"), ("1h", "2h", "4h"), ("1d", "2d", "3d 1h")] {
        let times = every(interval, 15);
        let wait = deadline_after(times.clone()) - *times.last().unwrap();
        assert!((span(least)..=span(most)).contains(&wait), "every {interval}: {wait}");
        assert_eq!(backtest(times).incidents.len(), 0, "every {interval}");
    }
}

#[test]
fn it_learns_for_seven_days_and_a_deadline_rests_only_on_earlier_runs() {
    let times = at_random(2, 30, shop);
    let whole = backtest(times.clone());
    for run in &whole.runs {
        assert_eq!(run.deadline_at.is_some(), run.at - times[0] >= Span::days(7), "{}", run.at);
    }
    let half = backtest(times[..times.len() / 2].to_vec());
    assert!(half.runs.iter().zip(&whole.runs).all(|(short, long)| short.deadline_at == long.deadline_at));
}

#[test]
fn an_outage_does_not_blunt_the_rule() {
    let mut times = every("1h", 40);
    times.retain(|at| !(time("2027-01-20")..time("2027-02-05")).contains(at));
    assert_eq!(backtest(times.clone()).incidents.len(), 1);
    assert!(deadline_after(times.clone()) - *times.last().unwrap() < span("10h"));
}

#[test]
fn work_that_comes_once_a_month_is_not_quiet_in_between() {
    let month_end = |day: i64| day % 30 < 3;
    let mut times = at_random(3, 365, |_, _| 1.0);
    times.retain(|at| month_end((*at - first_day()).0 / Span::days(1).0));
    assert_eq!(backtest(times).incidents.len(), 0);
}

#[test]
fn the_week_follows_the_wall_clock_across_clock_changes() {
    let berlin: Zone = "Europe/Berlin".parse().unwrap();
    let mut times = every("20m", 320);
    times.retain(|at| (8..18).contains(&berlin.local(*at).hour()));
    assert_eq!(Backtest::of(times.clone(), Calendar::without_holidays(&berlin)).incidents.len(), 0);
    assert!(!backtest(times).incidents.is_empty(), "in UTC, the hour that moves should show");
}
