//! A subject's rules on its page: what is in force and where it comes from, and the fields that change a monitor's.

use maud::{Markup, html};

use super::{
    form,
    parts::{fact, heading, line, table},
    subject::schedule,
    visit::Visit,
};
use crate::domain::{
    layers::{Defaults, Group, Input, KEYS, Key, Layers, Settings, Source},
    schedule::Schedule,
    subject::{Origin, Subject},
};
use crate::source::Probe;

fn source_name(source: Source) -> &'static str {
    match source {
        Source::File => "the file",
        Source::Dashboard => "the dashboard",
        Source::Ping => "a ping",
        Source::Defaults => "[[defaults]]",
    }
}

fn shown(key: &Key, value: &serde_json::Value) -> String {
    match value.as_bool() {
        Some(flag) => if flag { "yes" } else { "no" }.into(),
        None => line(&key.text_of(value).replace('\n', ", ")),
    }
}

pub fn of_monitor(visit: &Visit, monitor: &Subject, defaults: &Defaults) -> Markup {
    let settings = monitor.merge_layers(defaults).settings;
    let rules = &monitor.rules;
    let has = |name| settings.contains_key(name);
    let row = |label: &str, name: &str, value: &str, source: &str| {
        html! { tr { td.main { (label) " " code.quiet { (name) } } td { strong { (value) } } td.schedule data-label="From" { (source) } } }
    };
    let is_scheduled = rules.schedule != Schedule::None;
    let rows = html! {
        @if is_scheduled && !has("every") && !has("cron") { (row("Schedule", "", &rules.schedule.describe(), "n8n")) }
        @for key in KEYS {
            @if let Some(setting) = settings.get(key.name) {
                (row(key.label.trim_start_matches("Or "), key.name, &shown(key, &setting.value), source_name(setting.source)))
            } @else if key.name == "grace" && is_scheduled {
                (row(key.label, key.name, &rules.grace().to_string(), "flowwatch's default"))
            } @else if key.name == "max_runtime" {
                (row(key.label, key.name, &monitor.max_runtime().to_string(), "flowwatch's default"))
            }
        }
    };
    let is_refused = visit.refused_form().is_some_and(|form| form.get("rules").is_some());
    html! {
        section #rules .stack {
            (heading("Rules", None))
            (table(&["Rule", "Value", "From"], rows))
            @if monitor.has_layers() {
                details open[is_refused] {
                    summary.button { "Change the rules" }
                    form.card.padded.stack method="post" action={ (monitor.page()) "/rules" } data-keep[is_refused] {
                        (form::back(visit))
                        (Editor { visit, layers: &monitor.layers, settings: &settings }.fields(GROUPS, &rules.schedule))
                        div.row {
                            button.primary name="rules" value="save" { "Save the rules" }
                            span.quiet { "An empty field sets nothing. " a href="export" { "Export as TOML" } }
                        }
                    }
                }
                (buttons(visit, monitor, &settings))
            }
        }
    }
}

fn buttons(visit: &Visit, monitor: &Subject, settings: &Settings) -> Markup {
    let is_up_to_the_file = settings.get("paused").is_some_and(|setting| setting.source == Source::File);
    html! {
        div.row {
            @if !monitor.rules.paused && !is_up_to_the_file { (pause_button(visit, monitor)) }
            @if matches!(monitor.origin, Origin::Ping | Origin::Dashboard) {
                a.button href={ (monitor.page()) "/delete" } { "Delete…" }
            }
        }
    }
}

pub fn pause_button(visit: &Visit, monitor: &Subject) -> Markup {
    let is_paused = monitor.rules.paused;
    html! {
        form method="post" action={ (monitor.page()) "/rules" } {
            (form::back(visit))
            button name="paused" value=(!is_paused) { @if is_paused { "Resume" } @else { "Pause" } }
        }
    }
}

pub const GROUPS: &[(Group, &str)] = &[
    (Group::Schedule, "Schedule"),
    (Group::Counts, "Items"),
    (Group::Runs, "Runs"),
    (Group::Learning, "Learning"),
    (Group::Alerts, "Alerts"),
];

/// The fields of a monitor's keys. Each holds the dashboard's own value, and hints at the one that applies without it.
pub struct Editor<'a> {
    pub visit: &'a Visit,
    pub layers: &'a Layers,
    pub settings: &'a Settings,
}

