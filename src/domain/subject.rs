//! A subject: anything that can have an incident, errors or dead letters. One life cycle serves them all.

use serde::{Deserialize, Serialize};

use super::{
    check::{Check, Value},
    incident::{Incident, Kind, Trouble, Verdict},
    is_default,
    layers::{Defaults, Layers},
    learning::subject::Learning,
    monitor::{Gap, Monitor},
    name::{Name, Patterns},
    polled::Polled,
    rules::Rules,
    telling::Told,
    time::{Span, Time, Zone, earliest},
};

words! {
    pub enum Type {
        Monitor = "monitor",
        /// Also a credential, which is a check whose value is a date.
        Check = "check",
    }
}

impl Type {
    /// The page of the subject with this slug, relative to `public_url`.
    pub fn page(self, slug: &str) -> String {
        format!("{self}s/{slug}")
    }
}

words! {
    pub enum Origin {
        File = "file",
        Ping = "ping",
        Dashboard = "dashboard",
        N8n = "n8n",
        /// Not watched: retired, or only named by an error or a dead letter.
        Implied = "implied",
    }
}

/// A subject as the configuration, or n8n, describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub of_type: Type,
    pub name: Name,
    /// A monitor's are what `layers` make alone. The dashboard and its pings may add to them.
    pub rules: Rules,
    pub layers: Layers,
}

impl Declaration {
    pub fn of_check(name: Name, rules: Rules) -> Declaration {
        Declaration { of_type: Type::Check, name, rules, layers: Layers::default() }
    }

    pub fn of_monitor(name: Name, layers: Layers, defaults: &Defaults) -> Declaration {
        let rules = layers.merge(name.as_str(), name.slug(), defaults).rules;
        Declaration { of_type: Type::Monitor, name, rules, layers }
    }
}

#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Subject {
    pub id: i64,
    #[sqlx(rename = "type")]
    pub of_type: Type,
    pub slug: String,
    pub name: String,
    pub origin: Origin,
    pub rules: Rules,
    /// What a monitor's rules are merged from.
    pub layers: Layers,
    pub state: State,
    /// When it next needs a look. It may be early, which is harmless, but never late.
    pub wake_at: Option<Time>,
    /// Something waits to be told until a silence or a parent's incident ends.
    pub held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    #[serde(skip_serializing_if = "is_default")]
    pub monitor: Monitor,
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Runs,
    #[serde(skip_serializing_if = "is_default")]
    pub check: Check,
    #[serde(skip_serializing_if = "is_default")]
    pub polled: Option<Box<Polled>>,
    #[serde(skip_serializing_if = "is_default")]
    pub incident: Option<Box<Incident>>,
    #[serde(skip_serializing_if = "is_default")]
    pub told: Box<Told>,
    #[serde(skip_serializing_if = "is_default")]
    pub learning: Box<Learning>,
}

/// Where a monitor's runs are. Each run names the one before it, so a ping updates no index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    pub count: i64,
    /// Run ids; 0 for none.
    pub last: i64,
    pub last_good: i64,
}

impl Runs {
    /// Gives the id of the run before.
    pub fn add(&mut self, id: i64, good: bool) -> i64 {
        self.count += 1;
        if good {
            self.last_good = id;
        }
        std::mem::replace(&mut self.last, id)
    }
}

/// An incident as it is listed.
#[derive(Clone, Debug, PartialEq)]
pub struct IncidentChange {
    pub subject_id: i64,
    pub incident: Incident,
    pub resolved_at: Option<Time>,
}

impl Subject {
    /// One that is not watched until it is declared.
    pub fn new(id: i64, of_type: Type, name: &Name) -> Subject {
        Subject {
            id,
            of_type,
            slug: name.slug().into(),
            name: name.as_str().into(),
            origin: Origin::Implied,
            rules: Rules::default(),
            layers: Layers::default(),
            state: State::default(),
            wake_at: None,
            held: false,
        }
    }

    pub fn is_watched(&self) -> bool {
        self.origin != Origin::Implied
    }

    pub fn matches(&self, patterns: &Patterns) -> bool {
        patterns.0.iter().any(|pattern| pattern.matches(&self.name, &self.slug, &self.rules.tags))
    }

    pub fn open_kind(&self) -> Option<Kind> {
        self.state.incident.as_ref().map(|incident| incident.trouble.kind)
    }

