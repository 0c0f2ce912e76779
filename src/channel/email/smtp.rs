//! The SMTP server's address, and one conversation with it.

use lettre::transport::smtp::{
    self,
    authentication::{Credentials, DEFAULT_MECHANISMS},
    client::{AsyncSmtpConnection, Certificate, TlsParameters},
    commands::{Data, Mail, Rcpt},
    extension::{ClientId, Extension, MailBodyParameter, MailParameter},
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use crate::{
    domain::{
        delivery::SendOutcome,
        secret::{Masker, Secret},
        text,
        time::Span,
    },
    outbound,
};

/// Until the body is sent, giving up is harmless.
const STEP: Span = Span::secs(30);
/// A server that is still scanning a mail will deliver it, so giving up early would send it twice.
/// RFC 5321 asks for this long.
const AFTER_THE_BODY: Span = Span::mins(10);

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

/// Why a conversation ended early.
enum Failure {
    Smtp(smtp::Error),
    Silent {
        after: &'static str,
        waited: Span,
    },
    /// The mail needs an extension that the server lacks.
    Unsupported(Extension),
}

impl From<smtp::Error> for Failure {
    fn from(error: smtp::Error) -> Failure {
        Failure::Smtp(error)
    }
}

/// Waits for one step of the conversation. `name` completes "no answer after".
async fn step<T>(
    name: &'static str,
    limit: Span,
    answer: impl Future<Output = Result<T, smtp::Error>>,
) -> Result<T, Failure> {
    Ok(timeout(limit.duration(), answer).await.map_err(|_| Failure::Silent { after: name, waited: limit })??)
}

impl Server {
    pub(super) async fn send(&self, mail: &lettre::Message, masker: &Masker) -> SendOutcome {
        let sent = async {
            let mut connection = self.connect().await?;
            let outcome = hand_over(&mut connection, mail).await;
            // The outcome stands, whatever becomes of the goodbye.
            tokio::spawn(async move { timeout(STEP.duration(), connection.quit()).await });
            outcome
        };
        let Err(failure) = sent.await else { return SendOutcome::Accepted };
        let why = match &failure {
            Failure::Smtp(error) => {
                outbound::with_certificate_advice(text::one_line(&masker.head(&error.to_string(), 300)))
            }
            Failure::Silent { after, waited } => format!("gave no answer within {waited} of {after}"),
            Failure::Unsupported(extension) => format!("server lacks {extension}, which this mail needs"),
        };
        let why = format!("SMTP {why}");
        match failure {
            Failure::Smtp(error) if !error.is_permanent() => SendOutcome::RetryLater { after: None, why },
            Failure::Silent { .. } => SendOutcome::RetryLater { after: None, why },
            Failure::Smtp(_) | Failure::Unsupported(_) => SendOutcome::Refused { why },
        }
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let hello = ClientId::default();
        let implicit = (self.tls == Tls::Implicit).then(|| self.tls_parameters()).transpose()?;
        let greeted =
            AsyncSmtpConnection::connect_tokio1((self.host.as_str(), self.port), None, &hello, implicit, None);
        let mut connection = step("connecting", STEP, greeted).await?;
        let login_needs_tls =
            self.login.is_some() && connection.server_info().get_auth_mechanism(DEFAULT_MECHANISMS).is_none();
        if self.tls == Tls::Upgraded || (self.tls == Tls::IfNeeded && login_needs_tls && connection.can_starttls()) {
            step("STARTTLS", STEP, connection.starttls(self.tls_parameters()?, &hello)).await?;
        }
        if let Some(Secret(login)) = &self.login {
            step("the login", STEP, connection.auth(DEFAULT_MECHANISMS, login)).await?;
        }
        Ok(connection)
    }

    fn tls_parameters(&self) -> Result<TlsParameters, smtp::Error> {
        let mut parameters = TlsParameters::builder(self.host.clone());
        if let Some(pem) = outbound::authorities().pem() {
            parameters = parameters.add_root_certificate(Certificate::from_pem(pem)?);
        }
        parameters.build()
    }
}

/// Does what lettre's `send` does, but step by step, so that the last step can be given longer.
async fn hand_over(connection: &mut AsyncSmtpConnection, mail: &lettre::Message) -> Result<(), Failure> {
    let envelope = mail.envelope();
    let content = mail.formatted();
    let mut parameters = Vec::new();
    let mut require = |extension, parameter| {
        parameters.push(parameter);
        connection.server_info().supports_feature(extension).then_some(()).ok_or(Failure::Unsupported(extension))
    };
    if envelope.to().iter().chain(envelope.from()).any(|address| !address.to_string().is_ascii()) {
        require(Extension::SmtpUtfEight, MailParameter::SmtpUtfEight)?;
    }
    if !content.is_ascii() {
        require(Extension::EightBitMime, MailParameter::Body(MailBodyParameter::EightBitMime))?;
    }
    step("the sender", STEP, connection.command(Mail::new(envelope.from().cloned(), parameters))).await?;
    for recipient in envelope.to() {
        step("the recipient", STEP, connection.command(Rcpt::new(recipient.clone(), Vec::new()))).await?;
    }
    step("DATA", STEP, connection.command(Data)).await?;
    step("the message", AFTER_THE_BODY, connection.message(&content)).await.map(drop)
}
