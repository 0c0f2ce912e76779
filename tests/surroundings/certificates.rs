//! Servers with certificates of their own.

use std::{fs, path::Path, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

use super::{check, write_check};
use crate::support::{
    database::Backend::Sqlite,
    process::{Process, Ran, flowwatch},
    setup::{EMAIL, Setup},
    smtp::{Smtp, Tls, certificate},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    /// Answers 7.
    Https,
    /// Refuses the login with the words "past TLS".
    Postgres,
}

/// Starts a server, and gives its port.
pub(super) async fn serve(protocol: Protocol, acceptor: TlsAcceptor) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            if protocol == Protocol::Postgres {
                stream.read_u64().await.unwrap();
                stream.write_all(b"S").await.unwrap();
            }
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            drop(stream.read(&mut [0; 2048]).await);
            let reply: &[u8] = match protocol {
                Protocol::Https => b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\n7",
                Protocol::Postgres => b"E\0\0\0\x1dSFATAL\0C28000\0Mpast TLS\0\0",
            };
            stream.write_all(reply).await.ok();
            stream.shutdown().await.ok();
        }
    });
    port
}

/// A second certificate for localhost, in `other/cert.pem`.
fn another_certificate(folder: &Path) -> TlsAcceptor {
    fs::create_dir(folder.join("other")).unwrap();
    certificate(&folder.join("other")).0
}

#[tokio::test]
async fn ca_file_is_read_however_it_was_saved_and_a_bad_one_is_named() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let (acceptor, path) = certificate(folder);
    another_certificate(folder);
    let source = format!("http.url = 'https://localhost:{}'\nmin = 1", serve(Protocol::Https, acceptor).await);
    let pem = fs::read_to_string(path).unwrap();
    let base64: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let other = fs::read_to_string(folder.join("other/cert.pem")).unwrap();
    let cases: [(Vec<u8>, &str); 8] = [
        (pem.clone().into(), "value    7"),
        (format!("Ours\n{other}\n# and\n{pem}").into(), "value    7"),
        (format!("\u{feff}{}", pem.replace('\n', " \r\n").trim_end()).into(), "value    7"),
        (format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(), "value    7"),
        (base64::Engine::decode(&base64::prelude::BASE64_STANDARD, base64).unwrap(), "value    7"),
        (other.into(), "set ca_file to the certificate"),
        (fs::read(folder.join("key.pem")).unwrap(), "ca.pem: it holds no certificate"),
        (pem.replacen("MII", "AAA", 1).into(), "ca.pem: a certificate in it is damaged"),
    ];
    write_check(folder, "ca_file = 'ca.pem'", &source);
    for (content, expected) in cases {
        fs::write(folder.join("ca.pem"), content).unwrap();
        assert_has!(check(folder).await, expected);
    }
    write_check(folder, "", &source);
    fs::write(folder.join("flowwatch.env"), "SSL_CERT_FILE=cert.pem").unwrap();
    assert_has!(check(folder).await, "value    7");
}

#[tokio::test]
async fn ca_file_adds_to_the_systems_authorities_for_http_and_for_email() {
    let setup = Setup::new(Sqlite, "").await;
    let own = certificate(setup.folder.path()).0;
    let system = another_certificate(setup.folder.path());
    for (for_http, for_email) in [(own.clone(), system.clone()), (system, own)] {
        let port = serve(Protocol::Https, for_http).await;
        let smtp = Smtp::start(Tls::Implicit(for_email)).await;
        let email = EMAIL.replace("${SMTP}", &format!("smtps://localhost:{}", smtp.port));
        setup.configure(&format!("ca_file = 'cert.pem'\nwebhook.url = 'https://localhost:{port}'\n{email}"));
        let mut test_alert = flowwatch(setup.folder.path(), &["test-alert"]);
        let said = Ran::of(test_alert.env("SSL_CERT_FILE", "other/cert.pem")).await.ok();
        assert_has!(said, "webhook: ok", "ops@example.com: ok");
    }
}

