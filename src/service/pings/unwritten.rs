//! Pings that have come and are not on disk: refused, or still waiting. No job is called late over one.
//!
//! They are remembered here, and noted on their monitors as soon as the database allows. No deadline is judged until
//! then. A refused run is not stored, since its sender was told to send it again, unless it is a failure and no
//! other run follows it.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Group, MAX_SELF_REGISTERED, overtaken::LoneEnds};
use crate::{
    domain::{
        name::Name,
        run::{Report, Signal},
        subject::Origin,
        text,
        time::{Span, Time},
    },
    service::{App, Result, ledger::Ledger},
};

/// How long the sender of a refused failure has to send it again, before it is recorded without its letters.
const TIME_TO_RESEND: Span = Span::secs(15);
/// How much of a refused failure's log is kept, in bytes.
const KEPT_LOG: usize = 1000;
/// Notes that a healthy database has refused this often never will be written, and must not stop the watch.
const MAX_TRIES: u32 = 30;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    UnderWay,
    Refused,
    /// A refused failure that has been noted, and is recorded at this time.
    RecordAt(Time),
}

struct Note {
    report: Report,
    fate: Fate,
    tries: u32,
}

/// By the monitor's slug, and whether the report shows a failure. So a later start does not hide a failure.
type Notes = HashMap<(String, bool), Note>;

#[derive(Default)]
pub struct Unwritten(Mutex<Notes>);

impl Unwritten {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.notes().is_empty()
    }

    pub fn refused(&self, monitor: &Name, report: &Report) {
        let mut notes = self.notes();
        if report.signal == Signal::Log || notes.len() >= 2 * MAX_SELF_REGISTERED as usize {
            return;
        }
        if matches!(report.signal, Signal::End(_)) {
            notes.remove(&(monitor.slug().into(), !report.shows_failure()));
        }
        let report = Report { log: text::tail(&report.log, KEPT_LOG).into(), ..report.clone() };
        notes.insert((monitor.slug().into(), report.shows_failure()), Note { report, fate: Fate::Refused, tries: 0 });
    }

    pub fn under_way(&self, monitor: &Name, report: &Report) {
        let note = Note { report: report.clone(), fate: Fate::UnderWay, tries: 0 };
        self.notes().entry((monitor.slug().into(), false)).or_insert(note);
    }
}

/// Writes the notes that are due. Those that cannot be written are kept.
pub async fn write(app: &App, unwritten: &Unwritten) -> Result<()> {
    let now = app.clock.now();
    let is_waiting = |note: &Note| matches!(note.fate, Fate::RecordAt(at) if (at - TIME_TO_RESEND..at).contains(&now));
    let due: Notes = unwritten.notes().extract_if(|_, note| !is_waiting(note)).collect();
    if due.is_empty() {
        return Ok(());
    }
    let written = note_on_monitors(app, &due).await;
    let is_healthy = app.health.status().is_healthy();
    let mut notes = unwritten.notes();
    for (key, mut note) in due {
        if written.is_err() {
            note.tries += u32::from(is_healthy);
        } else if note.fate == Fate::Refused && note.report.shows_failure() {
            note.fate = Fate::RecordAt(app.clock.now() + TIME_TO_RESEND);
        } else {
            continue;
        }
        if note.tries < MAX_TRIES {
            notes.entry(key).or_insert(note);
        }
    }
    written
}

async fn note_on_monitors(app: &App, notes: &Notes) -> Result<()> {
    let reports: Vec<_> = notes.iter().map(|((slug, _), note)| (slug.as_str(), &note.report)).collect();
    let mut lone_ends = LoneEnds::default();
    let mut group = Group::read(Ledger::begin(app).await?, &reports, &mut lone_ends).await?;
    let now = group.ledger.now;
    for ((slug, _), Note { report, fate, .. }) in notes {
        let Some(slot) = group.monitors[slug.as_str()] else { continue };
        let subject = &mut group.ledger[slot];
        let has_run_since = subject.state.monitor.last_run_at >= Some(report.at);
        // Polls judge n8n's workflows.
        if has_run_since || !subject.is_watched() || subject.origin == Origin::N8n {
            continue;
        }
        match fate {
            Fate::UnderWay => subject.state.monitor.await_report(now),
            Fate::Refused => subject.state.monitor.excuse_refused(&subject.rules, report, now),
            Fate::RecordAt(_) if group.is_repeat(slot, report) => {}
            Fate::RecordAt(_) => group.report(slot, report).await?,
        }
    }
    group.commit().await
}
