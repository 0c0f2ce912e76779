//! Matching each `[[monitor]]` that tunes a workflow with that workflow.

use super::Poll;
use crate::{config::Tuning, domain::alert::Alert, n8n::workflow::Workflow, service::names};

impl Poll<'_> {
    /// Gives an alert for each tuning that has newly failed to match.
    pub(super) fn match_tunings(&mut self) -> Vec<Alert> {
        let before = std::mem::take(&mut self.memory.tuned);
        let mut alerts = Vec::new();
        for tuning in &self.instance.tunings {
            let known = before.get(&tuning.workflow);
            let matched = self.workflow_for(tuning, known.and_then(Option::as_deref)).map(|found| found.id.clone());
            match &matched {
                Ok(id) => drop(self.tunings.insert(id.clone(), tuning)),
                // The end of a watch has a notice of its own.
                Err(_) if known.is_some() => {}
                Err(why) => alerts.push(
                    (self.notice(&format!("has no workflow for the monitor {}", tuning.monitor.name)))
                        .section("", [format!("workflow = \"{}\" {why}.", tuning.workflow)]),
                ),
            }
            // One that is archived may come back.
            self.memory.tuned.insert(tuning.workflow.clone(), matched.ok().or_else(|| known?.clone()));
        }
        alerts
    }

    fn workflow_for(&self, tuning: &Tuning, followed: Option<&str>) -> Result<&Workflow, String> {
        let by_id = |id: &str| self.workflows.get(id).filter(|workflow| !workflow.archived);
        // A workflow is known by its name without any secret in it.
        let name = tuning.workflow.parse().map(|name| names::without_secrets(self.config, &name).to_string());
        let name = name.unwrap_or_default().to_lowercase();
        let mut found = match followed.and_then(by_id).or_else(|| by_id(&tuning.workflow)) {
            Some(workflow) => vec![workflow],
            None => (self.workflows.values())
                .filter(|workflow| !workflow.archived && workflow.name.as_str().to_lowercase() == name)
                .collect(),
        };
        if found.iter().any(|workflow| workflow.active) {
            found.retain(|workflow| workflow.active);
        }
        match found[..] {
            [] => Err("is the name or id of none that the API key can see".into()),
            [only] if self.tunings.contains_key(&only.id) => Err("is one that another monitor tunes".into()),
            [only] => Ok(only),
            _ => {
                let ids: Vec<_> = found.iter().map(|workflow| workflow.id.as_str()).collect();
                Err(format!("is the name of several; use one of their ids: {}", ids.join(", ")))
            }
        }
    }
}
