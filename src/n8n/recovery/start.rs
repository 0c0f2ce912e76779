//! How an execution began: its trigger, what that gave, and whether the same may come again.
//!
//! A webhook's item holds the request's headers, credentials among them. Nothing here lets one into a letter.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::record::{Record, at, list, read};
use crate::domain::{
    fingerprint,
    json::{Json, word},
    letter::{Payload, Repeats, SCHEDULE_KEY, Start, Webhook},
};

const SCHEDULES: [&str; 3] = ["scheduleTrigger", "cron", "interval"];
/// Someone waited for the answer and has gone, or started it by hand.
const NOT_RUN_AGAIN: [&str; 5] = ["chatTrigger", "manualChatTrigger", "mcpTrigger", "manualTrigger", "start"];

pub(super) struct Trigger<'a> {
    pub name: String,
    /// The node, as the workflow defines it.
    node: Option<Json<'a>>,
    items: Vec<Json<'a>>,
    /// The output that they left by.
    output: usize,
}

/// The last part of a node's type, such as `webhook`.
pub(super) fn kind(node: Json) -> String {
    word(node.get("type")).unwrap_or_default().rsplit('.').next().unwrap_or_default().into()
}

pub(super) fn is_set(flag: Option<Json>) -> bool {
    flag.is_some_and(|flag| flag.raw() == "true")
}

pub(super) fn named<'a>(nodes: &[Json<'a>], name: &str) -> Option<Json<'a>> {
    nodes.iter().copied().find(|node| node.get("name").is_some_and(|own| own.text() == name))
}

/// The first output that has items, and those.
fn first_items(holder: Json) -> Option<(usize, Vec<Json>)> {
    let outputs = list(at(holder, &["data", "main"])).into_iter().map(|output| list(Some(output)));
    outputs.enumerate().find(|(_, items)| !items.is_empty())
}

/// An object's members, each as text.
fn pairs(object: Option<Json>) -> Vec<(String, String)> {
    let members: BTreeMap<String, Json> = read(object);
    members.into_iter().map(|(name, value)| (name, value.text().into())).collect()
}

impl<'a> Trigger<'a> {
    fn kind(&self) -> String {
        self.node.map(kind).unwrap_or_default()
    }

    fn parameter(&self, path: &[&str]) -> Option<Json<'a>> {
        at(self.node?.get("parameters")?, path)
    }

    /// A part of the request, if this is a Webhook node.
    pub fn request(&self, part: &str) -> Option<Json<'a>> {
        at(*self.items.first().filter(|_| self.kind() == "webhook")?, &["json", part])
    }

    pub fn headers(&self) -> Vec<(String, String)> {
        pairs(self.request("headers"))
    }

    pub fn letter(&self) -> Option<i64> {
        word(self.request("headers")?.get("x-flowwatch-letter"))?.parse().ok()
    }

    fn webhook(&self) -> Webhook {
        let is_signature = |name: &str| ["signature", "hmac"].iter().any(|part| name.contains(part));
        let cannot_resend = if self.items.iter().any(|item| !pairs(item.get("binary")).is_empty()) {
            Some("its request held a file or a raw body, which flowwatch does not keep")
        } else if self.headers().iter().any(|(name, _)| is_signature(name)) {
            Some("its request was signed, and the signature would not fit the body as n8n kept it")
        } else if self.request("body").is_none() {
            Some("n8n has not kept its request")
        } else {
            None
        };
        Webhook {
            node: self.name.clone(),
            method: word(list(self.parameter(&["httpMethod"])).get(self.output).copied()),
            params: pairs(self.request("params")),
            had_query: !pairs(self.request("query")).is_empty(),
            cannot_resend: cannot_resend.map(String::from),
        }
    }
}

