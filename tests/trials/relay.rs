//! A TCP relay in front of the test's PostgreSQL database, which makes it seem stopped or hung.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Connections are closed.
    Down,
    /// Connections stay open and carry nothing ever again, as when a cable is pulled.
    Hung,
}

pub struct Relay {
    /// The database's address through the relay.
    pub url: String,
    link: watch::Sender<Link>,
    _server: JoinSet<()>,
}

impl Relay {
    pub async fn to(database: &str) -> Relay {
        let mut url = Url::parse(database).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = url.socket_addrs(|| Some(5432)).unwrap()[0];
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (link, watched) = watch::channel(Link::Up);
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, TcpStream::connect(server).await.unwrap(), watched.clone()));
            }
        });
        Relay { url: url.into(), link, _server: tasks }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn carry(mut client: TcpStream, mut server: TcpStream, mut link: watch::Receiver<Link>) {
    client.set_nodelay(true).and(server.set_nodelay(true)).ok();
    let hangs = tokio::select! {
        biased;
        link = link.wait_for(|link| *link != Link::Up) => link.is_ok_and(|link| *link == Link::Hung),
        _ = copy_bidirectional(&mut client, &mut server) => false,
    };
    if hangs {
        std::future::pending::<()>().await;
    }
}
