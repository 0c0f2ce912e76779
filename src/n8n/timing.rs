//! When a workflow's Schedule Trigger, Cron and Interval nodes make it run.

use serde_json::Value;

use super::{cron, node::Node};
use crate::domain::{
    cron::Cron,
    schedule::Schedule,
    text,
    time::{Span, Zone},
};

/// The longest timer that Node.js has.
const MAX_TIMER: Span = Span(i32::MAX as i64);

/// All of a workflow's rules together.
#[derive(Clone, Debug, Default)]
pub struct Triggers {
    calendars: Vec<Cron>,
    /// The least of the longest gaps of the rules that follow no calendar.
    within: Option<Span>,
    /// n8n picks the second, so a run can come most of a minute after its slot.
    pub picks_second: bool,
    has_expression: bool,
    /// Why n8n is not expected to start one of them, or to go on after one run. Its schedulers differ in this.
    pub invalid: Option<String>,
    /// One of them could not be read at all.
    has_unreadable: bool,
    /// The names of its triggers, if every one is disabled.
    all_disabled: Option<String>,
    /// The longest time between two polls of its polling triggers.
    pub poll_gap: Option<Span>,
    /// How many rules and other triggers there are whose runs n8n lists alike.
    pub sources: usize,
}

enum Rule {
    /// A cron line, and whether n8n picks its second.
    Calendar(Cron, bool),
    Within(Span),
}

enum Flaw {
    Expression,
    /// With what the rule means to a scheduler that does run it, if that is known.
    Invalid(String, Option<Rule>),
}

type Read<T> = Result<T, Flaw>;

impl Triggers {
    pub(super) fn of(nodes: &[Node]) -> Triggers {
        let mut triggers = Triggers::default();
        for node in nodes.iter().filter(|node| !node.disabled) {
            let rules = rules_of(node);
            let fires_by_itself = node.is_trigger() && node.has_no_webhook();
            triggers.sources += rules.len().max(usize::from(fires_by_itself));
            triggers.poll_gap = triggers.poll_gap.max(poll_gap(node));
            for rule in rules {
                match rule {
                    Ok(rule) => triggers.add(rule),
                    Err(Flaw::Expression) => triggers.has_expression = true,
                    Err(Flaw::Invalid(why, meaning)) => {
                        triggers.invalid = Some(format!("the node \"{}\" {why}", node.name));
                        match meaning {
                            Some(rule) => triggers.add(rule),
                            None => triggers.has_unreadable |= node.is_timer(),
                        }
                    }
                }
            }
        }
        let all: Vec<_> = nodes.iter().filter(|node| node.is_trigger()).collect();
        if all.iter().all(|node| node.disabled) {
            triggers.all_disabled = all.iter().map(|node| format!("\"{}\"", node.name)).reduce(|a, b| a + ", " + &b);
        }
        triggers
    }

    fn add(&mut self, rule: Rule) {
        match rule {
            Rule::Calendar(cron, picks_second) => {
                self.picks_second |= picks_second;
                if !self.calendars.contains(&cron) {
                    self.calendars.push(cron);
                }
            }
            Rule::Within(gap) => self.within = Some(self.within.map_or(gap, |other| other.min(gap))),
        }
    }

    /// Why nothing can start the workflow, if all its triggers are disabled.
    pub fn none_enabled(&self) -> Option<String> {
        self.all_disabled.as_ref().map(|names| format!("it has no enabled trigger (disabled: {names})"))
    }

    /// Why the workflow is not expected to run although it is active.
    pub fn flaw(&self) -> Option<String> {
        self.none_enabled().or_else(|| self.invalid.clone())
    }

    pub fn is_event_driven(&self) -> bool {
        self.calendars.is_empty() && self.within.is_none() && !self.has_expression && !self.has_unreadable
    }

    /// The schedule in the workflow's `zone`, or why there is one that cannot be known.
    pub fn schedule(&self, zone: Option<&Zone>) -> Result<Schedule, &'static str> {
        let mut parts = Vec::new();
        let mut within = self.within;
        match zone {
            Some(zone) => parts.extend(self.calendars.iter().map(|cron| Schedule::Cron(cron.clone(), zone.clone()))),
            None => within = within.into_iter().chain(cron::longest_gap(&self.calendars)).min(),
        }
        parts.extend(within.map(Schedule::Within));
        match parts.len() {
            0 if self.has_expression => Err("its schedule is an expression; give its [[monitor]] every or cron"),
            0 if self.has_unreadable => Err("its schedule cannot be read; give its [[monitor]] every or cron"),
            0 if !self.calendars.is_empty() => Err("its time zone is not known; set timezone in [[n8n]]"),
            0 | 1 => Ok(parts.pop().unwrap_or_default()),
            _ => Ok(Schedule::Any(parts)),
        }
    }
}

