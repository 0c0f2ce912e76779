//! `flowwatch check`. It needs no running agent, and records nothing.

use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::Context;
use crate::{
    clock::Clock,
    config::Config,
    domain::{check::Value, incident::Verdict, name::Name, subject::Type},
    source::{Lanes, Reading},
};

#[derive(clap::Args)]
pub struct Args {
    /// A check's or a credential's name
    name: Name,
}

pub async fn run(context: &Context, Args { name }: Args) -> Result<ExitCode> {
    let config = Config::load(&context.place)?;
    let clock = Clock::system();
    ensure!(config.instance(&name).is_none(), "{name} is an n8n instance; try it with flowwatch n8n audit");
    let checks = || config.subjects.iter().filter(|each| each.of_type == Type::Check);
    let Reading { value, verdict } = match config.checks.get(name.slug()) {
        Some(check) => check.probe.run(&Lanes::default(), &clock, &config.masker, config.zone()).await,
        None => {
            let known = || checks().map(|each| each.name.slug()).take(20).collect::<Vec<_>>().join(", ");
            let expiry = checks().find(|each| each.name.slug() == name.slug()).and_then(|each| each.rules.expiry);
            let expiry =
                expiry.with_context(|| format!("no check is named {name}; the configuration has: {}", known()))?;
            Reading { value: Value::Time(expiry.at), verdict: expiry.judge(clock.now(), config.zone()) }
        }
    };
    let trouble = if let Verdict::Unwell(trouble) = verdict { Some(trouble) } else { None };
    let status = trouble.as_ref().map_or("ok", |trouble| trouble.kind.as_str());
    let detail = trouble.as_ref().map(|trouble| trouble.detail());
    let said = format!(
        "value    {}\nverdict  {status}{}",
        value.show(config.zone()),
        detail.as_ref().map_or(String::new(), |why| format!(". {why}"))
    );
    context.report(&json!({"name": name, "value": value, "status": status, "detail": detail}).to_string(), said)?;
    Ok(if trouble.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
