//! Wiring the parts together: start-up, signals, reload, systemd and a clean stop.

pub mod logs;
mod systemd;

use std::{net::SocketAddr, os::fd::AsFd, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    sync::oneshot,
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep, timeout},
};

use crate::{
    clock::Clock,
    config::{Config, Place},
    domain::alert::{Alert, AlertKind, Event},
    http, outbound,
    service::{App, incidents, outage::Outage, presence},
    store::Store,
    worker,
};

const SECOND: Duration = Duration::from_secs(1);

/// Runs the agent until SIGTERM or SIGINT. `on_ready` is called once it answers.
pub async fn run(place: &Place, on_ready: impl FnOnce(&Arc<App>, SocketAddr)) -> anyhow::Result<()> {
    let (mut hangup, mut terminate, mut interrupt) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
    let (address, (stop_serving, stopped)) = (listener.local_addr()?, oneshot::channel::<()>());
    let server = tokio::spawn(http::server::serve(listener, http::router(app.clone()), async { drop(stopped.await) }));
    let mut workers = worker::start(&app).await?;
    let mut systemd = systemd::Notifier::ready();
    on_ready(&app, address);

    let (mut ticks, mut reloads) = (interval(SECOND), JoinSet::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = &mut stop => break,
            ended = workers.join_next() => bail!("a worker ended: {ended:?}"),
            _ = hangup.recv(), if reloads.is_empty() => drop(reloads.spawn(reload(app.clone(), place.clone()))),
            Some(_) = reloads.join_next() => {}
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
    let (mut outage, mut said) = (Outage::begun(clock.now()), String::new());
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
    }
    Ok(app)
}

/// A file that cannot be used leaves the running configuration in force, and raises an alert.
async fn reload(app: Arc<App>, place: Place) {
    systemd::reloading();
    let running = app.config();
    let loaded = tokio::task::block_in_place(|| Config::load_to_run(&place)).map_err(|error| error.to_string());
    let usable = loaded.and_then(|new| match (&new.access, &running.access) {
        (new, old) if new.database != old.database => Err("database.url has changed, which needs a restart".into()),
        (new, old) if new.server.listen != old.server.listen => {
            Err("server.listen has changed, which needs a restart".into())
        }
        _ => Ok(new),
    });
    let stored = match usable {
        Ok(config) => {
            config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            outbound::configure(config.network.clone());
            app.set_config(config);
            presence::mark(&app).await.map(|()| tracing::info!("reloaded the configuration"))
        }
        Err(why) => {
            let why = running.masker.mask(&why);
            tracing::error!("the configuration was not reloaded: {why}");
            let alert =
                Alert::new(Event::Notice, AlertKind::Config, "The configuration was not reloaded", app.clock.now());
            incidents::announce(
                &app,
                alert.field("Error", why).section("", ["The earlier configuration is still in force."]),
            )
            .await
        }
    };
    stored.unwrap_or_else(|error| tracing::error!("reloading: {error}"));
    systemd::Notifier::ready();
}