impl Editor<'_> {
    pub fn fields(&self, groups: &[(Group, &str)], schedule: &Schedule) -> Markup {
        let applies = |key: &&Key| self.layers.workflow.is_some() || !key.needs_n8n;
        html! {
            @for (group, title) in groups {
                fieldset {
                    legend { (title) }
                    div.fields { @for key in KEYS.iter().filter(applies).filter(|key| key.group == *group) { (self.field(key)) } }
                    @if *group == Group::Schedule {
                        output #preview aria-live="polite" { (next_runs(self.visit, schedule)) }
                    }
                }
            }
        }
    }

    fn field(&self, key: &Key) -> Markup {
        let own = self.layers.dashboard.entries().get(key.name).map(|value| key.text_of(value)).unwrap_or_default();
        let field = self.visit.field(key.name, &own);
        let inherited = self.settings.get(key.name).filter(|setting| setting.source != Source::Dashboard);
        let hint = match inherited {
            Some(setting) => shown(key, &setting.value),
            None if key.example.is_empty() => "not set".into(),
            None => format!("such as {}", key.example),
        };
        // A value that the file has since overruled can still be cleared away.
        let is_locked = self.layers.file.decides(key) && own.is_empty();
        let choices = |options: Vec<(&str, String)>| {
            html! {
                select name=(key.name) disabled[is_locked] {
                    option value="" { "(" (hint) ")" }
                    @for (value, label) in options { option value=(value) selected[value == field.value] { (label) } }
                }
            }
        };
        html! {
            div {
                label {
                    (key.label)
                    @match key.input {
                        Input::Flag => (choices(vec![("true", "yes".into()), ("false", "no".into())])),
                        Input::Node => (choices(self.nodes(field.value))),
                        Input::Lines => textarea name=(key.name) rows="1" placeholder=(hint) disabled[is_locked] {
                            "\n" (field.value)
                        },
                        _ => input name=(key.name) value=(field.value) placeholder=(hint) disabled[is_locked]
                            autocapitalize="off" spellcheck="false"
                            data-inherited=[inherited.map(|setting| key.text_of(&setting.value))];,
                    }
                }
                small {
                    code { (key.name) }
                    @if self.layers.file.decides(key) { " is set in the file" }
                    @else if let Some(setting) = inherited { " from " (source_name(setting.source)) }
                }
                (field.after)
            }
        }
    }

    /// The workflow's nodes, and the chosen one even if it has since been renamed.
    fn nodes<'n>(&'n self, chosen: &'n str) -> Vec<(&'n str, String)> {
        let nodes = self.layers.workflow.iter().flat_map(|workflow| &workflow.nodes);
        let mut options: Vec<_> = nodes.map(|node| (node.as_str(), line(node))).collect();
        if !chosen.is_empty() && options.iter().all(|(node, _)| *node != chosen) {
            options.push((chosen, format!("{} (no longer in the workflow)", line(chosen))));
        }
        options
    }
}

/// A schedule in words, with its next three runs.
pub fn next_runs(visit: &Visit, schedule: &Schedule) -> Markup {
    let zone = if let Schedule::Cron(_, zone) = schedule { zone } else { visit.config.zone() };
    html! {
        @if *schedule == Schedule::None {
            "With no schedule, it has no time to be late for."
        } @else {
            p.sentence { (schedule.describe()) ". " @if matches!(schedule, Schedule::Cron(..)) { "Next:" } @else { "From now:" } }
            ul {
                @for due in schedule.upcoming(visit.now).take(3) {
                    li { (zone.local(due).strftime("%a ").to_string()) (zone.show(due)) }
                }
            }
        }
    }
}

/// A check's rules all come from the file.
pub fn of_check(visit: &Visit, check: &Subject) -> Markup {
    let rules = &check.rules;
    let probe = visit.config.checks.get(&check.slug).map(|check| &check.probe);
    html! {
        section #rules {
            (heading("Rules", None))
            dl.card.facts {
                (fact("Schedule", schedule(check)))
                @if let Some(probe) = probe { (limits(probe)) }
                @if rules.expiry.is_none() { (fact("Bad readings in a row that pass", rules.tolerate)) }
                (fact("Urgent", if rules.urgent { "yes" } else { "no" }))
                (fact("From", "the file"))
            }
        }
    }
}

/// What it reads is left out, since a query or an address may hold a secret.
fn limits(probe: &Probe) -> Markup {
    html! {
        @for rule in &probe.rules {
            @if let Some(age) = rule.max_age { (fact("At most this old", age.to_string())) }
            @if let Some(min) = rule.min { (fact("At least", min)) }
            @if let Some(max) = rule.max { (fact("At most", max)) }
            @if let Some(within) = rule.within { (fact("Matches a second source, within", within.to_string())) }
        }
        (fact("Must answer within", probe.timeout.to_string()))
    }
}
