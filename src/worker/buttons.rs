//! Keeping a socket open to each Slack app that has buttons. Every node does, since any can act on a click.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::mpsc, task::JoinSet, time::sleep};

use crate::service::{App, buttons};

/// How soon a new configuration's apps are connected.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn listen_for_clicks(app: Arc<App>) {
    let (clicked, mut clicks) = mpsc::unbounded_channel();
    // Dropping a set ends its task, and so closes the socket.
    let mut sockets = HashMap::<String, JoinSet<()>>::new();
    let mut presses = JoinSet::new();
    loop {
        let config = app.config();
        let apps = config.routes.destinations.values().filter_map(|channel| channel.slack_app());
        let apps: HashMap<_, _> = apps.filter_map(|slack| Some((slack.socket_identity()?, slack))).collect();
        sockets.retain(|identity, _| apps.contains_key(identity));
        for (identity, slack) in apps {
            sockets
                .entry(identity)
                .or_insert_with(|| JoinSet::from_iter([slack.clone().listen(config.masker.clone(), clicked.clone())]));
        }
        while presses.try_join_next().is_some() {}
        tokio::select! {
            () = sleep(LOOK_EVERY) => {}
            Some((slack, click)) = clicks.recv() => {
                let app = app.clone();
                presses.spawn(async move { buttons::handle(&app, &slack, click).await });
            }
        }
    }
}
