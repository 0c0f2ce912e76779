//! What the rhythm rule would have said of a history.

use serde::Serialize;

use super::{
    calendar::Calendar,
    figures::quantile,
    runs::{Ended, Runs, RunsPast},
};
use crate::domain::time::{Span, Time};

#[derive(Debug, Default, Serialize)]
pub struct Backtest {
    pub runs: Vec<Judged>,
    pub incidents: Vec<Silence>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Judged {
    pub at: Time,
    /// When the silence after this run would have been told. Absent while it was learning.
    pub deadline_at: Option<Time>,
}

/// A silence that would have been told.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Silence {
    #[serde(skip)]
    pub last_run_at: Time,
    pub opened_at: Time,
    pub resolved_at: Time,
}

impl Backtest {
    /// Replays runs, given in any order, through the rule that the agent uses.
    pub fn of(mut times: Vec<Time>, calendar: Calendar) -> Backtest {
        times.sort_unstable();
        let mut runs = Runs::default();
        let mut past = RunsPast::default();
        let mut backtest = Backtest::default();
        for at in times {
            if let Some(&Judged { at: last_run_at, deadline_at: Some(opened_at) }) = backtest.runs.last()
                && opened_at < at
            {
                backtest.incidents.push(Silence { last_run_at, opened_at, resolved_at: at });
            }
            runs.replay(Ended::at(at), &mut past, true, calendar);
            backtest.runs.push(Judged { at, deadline_at: runs.stream.deadline_at() });
        }
        backtest
    }

    /// Had the runs stopped at some point, how long after the first lost one that is told, in this share of the cases.
    pub fn noticed_within(&self, share: f64) -> Option<Span> {
        let waits = self.runs.windows(2).filter_map(|pair| Some((pair[0].deadline_at? - pair[1].at).0.max(0)));
        quantile(waits, share).map(Span)
    }
}
