//! flowwatch among other programs: shells, pipes, files that are someone else's, and servers with their own ways.

mod certificates;
mod databases;
mod exec;
mod first_steps;
mod image;
mod log;
mod services;

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, path::Path};

use tokio::process::Command;

use crate::support::process::Ran;

/// A port on loopback at which nothing listens yet.
fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Makes a command run as a user whom file modes bind, as they do not bind root.
fn unprivileged(command: &mut Command) -> &mut Command {
    const NOBODY: u32 = 65534;
    if rustix::process::geteuid().is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

/// Writes a configuration whose one check has these keys.
fn write_check(folder: &Path, top_level: &str, keys: &str) {
    fs::write(folder.join("flowwatch.toml"), format!("{top_level}\n[[check]]\nname = 'c'\nevery = '1h'\n{keys}"))
        .unwrap();
}

/// What `flowwatch check` prints of that check, whether or not it passes. It runs without privileges.
async fn check(folder: &Path) -> String {
    let program = folder.join("flowwatch");
    // The build folder may be out of that user's reach.
    if !program.exists() && fs::hard_link(env!("CARGO_BIN_EXE_flowwatch"), &program).is_err() {
        Ran::of(Command::new("cp").arg(env!("CARGO_BIN_EXE_flowwatch")).arg(&program)).await.ok();
    }
    set_mode(folder, 0o755);
    let mut command = Command::new(program);
    command.args(["check", "c", "--config"]).arg(folder.join("flowwatch.toml")).current_dir("/").env_clear();
    let ran = Ran::of(unprivileged(&mut command)).await;
    ran.out + &ran.err
}