    /// `new`, `ok`, `paused`, `unwatched`, or the open incident's kind.
    pub fn status(&self) -> &'static str {
        match self.open_kind() {
            Some(kind) => kind.as_str(),
            None if self.rules.paused => "paused",
            None if self.unwatched_because().is_some() => "unwatched",
            None if self.last_seen_at().is_none() => "new",
            None => "ok",
        }
    }

    /// When it last ran, or was last checked.
    pub fn last_seen_at(&self) -> Option<Time> {
        self.state.monitor.last_run_at.or(self.state.check.checked_at)
    }

    /// When its next run is due.
    pub fn due_at(&self) -> Option<Time> {
        self.state.monitor.due_at.filter(|_| !self.rules.paused)
    }

    /// Its page, relative to `public_url`.
    pub fn page(&self) -> String {
        self.of_type.page(&self.slug)
    }

    /// What the passing of time shows.
    pub fn look(&mut self, now: Time, zone: &Zone) -> Verdict {
        if self.origin == Origin::N8n {
            // Only a poll can show that it is late or stuck.
            return Verdict::Unchanged;
        }
        let zone = self.rules.zone(zone);
        let open = self.open_kind();
        let Some(expiry) = self.rules.expiry else {
            return self.state.monitor.look(&self.rules, open, now, zone);
        };
        self.state.check = Check { value: Value::Time(expiry.at), checked_at: Some(now), ..Check::default() };
        expiry.judge(now, zone)
    }

    /// When `look` will next have something to say.
    pub fn look_at(&self) -> Option<Time> {
        match self.rules.expiry {
            Some(_) if self.state.check.checked_at.is_none() => Some(Time(0)),
            Some(expiry) => self.state.incident.is_none().then(|| expiry.warn_at()),
            None if self.origin == Origin::N8n || self.rules.paused => None,
            None => earliest([self.state.monitor.look_at(&self.rules), self.review_at()]),
        }
    }

    /// When it is late, stuck or quiet, unless a run comes first.
    pub fn deadline_at(&self) -> Option<Time> {
        self.state.monitor.deadline_at(&self.rules).or(self.quiet_at())
    }

    /// Opens an incident, with the id `id`.
    pub fn open(&mut self, id: i64, trouble: Trouble, now: Time) -> IncidentChange {
        let mut incident = Incident::new(id, trouble, now);
        self.state.told.status.opened(&mut incident);
        self.state.incident = Some(Box::new(incident.clone()));
        IncidentChange { subject_id: self.id, incident, resolved_at: None }
    }

    /// Updates or resolves the open incident.
    pub fn revise(&mut self, verdict: Verdict, now: Time) -> Option<IncidentChange> {
        let incident = self.state.incident.as_mut()?;
        match verdict {
            Verdict::Unwell(trouble) if trouble != incident.trouble => {
                incident.update(trouble);
                Some(IncidentChange { subject_id: self.id, incident: (**incident).clone(), resolved_at: None })
            }
            Verdict::Well(seen) => {
                let incident = *self.state.incident.take()?;
                self.state.told.before_resolving(&incident, now);
                self.state.told.status.resolved(&incident, seen, now);
                Some(IncidentChange { subject_id: self.id, incident, resolved_at: Some(now) })
            }
            _ => None,
        }
    }

    /// Stops the reminders of the open incident, and of flapping. It changes nothing about what is true.
    pub fn acknowledge(&mut self, by: &str, now: Time) -> Option<IncidentChange> {
        self.state.told.status.acknowledged(now);
        let incident = self.state.incident.as_mut()?;
        if incident.acknowledged_at.is_none() {
            incident.acknowledged_at = Some(now);
            incident.acknowledged_by = Some(by.into());
        }
        Some(IncidentChange { subject_id: self.id, incident: (**incident).clone(), resolved_at: None })
    }

    /// Whether its open incident comes from a comparison with what is usual, which a person can overrule.
    pub fn can_accept(&self) -> bool {
        self.state
            .incident
            .as_ref()
            .is_some_and(|incident| incident.trouble.is_drop || incident.trouble.kind.is_learned())
    }

    /// Closes the open incident, and takes what was seen as usual from now on. `items` is the last run's count.
    pub fn accept(&mut self, items: Option<i64>, now: Time) -> Option<IncidentChange> {
        let seen = self.state.incident.as_ref()?.trouble.seen.clone();
        if self.open_kind() == Some(Kind::Count) {
            self.state.monitor.accept_count(items);
        }
        let change = self.revise(Verdict::Well(seen), now);
        self.state.told.status.accepted();
        change
    }

    /// As `Monitor::excuse`. n8n keeps its runs until they are fetched, so a gap loses only those that it does not save.
    pub fn excuse(&mut self, gap: Gap, series: Time) -> bool {
        let is_kept = self.origin == Origin::N8n && !self.state.polled.as_ref().is_some_and(|polled| polled.reports);
        !is_kept && !self.rules.paused && self.state.monitor.excuse(&self.rules, gap, series)
    }

    /// Pulls in whatever lies ahead only because the clock was set back to `now`.
    pub fn rewind(&mut self, now: Time) -> Option<IncidentChange> {
        self.state.monitor.rewind(&self.rules, now);
        if let Some(polled) = &mut self.state.polled {
            polled.triggered_at = polled.triggered_at.min(Some(now));
            polled.sampled_at = None;
        }
        self.state.told.rewind(now);
        if self.rules.expiry.is_some() {
            // That has the credential judged again.
            self.state.check = Check::default();
        }
        self.state.learning.runs.rewind(now);
        self.reconsider_lateness(self.state.monitor.due_at, "it was late only by a clock that ran ahead", now)
    }

    /// For a clock that has come forward again `by` as much as it was set back, and reads `now`.
    pub fn undo_rewind(&mut self, by: Span, now: Time) {
        self.state.monitor.undo_rewind(&self.rules, by, now);
        self.state.told.status.put_off(by, now);
    }
}
