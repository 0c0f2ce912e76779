//! A simulated year of healthy workflows, in which `empty`, `fields`, `slow` and `surge` must stay silent, and
//! faults that are planted in copies of them, which they must tell.
//!
//! `FLOWWATCH_TEST_YEARS=20 cargo test --test all a_year -- --nocapture` prints the manual's figures.

use std::collections::BTreeMap;

use fastrand::Rng;
use flowwatch::domain::{
    incident::{Kind, Verdict},
    learning::{
        calendar::Calendar,
        fields::Shape,
        nodes::{NodesPast, Outline, Reader, Step},
        runs::{Ended, RunsPast},
        sampling::{Fetched, Sampled},
        workflow::WorkflowRun,
    },
    subject::{Origin, Subject, Type},
    time::{Span, Time, Zone},
};

use super::streams::{at_random, first_day, scatter};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Steady,
    FewItems,
    OftenEmpty,
    EmptyAtWeekends,
    RareBranch,
    MonthEndPeak,
    Growing,
    AiCalls,
    Renamed,
}
use Habit::*;

const HABITS: [Habit; 9] =
    [Steady, FewItems, OftenEmpty, EmptyAtWeekends, RareBranch, MonthEndPeak, Growing, AiCalls, Renamed];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    SourceEmpty,
    FilterDropsAll,
    FieldRenamed,
    TwelveTimesSlower,
    Loop,
    TenTimesTheTokens,
}

/// A workflow of Source, Filter and Write, in a zone with clock changes, and all that is learned of it.
#[derive(Clone)]
struct Simulated {
    habit: Habit,
    rng: Rng,
    zone: Zone,
    subject: Subject,
    sampled: Sampled,
    past: RunsPast,
    nodes_past: NodesPast,
}

impl Simulated {
    fn new(habit: Habit, seed: u64) -> Simulated {
        let mut subject = Subject::new(1, Type::Monitor, &"flow".parse().unwrap());
        subject.origin = Origin::N8n;
        // Silences are the rhythm rule's business, and are measured on real streams.
        subject.rules.may_be_silent = true;
        Simulated {
            habit,
            rng: Rng::with_seed(seed),
            zone: "Europe/Berlin".parse().unwrap(),
            subject,
            sampled: Sampled::default(),
            past: RunsPast::default(),
            nodes_past: NodesPast::default(),
        }
    }

    fn times(&self, seed: u64) -> Vec<Time> {
        let every =
            |hours: i64| (0..365 * 24 / hours).map(|number| first_day() + Span::hours(number * hours)).collect();
        match self.habit {
            RareBranch | AiCalls => at_random(seed, 365, |_, hour| if (7..19).contains(&hour) { 0.7 } else { 0.05 }),
            OftenEmpty => every(2),
            EmptyAtWeekends | MonthEndPeak => every(24),
            _ => every(6),
        }
    }

    fn items(&mut self, at: Time) -> i64 {
        let local = self.zone.local(at);
        let usual = match self.habit {
            OftenEmpty if self.rng.f64() < 0.7 => return 0,
            EmptyAtWeekends if local.weekday().to_monday_zero_offset() >= 5 => return 0,
            RareBranch | AiCalls => return 1,
            FewItems | OftenEmpty => 5.0,
            MonthEndPeak if local.day() > local.days_in_month() - 3 => 1600.0,
            Growing => 30.0 * 20_f64.powf((at - first_day()).0 as f64 / Span::days(365).0 as f64),
            _ => 200.0,
        };
        ((usual * scatter(&mut self.rng, 0.3)) as i64).max(1)
    }

    fn outline(&mut self, at: Time, fault: Option<Fault>) -> Outline {
        let items = if fault == Some(Fault::SourceEmpty) { 0 } else { self.items(at) };
        let passed = if fault == Some(Fault::FilterDropsAll) { 0 } else { items };
        let status = if fault == Some(Fault::FieldRenamed) { "task_status" } else { "status" };
        // A later node uses `note` too, which half of the items lack.
        let notes = (0..items.min(8)).filter(|_| self.rng.bool()).count() as i64 * (items / 8).max(1);
        let fields = [("id", items), (status, items), ("note", notes)].into_iter().filter(|(_, filled)| *filled > 0);
        let fields: BTreeMap<_, _> = fields.map(|(name, filled)| (name.to_owned(), filled)).collect();
        let spread = if self.habit == AiCalls { 0.7 } else { 0.25 };
        let slower = if fault == Some(Fault::TwelveTimesSlower) { 12.0 } else { 1.0 };
        let took = Span(((2500.0 + 10.0 * items as f64) * scatter(&mut self.rng, spread) * slower) as i64);
        let edition = if self.habit == Renamed { self.zone.local(at).month() } else { 0 };
        let step = |key: &str, gave: Option<i64>| Step {
            key: key.into(),
            name: format!("{key} {edition}"),
            gave: gave.map(|items| Shape { items, ..Shape::default() }),
            ..Step::default()
        };
        let mut steps = vec![
            Step { gave: Some(Shape { items, fields }), took, later: vec![0], ..step("Source", None) },
            step("Filter", (items > 0).then_some(passed)),
            step("Write", (passed > 0).then_some(passed)),
        ];
        if self.habit == RareBranch {
            let refunds = i64::from(self.rng.f64() < 0.03);
            steps.push(Step { is_branch: true, ..step("Is refund", (passed > 0).then_some(refunds)) });
        }
        let more_tokens = if fault == Some(Fault::TenTimesTheTokens) { 10.0 } else { 1.0 };
        let tokens = if self.habit == AiCalls { 2000.0 * scatter(&mut self.rng, 0.8) * more_tokens } else { 0.0 };
        let writer =
            Reader { name: "Write".into(), words: ["id", "status", "note"].map(String::from).into(), inputs: vec![0] };
        Outline { steps, readers: vec![writer], tokens: tokens as i64, worked: took }
    }

