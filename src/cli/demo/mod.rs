//! `flowwatch demo`: the real agent on a temporary database, watching jobs that go wrong one after another.

mod history;
mod jobs;
mod n8n;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context as _, Result};
use rustix::process::{Signal, getpid, kill_process};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use self::{jobs::Jobs, n8n::N8n};
use super::{Context, agent::Agent};
use crate::{
    clock::Clock,
    config::{Place, Server},
    daemon,
    domain::time::Span,
    http,
};

#[derive(clap::Args)]
pub struct Args {
    /// Where the dashboard listens; port 0 is any that is free
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    listen: SocketAddr,
}

pub async fn run(args: Args) -> Result<()> {
    let _log = daemon::logs::init()?;
    let folder = tempfile::tempdir()?;
    let shop = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let file = folder.path().join("flowwatch.toml");
    let feed = folder.path().join("prices.csv");
    std::fs::write(&file, include_str!("flowwatch.toml"))?;
    jobs::write_feed(&feed)?;
    // None of the real environment gets in, so the demo cannot touch a real database or channel.
    let variables = [
        ("LISTEN", args.listen.to_string()),
        ("SHOP", format!("http://{}", shop.local_addr()?)),
        ("EXPIRES", format!("{:.10}", (Clock::system().now() + Span::days(90)).to_string())),
    ];
    let place = Place { file: Some(file), environment: variables.map(|(name, value)| (name.into(), value)).into() };
    let (ready, started) = oneshot::channel();
    let agent = daemon::run(&place, |app, listen| drop(ready.send((app.clone(), listen))));
    let n8n = N8n::default();
    let services = jobs::shop().merge(n8n.router());
    let jobs = async {
        let (app, listen) = started.await?;
        let server = Server { listen, ..app.config().access.server.clone() };
        for (slug, runs) in history::histories(app.clock.now()) {
            app.give_history(&slug, &runs).await?;
        }
        let url = server.local_url();
        let token = server.admin_token.context("the demo has no token")?;
        say!("\nDashboard: {url}/\nAdmin token: {}\n", token.reveal());
        say!("Eight things go wrong in the next half minute, and their alerts appear here.");
        say!("The first two break no written rule: see what was learned at {url}/monitors/new-leads-webhook");
        say!("Once Fulfilment has recovered, open its error and press Retry all to ship the orders that it lost.");
        say!("Ctrl-C ends the demo and deletes its data.\n");
        let environment = [("FLOWWATCH_URL".into(), url), ("FLOWWATCH_TOKEN".into(), token.reveal().into())].into();
        let agent = Agent::find(&Context { place: Place { file: None, environment }, json: false, client: None })?;
        Jobs { agent, feed, n8n }.run().await
    };
    // To the agent this signal means "reload", but a demo should end with its terminal.
    let mut hangup = signal(SignalKind::hangup())?;
    let stop_at_hangup = async {
        hangup.recv().await;
        // The agent must have stopped writing before its folder is removed.
        kill_process(getpid(), Signal::TERM)?;
        std::future::pending().await
    };
    tokio::select! {
        failed = stop_at_hangup => failed,
        ended = agent => ended,
        ended = jobs => ended,
        () = http::server::serve(shop, services, std::future::pending()) => Ok(()),
    }
}
