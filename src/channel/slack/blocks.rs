//! Slack's messages, in Block Kit. Users' text goes in `plain_text`, where nothing is markup. A field with a time is
//! the exception, and only if it has no character that could be markup.

use serde_json::{Value, json};

use super::Mention;
use crate::{
    channel::{
        Message,
        message::{fit, verbatim, without_mentions},
    },
    domain::{
        alert::{Alert, Field, Link, replace_times},
        delivery::thread::{Note, View},
        time::Time,
    },
};

/// A button that opens an address also reports its click. An app that does not listen makes Slack show a warning.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Links {
    Buttons,
    Text,
}

/// The request for a message that will not change.
pub(super) fn of_message(message: &Message, mention: Option<&Mention>, links: Links) -> Value {
    let mention = mention.filter(|_| message.in_full().any(|alert| alert.urgent));
    let mut blocks = top(&message.title(), mention);
    match message.single() {
        Some(alert) => blocks.extend(in_detail(alert, Vec::new(), links)),
        None => blocks.extend(in_brief(message)),
    }
    request(&message.plain(3700, escape, link), mention, blocks)
}

/// The request for a message as it now stands, with these buttons.
pub(super) fn of_view(view: &View, mention: Option<&Mention>, buttons: Vec<Value>, links: Links) -> Value {
    let alert = &view.alert;
    let mention = mention.filter(|_| alert.urgent);
    let mut blocks = top(&view.headline(), mention);
    blocks.extend(view.notes.iter().map(|note| note_block(note, alert)));
    blocks.extend(in_detail(alert, buttons, links));
    let mut lines = vec![view.headline()];
    lines.extend(view.notes.iter().map(note_line));
    lines.push(alert.detail());
    let text = fit(&without_mentions(lines.join("\n").trim_end()), 2700, escape);
    let links: String = alert.links.iter().map(|each| format!("\n{}", link(each))).collect();
    request(&if links.len() <= 1000 { text + &links } else { text }, mention, blocks)
}

/// `text` is what a notification shows, and all that is left if the blocks are refused.
fn request(text: &str, mention: Option<&Mention>, blocks: Vec<Value>) -> Value {
    let text = mention.map_or_else(|| text.into(), |Mention(who)| format!("{who} {text}"));
    json!({"text": text, "blocks": blocks, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

pub(super) fn without_blocks(request: &Value) -> Value {
    let mut request = request.clone();
    request.as_object_mut().map(|members| members.remove("blocks"));
    request
}

pub(super) fn escaped(text: &str) -> String {
    fit(text, usize::MAX, escape)
}

fn escape(c: char, out: &mut String) {
    match c {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        c => out.push(c),
    }
}

fn link(link: &Link) -> String {
    format!("<{}|{}>", escaped(&link.url.as_str().replace('|', "%7C")), escaped(&link.label_with_host()))
}

pub(super) fn plain_text(text: &str, max: usize) -> Value {
    json!({"type": "plain_text", "text": fit(text, max, verbatim), "emoji": false})
}

fn markup(text: &str) -> Value {
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

fn section(text: &str, max: usize) -> Value {
    json!({"type": "section", "text": plain_text(text, max)})
}

fn context(elements: Vec<Value>) -> Option<Value> {
    (!elements.is_empty()).then(|| json!({"type": "context", "elements": elements}))
}

/// A time that Slack shows in each reader's own zone.
fn local_time(time: Time, alert: &Alert) -> String {
    format!("<!date^{}^{{date_short_pretty}} {{time_secs}}|{}>", time.0 / 1000, alert.zone.show(time))
}

/// The field as markup, if it has times to show in the reader's zone.
fn with_local_times(field: &Field, alert: &Alert) -> Option<String> {
    let text = escaped(&format!("{}: {}", field.label, field.value));
    let local = replace_times(&text, &alert.zone, |time| local_time(time, alert));
    (field.has_own_times() && local != text).then_some(local)
}

/// A message has one zone, so either all its times are the reader's or none is.
fn has_local_times(alert: &Alert) -> bool {
    let is_safe = |field: &Field| {
        let rest = replace_times(&field.value, &alert.zone, |_| String::new());
        let could_be_markup =
            rest.contains(['*', '_', '~', '`', '@', '<']) || rest.matches(':').count() > 1 || rest.contains("://");
        with_local_times(field, alert).is_none_or(|local| !could_be_markup && local.len() <= 1900)
    };
    alert.has_times_only_in_fields() && alert.fields.iter().all(is_safe)
}

fn top(title: &str, mention: Option<&Mention>) -> Vec<Value> {
    let mut blocks = vec![json!({"type": "header", "text": plain_text(title, 150)})];
    blocks.extend(mention.map(|Mention(who)| json!({"type": "section", "text": markup(who)})));
    blocks
}

fn note_line(note: &Note) -> String {
    let by = note.user_name.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
    let outcome = if note.outcome.is_empty() { String::new() } else { format!(": {}", note.outcome) };
    format!("{}{by}{outcome}", note.what)
}

fn note_block(note: &Note, alert: &Alert) -> Value {
    let when = if has_local_times(alert) { local_time(note.at, alert) } else { alert.zone.show(note.at) };
    let mut elements = match &note.user_id {
        Some(id) => vec![plain_text(&note.what, 300), markup(&format!("by <@{id}>, {when}"))],
        None => vec![plain_text(&note_line(note), 300), markup(&when)],
    };
    elements.extend((!note.outcome.is_empty()).then(|| plain_text(&note.outcome, 600)));
    json!({"type": "context", "elements": elements})
}

fn text_links(alert: &Alert) -> Option<Value> {
    context(alert.links.iter().map(link).filter(|link| link.len() <= 3000).map(|link| markup(&link)).collect())
}

fn in_brief(message: &Message) -> Vec<Value> {
    let mut blocks = Vec::new();
    for alert in message.in_full() {
        blocks.push(json!({"type": "divider"}));
        blocks.push(section(format!("{}\n{}", alert.headline(), alert.detail()).trim_end(), 900));
        blocks.extend(text_links(alert));
    }
    blocks.extend(message.rest(2900, verbatim).map(|rest| section(&rest, 3000)));
    blocks
}

fn in_detail(alert: &Alert, mut buttons: Vec<Value>, links: Links) -> Vec<Value> {
    let mut blocks = Vec::new();
    let has_local_times = has_local_times(alert);
    let field = |field: &Field| match with_local_times(field, alert).filter(|_| has_local_times) {
        Some(local) => markup(&local),
        None => plain_text(&format!("{}: {}", field.label, field.value), 1900),
    };
    for fields in alert.fields.chunks(10) {
        blocks.push(json!({"type": "section", "fields": fields.iter().map(field).collect::<Vec<_>>()}));
    }
    for each in alert.sections.iter().take(20) {
        let heading = if each.heading.is_empty() { String::new() } else { format!("{}:\n", each.heading) };
        blocks.push(section(&(heading + &each.lines.join("\n")), 2900));
    }
    if links == Links::Buttons {
        buttons.extend(alert.links.iter().map(|link| link_button(&link.label, link.url.as_str())));
    }
    blocks.extend((!buttons.is_empty()).then(|| json!({"type": "actions", "elements": buttons})));
    let opens = |link: &Link| plain_text(&format!("{} opens {}", link.label, link.host()), 400);
    blocks.extend(match links {
        Links::Buttons => context(alert.links.iter().map(opens).collect()),
        Links::Text => text_links(alert),
    });
    blocks
}

pub(super) fn link_button(label: &str, url: &str) -> Value {
    json!({"type": "button", "text": plain_text(label, 75), "url": url})
}
