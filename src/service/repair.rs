//! Mending what will not pass by itself, and telling people: rows that cannot be read, and a file that was deleted.

use super::{App, Error, Result, incidents, ledger::Ledger};
use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        incident::Trouble,
        subject::Type,
        text,
    },
    store::{self, incidents::Status, page::Window, set_aside::SetAside},
};

/// How many times one piece of work is tried. Each try can meet another damaged column.
const TRIES: usize = 4;
const WHAT_FOLLOWS: &str = "Each is kept in the table set_aside, and the rest of its row is still used. A monitor that has \
    lost its schedule gets it again from the configuration, from n8n, or from its next ping that names one.";

/// Does `work`. Whatever it or any request before it has found damaged is mended first, and then it is tried again.
pub(super) async fn around<T, F: Future<Output = Result<T>>>(app: &App, work: impl Fn() -> F) -> Result<T> {
    let mut tries = 0;
    loop {
        mend(app).await?;
        tries += 1;
        match work().await {
            Err(Error::Damaged(_)) if tries < TRIES => {}
            outcome => return outcome,
        }
    }
}

/// Mends whatever has been found damaged.
pub(super) async fn mend(app: &App) -> Result<()> {
    put_file_back(app).await?;
    set_aside_unreadable(app).await
}

async fn put_file_back(app: &App) -> Result<()> {
    if !app.store.faults.take_removed() || !app.store.put_file_back().await? {
        return Ok(());
    }
    let title = "flowwatch's database file was deleted, and has been put back";
    tracing::error!("{title}");
    let advice = "Nothing is lost. Find out what deleted it. To start afresh, stop flowwatch first.";
    let notice = Alert::new(Event::Notice, AlertKind::Database, title, app.clock.now()).section("", [advice]);
    incidents::announce(app, notice).await
}

async fn set_aside_unreadable(app: &App) -> Result<()> {
    let columns = app.store.faults.take_unreadable_columns();
    if columns.is_empty() {
        return Ok(());
    }
    let mut ledger = Ledger::begin(app).await?;
    let now = ledger.now;
    let values = ledger.tx.set_aside_unreadable(&columns, now).await?;
    if values.is_empty() {
        return Ok(());
    }
    let mut lines = Vec::new();
    for value in &values {
        let whose = carry_on_without(&mut ledger, value).await?;
        let cause = ledger.config.masker.head(&value.cause, 200);
        lines.push(format!("{whose}, column {}: {cause}", value.column));
    }
    let title = format!("flowwatch could not read {}", text::plural(values.len(), "stored value"));
    tracing::error!("{title}: {}", lines[0]);
    let notice = Alert::new(Event::Notice, AlertKind::Database, title, now)
        .section("", text::first_of(lines, 20, values.len()))
        .section("", [WHAT_FOLLOWS]);
    ledger.post(ledger.config.clone().routes.top(), notice);
    ledger.commit().await?;
    app.health.note_repaired();
    Ok(())
}

/// Has a subject watched again after part of its row was lost. Gives words for whose value it was.
async fn carry_on_without(ledger: &mut Ledger<'_>, value: &SetAside) -> Result<String> {
    let Some(id) = value.key.parse().ok().filter(|_| value.table == "subject") else {
        return Ok(format!("{} {}", value.table, value.key));
    };
    let slot = ledger.by_id(id).await?;
    let now = ledger.now;
    let subject = ledger[slot].slug.parse().ok();
    let filter = store::incidents::Filter { subject, status: Some(Status::Open), ..Default::default() };
    let open =
        ledger.tx.incidents(&filter, &Window::first(10)).await?.items.into_iter().find(|open| open.subject_id == id);
    let subject = &mut ledger[slot];
    let is_due = subject.state.monitor.due_at.is_some();
    if subject.of_type == Type::Monitor && is_due != subject.rules.schedule.next(now).is_some() {
        subject.state.monitor.reschedule(&subject.rules, now);
    }
    // People are still owed the recovery from an incident that the list has and the row has lost.
    if let Some(open) = open.filter(|_| subject.state.incident.is_none()) {
        subject.open(open.id, Trouble::new(open.kind, "it to be well", open.detail), open.opened_at);
        subject.state.told.status.heard_of(open.kind, now);
    }
    Ok(subject.name.clone())
}

/// Keeps the node unwell for as long as a write that found no room would still find none.
pub(super) async fn check_room(app: &App) {
    // Whatever a probe fails with, the database's last word on room stands.
    app.store.probe_room().await.ok();
    app.health.set_no_room(app.store.faults.no_room());
}
