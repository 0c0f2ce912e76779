//! The SMTP server's address, and one conversation with it.

use lettre::transport::smtp::{
    self,
    authentication::{Credentials, DEFAULT_MECHANISMS},
    client::{AsyncSmtpConnection, TlsParameters},
    extension::ClientId,
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use crate::{
    channel::TIMEOUT,
    domain::{
        delivery::SendOutcome,
        secret::{Masker, Secret},
        text,
    },
    outbound,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tls {
    Implicit,
    /// STARTTLS, or no mail.
    Upgraded,
    /// On loopback, where a relay's certificate is seldom valid: only if a login needs it.
    IfNeeded,
    Off,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Server {
    host: String,
    port: u16,
    tls: Tls,
    login: Option<Secret<Credentials>>,
}

impl TryFrom<String> for Server {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let advice = "must look like smtps://user:password@host or smtp://host:587, \
            with each of / ? # in the password percent-encoded";
        let url = Url::parse(text.trim()).map_err(|_| advice)?;
        let host = url.host_str().filter(|_| url.fragment().is_none() && url.path().len() <= 1).ok_or(advice)?;
        let (tls, port) = match (url.scheme(), url.query()) {
            ("smtps", None) => (Tls::Implicit, 465),
            ("smtp", None) if outbound::is_loopback(&url) => (Tls::IfNeeded, 25),
            ("smtp", None | Some("tls=required")) => (Tls::Upgraded, 587),
            ("smtp", Some("tls=off")) => (Tls::Off, 25),
            ("smtp" | "smtps", Some(_)) => {
                return Err("the only options are ?tls=required and ?tls=off, after smtp://");
            }
            _ => return Err(advice),
        };
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty())
            .then(|| Secret(Credentials::new(decoded(url.username()), decoded(url.password().unwrap_or_default()))));
        if login.is_some() && tls == Tls::Off && !outbound::is_loopback(&url) {
            return Err("with ?tls=off the password would cross the network in clear; remove one or the other");
        }
        Ok(Server { host: host.trim_matches(['[', ']']).into(), port: url.port().unwrap_or(port), tls, login })
    }
}

impl Server {
    pub(super) async fn send(&self, mail: &lettre::Message, masker: &Masker) -> SendOutcome {
        let error = match timeout(TIMEOUT.duration(), self.converse(mail)).await {
            Err(_) => return SendOutcome::RetryLater { after: None, why: format!("no answer within {TIMEOUT}") },
            Ok(Err(error)) => error,
            Ok(Ok(mut connection)) => {
                // The mail is accepted, whatever becomes of the goodbye.
                tokio::spawn(async move { timeout(TIMEOUT.duration(), connection.quit()).await });
                return SendOutcome::Accepted;
            }
        };
        let why = text::one_line(&masker.head(&format!("SMTP {error}"), 300));
        if error.is_permanent() { SendOutcome::Refused { why } } else { SendOutcome::RetryLater { after: None, why } }
    }

    async fn converse(&self, mail: &lettre::Message) -> Result<AsyncSmtpConnection, smtp::Error> {
        let (hello, tls) = (ClientId::default(), || TlsParameters::new(self.host.clone()));
        let implicit = (self.tls == Tls::Implicit).then(tls).transpose()?;
        let address = (self.host.as_str(), self.port);
        let mut connection = AsyncSmtpConnection::connect_tokio1(address, None, &hello, implicit, None).await?;
        let login_needs_tls =
            self.login.is_some() && connection.server_info().get_auth_mechanism(DEFAULT_MECHANISMS).is_none();
        if self.tls == Tls::Upgraded || (self.tls == Tls::IfNeeded && login_needs_tls && connection.can_starttls()) {
            connection.starttls(tls()?, &hello).await?;
        }
        if let Some(Secret(login)) = &self.login {
            connection.auth(DEFAULT_MECHANISMS, login).await?;
        }
        connection.send(mail.envelope(), &mail.formatted()).await?;
        Ok(connection)
    }
}
