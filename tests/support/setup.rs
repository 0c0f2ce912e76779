//! A folder with a configuration, an empty database, and the servers that the configuration can name.

use std::path::{Path, PathBuf};

use flowwatch::config::Place;
use tempfile::TempDir;

use super::{
    chats,
    database::Backend,
    fake::Fake,
    smtp::{Smtp, Tls},
};

pub const INGEST: &str = "ingest-token-0123456789";
pub const ADMIN: &str = "admin-token-0123456789";

/// Email to one mailbox, as a configuration's table.
pub const EMAIL: &str = "[email]\nsmtp_url = '${SMTP}'\nfrom = 'flowwatch@example.com'\nto = ['ops@example.com']\n";

/// In a configuration, `${SLACK}`, `${SMTP}` and `${TARGET}` are these servers, and `${DATABASE}` the database.
pub struct Setup {
    pub folder: TempDir,
    pub database: String,
    pub slack: Fake,
    pub smtp: Smtp,
    /// For replays, webhooks and checks. It answers 200 until it is told otherwise.
    pub target: Fake,
}

impl Setup {
    pub async fn new(backend: Backend, config: &str) -> Setup {
        let folder = TempDir::new().unwrap();
        let setup = Setup {
            database: backend.create(folder.path()).await,
            slack: Fake::start(chats::slack).await,
            smtp: Smtp::start(Tls::Never).await,
            target: Fake::answering(200, "{}").await,
            folder,
        };
        let slack = &setup.slack.url;
        let smtp = setup.smtp.port;
        let target = &setup.target.url;
        let variables =
            format!("SLACK={slack}/services/T0/B0/hook-secret-1\nSMTP=smtp://127.0.0.1:{smtp}\nTARGET={target}\n");
        setup.write("flowwatch.env", format!("{variables}DATABASE={}\n", setup.database));
        setup.configure(config);
        setup
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes the configuration. It gets `[server]`, `[database]` and `[slack]` unless it mentions them, and
    /// `[server]`'s tokens and address in any case.
    pub fn configure(&self, config: &str) {
        let mut config = config.to_owned();
        for (heading, keys) in
            [("[server]", ""), ("[database]", "url = '${DATABASE}'"), ("[slack]", "webhook_url = '${SLACK}'")]
        {
            if !config.contains(heading) {
                config += &format!("\n{heading}\n{keys}\n");
            }
        }
        let listen = if config.contains("listen =") { "" } else { "listen = '127.0.0.1:0'" };
        let server = format!("[server]\n{listen}\ningest_token = '{INGEST}'\nadmin_token = '{ADMIN}'");
        self.write("flowwatch.toml", config.replace("[server]", &server));
    }

    /// Whether any file in the folder, where a SQLite database is, holds this text.
    pub fn has_on_disk(&self, text: &str) -> bool {
        let files = std::fs::read_dir(self.folder.path()).unwrap();
        let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
        contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    pub fn place(&self) -> Place {
        Place { file: Some(self.path("flowwatch.toml")), ..Place::default() }
    }
}
