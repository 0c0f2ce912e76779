//! How the agent is reached and where it keeps its data: all that the commands need of the configuration.

use std::{
    io::Write,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytesize::ByteSize;
use serde::Deserialize;

use super::{
    document::{Document, Error, Invalid, Place, SYSTEM_FILE},
    variables::read_pairs,
};
use crate::{database::DatabaseUrl, domain::secret::Secret, outbound::Address};

const DATABASE_FILE: &str = "flowwatch.db";
const SYSTEM_STATE: &str = "/var/lib/flowwatch";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    #[serde(deserialize_with = "socket")]
    pub listen: SocketAddr,
    pub public_url: Option<Address>,
    pub ingest_token: Option<Token>,
    pub admin_token: Option<Token>,
    pub metrics_token: Option<Token>,
    pub max_body: ByteSize,
}

impl Default for Server {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 8470).into();
        let max_body = ByteSize::mib(16);
        Server { listen, public_url: None, ingest_token: None, admin_token: None, metrics_token: None, max_body }
    }
}

fn socket<'de, D: serde::Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(from)?.trim().replace("localhost:", "127.0.0.1:");
    text.parse().map_err(|_| serde::de::Error::custom("must be an IP address and a port, such as 127.0.0.1:8470"))
}

impl Server {
    /// How every curl line that is shown to people starts. It tries for half a minute, which outlasts a restart.
    /// `--retry` alone gives up on a refused connection, and on one that Docker's proxy accepts and then drops.
    pub const CURL: &str = "curl -fsS -m 10 --retry 5 --retry-all-errors";

    pub(super) fn tokens(&self) -> impl Iterator<Item = String> {
        [&self.ingest_token, &self.admin_token].into_iter().flatten().map(|token| token.reveal().into())
    }

    pub fn has_token_in(&self, text: &str) -> bool {
        [&self.ingest_token, &self.admin_token, &self.metrics_token]
            .into_iter()
            .flatten()
            .any(|token| text.contains(token.reveal()))
    }

    /// Its address from this machine, with no slash at the end.
    pub fn local_url(&self) -> String {
        let mut address = self.listen;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(Secret);

impl TryFrom<String> for Token {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            text if text.len() < 16 => Err("must be at least 16 characters; make one with: openssl rand -hex 16"),
            text if !text.bytes().all(|byte| byte.is_ascii_graphic()) => Err("must be ASCII, with no spaces"),
            text => Ok(Token(Secret(text.into()))),
        }
    }
}

impl Token {
    pub fn is(&self, offered: &str) -> bool {
        self.0.is(offered)
    }

    pub fn reveal(&self) -> &str {
        &self.0.0
    }

    fn random() -> std::io::Result<Token> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(std::io::Error::other)?;
        // A leading dash would read as an option on clients' command lines.
        Ok(Token(Secret(URL_SAFE_NO_PAD.encode(bytes).replace(['-', '_'], "0"))))
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    pub server: Server,
    pub database: DatabaseUrl,
}

impl Access {
    pub(super) fn new(server: Server, database: Option<DatabaseUrl>, place: &Place) -> Result<Access, Invalid> {
        let state = place.environment.get("STATE_DIRECTORY").and_then(|list| list.split(':').next());
        let by_default =
            || DatabaseUrl::Sqlite(state.map_or_else(|| place.folder(), PathBuf::from).join(DATABASE_FILE));
        let anchored = |mut url: DatabaseUrl| {
            url.anchor(&place.folder());
            url
        };
        let database = database.map_or_else(by_default, anchored);
        let ingest = &server.ingest_token;
        let admin = &server.admin_token;
        let (key, why) = match database {
            DatabaseUrl::MySql(_) => ("database.url", "flowwatch keeps its own data in SQLite or PostgreSQL"),
            DatabaseUrl::Postgres(_) if ingest.is_none() || admin.is_none() => (
                "database.url",
                "with PostgreSQL, set server.ingest_token and server.admin_token, so that every node has the same",
            ),
            _ if ingest.as_ref().is_some_and(|token| token.reveal().contains(['/', '?', '#', '%', '\\'])) => {
                ("server.ingest_token", "it goes in addresses, so it cannot hold any of / ? # % \\")
            }
            _ if admin.is_some() && [ingest, &server.metrics_token].contains(&admin) => {
                ("server.admin_token", "must differ from the other tokens, or they could do anything")
            }
            _ if !(1024..=256 << 20).contains(&server.max_body.0) => ("server.max_body", "must be from 1KiB to 256MiB"),
            _ => return Ok(Access { server, database }),
        };
        Err(Invalid::new(key, why))
    }

    /// Reads `[server]`, and the generated tokens if it leaves any out. Other tables may be broken.
    pub fn load(place: &Place) -> Result<Access, Error> {
        let document = Document::read(place)?;
        let server = document.parse(Some(&["server"]))?.file.server;
        if server.tokens().count() == 2 {
            return Access::new(server, None, place).map_err(|invalid| document.blame(invalid));
        }
        let mut access = Access { server, database: Access::database(place)? };
        access.read_tokens()?;
        Ok(access)
    }

    /// The database that the agent uses. A command is not told the service's state directory, so it looks there.
    pub fn database(place: &Place) -> Result<DatabaseUrl, Error> {
        let document = Document::read(place)?;
        let file = document.parse(Some(&["server", "database"]))?.file;
        let may_be_service =
            file.database.url.is_none() && place.file.as_ref().is_none_or(|path| path == Path::new(SYSTEM_FILE));
        let service = Path::new(SYSTEM_STATE).join(DATABASE_FILE);
        match Access::new(file.server, file.database.url, place).map_err(|invalid| document.blame(invalid))?.database {
            DatabaseUrl::Sqlite(path) if may_be_service && !path.exists() && service.try_exists().unwrap_or(true) => {
                Ok(DatabaseUrl::Sqlite(service))
            }
            database => Ok(database),
        }
    }

    fn token_file(&self) -> Option<PathBuf> {
        let DatabaseUrl::Sqlite(path) = &self.database else { return None };
        Some(path.with_extension("tokens"))
    }

    fn slots(&mut self) -> [(&'static str, &mut Option<Token>); 2] {
        [("ingest", &mut self.server.ingest_token), ("admin", &mut self.server.admin_token)]
    }

    /// Takes the tokens that the configuration leaves out from the token file. Gives the file's lines.
    fn read_tokens(&mut self) -> Result<String, Error> {
        let kept = self.token_file().map(|path| read_pairs(&path)).transpose().map_err(Error)?.unwrap_or_default();
        for (name, slot) in self.slots() {
            *slot = slot.take().or_else(|| kept.get(name)?.clone().try_into().ok());
        }
        Ok(kept.iter().map(|(name, token)| format!("{name}={token}\n")).collect())
    }

    /// Generates the tokens that are neither configured nor kept, and keeps them beside the SQLite file.
    pub(super) fn make_tokens(&mut self) -> Result<(), Error> {
        let kept = if self.server.tokens().count() < 2 { self.read_tokens()? } else { String::new() };
        let Some(path) = self.token_file().filter(|_| self.server.tokens().count() < 2) else { return Ok(()) };
        let mut write = || {
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(&path)?.parent().unwrap_or(&path))?;
            file.write_all(kept.as_bytes())?;
            for (name, slot) in self.slots().into_iter().filter(|(_, slot)| slot.is_none()) {
                writeln!(file, "{name}={}", slot.insert(Token::random()?).reveal())?;
            }
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(|refused| refused.error)
        };
        write().map_err(|cause| Error::in_file(&path, cause))
    }
}
