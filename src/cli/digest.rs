//! `flowwatch digest`.

use anyhow::Result;
use reqwest::Method;

use super::{
    Context,
    agent::{Agent, parse},
};
use crate::{
    clock::Clock,
    domain::{digest::Digest, time::Zone},
};

#[derive(clap::Args)]
pub struct Args {
    /// Send it now, to the top level and to each route
    #[arg(long, conflicts_with = "route")]
    send: bool,
    /// Show only this route's part
    #[arg(long)]
    route: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let method = if args.send { Method::POST } else { Method::GET };
    let reply = Agent::find(context)?.call(method, "digest", &[("route", args.route)], None).await?;
    let digest = parse::<Digest>(&reply)?.alert(Clock::system().now(), &Zone::UTC).detail();
    context.report(&reply, digest + if args.send { "\n\nThe digest is in the outbox." } else { "" })
}
