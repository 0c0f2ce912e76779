//! Wiring the parts together: start-up, signals, reload, systemd and a clean stop.

pub mod logs;
mod reload;
mod systemd;

use std::{net::SocketAddr, os::fd::AsFd, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
    time::{MissedTickBehavior, interval, sleep, timeout},
};

pub use self::reload::refusal_notice;
use crate::{
    clock::Clock,
    config::{Config, Place},
    http, outbound,
    service::{App, incidents, outage::Outage, presence},
    store::Store,
    worker,
};

const SECOND: Duration = Duration::from_secs(1);

/// Runs the agent until SIGTERM or SIGINT. `on_ready` is called once it answers.
pub async fn run(place: &Place, on_ready: impl FnOnce(&Arc<App>, SocketAddr)) -> anyhow::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // A limit on file size must fail the write, as a full disk does, and not end the process.
    let _too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let mut stop = std::pin::pin!(async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });
    let config = Arc::new(Config::load_to_run(place)?);
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    outbound::configure(config.network.clone());
    let listener = listen(config.access.server.listen)
        .with_context(|| format!("cannot listen on {}", config.access.server.listen))?;
    let app = tokio::select! {
        app = start(config, &listener) => app?,
        () = &mut stop => return Ok(()),
    };
    let address = listener.local_addr()?;
    let (stop_serving, stopped) = oneshot::channel::<()>();
    let (ask_to_reload, reload_requests) = mpsc::channel(1);
    let router = http::api::agent::router(&app, ask_to_reload.clone()).merge(http::router(app.clone()));
    let server = tokio::spawn(http::server::serve(listener, router, async { drop(stopped.await) }));
    let mut workers = worker::start(&app).await?;
    let mut systemd = systemd::Notifier::ready();
    on_ready(&app, address);

    let reloads = tokio::spawn(reload::on_request(app.clone(), place.clone(), reload_requests));
    let mut ticks = interval(SECOND);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = &mut stop => break,
            ended = workers.join_next() => bail!("a worker ended: {ended:?}"),
            // Nobody waits for the outcome. If the queue is full, a reload is about to start anyway.
            _ = hangup.recv() => drop(ask_to_reload.try_send(oneshot::channel().0)),
            _ = ticks.tick() => {
                app.health.tick();
                let status = app.health.status();
                if !status.stalled_workers.is_empty() {
                    bail!("a worker has stalled: {}", status.stalled_workers.join(", "));
                }
                systemd.alive(&status);
            }
        }
    }

    reloads.abort();
    systemd::stopping();
    // No worker may judge once pings are turned away, so the lease goes first.
    presence::leave(&app).await.ok();
    drop(stop_serving);
    let (served, _no_more_requests) = tokio::join!(server, timeout(5 * SECOND, app.in_flight.write()));
    workers.shutdown().await;
    timeout(2 * SECOND, app.store.close()).await.ok();
    tracing::info!("stopped");
    Ok(served?)
}

/// The socket that systemd holds open, or else a new one.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    if let Some(inherited) = listenfd::ListenFd::from_env().take_tcp_listener(0)? {
        inherited.set_nonblocking(true)?;
        return TcpListener::from_std(inherited);
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(http::server::MAX_CONNECTIONS as u32)
}

/// Opens the database and makes the first mark. A database that is only away is waited for, and people are told.
async fn start(config: Arc<Config>, listener: &TcpListener) -> anyhow::Result<Arc<App>> {
    let clock = Clock::system();
    let mut outage = Outage::begun(clock.now());
    let mut said = String::new();
    let mut wait = async |why: String| {
        let why = config.masker.mask(&why);
        if why != said {
            tracing::error!("waiting for the database: {why}");
        }
        outage.goes_on(&why, config.clone(), &clock);
        systemd::still_starting(&why);
        let refusing = TcpListener::from_std(listener.as_fd().try_clone_to_owned()?.into())?;
        http::server::serve(refusing, http::without_database(&why), sleep(SECOND)).await;
        said = why;
        anyhow::Ok(())
    };
    let app = loop {
        match Store::open(&config.access.database).await {
            Ok(store) => break App::new(config.clone(), store, clock.clone()),
            Err(error) if error.is_transient() => wait(error.to_string()).await?,
            Err(error) => return Err(anyhow!("cannot open the database: {}", config.masker.mask(&error.to_string()))),
        }
    };
    while let Err(error) = presence::mark(&app).await {
        wait(error.to_string()).await?;
    }
    if let Some(alert) = outage.ended(&config, clock.now()) {
        incidents::announce(&app, alert).await?;
        outage.forget(&config);
    }
    Ok(app)
}