fn rules_of(node: &Node) -> Vec<Read<Rule>> {
    let raw = node.parameters.as_str();
    if !node.is_timer() && !raw.contains("\"pollTimes\"") {
        return Vec::new();
    }
    let parameters: Value = serde_json::from_str(raw).unwrap_or_default();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let rules: Vec<_> = match node.kind() {
        "scheduleTrigger" => {
            let list = &parameters["rule"]["interval"];
            let checks_ranges = node.type_version >= Some(1.3);
            let list = if list.is_null() { vec![Value::Null] } else { items(list) };
            list.iter().map(|rule| schedule_rule(Fields(rule), checks_ranges)).collect()
        }
        "cron" => items(&parameters["triggerTimes"]["item"]).iter().map(|item| cron_item(Fields(item))).collect(),
        "interval" => vec![interval(Fields(&parameters))],
        // A poll that finds nothing leaves no execution, so its times say nothing, unless n8n refuses them.
        _ => {
            return items(&parameters["pollTimes"]["item"])
                .iter()
                .filter_map(|item| refused_poll(Fields(item)))
                .collect();
        }
    };
    if rules.is_empty() { vec![Err(Flaw::Invalid("has no rule, so it never runs".into(), None))] } else { rules }
}

/// A rule's fields. One that has its default value is left out, and a number may be text.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a Value);

fn literal(value: &Value) -> Read<String> {
    match value.as_str() {
        Some(text) if text.starts_with('=') && text.contains("{{") => Err(Flaw::Expression),
        Some(text) => Ok(text.strip_prefix('=').unwrap_or(text).trim().into()),
        None => Ok(value.to_string()),
    }
}

impl Fields<'_> {
    fn text(self, key: &str, default: &str) -> Read<String> {
        if self.0[key].is_null() { Ok(default.into()) } else { literal(&self.0[key]) }
    }

    /// What n8n makes of anything but a whole number is not known.
    fn number(self, key: &str, default: u16) -> Read<i64> {
        self.text(key, &default.to_string())?.parse::<i32>().map(i64::from).map_err(|_| Flaw::Expression)
    }

    /// An interval, of which newer nodes allow at most `most`.
    fn step(self, key: &str, default: u16, most: Option<i64>) -> Read<i64> {
        match self.number(key, default)? {
            n if n < 1 || most.is_some_and(|most| n > most) => {
                Err(Flaw::Invalid(format!("has {key} {n}, which is out of range, so n8n cannot start it"), None))
            }
            n => Ok(n),
        }
    }
}

fn line(expression: &str) -> Read<Cron> {
    let refused = || format!("has the cron expression \"{}\", which n8n cannot start", text::cut(expression, 100));
    cron::read(expression)
        .ok_or_else(|| Flaw::Invalid(refused(), expression.parse().ok().map(|cron| Rule::Calendar(cron, false))))
}

fn to_the_minute(expression: String) -> Read<Rule> {
    Ok(Rule::Calendar(line(&expression)?, true))
}

/// A gap of this many hours, and one more for a clock change.
fn within_hours(hours: i64) -> Read<Rule> {
    Ok(Rule::Within(Span::hours(hours + 1)))
}

