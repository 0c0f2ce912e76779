//! `[[escalation]]`: further channels that hear of an incident which nobody acknowledges.

use serde::Deserialize;

use super::{Route, Routes, table_with_channels};
use crate::{
    channel::Channel,
    config::{at_least_a_second, document::Invalid},
    domain::{
        name::{MAX_NAME, Patterns},
        telling::escalation::{ROUTE_PREFIX, Step},
        text,
        time::Span,
    },
};

table_with_channels! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    pub struct EscalationTable {
        #[serde(rename = "match")]
        patterns: Option<Patterns>,
        after: Span,
    }
}

impl Routes {
    pub(super) fn with_escalation(mut self, tables: Vec<EscalationTable>) -> Result<Routes, Invalid> {
        for (index, table) in tables.into_iter().enumerate() {
            self.add_step(table).map_err(|invalid| invalid.within(format!("escalation.{index}")))?;
        }
        Ok(self)
    }

    fn add_step(&mut self, mut table: EscalationTable) -> Result<(), Invalid> {
        at_least_a_second(Some(table.after), "after")?;
        let channels = table.take_channels();
        if channels.email.as_ref().is_some_and(|email| email.to.is_empty()) {
            return Err(Invalid::new("email", "the key to is missing"));
        }
        if channels.others.is_empty() && channels.email.is_none() {
            return Err(Invalid::new(
                "",
                format!("an escalation needs a channel: one of {}", Channel::KEYS.join(", ")),
            ));
        }
        // An incident remembers the steps that it has reached by name, so a name must outlast edits to the other
        // tables, and to this one's time and channels.
        let patterns = table.patterns.iter().flat_map(|patterns| &patterns.0).map(ToString::to_string);
        let patterns = text::cut(&patterns.collect::<Vec<_>>().join(","), MAX_NAME);
        let whose = if patterns.is_empty() { patterns } else { format!(" for {patterns}") };
        let mut names = (1..).map(|number| format!("{ROUTE_PREFIX}{number}{whose}"));
        let name = names.find(|name| self.of_step(name).is_none()).unwrap_or_default();

        self.add(name.clone(), None, channels, self.email.clone().as_ref())?;
        // It is a route for its channels' sake, but no subject belongs to it.
        self.step_routes.extend(self.routes.pop());
        self.steps.push(Step { route: name, patterns: table.patterns, after: table.after });
        Ok(())
    }

    pub fn escalation(&self) -> &[Step] {
        &self.steps
    }

    /// The channels of the step with this name.
    pub fn of_step(&self, name: &str) -> Option<&Route> {
        self.step_routes.iter().find(|route| route.name == name)
    }
}
