//! Certificate authorities that are trusted beside the system's, and what to do about a refused certificate.

use std::{fs, path::Path, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Certificate, Client};

use crate::domain::text;

/// Certificates to trust as well as the system's. The default is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Authorities {
    pem: Arc<str>,
}

impl Authorities {
    /// Reads a file of one or more certificates in PEM, or of one in DER. An error names the file.
    pub fn read(path: &Path) -> Result<Authorities, String> {
        let named = |why: String| format!("{}: {why}", path.display());
        let bytes = fs::read(path).map_err(|cause| named(cause.to_string()))?;
        let authorities = Authorities { pem: as_pem(&bytes).into() };
        authorities.check().map_err(|why| named(why.into()))?;
        Ok(authorities)
    }

    fn check(&self) -> Result<(), &'static str> {
        let damaged = |_| "a certificate in it is damaged";
        let certificates = self.certificates().map_err(damaged)?;
        if certificates.is_empty() {
            return Err("it holds no certificate, which would start with -----BEGIN CERTIFICATE-----");
        }
        // Only building a client looks inside them.
        Client::builder().no_proxy().tls_certs_only(certificates).build().map(drop).map_err(damaged)
    }

    /// These and the `others`.
    pub fn and(&self, others: &Authorities) -> Authorities {
        Authorities { pem: format!("{}{}", self.pem, others.pem).into() }
    }

    /// All of them in PEM, or nothing if there are none.
    pub fn pem(&self) -> Option<&[u8]> {
        Some(self.pem.as_bytes()).filter(|pem| !pem.is_empty())
    }

    pub(super) fn certificates(&self) -> reqwest::Result<Vec<Certificate>> {
        Certificate::from_pem_bundle(self.pem.as_bytes())
    }
}

/// The file's content as PEM, whichever way it was saved.
fn as_pem(bytes: &[u8]) -> String {
    // Windows exports certificates in DER, which starts with the mark of a long sequence.
    if bytes.starts_with(&[0x30, 0x82]) {
        return format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(bytes));
    }
    text::decode(bytes).split(['\r', '\n']).map(|line| format!("{}\n", line.trim())).collect()
}

const HOW_TO_MAKE_ONE: &str = "openssl req -x509 -newkey rsa:2048 -nodes -days 825 -keyout key.pem -out cert.pem \
    -subj /CN=HOST -addext subjectAltName=DNS:HOST -addext basicConstraints=CA:FALSE";

/// `why` a connection failed, with the remedy if it is that rustls refused the server's certificate.
///
/// Each library wraps that error in its own way, so its words are all that they have in common.
pub fn with_certificate_advice(why: String) -> String {
    let Some((_, reason)) = why.split_once("invalid peer certificate: ") else { return why };
    let fault = if reason.contains("UnknownIssuer") || reason.contains("BadSignature") {
        return "the server's certificate is from an unknown issuer; set ca_file to the certificate of the \
            authority that signed it, or to the server's own if it is self-signed"
            .into();
    } else if reason.contains("CaUsedAsEndEntity") {
        "is marked as an authority's (CA:TRUE)".into()
    } else if reason.contains("UnsupportedCertVersion") {
        "is of the old version 1".into()
    } else {
        format!("is refused ({})", text::cut(reason, 160))
    };
    format!("the server's certificate {fault}; make a new one with `{HOW_TO_MAKE_ONE}`, and name it in ca_file")
}
