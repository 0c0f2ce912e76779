//! Headless Chromium, driven through `chromedriver` from the PATH.

use std::process::Stdio;

use reqwest::Method;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    client::{Client, Reply},
    eventually,
};

/// WebDriver's names for keys.
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

/// Dropping it ends the driver and the browser.
pub struct Browser {
    driver: Child,
    session: Client,
    _profile: TempDir,
}

impl Drop for Browser {
    fn drop(&mut self) {
        kill_process_group(Pid::from_raw(self.driver.id().unwrap() as i32).unwrap(), Signal::KILL).ok();
    }
}

impl Browser {
    pub async fn start() -> Browser {
        let mut command = Command::new("chromedriver");
        let profile = TempDir::new().unwrap();
        command.arg("--port=0").env("TMPDIR", profile.path()).process_group(0).stdout(Stdio::piped());
        let mut driver = command.spawn().expect("install chromium-driver, as .ci/run does");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) = lines.next_line().await.unwrap().unwrap().split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let session = Client::new(format!("http://127.0.0.1:{port}/session"));
        let mut browser = Browser { driver, session, _profile: profile };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage";
        let mut args: Vec<_> = flags.split_whitespace().collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        args.extend(geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}, "timeouts": {"implicit": 60_000}});
        let started = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session.url += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        Reply::of(self.session.request(Method::POST, path).json(&body)).await.ok()["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({"url": url})).await;
    }

    pub async fn resize(&self, width: u32) {
        let params = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params})).await;
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits until the page's text has `text`, and gives all of it.
    pub async fn shows(&self, text: &str) -> String {
        let page = async || self.eval("document.body?.innerText").await.as_str().map(String::from);
        eventually(text, async || page().await.filter(|page| page.contains(text))).await
    }

    async fn element(&self, xpath: &str) -> String {
        let found = self.call("/element", json!({"using": "xpath", "value": xpath})).await;
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    /// The link, button, label, summary or option with these words.
    pub async fn click(&self, words: &str) {
        let element = self
            .element(&format!("(//a | //button | //label | //summary | //option)[normalize-space() = '{words}']"))
            .await;
        self.call(&format!("{element}/click"), json!({})).await;
    }

    /// Replaces the text of the field with this name.
    pub async fn fill(&self, name: &str, text: &str) {
        let element = self.element(&format!("//*[@name = '{name}']")).await;
        self.call(&format!("{element}/clear"), json!({})).await;
        self.call(&format!("{element}/value"), json!({"text": text})).await;
    }

    /// Types wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.call("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]})).await;
    }

    /// The console's errors since the last call, which include whatever the policy blocked.
    pub async fn errors(&self) -> Value {
        self.call("/se/log", json!({"type": "browser"})).await
    }
}
