//! An SMTP server that keeps what it accepts.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use mail_parser::MessageParser;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

#[derive(Clone, Debug)]
pub struct Mail {
    pub to: String,
    pub subject: String,
    pub text: String,
    pub html: String,
    pub raw: String,
    pub encrypted: bool,
    pub logged_in: bool,
}

#[derive(Clone, Default)]
pub enum Mood {
    #[default]
    Accepting,
    /// Answers `RCPT` with the line, for a recipient that contains the text.
    Refusing(&'static str, &'static str),
    Silent,
}

#[derive(Clone)]
pub enum Tls {
    Never,
    Implicit(TlsAcceptor),
    Offered(TlsAcceptor),
}

#[derive(Default)]
struct Shared {
    mood: Mood,
    mails: Vec<Mail>,
    connections: usize,
}

pub struct Smtp {
    pub port: u16,
    shared: Arc<Mutex<Shared>>,
    _server: JoinSet<()>,
}

/// A certificate for localhost. Its files are `cert.pem`, which `SSL_CERT_FILE` can name, and `key.pem`.
pub fn certificate(folder: &Path) -> (TlsAcceptor, PathBuf) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(folder.join("cert.pem"), made.cert.pem()).unwrap();
    std::fs::write(folder.join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    (Arc::new(config).into(), folder.join("cert.pem"))
}

impl Smtp {
    pub async fn start(tls: Tls) -> Smtp {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::<Mutex<Shared>>::default();
        let mut server = JoinSet::new();
        let state = shared.clone();
        server.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(converse(Box::new(stream), tls.clone(), state.clone()));
            }
        });
        Smtp { port, shared, _server: server }
    }

    pub fn set_mood(&self, mood: Mood) {
        self.shared.lock().unwrap().mood = mood;
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.shared.lock().unwrap().mails.clone()
    }

    pub fn connections(&self) -> usize {
        self.shared.lock().unwrap().connections
    }

    /// Waits until it has accepted this many.
    pub async fn wait_for(&self, count: usize) -> Vec<Mail> {
        super::eventually("an email", async || Some(self.mails()).filter(|mails| mails.len() >= count)).await
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

async fn converse(mut stream: Box<dyn Stream>, tls: Tls, shared: Arc<Mutex<Shared>>) -> io::Result<()> {
    shared.lock().unwrap().connections += 1;
    let mood = shared.lock().unwrap().mood.clone();
    if let Mood::Silent = mood {
        return io::copy(&mut stream, &mut io::sink()).await.map(drop);
    }
    let mut encrypted = false;
    let mut logged_in = false;
    let mut to = String::new();
    if let Tls::Implicit(acceptor) = &tls {
        stream = Box::new(acceptor.accept(stream).await?);
        encrypted = true;
    }
    let mut stream = BufReader::new(stream);
    stream.write_all(b"220 ready\r\n").await?;
    loop {
        let mut line = String::new();
        stream.flush().await?;
        stream.read_line(&mut line).await?;
        let reply = match (line.get(..4).unwrap_or("QUIT"), &tls, &mood) {
            ("EHLO", Tls::Offered(_), _) if !encrypted => "250-hello\r\n250 STARTTLS",
            ("EHLO", ..) => "250-hello\r\n250 AUTH PLAIN",
            ("STAR", Tls::Offered(acceptor), _) => {
                stream.write_all(b"220 go ahead\r\n").await?;
                stream = BufReader::new(Box::new(acceptor.accept(stream.into_inner()).await?));
                encrypted = true;
                continue;
            }
            ("AUTH", ..) => {
                logged_in = true;
                "235 welcome"
            }
            ("RCPT", _, Mood::Refusing(who, reply)) if line.contains(who) => reply,
            ("RCPT", ..) => {
                to = line.split(['<', '>']).nth(1).unwrap().into();
                "250 ok"
            }
            ("MAIL", ..) => "250 ok",
            ("DATA", ..) => {
                stream.write_all(b"354 go on\r\n").await?;
                let raw = read_data(&mut stream).await?;
                let parsed = MessageParser::default().parse(&raw).unwrap();
                let text = parsed.body_text(0).unwrap().into();
                let html = parsed.body_html(0).unwrap().into();
                let subject = parsed.subject().unwrap().into();
                shared.lock().unwrap().mails.push(Mail {
                    to: to.clone(),
                    subject,
                    text,
                    html,
                    raw: raw.clone(),
                    encrypted,
                    logged_in,
                });
                "250 queued"
            }
            ("QUIT", ..) => return stream.write_all(b"221 bye\r\n").await,
            _ => "502 not implemented",
        };
        stream.write_all(format!("{reply}\r\n").as_bytes()).await?;
    }
}

async fn read_data(stream: &mut BufReader<Box<dyn Stream>>) -> io::Result<String> {
    let mut raw = String::new();
    stream.flush().await?;
    while !raw.ends_with("\r\n.\r\n") {
        if stream.read_line(&mut raw).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(raw.trim_end_matches(".\r\n").replace("\r\n..", "\r\n."))
}
