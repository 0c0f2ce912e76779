//! Reading a dead letter, as it is reported or imported.

use std::str::FromStr;

use crate::{
    domain::{
        counts::Count,
        error::Cause,
        fingerprint,
        json::{Json, word},
        letter::{Filing, Past, Payload, Source, Status},
        name::Name,
        secret::Masker,
        time::{Time, Zone},
    },
    n8n::failure::{self, Given},
    service::filing::Owner,
};

/// The longest item id, key or path, in bytes.
pub const MAX_ID: usize = 1024;

/// A member read through `FromStr`. An error names it.
pub fn parsed<T: FromStr<Err: std::fmt::Display>>(name: &str, member: Option<Json>) -> Result<Option<T>, String> {
    word(member).map(|text| text.parse().map_err(|why| format!("{name}: {why}"))).transpose()
}

/// A member that identifies something: text or a number, within the limit.
pub fn identifier(name: &str, member: Option<Json>) -> Result<Option<String>, String> {
    match word(member) {
        None if member.is_some_and(|member| member.scalar().is_none()) => {
            Err(format!("{name}: must be text or a number"))
        }
        Some(text) if text.len() > MAX_ID => Err(format!("{name}: at most {MAX_ID} bytes")),
        text => Ok(text),
    }
}

fn time(name: &str, member: Option<Json>) -> Result<Option<Time>, String> {
    let read = |text: String| {
        Time::read(&text, &Zone::UTC).ok_or_else(|| format!("{name}: must be a time such as 2027-01-02T08:00:00Z"))
    };
    word(member).map(read).transpose()
}

fn payload(member: Option<Json>) -> Option<Payload> {
    member.map(|json| Payload::new(json.raw()))
}

/// Reads all that can be read of an entry, and gives the first thing that could not be.
pub fn leniently(entry: Json, masker: &Masker) -> (Filing, Option<String>) {
    let names = [
        "item_id",
        "id",
        "payload",
        "original_data",
        "node",
        "error",
        "http_status",
        "path",
        "urgent",
        "first_failed_at",
    ];
    let [item_id, id, sent, original_data, node, error, http_status, path, urgent, first_failed_at] =
        entry.members(names);
    let given = Given { node: word(node), message: None, http_status: word(http_status) };
    let cause = failure::cause(if entry.is_object() { error } else { Some(entry) }, given, masker);
    let item_id = identifier("item_id", item_id.or(id));
    let path = identifier("path", path);
    let urgent = parsed::<bool>("urgent", urgent);
    let first_failed_at = time("first_failed_at", first_failed_at);
    let fault = [item_id.as_ref().err(), path.as_ref().err(), urgent.as_ref().err(), first_failed_at.as_ref().err()];
    let fault = fault.into_iter().flatten().next().cloned();
    let filing = Filing {
        path: path.unwrap_or_default(),
        urgent: urgent == Ok(Some(true)),
        first_failed_at: first_failed_at.unwrap_or_default(),
        ..Filing::new(item_id.unwrap_or_default(), payload(sent.or(original_data)), cause)
    };
    (filing, fault)
}

/// An entry of `POST /dead-letters`, whose workflow is `by_default` if it names none.
pub fn reported(entry: Json, by_default: Option<&Name>, masker: &Masker) -> Result<(Owner, Filing), String> {
    let [workflow, letter] = entry.members(["workflow", "letter"]);
    // n8n's `$workflow` is an object.
    let workflow = parsed("workflow", workflow.and_then(|workflow| workflow.get("name")).or(workflow))?;
    let owner =
        parsed("letter", letter)?.map(Owner::Letter).or_else(|| workflow.or(by_default.cloned()).map(Owner::Workflow));
    match leniently(entry, masker) {
        (_, Some(fault)) => Err(fault),
        (filing, None) => Ok((owner.ok_or("workflow is missing")?, filing)),
    }
}

/// An entry of an import, which is also a line of an export.
pub fn imported(entry: Json, by_default: Option<&Name>, masker: &Masker) -> Result<(Owner, Filing), String> {
    let (owner, mut filing) = reported(entry, by_default, masker)?;
    let [item_id, status, retry_count, last_attempted_at, replay_payload, assignee, notes, class] = entry.members([
        "item_id",
        "status",
        "retry_count",
        "last_attempted_at",
        "replay_payload",
        "owner",
        "notes",
        "class",
    ]);
    // In an export, which always has `item_id`, `id` is the letter's own.
    if item_id.is_none() && entry.has("item_id") {
        filing.item_id = None;
    }
    let [last_node, last_error, last_class, last_http_status, number] =
        entry.members(["last_node", "last_error", "last_class", "last_http_status", "number"]);
    let last_class = parsed("last_class", last_class)?;
    let last_failure = last_error.map(|error| {
        let given = Given { node: word(last_node), message: None, http_status: word(last_http_status) };
        let cause = failure::cause(Some(error), given, masker);
        Cause { class: last_class.unwrap_or(cause.class), ..cause }
    });
    let retries = word(retry_count).map_or(Some(0), |count| Count::read(&count).number());
    filing.place = Some(fingerprint::of_json(entry.raw()));
    filing.cause.class = parsed("class", class)?.unwrap_or(filing.cause.class);
    filing.source = Source::Import(Box::new(Past {
        status: parsed("status", status)?.unwrap_or(Status::Waiting),
        retry_count: retries.ok_or("retry_count: must be a whole number")?,
        last_attempted_at: time("last_attempted_at", last_attempted_at)?,
        replay_payload: payload(replay_payload),
        owner: word(assignee),
        notes: masker.mask(&word(notes).unwrap_or_default()),
        last_failure,
        number: word(number).and_then(|number| number.parse().ok()),
    }));
    Ok((owner, filing))
}
