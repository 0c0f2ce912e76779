//! `flowwatch silence`.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Context,
    agent::{Agent, parse},
    output::{cell, when},
};
use crate::{
    domain::{name::Pattern, text, time::Span},
    service::silences::Coverage,
};

#[derive(clap::Args)]
pub struct Args {
    /// Globs on names or slugs, or tag:NAME. With none, the silences are listed
    #[arg(requires = "length", value_name = "PATTERN")]
    patterns: Vec<Pattern>,
    /// How long it lasts
    #[arg(long = "for", requires = "patterns", value_name = "DURATION")]
    length: Option<Span>,
    #[arg(long, requires = "patterns")]
    reason: Option<String>,
    /// End the silence with this id
    #[arg(long, conflicts_with = "patterns", value_name = "ID")]
    end: Option<i64>,
}

pub async fn run(context: &Context, Args { patterns, length, reason, end }: Args) -> Result<()> {
    let agent = Agent::find(context)?;
    if let Some(id) = end {
        agent.call(Method::DELETE, &format!("silences/{id}"), &[], None).await?;
        return context.report(&json!({"id": id}).to_string(), format!("Silence {id} has ended."));
    }
    if patterns.is_empty() {
        return agent.list("silences", &[], usize::MAX).await?.print(
            context,
            "silences",
            ["ID", "MATCH", "ENDS", "REASON"],
            |silence| {
                let patterns: Vec<_> = silence["match"].as_array().into_iter().flatten().map(cell).collect();
                [cell(&silence["id"]), patterns.join(", "), when(&silence["ends_at"]), cell(&silence["reason"])]
            },
        );
    }
    let body = json!({"match": patterns, "for": length, "reason": reason});
    let reply = agent.call(Method::POST, "silences", &[], Some(body.to_string())).await?;
    let silence: Value = parse(&reply)?;
    for pattern in silence["unmatched"].as_array().into_iter().flatten() {
        warn!("warning: no name or tag matches {pattern}, so that silences nothing for now");
    }
    let Coverage { count, names } = serde_json::from_value(silence["covers"].clone())?;
    let names = text::first_of(names.iter().map(|name| text::one_line(name)), names.len(), count);
    let covers = if count == 0 { "nothing".into() } else { names.join(", ") };
    let id = &silence["id"];
    let ends = when(&silence["ends_at"]);
    context
        .report(&reply, format!("Silence {id} ends {ends}, or with: flowwatch silence --end {id}\nIt covers {covers}."))
}