/// Where n8n counts from the last run and not by the calendar, only the longest gap is known.
fn schedule_rule(rule: Fields, checks_ranges: bool) -> Read<Rule> {
    let step = |key, default, most| rule.step(key, default, checks_ranges.then_some(most));
    let minute = || rule.number("triggerAtMinute", 0);
    let time = || Ok(format!("{} {}", minute()?, rule.number("triggerAtHour", 0)?));
    match rule.text("field", "days")?.as_str() {
        "cronExpression" => Ok(Rule::Calendar(line(&rule.text("expression", "")?)?, false)),
        "seconds" => match step("secondsInterval", 30, 59)? {
            n @ ..60 => Ok(Rule::Calendar(line(&format!("*/{n} * * * * *"))?, false)),
            _ => Ok(Rule::Calendar(line("* * * * *")?, false)),
        },
        "minutes" => match step("minutesInterval", 5, 59)? {
            n @ ..60 if 60 % n == 0 => to_the_minute(format!("*/{n} * * * *")),
            n => Ok(Rule::Within(Span::mins(n))),
        },
        "hours" => match step("hoursInterval", 1, 23)? {
            1 => to_the_minute(format!("{} * * * *", minute()?)),
            n @ ..23 => within_hours(n),
            // It can lose a day when the clocks go forward.
            23 => within_hours(23 + 24),
            n => {
                let why = format!("runs every {n} hours, which n8n 2's older scheduler does only once; use days");
                Err(Flaw::Invalid(why, within_hours(n).ok()))
            }
        },
        "days" => match step("daysInterval", 1, 31)? {
            1 => to_the_minute(format!("{} * * *", time()?)),
            // The end of a leap year adds a day, as a year of 53 weeks adds a week.
            n => within_hours((n + 1) * 24),
        },
        "weeks" => match rule.step("weeksInterval", 1, None)? {
            1 => to_the_minute(format!("{} * * {}", time()?, weekdays(&rule.0["triggerAtDay"])?)),
            n => within_hours((n + 1) * 7 * 24),
        },
        "months" => match (rule.step("monthsInterval", 1, None)?, rule.number("triggerAtDayOfMonth", 1)?) {
            (1, day) => to_the_minute(format!("{} {day} * *", time()?)),
            (n, day) if 12 % n == 0 => {
                cron::longest_gap(&[line(&format!("0 0 {day} */{n} *"))?]).map(Rule::Within).ok_or(Flaw::Expression)
            }
            // A month that lacks the day is skipped.
            (n, day) => within_hours((n + i64::from(day > 28)) * 31 * 24),
        },
        _ => Err(Flaw::Expression),
    }
}

fn weekdays(days: &Value) -> Read<String> {
    match days {
        Value::Null => Ok("0".into()),
        Value::Array(days) if days.is_empty() => Ok("*".into()),
        Value::Array(days) => Ok(days.iter().map(literal).collect::<Read<Vec<_>>>()?.join(",")),
        _ => Err(Flaw::Expression),
    }
}

/// An item of the older Cron node.
fn cron_item(item: Fields) -> Read<Rule> {
    let minute = || item.number("minute", 0);
    let time = || Ok(format!("{} {}", minute()?, item.number("hour", 14)?));
    match item.text("mode", "everyDay")?.as_str() {
        "everyMinute" => to_the_minute("* * * * *".into()),
        "everyHour" => to_the_minute(format!("{} * * * *", minute()?)),
        "everyDay" => to_the_minute(format!("{} * * *", time()?)),
        "everyWeek" => to_the_minute(format!("{} * * {}", time()?, item.number("weekday", 1)?)),
        "everyMonth" => to_the_minute(format!("{} {} * *", time()?, item.number("dayOfMonth", 1)?)),
        "everyX" => match (item.step("value", 2, None)?, item.text("unit", "hours")?.as_str()) {
            (n @ ..60, "minutes") => to_the_minute(format!("*/{n} * * * *")),
            (_, "minutes") => to_the_minute("0 * * * *".into()),
            // Its minute is drawn anew at each restart.
            (n, _) => within_hours(n.min(24) + 1),
        },
        "custom" => Ok(Rule::Calendar(line(&item.text("cronExpression", "* * * * * *")?)?, false)),
        _ => Err(Flaw::Expression),
    }
}

fn refused_poll(item: Fields) -> Option<Read<Rule>> {
    match cron_item(item) {
        Ok(Rule::Calendar(cron, _)) if cron.spacing() < Span::mins(1) => {
            Some(Err(Flaw::Invalid("polls more often than once a minute, which n8n refuses".into(), None)))
        }
        Err(Flaw::Invalid(why, _)) => Some(Err(Flaw::Invalid(why, None))),
        _ => None,
    }
}

/// The longest time between two polls, for a node that names its times.
fn poll_gap(node: &Node) -> Option<Span> {
    if !node.parameters.contains("\"pollTimes\"") {
        return None;
    }
    let parameters: Value = serde_json::from_str(&node.parameters).ok()?;
    let gap = |item| match cron_item(Fields(item)).ok()? {
        Rule::Calendar(cron, _) => cron::longest_gap(&[cron]),
        Rule::Within(gap) => Some(gap),
    };
    parameters["pollTimes"]["item"].as_array()?.iter().filter_map(gap).min()
}

/// The older Interval node is a timer that each restart resets, so one gap can be almost two intervals.
fn interval(node: Fields) -> Read<Rule> {
    let unit = match node.text("unit", "seconds")?.as_str() {
        "hours" => Span::hours(1),
        "minutes" => Span::mins(1),
        _ => Span::secs(1),
    };
    Ok(Rule::Within(unit * node.step("interval", 1, Some(MAX_TIMER.0 / unit.0))? * 2))
}
