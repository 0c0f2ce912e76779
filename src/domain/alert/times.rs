//! The times in an alert's text. They are written out when it is raised, and may be shown in another zone later.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex::{Captures, Regex};

use super::{Alert, Field};
use crate::domain::{
    pattern,
    redaction::LOG_HEADING,
    time::{Time, Zone},
};

/// What `Zone::show` writes.
static SHOWN: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}) [A-Za-z0-9+-]+"));
static CLOCK: LazyLock<Regex> = LazyLock::new(|| pattern("[0-9]:[0-9]{2}"));

/// Puts what `show` gives in the place of each time that `zone` wrote in `text`.
pub fn replace_times(text: &str, zone: &Zone, show: impl Fn(Time) -> String) -> String {
    let read = |found: &Captures| {
        let candidates = zone.0.to_ambiguous_timestamp(found[1].parse::<DateTime>().ok()?);
        // In the hour that is repeated in autumn, only the zone's abbreviation says which is meant.
        let candidates = [candidates.earlier(), candidates.later()].into_iter().flatten().map(Time::from);
        candidates.into_iter().find(|time| zone.show(*time) == found[0])
    };
    SHOWN.replace_all(text, |found: &Captures| read(found).map_or_else(|| found[0].to_owned(), &show)).into()
}

impl Field {
    /// Whether flowwatch wrote the times in it. Those in an error or a log are quoted, and stay as they are.
    pub fn has_own_times(&self) -> bool {
        ["Expected", "Seen", "Since", "Was", "Time"].contains(&self.label.as_str())
    }
}

impl Alert {
    /// The same alert with its times in `zone`.
    pub fn in_zone(mut self, zone: &Zone) -> Alert {
        if self.zone == *zone {
            return self;
        }
        let from = std::mem::replace(&mut self.zone, zone.clone());
        let fields = self.fields.iter_mut().filter(|field| field.has_own_times()).map(|field| &mut field.value);
        let lines = self.sections.iter_mut().flat_map(|section| {
            let is_own = section.heading == "What changed";
            section.lines.iter_mut().filter(move |line| is_own || line.starts_with("Earlier ("))
        });
        for text in fields.chain(lines) {
            *text = replace_times(text, &from, |time| zone.show(time));
        }
        self
    }

    /// Whether replacing the times in its fields would leave no time of day in the old zone beside them.
    pub fn has_times_only_in_fields(&self) -> bool {
        let fields = self.fields.iter().filter(|field| field.has_own_times());
        let mut fields = fields.map(|field| replace_times(&field.value, &self.zone, |_| String::new()));
        let sections = self.sections.iter().filter(|section| section.heading != LOG_HEADING);
        let mut lines = sections.flat_map(|section| &section.lines);
        !fields.any(|rest| CLOCK.is_match(&rest)) && !lines.any(|line| CLOCK.is_match(line))
    }
}
