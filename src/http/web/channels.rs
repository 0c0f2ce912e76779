//! Each channel's health, and the button that has it tried at once.

use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    form::{self, Form},
    parts::{badge, line, number, table},
    visit::Visit,
};
use crate::{
    domain::time::Span,
    http::problem::Result,
    service::delivery::{self, DestinationHealth},
};

/// A page with a try this near is refreshed more often, so that its outcome shows.
const SOON: Span = Span::secs(5);

/// The top level's destinations have no route's name before their slash.
pub fn name(destination: &str) -> &str {
    destination.trim_start_matches('/')
}

fn status(channel: &DestinationHealth) -> &'static str {
    match (channel.failing_since, channel.accepted_at) {
        (Some(_), _) => "failing",
        (None, Some(_)) => "ok",
        (None, None) => "unused",
    }
}

pub fn rows(visit: &Visit, channels: &[DestinationHealth]) -> Markup {
    let rows = html! {
        @for channel in channels {
            tr id={ "channel-" (channel.destination.replace(' ', "-")) } data-soon[channel.next_try_at.is_some_and(|at| at < visit.now + SOON)] {
                td.status { (badge(status(channel))) }
                td.main {
                    span.name { (name(&channel.destination)) }
                    @if let Some(since) = channel.failing_since {
                        small.failure {
                            "Since " (visit.exact(since)) ": " (line(channel.last_failure.as_deref().unwrap_or_default()))
                        }
                    }
                }
                td.time data-label="Last accepted" { (visit.dated(channel.accepted_at)) }
                td.time data-label="Waiting" { (number(channel.waiting)) }
                td.time data-label="Next try" {
                    @if channel.next_try_at.is_some() { (visit.dated(channel.next_try_at)) }
                    @else { span.quiet { "with the next alert" } }
                }
                td.action {
                    @if channel.waiting > 0 {
                        form method="post" action="alerts/try" {
                            (form::back(visit))
                            button name="destination" value=(channel.destination) { "Try now" }
                        }
                    }
                }
            }
        }
    };
    table(&["Status", "Channel", "Last accepted", "Waiting", "Next try", ""], rows)
}

#[derive(Deserialize)]
pub struct Try {
    destination: String,
}

pub async fn try_now(visit: Visit, Form(form): Form<Try>) -> Result<Response> {
    delivery::try_now(&visit.app, &form.destination).await?;
    Ok(visit.go_to("alerts#trying"))
}
