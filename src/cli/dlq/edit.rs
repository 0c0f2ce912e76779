//! `flowwatch dlq edit`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::{LETTERS, import::read_text};
use crate::{
    cli::{Context, agent::Agent},
    domain::json::Json,
};

#[derive(clap::Args)]
pub struct Args {
    id: i64,
    /// Read the JSON from this file, or from standard input with -, in place of opening $EDITOR
    #[arg(long, short)]
    file: Option<PathBuf>,
}

pub async fn run(context: &Context, agent: &Agent, Args { id, file }: Args) -> Result<()> {
    // An edit that is not JSON, or is not taken, is left in its file.
    let draft = match &file {
        Some(_) => None,
        None => Some(edit(context, &agent.get(&format!("dead-letters/{id}")).await?)?),
    };
    let Some(path) = file.as_deref().or(draft.as_ref().and_then(Option::as_deref)) else {
        return context.report("null", format!("Letter {id} is unchanged."));
    };
    let text = read_text(path)?;
    let payload =
        Json::parse(&text).map_err(|why| anyhow!("{} is not JSON: {why}: {}", path.display(), why.excerpt))?;
    let change = format!(r#"{{"replay_payload":{}}}"#, payload.raw());
    let done =
        format!("will be replayed with the {} payload", if payload.raw() == "null" { "original" } else { "new" });
    let sent = agent.patch_each(context, LETTERS, &[id], change, &done).await;
    sent.with_context(|| format!("{} was not taken", path.display()))?;
    Ok(draft.flatten().map_or(Ok(()), fs::remove_file)?)
}

/// Opens the letter's payload in the editor. Gives the file, if it was changed.
fn edit(context: &Context, letter: &str) -> Result<Option<PathBuf>> {
    let [edited, original] = Json::parse(letter)?.members(["replay_payload", "payload"]);
    let before = edited.or(original).map_or("{}", Json::raw);
    let draft = tempfile::Builder::new().prefix("letter-").suffix(".json").tempfile()?.into_temp_path();
    fs::write(&draft, format!("{before}\n"))?;
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| context.place.environment.get(*name).filter(|editor| !editor.is_empty()));
    let editor = editor.map_or("vi", String::as_str);
    // As git does, so that the editor's setting can have arguments.
    let status =
        Command::new("sh").arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg::<&Path>(&draft).status()?;
    ensure!(status.success(), "{editor} failed, so nothing was changed");
    Ok((read_text(&draft)?.trim() != before).then(|| draft.keep()).transpose()?)
}