    /// Takes one run as a poll does. Gives the kind of incident that opens, if one does.
    fn run(&mut self, at: Time, fault: Option<Fault>) -> Option<Kind> {
        let outline = self.outline(at, fault);
        let calendar = Calendar::without_holidays(&self.zone);
        let ended = Ended { took: Some(outline.worked), ..Ended::at(at) };
        let run = WorkflowRun { execution_id: Some(at.0 as u64), ended, can_wait: false };
        let fetched = Fetched::from([(at.0 as u64, Some(outline))]);
        let subject = &mut self.subject;
        subject.begin_visit(&mut self.sampled, &[run], at);
        while subject.learn_from_data(&mut self.sampled, &fetched, calendar) {
            self.sampled.nodes.relearn(&mut self.nodes_past, calendar);
        }
        subject.learn_from(run.with(&fetched, &self.sampled), calendar);
        if subject.needs_relearning(at) {
            subject.relearn(&mut self.past, at, calendar);
        }
        subject.end_visit(&mut self.sampled, at, calendar);
        match subject.review(at, calendar) {
            Verdict::Unwell(trouble) if subject.open_kind().is_none() => drop(subject.open(1, trouble, at)),
            verdict => return subject.revise(verdict, at).and(None),
        }
        subject.open_kind()
    }

    /// Plants a fault before the `coming` runs. Says whether it is told as soon as the manual states, if it applies.
    fn is_told(&self, fault: Fault, coming: &[Time]) -> Option<bool> {
        let mut copy = self.clone();
        let is_workday = |at: &Time| self.zone.local(*at).weekday().to_monday_zero_offset() < 5;
        let coming = coming.iter().copied().filter(|at| self.habit != EmptyAtWeekends || is_workday(at));
        let mut coming = coming.peekable();
        let from = *coming.peek()?;
        let has_many_items = !matches!(self.habit, FewItems | RareBranch | AiCalls);
        let (kind, runs): (_, Vec<_>) = match (fault, self.habit) {
            // Its runs with items are a rhythm, which states no number of runs.
            (Fault::SourceEmpty, OftenEmpty) => {
                (Kind::Empty, coming.take_while(|at| *at - from < Span::days(5)).collect())
            }
            // These need runs in which the source has items, which are few.
            (Fault::FilterDropsAll | Fault::FieldRenamed, OftenEmpty) => return None,
            (Fault::SourceEmpty | Fault::FilterDropsAll, _) => {
                (Kind::Empty, coming.take(if has_many_items { 1 } else { 2 }).collect())
            }
            (Fault::FieldRenamed, _) => (Kind::Fields, coming.take(2).collect()),
            (Fault::TwelveTimesSlower, _) => (Kind::Slow, coming.take(3).collect()),
            (Fault::Loop, _) => (Kind::Surge, (0..150).map(|number| from + Span::secs(5) * number).collect()),
            (Fault::TenTimesTheTokens, AiCalls) => {
                (Kind::Surge, coming.take_while(|at| *at - from < Span::days(2)).collect())
            }
            (Fault::TenTimesTheTokens, _) => return None,
        };
        Some(runs.into_iter().find_map(|at| copy.run(at, Some(fault))) == Some(kind))
    }
}

#[test]
fn a_year_of_healthy_workflows_is_silent_and_planted_faults_are_told() {
    use Fault::*;
    let years = std::env::var("FLOWWATCH_TEST_YEARS").map_or(1, |years| years.parse().unwrap());
    let mut alarms = Vec::new();
    let mut outcomes = BTreeMap::<Fault, Vec<bool>>::new();
    for (seed, habit) in (1..).zip(HABITS.repeat(years)) {
        let mut workflow = Simulated::new(habit, seed);
        let times = workflow.times(seed);
        let mut plant_at = first_day() + Span::days(10);
        for (index, at) in times.iter().enumerate() {
            if *at >= plant_at && workflow.subject.open_kind().is_none() {
                plant_at = plant_at + Span::days(37);
                for fault in [SourceEmpty, FilterDropsAll, FieldRenamed, TwelveTimesSlower, Loop, TenTimesTheTokens] {
                    outcomes.entry(fault).or_default().extend(workflow.is_told(fault, &times[index..]));
                }
            }
            alarms.extend(workflow.run(*at, None).map(|kind| format!("{habit:?} ({seed}) {kind} at {at}")));
        }
    }
    println!("{} false alarms in {} workflow years: {alarms:#?}", alarms.len(), HABITS.len() * years);
    let told = |outcomes: &[bool]| outcomes.iter().filter(|told| **told).count();
    for (fault, outcomes) in &outcomes {
        println!("{fault:?}: {} of {} told in time", told(outcomes), outcomes.len());
    }
    let all = outcomes.into_values().collect::<Vec<_>>().concat();
    assert!(alarms.len() <= HABITS.len() * years);
    assert!(told(&all) * 100 >= all.len() * 95, "{} of {}", told(&all), all.len());
}
