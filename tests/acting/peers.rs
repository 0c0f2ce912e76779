//! The real ntfy server, and Slack's own client against the fake that the other tests trust.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::JOB;
use crate::{
    peers::python,
    support::{
        database::Backend::Sqlite,
        eventually,
        process::Ran,
        service,
        slack_app::{APP_TOKEN, BOT_TOKEN, FakeSlack},
        world::World,
    },
};

#[tokio::test]
#[ignore = "needs the ntfy server"]
async fn a_real_ntfy_server_receives_an_alert_and_its_recovery() {
    let folder = tempfile::TempDir::new().unwrap();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = format!("listen-http: '{address}'\nauth-file: users.db\nauth-default-access: deny-all\n");
    std::fs::write(folder.path().join("server.yml"), settings).unwrap();
    let ntfy = |arguments: &[&str]| {
        let mut command = Command::new(service("FLOWWATCH_TEST_NTFY"));
        command.current_dir(folder.path()).env("NTFY_CONFIG_FILE", "server.yml").env("NTFY_PASSWORD", "a password");
        command.args(arguments).kill_on_drop(true);
        command
    };
    let _server = ntfy(&["serve"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("ntfy to listen", async || std::net::TcpStream::connect(address).ok()).await;
    Ran::of(&mut ntfy(&["user", "add", "--role=admin", "ops"])).await.ok();
    let made = format!("{:?}", Ran::of(&mut ntfy(&["token", "add", "ops"])).await);
    let token = &made[made.find("tk_").unwrap()..][..32];

    let table = |token| format!("[ntfy]\nurl = 'http://{address}/alerts'\ntoken = '{token}'\n");
    let config = |token| format!("{}{JOB}[server]\npublic_url = 'https://watch.example.com'", table(token));
    let world = World::start(Sqlite, &config("tk_00000000000000000000000000000")).await;
    world.try_ping("orders/fail", format!("{}\n", "語\"😀".repeat(200)).repeat(15)).await.ok();
    world.settle().await;
    assert_has!(world.list("alerts").await[0]["last_failure"], "ntfy: HTTP 401");
    world.reload(&config(token)).await;
    world.pass("5s").await;
    world.run_ends("").await;

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let reply = client.get(format!("http://{address}/alerts/json?poll=1")).bearer_auth(token).send().await.unwrap();
    let received: Vec<Value> = reply.text().await.unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(
        received.iter().map(|each| &each["title"]).collect::<Vec<_>>(),
        ["Orders failed", "Orders has recovered"]
    );
    assert_eq!(received[0]["actions"][0]["url"], "https://watch.example.com/incidents/1");
    assert_has!(received[0]["message"], "Expected: a successful run");
}

#[tokio::test]
#[ignore = "needs Python with .ci/requirements.txt"]
async fn slacks_own_client_works_with_the_fake_and_accepts_our_blocks() {
    const CLIENT: &str = "
import json, sys, threading
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import Block
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
url, bot_token, app_token, ours = sys.argv[1:]
blocks = Block.parse_all(json.loads(ours))
for block in blocks: block.validate_json()
web = WebClient(token=bot_token, base_url=url + '/api/')
posted = web.chat_postMessage(channel='#alerts', text='first', blocks=blocks)
web.chat_postMessage(channel=posted['channel'], text='reply', thread_ts=posted['ts'], reply_broadcast=True)
web.chat_update(channel=posted['channel'], ts=posted['ts'], text='edited', blocks=blocks)
try: web.chat_postMessage(channel='#other', text='lost')
except SlackApiError as error: print(error.response['error'])
def on_request(client, request):
    client.send_socket_mode_response(SocketModeResponse(envelope_id=request.envelope_id))
    print(request.type, request.payload['user']['id'], request.payload['actions'][0]['action_id'])
socket = SocketModeClient(app_token=app_token, web_client=web)
socket.socket_mode_request_listeners.append(on_request)
socket.connect()
threading.Event().wait()";
    let slack = FakeSlack::start().await;
    let world = World::start(Sqlite, &format!("{}{JOB}", slack.table())).await;
    world.run_ends("/fail").await;
    let arguments = [&slack.api.url, BOT_TOKEN, APP_TOKEN, &slack.message(0)["blocks"].to_string()];
    let mut command = python(CLIENT);
    for variable in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
        command.env_remove(variable);
    }
    let mut client = command.args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "channel_not_found");
    assert_eq!(slack.outline(), ["Orders failed", "edited", ">> reply"]);

    slack.click(0, &slack.button(1, "Acknowledge"), "dana").await;
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "interactive U0DANA acknowledge");
    slack.send(0, Frame::text(json!({"type": "disconnect", "reason": "refresh_requested"}).to_string())).await;
    slack.send(1, Frame::Ping(Default::default())).await;
}
