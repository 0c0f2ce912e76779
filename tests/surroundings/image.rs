//! The image of a release, assembled from the binary under test.

use std::{fs, path::Path};

use tempfile::TempDir;
use tokio::process::Command;

use super::certificates::{Protocol, serve};
use crate::support::{process::Ran, smtp::certificate};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Runs buildah with a store of its own in `folder`, and with no daemon.
async fn buildah(folder: &Path, args: &[&str]) -> Ran {
    let mut command = Command::new("buildah");
    command.current_dir(folder).env("BUILDAH_ISOLATION", "chroot");
    command.arg("--root").arg(folder.join("store")).arg("--runroot").arg(folder.join("run"));
    Ran::of(command.args(["--storage-driver", "vfs"]).args(args)).await
}

#[tokio::test]
#[ignore = "needs buildah, and root"]
async fn the_image_sends_a_test_alert_over_tls() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let mut stage = Command::new(format!("{ROOT}/docker/stage"));
    Ran::of(stage.arg(env!("CARGO_BIN_EXE_flowwatch")).arg(folder.join("context"))).await.ok();
    let recipe = format!("{ROOT}/docker/release.Dockerfile");
    buildah(folder, &["bud", "--pull-never", "--file", &recipe, "--tag", "flowwatch", "context"]).await.ok();
    buildah(folder, &["from", "--pull-never", "--name", "agent", "localhost/flowwatch"]).await.ok();

    let (acceptor, own_authority) = certificate(folder);
    let slack = format!("FLOWWATCH_SLACK_WEBHOOK_URL=https://localhost:{}", serve(Protocol::Https, acceptor).await);
    let test_alert = ["run", "--env", &slack, "agent", "--", "flowwatch", "test-alert"];
    // The image has authorities, and none of them knows this server.
    assert_has!(buildah(folder, &test_alert).await.failed(), "set ca_file to the certificate");

    let bundle = [fs::read(AUTHORITIES).unwrap(), fs::read(own_authority).unwrap()].concat();
    fs::write(folder.join("bundle.crt"), bundle).unwrap();
    buildah(folder, &["copy", "--chmod", "644", "agent", "bundle.crt", AUTHORITIES]).await.ok();
    assert_has!(buildah(folder, &test_alert).await.ok(), "slack: ok");

    let init = ["run", "agent", "--", "flowwatch", "init", "--config", "/var/lib/flowwatch/written.toml"];
    assert_has!(buildah(folder, &init).await.ok(), "written.toml");
}
