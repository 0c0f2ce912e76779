//! TLS, and servers and clients that other people wrote.

use std::process::Stdio;

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::support::{
    database::Backend::Sqlite,
    process::{Ran, flowwatch},
    service,
    setup::{EMAIL, INGEST, Setup},
    smtp::{Smtp, Tls, certificate},
    world::World,
};

pub fn python(program: &str) -> Command {
    let mut command = Command::new(service("FLOWWATCH_TEST_PYTHON"));
    command.args(["-u", "-c", program]).env("no_proxy", "*").kill_on_drop(true);
    command
}

/// `test-alert` by email alone, trusting the certificate in the folder or else only an unrelated one.
async fn mail(setup: &Setup, smtp_url: &str, trusted: bool) -> Ran {
    setup.configure(&format!("# no [slack]\n{}", EMAIL.replace("${SMTP}", smtp_url)));
    let elsewhere = tempfile::TempDir::new().unwrap();
    let trust = if trusted { setup.path("cert.pem") } else { certificate(elsewhere.path()).1 };
    Ran::of(flowwatch(setup.folder.path(), &["test-alert"]).env("SSL_CERT_FILE", trust)).await
}

#[tokio::test]
async fn email_uses_tls_as_its_address_says_and_never_falls_back_to_clear_text() {
    let setup = Setup::new(Sqlite, "").await;
    let acceptor = certificate(setup.folder.path()).0;
    let cases = [
        (Tls::Implicit(acceptor.clone()), "smtps://u:p@localhost:PORT", true, Some((true, true))),
        (Tls::Offered(acceptor.clone()), "smtp://u:p@localhost:PORT?tls=required", true, Some((true, true))),
        (Tls::Offered(acceptor.clone()), "smtp://u:p@localhost:PORT", true, Some((true, true))),
        (Tls::Offered(acceptor.clone()), "smtp://localhost:PORT?tls=off", true, Some((false, false))),
        (Tls::Implicit(acceptor), "smtps://u:p@localhost:PORT", false, None),
        (Tls::Never, "smtp://u:p@localhost:PORT?tls=required", true, None),
    ];
    for (tls, url, trusted, expected) in cases {
        let server = Smtp::start(tls).await;
        let ran = mail(&setup, &url.replace("PORT", &server.port.to_string()), trusted).await;
        assert_eq!(server.mails().first().map(|mail| (mail.encrypted, mail.logged_in)), expected, "{url}: {ran:?}");
        assert_eq!(ran.code, Some(expected.is_none().into()));
    }
}

#[tokio::test]
#[ignore = "needs Python with .ci/requirements.txt"]
async fn aiosmtpd_takes_a_mail_over_starttls_with_a_login() {
    const SERVER: &str = "
import asyncio, ssl
from aiosmtpd.handlers import Debugging
from aiosmtpd.smtp import SMTP, AuthResult
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain('cert.pem', 'key.pem')
check = lambda server, session, envelope, mechanism, given: AuthResult(success=given.password == b'p@ss/word', handled=False)
session = lambda: SMTP(Debugging(), hostname='localhost', tls_context=tls, require_starttls=True, auth_required=True, authenticator=check)
loop = asyncio.new_event_loop()
print(loop.run_until_complete(loop.create_server(session, '127.0.0.1', 0)).sockets[0].getsockname()[1])
loop.run_forever()";
    let setup = Setup::new(Sqlite, "").await;
    certificate(setup.folder.path());
    let mut server =
        python(SERVER).current_dir(setup.folder.path()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = format!("smtp://me:p%40ss%2Fword@localhost:{}?tls=required", lines.next_line().await.unwrap().unwrap());
    assert_has!(mail(&setup, &url.replace("word", "wrong"), true).await.failed(), "535");
    mail(&setup, &url, true).await.ok();
    while lines.next_line().await.unwrap().unwrap() != "Subject: [flowwatch] Test alert from flowwatch" {}
}

#[tokio::test]
#[ignore = "needs curl, wget, and Python with .ci/requirements.txt"]
async fn healthchecks_clients_work_unchanged() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'job'").await;
    let base = format!("{}/ping", world.url);
    let job = format!("{}/ping/{INGEST}/job", world.url);
    let library = format!(
        "from healthchecks_io import Client; c = Client(ping_url='{base}', ping_key='{INGEST}'); c.start_ping(slug='job'); c.exit_code_ping(2, slug='job', data='its log')"
    );
    let decorator = format!(
        "from healthchecks_decorator import healthcheck; healthcheck(url='{job}', send_start=True)(lambda: 0)()"
    );
    Ran::of(Command::new("curl").args(["-fsS", "--noproxy", "*", "-F", "total=5", &job])).await.ok();
    Ran::of(Command::new("wget").args(["-qO-", "--no-proxy", &format!("{job}/fail")])).await.ok();
    Ran::of(&mut python(&library)).await.ok();
    Ran::of(&mut python(&decorator)).await.ok();
    let runs = world.list("monitors/job/runs").await;
    let runs: Vec<_> =
        runs.iter().rev().map(|run| ["outcome", "total", "duration_ms", "log"].map(|name| &run[name])).collect();
    assert_eq!(
        json!(runs),
        json!([
            ["success", 5, null, null],
            ["failure", null, null, null],
            ["failure", null, 0, "its log"],
            ["success", null, 0, null]
        ])
    );
}

#[tokio::test]
#[ignore = "needs Python with .ci/requirements.txt"]
async fn the_webhooks_signature_verifies_with_standardwebhooks() {
    const SECRET: &str = "whsec_c2l4dGVlbiBieXRlcyBvciBtb3JlIQ==";
    let setup = Setup::new(Sqlite, &format!("[webhook]\nurl = '${{TARGET}}'\nsecret = '{SECRET}'")).await;
    // The verifier refuses a timestamp that is far from its own clock.
    let world = World::start_at(setup, flowwatch::clock::Clock::system().now()).await;
    world.file(json!({"workflow": "naïve"})).await;
    world.settle().await;
    let seen = &world.setup.target.seen()[0];
    let headers = json!({"webhook-id": seen.header("webhook-id"), "webhook-timestamp": seen.header("webhook-timestamp"), "webhook-signature": seen.header("webhook-signature")});
    let verify = format!(
        "import sys, standardwebhooks; standardwebhooks.Webhook('{SECRET}').verify(sys.stdin.buffer.read(), {headers})"
    );
    Ran::with_input(&mut python(&verify), &seen.body).await.ok();
    assert_has!(
        Ran::with_input(&mut python(&verify), &seen.body.replace("naïve", "other")).await.failed(),
        "WebhookVerificationError"
    );
}
