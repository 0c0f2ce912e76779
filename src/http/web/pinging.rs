//! Saying how to report to flowwatch. The ingest token is shown only when a person asks for it.

use maud::{Markup, html};

use super::{parts::heading, visit::Visit};
use crate::{
    channel::Channel,
    domain::{alert::web_url, subject::Subject},
};

/// The address of a monitor's pings.
fn address(visit: &Visit, slug: &str) -> String {
    let public = visit.config.page_url("").as_deref().and_then(web_url).map(String::from);
    let root = public.unwrap_or_else(|| format!("http://{}/", visit.host));
    let token = visit.config.access.server.ingest_token.as_ref().filter(|_| visit.is_post);
    format!("{root}ping/{}/{slug}", token.map_or("$INGEST_TOKEN", |token| token.reveal()))
}

fn token_button(visit: &Visit) -> Markup {
    html! {
        @if visit.is_post {
            a.button href=(visit.here()) { "Hide the token" }
        } @else {
            form method="post" action={ (visit.here()) "#pinging" } { button { "Show the token" } }
        }
    }
}

pub fn how(visit: &Visit, monitor: &Subject) -> Markup {
    let address = address(visit, &monitor.slug);
    let pings = [
        ("When a run has ended", ""),
        ("With counts", "?total=50&succeeded=50"),
        ("When it starts, to time it", "/start"),
        ("When it has failed", "/fail"),
    ];
    html! {
        section #pinging {
            (heading("How to ping it", None))
            div.card.padded.stack {
                @for (when, ending) in pings {
                    div { small { (when) } pre.command { "curl -fsS --retry 3 \"" (address) (ending) "\"" } }
                }
                (token_button(visit))
            }
        }
    }
}

/// What an installation that watches nothing shows.
pub fn first_steps(visit: &Visit) -> Markup {
    let has_channel = visit.config.routes.destinations.values().any(|channel| !matches!(channel, Channel::Log));
    html! {
        div.title { h1 { "Nothing is watched yet" } }
        ol #pinging .card.steps {
            li.stack {
                h2 { "Watch a job" }
                p { "End it with this line. The first ping registers it, and it is late after two silent hours." }
                pre.command { "curl -fsS \"" (address(visit, "my-job")) "?every=1h\"" }
                (token_button(visit))
            }
            li.stack {
                h2 { "Or watch every workflow in n8n" }
                p { "Add this to flowwatch.toml, and reload flowwatch." }
                pre { "[[n8n]]\nname = \"prod\"\nurl = \"https://n8n.example.com\"\napi_key = \"${N8N_API_KEY}\"" }
            }
            li.stack {
                h2 { "Make sure that alerts reach you" }
                @if !has_channel {
                    p { "No channel is set, so alerts only go to the log. Add one to flowwatch.toml, and try it." }
                    pre { "[slack]\nwebhook_url = \"${SLACK_WEBHOOK_URL}\"" }
                }
                pre.command { "flowwatch test-alert" }
            }
        }
    }
}
