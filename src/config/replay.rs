//! Where each workflow's dead letters are replayed to.

use std::collections::HashMap;

use serde::Deserialize;

use super::{at_least_a_second, document::Invalid};
use crate::{
    domain::{
        class::Class,
        name::{self, Name},
        replay::{Pacing, Policy},
        secret::Secret,
        time::Span,
    },
    outbound::{Address, Headers},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    workflow: Name,
    url: Address,
    #[serde(default, deserialize_with = "name::one_or_many")]
    paths: Vec<String>,
    #[serde(default)]
    headers: Headers,
    timeout: Option<Span>,
    #[serde(default, deserialize_with = "name::one_or_many")]
    auto: Vec<Class>,
    max_attempts: Option<u32>,
    backoff: Option<Span>,
    confirm: Option<bool>,
    confirm_within: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub policy: Policy,
    pub headers: Headers,
}

pub fn targets(tables: Vec<Table>) -> Result<HashMap<String, Target>, Invalid> {
    let mut targets = HashMap::new();
    for (index, table) in tables.into_iter().enumerate() {
        let slug = table.workflow.slug().to_owned();
        let here = |invalid: Invalid| invalid.within(format!("replay.{index}"));
        if targets.insert(slug, target(table).map_err(here)?).is_some() {
            return Err(here(Invalid::new("workflow", "an earlier [[replay]] is for this workflow")));
        }
    }
    Ok(targets)
}

pub(super) fn check_attempts(max_attempts: Option<u32>) -> Result<(), Invalid> {
    let advice = "must be at least 1; to replay nothing automatically, leave auto out";
    if max_attempts == Some(0) { Err(Invalid::new("max_attempts", advice)) } else { Ok(()) }
}

fn target(table: Table) -> Result<Target, Invalid> {
    at_least_a_second(table.timeout, "timeout")?;
    at_least_a_second(table.confirm_within, "confirm_within")?;
    check_attempts(table.max_attempts)?;
    let pattern = |path: &String| {
        let rooted = format!("/{}", path.trim_start_matches('/'));
        glob::Pattern::new(&rooted).map_err(|why| Invalid::new("paths", format!("not a pattern: {}", why.msg)))
    };
    let policy = Policy {
        url: Secret(table.url.url().clone()),
        paths: table.paths.iter().map(pattern).collect::<Result<_, _>>()?,
        pacing: Pacing::new(table.auto, table.max_attempts, table.backoff, table.timeout),
        confirm: table.confirm,
        confirm_within: table.confirm_within.unwrap_or(Span::mins(15)),
    };
    Ok(Target { policy, headers: table.headers })
}