#[tokio::test]
async fn an_instances_ca_file_is_trusted_for_that_instance_alone() {
    let setup = Setup::new(Sqlite, "").await;
    let port = serve(Protocol::Https, certificate(setup.folder.path()).0).await;
    let instance = format!("url = 'https://localhost:{port}'\napi_key = 'n8n-key-0123456789'");
    setup.configure(&format!(
        "[[n8n]]\nname = 'own'\n{instance}\nca_file = 'cert.pem'\n[[n8n]]\nname = 'other'\n{instance}"
    ));
    // This server's answer is not n8n's, but only a client that trusts it gets that far.
    for (name, expected) in [("own", "HTTP 200"), ("other", "unknown issuer")] {
        let mut audit = flowwatch(setup.folder.path(), &["n8n", "audit", "--instance", name]);
        assert_has!(Ran::of(&mut audit).await.failed(), expected);
    }
}

#[tokio::test]
async fn a_reload_applies_ca_file() {
    let setup = Setup::new(Sqlite, "").await;
    let port = serve(Protocol::Https, certificate(setup.folder.path()).0).await;
    let config = format!("[[monitor]]\nname = 'Job'\n[slack]\nwebhook_url = 'https://localhost:{port}'");
    setup.configure(&config);
    let agent = Process::run(setup.folder.path()).await;
    agent.ping("job/fail").await;
    agent.logs("unknown issuer").await;
    setup.configure(&format!("ca_file = 'cert.pem'\n{config}"));
    agent.cli(&["reload"]).await.ok();
    agent.logs("sent to slack").await;
}

#[tokio::test]
async fn a_certificate_that_is_marked_as_an_authority_gets_the_command_for_a_good_one() {
    let folder = TempDir::new().unwrap();
    let key = KeyPair::generate().unwrap();
    let mut parameters = CertificateParams::new(["localhost".to_owned()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let made = parameters.self_signed(&key).unwrap();
    fs::write(folder.path().join("cert.pem"), made.pem()).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let https = serve(Protocol::Https, acceptor.clone()).await;
    let postgres = serve(Protocol::Postgres, acceptor.clone()).await;
    let smtp = Smtp::start(Tls::Implicit(acceptor)).await;
    let top_level =
        format!("ca_file = 'cert.pem'\n{}", EMAIL.replace("${SMTP}", &format!("smtps://localhost:{}", smtp.port)));
    let mut said = Vec::new();
    for source in [
        format!("http.url = 'https://localhost:{https}'"),
        format!("sql = {{ url = 'postgres://u@localhost:{postgres}/d?sslmode=verify-full', query = 'select 1' }}"),
    ] {
        write_check(folder.path(), &top_level, &source);
        said.push(check(folder.path()).await);
    }
    said.push(Ran::of(&mut flowwatch(folder.path(), &["test-alert"])).await.failed());
    for said in said {
        assert_has!(said, "CA:TRUE", "openssl req -x509", "-keyout key.pem", "basicConstraints=CA:FALSE");
    }
}

#[tokio::test]
async fn postgres_verifies_against_an_authority_that_is_named_even_with_sslmode_require() {
    let folder = TempDir::new().unwrap();
    let port = serve(Protocol::Postgres, certificate(folder.path()).0).await;
    another_certificate(folder.path());
    let cases = [
        ("", "sslmode=require", "past TLS"),
        ("", "sslmode=require&sslrootcert=cert.pem", "past TLS"),
        ("", "sslmode=require&sslrootcert=other/cert.pem", "unknown issuer"),
        ("", "sslrootcert=system", "unknown issuer"),
        ("ca_file = 'cert.pem'", "sslmode=verify-full", "past TLS"),
    ];
    for (top_level, options, expected) in cases {
        let source = format!("sql = {{ url = 'postgres://u@localhost:{port}/d?{options}', query = 'select 1' }}");
        write_check(folder.path(), top_level, &source);
        assert_has!(check(folder.path()).await, expected);
    }
}