impl<'a> Record<'a> {
    fn nodes(&self) -> Vec<Json<'a>> {
        list(self.at(&["workflowData", "nodes"]))
    }

    /// Nothing, if the data is missing.
    pub(super) fn trigger(&self) -> Option<Trigger<'a>> {
        // Until a run's data is first saved, and so after a crash, the trigger's items are only on the stack.
        let unstarted = self.stack().into_iter().next().filter(|next| next.get("source").is_none());
        let unstarted_name = unstarted.and_then(|next| at(next, &["node", "name"])).map(|name| name.text().into());
        let name: String =
            unstarted_name.clone().or_else(|| self.nodes_in_order().first().map(|name| (*name).into()))?;
        let is_made_up =
            |(_, items): &(usize, Vec<Json>)| at(items[0], &["json", "isArtificialRecoveredEventItem"]).is_some();
        let given = self.passes.get(&name).and_then(|passes| first_items(*passes.first()?));
        let waiting = || first_items(unstarted.filter(|_| unstarted_name.as_ref() == Some(&name))?);
        let (output, items) = given.filter(|given| !is_made_up(given)).or_else(waiting).unwrap_or_default();
        Some(Trigger { node: named(&self.nodes(), &name), name, items, output })
    }

    fn repeats(&self, trigger: &Trigger) -> Repeats {
        let enabled = || self.nodes().into_iter().filter(|node| !is_set(node.get("disabled")));
        let is_responder = |node: &Json| kind(*node) == "respondToWebhook";
        let has_responded = || {
            enabled()
                .filter(is_responder)
                .filter_map(|node| node.get("name"))
                .any(|name| self.has_finished(&name.text()))
        };
        // These are the nodes whose runs n8n lists just as it does a schedule's.
        let fires_alike = |node: &Json| {
            let kind = kind(*node);
            let is_trigger = kind.ends_with("Trigger") || kind == "emailReadImap" || SCHEDULES.contains(&&*kind);
            is_trigger && !["manualTrigger", "errorTrigger", "executeWorkflowTrigger"].contains(&&*kind)
        };
        match (&*self.word("mode"), &*trigger.kind()) {
            ("integrated", _) => Repeats::ByCaller,
            (_, kind) if SCHEDULES.contains(&kind) && enabled().filter(fires_alike).count() > 1 => {
                Repeats::OnOneSchedule
            }
            (_, kind) if SCHEDULES.contains(&kind) => Repeats::OnSchedule,
            (_, "webhook") => match word(trigger.parameter(&["responseMode"])).as_deref() {
                None | Some("onReceived") => Repeats::Never,
                Some("responseNode") if self.has_failed() && has_responded() => Repeats::Never,
                Some(_) => Repeats::BySender,
            },
            _ => Repeats::Never,
        }
    }

    fn payload(&self, trigger: &Trigger) -> Option<Payload> {
        let is_redacted = is_set(self.at(&["data", "redactionInfo", "isRedacted"]));
        // An Error Trigger's item holds the failed node's parameters and its request, with any secret typed into them.
        let is_error_report = self.word("mode") == "error";
        if is_redacted || is_error_report || trigger.items.is_empty() || SCHEDULES.contains(&&*trigger.kind()) {
            return None;
        }
        if trigger.kind() == "webhook" {
            return trigger.request("body").map(|body| Payload::new(body.raw()));
        }
        // Other triggers pass their request's headers on too, and so may a workflow to its sub-workflow.
        // The headers of an email that a poll found are part of its content.
        let may_hold_request = self.word("mode") != "trigger";
        let text_of = |item: Json| {
            if !may_hold_request || !item.has("headers") {
                return item.raw().to_owned();
            }
            let mut members: BTreeMap<String, &RawValue> = read(Some(item));
            members.remove("headers");
            serde_json::to_string(&members).unwrap_or_else(|_| "{}".into())
        };
        let items: Vec<_> = trigger.items.iter().filter_map(|item| item.get("json")).map(text_of).collect();
        Some(Payload::new(format!("[{}]", items.join(","))))
    }

    /// What it has in common with the executions that would do the same work.
    pub(super) fn work(&self, trigger: &Trigger) -> Option<String> {
        // Two uploads may differ only in their files.
        let has_files = trigger.items.iter().any(|item| !pairs(item.get("binary")).is_empty());
        let is_raw_body = is_set(trigger.parameter(&["options", "rawBody"]));
        let given = || self.payload(trigger).filter(|_| !has_files || is_raw_body).map(|payload| payload.hash);
        match self.repeats(trigger) {
            Repeats::Never => None,
            Repeats::OnSchedule if self.has_failed() => Some(SCHEDULE_KEY.into()),
            Repeats::OnSchedule | Repeats::OnOneSchedule => Some(format!("{SCHEDULE_KEY} {}", trigger.name)),
            Repeats::BySender => {
                let address = ["params", "query"].map(|part| trigger.request(part).map_or("", Json::raw));
                let request = format!("{} {} {address:?} {}", trigger.name, trigger.output, given()?);
                Some(format!("request {}", fingerprint::digest(request)))
            }
            Repeats::ByCaller => {
                let caller = word(self.at(&["data", "parentExecution", "executionId"]))?;
                Some(format!("call {caller} {}", given()?))
            }
        }
    }

    /// Nothing, if there is nothing to run again.
    pub(super) fn start(&self, trigger: Option<&Trigger>) -> Option<Start> {
        let mode = self.word("mode");
        let is_failed_poll = mode == "trigger" && self.started_at().is_none();
        if is_failed_poll || !matches!(&*mode, "webhook" | "trigger" | "integrated" | "error") {
            return None;
        }
        let Some(trigger) = trigger else {
            // Its data is too large to read, and n8n can still retry it.
            return Some(Start { repeats: Repeats::Never, payload: None, webhook: None });
        };
        let gave_nothing = trigger.items.is_empty() && self.word("status") == "error";
        // The poll itself has found the failure that an error workflow could not report to flowwatch.
        let failed_at = word(self.at(&["data", "resultData", "error", "node", "parameters", "url"]));
        let is_own_report = mode == "error" && failed_at.is_some_and(|url| url.ends_with("/api/v1/errors"));
        let is_chat = mode != "integrated" && NOT_RUN_AGAIN.contains(&&*trigger.kind());
        (!gave_nothing && !is_own_report && !is_chat).then(|| Start {
            repeats: self.repeats(trigger),
            payload: self.payload(trigger),
            webhook: (trigger.kind() == "webhook").then(|| trigger.webhook()),
        })
    }
}
