//! What the pages show of failed n8n executions, and the buttons that run them again.

use maud::{Markup, html};

use super::{
    parts::{fact, number, outside},
    visit::address,
};
use crate::{
    domain::letter::{Execution, Letter, ReplayFrom},
    store::executions::Outcomes,
};

pub fn facts(execution: &Execution) -> Markup {
    html! {
        (fact("Execution", outside(&format!("View execution {}", execution.id), Some(&execution.url))))
        @if execution.latest.id != execution.id { (fact("Latest attempt", execution.latest.id)) }
    }
}

/// A letter's two ways to be replayed. `hindrance` says why one of them cannot be taken.
pub fn buttons(execution: &Execution, hindrance: impl Fn(ReplayFrom) -> Option<String>) -> Markup {
    let cannot_retry = hindrance(ReplayFrom::Node);
    let cannot_resend = hindrance(ReplayFrom::Start);
    html! {
        div.row {
            @match &cannot_retry {
                None => {
                    button.primary name="then" value="replay" { "Retry from the failed node" }
                    span.quiet { "The nodes before it do not run again." }
                },
                Some(why) => span.quiet { "It cannot be retried: " (why) "." },
            }
        }
        @if cannot_resend != cannot_retry || cannot_resend.is_none() {
            div.row {
                @match &cannot_resend {
                    None => {
                        button.primary[cannot_retry.is_some()] name="then" value="start" { "Save and send from the start" }
                        span.quiet { (execution.warning()) }
                    },
                    Some(why) => span.quiet { "It cannot be sent from the start: " (why) "." },
                }
            }
        }
    }
}

/// For a page that asks before many letters are replayed: those among them that go from the start.
pub fn warnings(letters: &[&Letter]) -> Markup {
    let executions = letters.iter().filter_map(|letter| Some((letter.id, letter.execution.as_ref()?)));
    html! {
        @for (id, execution) in executions.filter(|(_, execution)| execution.default_from() == ReplayFrom::Start) {
            p.notice.warn { "Letter " (id) " is corrected, so it is sent from the start. " (execution.warning()) }
        }
    }
}

/// What has become of an error's letters.
pub fn outcomes(error_id: i64, outcomes: Outcomes) -> Markup {
    let id = error_id.to_string();
    let Outcomes { failed, recovered, waiting } = outcomes;
    html! {
        @if failed > 0 {
            form.card.padded.row method="post" action=(address("dead-letters/review", [("error_id", &*id), ("status", "waiting")])) {
                a href=(address("dead-letters", [("error_id", &*id)])) {
                    (number(failed)) " failed, " (number(recovered)) " recovered, " (number(waiting)) " waiting"
                }
                @if waiting > 0 {
                    input type="hidden" name="every" value="on";
                    button.primary name="action" value="replay" { "Retry all" }
                }
            }
        }
    }
}
