//! Saying how to report to flowwatch. The ingest token is shown only when a person asks for it.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{parts::heading, visit::Visit};
use crate::{
    channel::Channel,
    config::Server,
    domain::{alert::web_url, rules::Rules, schedule::Schedule, subject::Subject},
};

/// With these written as `%24` and the like, a token means the same to a shell, to curl and to the agent.
const SPECIAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The command that pings the address which ends in `ending`.
fn curl(visit: &Visit, ending: &str) -> String {
    let public = visit.config.page_url("").as_deref().and_then(web_url).map(String::from);
    let root = public.unwrap_or_else(|| format!("http://{}/", visit.host));
    let token = match visit.config.access.server.ingest_token.as_ref().filter(|_| visit.is_post) {
        Some(token) => utf8_percent_encode(token.reveal(), SPECIAL).to_string(),
        None => "$INGEST_TOKEN".into(),
    };
    format!("{} \"{root}ping/{token}/{ending}\"", Server::CURL)
}

/// Comes before the lines, since they do not work until the token is in them.
fn about_the_token(visit: &Visit) -> Markup {
    html! {
        @if visit.is_post {
            div.row { a.button href=(visit.here()) { "Hide the token" } }
        } @else {
            form.row method="post" action={ (visit.here()) "#pinging" } {
                button.primary { "Show the token" } span.quiet { "to get lines that are ready to paste." }
            }
            div {
                small { "Or, where flowwatch runs, set " code { "$INGEST_TOKEN" } " first" }
                pre.command { "INGEST_TOKEN=$(flowwatch token ingest)" }
            }
        }
    }
}

/// A count that keeps the monitor's rules, so that trying a line out opens no incident.
fn good_count(rules: &Rules, usual: Option<i64>) -> i64 {
    let least = rules.expect.min.map_or(0, i64::from);
    let most = rules.expect.max.map_or(i64::MAX, |max| i64::try_from(max).unwrap_or(i64::MAX));
    usual.unwrap_or(50).max(least).min(most)
}

/// `usual` is the count of the monitor's last good run.
pub fn how(visit: &Visit, monitor: &Subject, usual: Option<i64>) -> Markup {
    let expect = &monitor.rules.expect;
    let needs_count = expect.min.is_some() || expect.max.is_some() || expect.max_drop.is_some();
    let ping = |ending: &str| curl(visit, &format!("{}{ending}", monitor.slug));
    let count = good_count(&monitor.rules, usual);
    let with_count = ping(&format!("?total={count}&succeeded={count}"));
    let ended = if needs_count { with_count.clone() } else { ping("") };
    let line = |when: &str, command: &str| html! { div { small { (when) } pre.command { (command) } } };
    html! {
        section #pinging data-keep[visit.is_post] {
            (heading("How to ping it", None))
            div.card.padded.stack {
                (about_the_token(visit))
                @if needs_count {
                    (line(&format!("When a run has ended, with the job's own count in place of {count}"), &ended))
                } @else {
                    (line("When a run has ended", &ended))
                    (line("With counts", &with_count))
                }
                (line("When it starts, to time it", &ping("/start")))
                (line("When it has failed", &ping("/fail")))
                @if let Some(entry) = crontab(&monitor.rules.schedule, &ended) {
                    @let zone = monitor.rules.zone(visit.config.zone());
                    (line(&format!("In the crontab of a machine whose time zone is {zone}"), &entry))
                }
            }
        }
    }
}

/// A crontab has no field for seconds, and takes a bare `%` for a line break.
fn crontab(schedule: &Schedule, ping: &str) -> Option<String> {
    let Schedule::Cron(cron, _) = schedule else { return None };
    let cron = cron.to_string();
    (cron.split_whitespace().count() <= 5).then(|| format!("{cron} your-command && {}", ping.replace('%', r"\%")))
}

/// What an installation that watches nothing shows.
pub fn first_steps(visit: &Visit) -> Markup {
    let has_channel = visit.config.routes.destinations.values().any(|channel| !matches!(channel, Channel::Log));
    html! {
        div.title { h1 { "Nothing is watched yet" } }
        ol #pinging .card.steps data-keep[visit.is_post] {
            li.stack {
                h2 { "Watch a job" }
                p { "End it with this line. The first ping registers it, and it is late after two silent hours." }
                (about_the_token(visit))
                pre.command { (curl(visit, "my-job?every=1h")) }
                p { "Or " a href="new-monitor" { "add a monitor" } " here first, with its schedule." }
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
