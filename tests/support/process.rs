//! The real binary, as the agent and as its commands.

use std::{
    ops::Deref,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::{Arc, Mutex},
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use super::{client::Client, eventually, setup::ADMIN};

/// `flowwatch` in `folder`, with an environment that has only `PATH`.
pub fn flowwatch(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flowwatch"));
    command.args(args).current_dir(folder).env_clear().env("PATH", std::env::var("PATH").unwrap()).kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub async fn of(command: &mut Command) -> Ran {
        Ran::with_input(command, "").await
    }

    pub async fn with_input(command: &mut Command, input: &str) -> Ran {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that does not read its input may be gone already.
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.ok();
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    /// Its output, once it is known to have exited with 0.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// All that it printed, once it is known to have exited with 1.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_eq!(self.code, Some(1), "{}{}", self.out, self.err);
        self.out + &self.err
    }
}

impl Client {
    /// A command that talks to this agent.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = flowwatch(Path::new("/"), args);
        command.env("FLOWWATCH_URL", &self.url).env("FLOWWATCH_TOKEN", ADMIN);
        command
    }

    pub async fn cli(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args)).await
    }
}

/// A running agent. Dropping it kills it.
pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    client: Client,
}

impl Deref for Process {
    type Target = Client;
    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Process {
    /// `flowwatch run` in `folder`, once it answers.
    pub async fn run(folder: &Path) -> Process {
        Process::spawn(&mut flowwatch(folder, &["run"])).ready().await
    }

    /// Its client has no address until `ready`.
    pub fn spawn(command: &mut Command) -> Process {
        let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::<Mutex<String>>::default();
        let written = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *written.lock().unwrap() += &(line + "\n");
            }
        });
        Process { child, log, client: Client::new(String::new()) }
    }

    pub async fn ready(mut self) -> Process {
        let address = async || {
            let log = self.log();
            assert!(self.child.try_wait().unwrap().is_none(), "the agent has exited:\n{log}");
            Some(log.split_once("listening on ")?.1.split_once(',')?.0.to_owned())
        };
        self.client.url = eventually("the agent", address).await;
        self
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits until its log has `text`.
    pub async fn logs(&self, text: &str) {
        eventually(text, async || self.log().contains(text).then_some(())).await;
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    /// Sends `signal`, and waits for it to exit.
    pub async fn end(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().await.unwrap()
    }
}
