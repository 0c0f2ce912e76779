//! Reading the configuration, and what is said of a bad one.

use std::fs;

use flowwatch::{
    config::{Config, Place},
    database::DatabaseUrl,
};
use regex::Regex;
use tempfile::TempDir;

use crate::support::process::{Ran, flowwatch};

fn place(folder: &TempDir, file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Place {
    fs::write(folder.path().join("flowwatch.toml"), file).unwrap();
    let environment = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Place { file: Some(folder.path().join("flowwatch.toml")), environment }
}

#[test]
fn the_example_loads_as_it_is_and_with_every_setting_switched_on() {
    let folder = TempDir::new().unwrap();
    let example = include_str!("../config/flowwatch.toml");
    assert_has!(Config::load(&place(&folder, example, &[])).unwrap().warnings[0], "only to the log");
    let switched_on = Regex::new(r"(?m)^#([a-z\[])").unwrap().replace_all(example, "$1");
    let value = |name: &str| match name {
        "SMTP_URL" => "smtps://user:password@smtp.example.com".into(),
        "WAREHOUSE_URL" => "postgres://reader@db.example.com/warehouse".into(),
        _ if name.ends_with("_URL") => "https://example.com/hook".into(),
        _ => format!("{name}-0123456789abcdef"),
    };
    let names = Regex::new(r"\$\{(\w+)}").unwrap();
    let environment = names.captures_iter(example).map(|name| (name[1].to_owned(), value(&name[1]))).collect();
    let config = Config::load(&Place { environment, ..place(&folder, switched_on.as_ref(), &[]) }).unwrap();
    assert!(
        config.warnings.is_empty() && config.subjects.len() >= 4 && config.routes.destinations.len() >= 4,
        "{config:?}"
    );
}

#[test]
fn a_fault_names_the_file_the_line_the_key_and_the_value() {
    let monitor = |rest: &str| format!("[[monitor]]\nname = 'A'\n{rest}");
    let check = |rest: &str| format!("[[check]]\nname = 'A'\nevery = '1m'\n{rest}");
    let cases = [
        (monitor("evry = '1h'"), "line 3: monitor.evry: unknown key; expected one of name"),
        (monitor("every = '1 hoer'"), "line 3: monitor.every = '1 hoer': not a duration"),
        (monitor("every = 60"), "line 3: monitor.every = 60: must be a duration in quotes"),
        (monitor("every = '0s'"), "line 3: monitor.every = '0s': must be at least 1s"),
        (monitor("every = '1h'\ncron = '@daily'"), "line 4: monitor.cron = '@daily': set either every or cron"),
        (monitor("cron = '0 0 30 2 *'"), "line 3: monitor.cron = '0 0 30 2 *': this schedule never fires"),
        (monitor("timezone = 'Berlin'"), "line 3: monitor.timezone = 'Berlin': not a time zone"),
        (monitor("expect = { min = -1 }"), "line 3: monitor.expect.min = -1: must be a whole number"),
        (monitor("expect = { min = 5, max = 1 }"), "line 3: monitor.expect.min = 5: is more than max"),
        (monitor("expect = { max_drop = 80 }"), "line 3: monitor.expect.max_drop = 80: must be a percentage"),
        (monitor("[[monitor]]\nname = 'a!'"), "line 4: monitor.name = 'a!': \"A\" has the same slug"),
        (
            monitor("depends_on = ['B']\n[[monitor]]\nname = 'B'\ndepends_on = ['A']"),
            "line 3: monitor.depends_on = ['B']: leads back",
        ),
        ("\n[[monitor]]\nevery = '1h'".into(), "line 2: monitor: the key name is missing"),
        ("[monitor]\nname = 'A'".into(), "line 1: monitor: must be a list in [ ], or for a table that can repeat"),
        ("[[slack]]\nwebhook_url = 'http://localhost'".into(), "line 1: slack: there is only one"),
        (monitor("every=1h"), "line 3: every: "),
        (check("min = 1"), "line 1: check: needs exactly one of sql, http, notion and file"),
        (check("file = { glob = '*.gz' }"), "line 4: check.file: needs a rule"),
        (
            check("http = { url = 'http://localhost', select = 'items' }"),
            "line 4: check.http.select = 'items': not a JSONPath",
        ),
        ("[slack]\nwebhook_url = \"${NOPE}\"".into(), "line 2: slack.webhook_url = \"${NOPE}\": NOPE is not set"),
        (
            "[database]\nurl = 'postgres://localhost/x'".into(),
            "line 2: database.url: with PostgreSQL, set server.ingest_token",
        ),
        ("[[route]]\nmatch = 'a*'".into(), "line 1: route: a route needs a channel"),
        (
            "[email]\nsmtp_url = 'smtp://localhost'\nfrom = 'a@example.com'\nto = ['nobody']".into(),
            "line 4: email.to = ['nobody']",
        ),
        ("[alerts]\nremind_every = '1h'\nremind_every = '2h'".into(), "line 3: remind_every: duplicate key"),
    ];
    let folder = TempDir::new().unwrap();
    for (file, expected) in cases {
        assert_has!(Config::load(&place(&folder, file, &[])).unwrap_err(), format!("flowwatch.toml, {expected}"));
    }
}

#[test]
fn a_fault_never_shows_a_secret() {
    let cases = [
        "[slack]\nwebhook_url = \"https://hooks.example/SECRET",
        "[slack]\nwebhook_url = https://hooks.example/SECRET",
        "[slack]\nwebhook_url = 'hooks.example/SECRET'",
        "[slack]\nwebhook = 'https://hooks.example/SECRET'",
        "\nslack = 'https://hooks.example/SECRET'",
        "[server]\nadmin_token = 'SECRET'",
        "[server]\nadmin_token = ['SECRET']",
        "[server]\nlisten = '${HIDDEN}'",
        "[server]\nmax_body = '${HIDDEN}'",
        "[email]\nsmtp_url = 'smtp://u:SECRET@mail.example?tls=off'",
        "[email]\nsmtp_url = 'smtp://u:SEC#RET@mail.example'",
        "[database]\nurl = 'postgress://u:SECRET@db/x'",
        "[[check]]\nsql = 'postgres://u:SECRET@db/x'",
        "[[replay]]\nheaders = { name = \"SECRET\\nx\" }",
        "[webhook]\nsecret = 'SECRET!'",
    ];
    let folder = TempDir::new().unwrap();
    for file in cases {
        let error = Config::load(&place(&folder, file, &[("HIDDEN", "SECRET")])).unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("SEC"), "{error}");
    }
}

#[test]
fn variables_come_from_the_environment_then_from_the_file_beside() {
    let folder = TempDir::new().unwrap();
    let beside = "\u{feff}# a note\r\nA=loses\r\nexport B = \"two $words\" # why\r\nC='it''s'\r\nD=pa$$#word\r\nE=\r\n";
    fs::write(folder.path().join("flowwatch.env"), beside).unwrap();
    fs::write(folder.path().join("secret"), "from a file\n").unwrap();
    let file = "\u{feff}[[monitor]]\r\nname = 'A'\r\ntags = ['${A}', '${B}', '${D}', '${E:-e}', '${F:-f}', '${file:secret}', '$${A} $A', '${Q}']\r\n";
    let config = Config::load(&place(&folder, file, &[("A", "wins"), ("Q", "\"]\n${A}")])).unwrap();
    assert_eq!(
        config.subjects[0].rules.tags,
        ["wins", "two $words", "pa$$#word", "e", "f", "from a file", "${A} $A", "\"]\n${A}"]
    );
}

#[test]
fn the_database_is_in_the_state_directory_or_else_beside_the_file() {
    let folder = TempDir::new().unwrap();
    let database = |file, variables| Config::load(&place(&folder, file, variables)).unwrap().access.database;
    let state = [("STATE_DIRECTORY", "/srv/state")];
    assert_eq!(database("", &[]), DatabaseUrl::Sqlite(folder.path().join("flowwatch.db")));
    assert_eq!(database("", &state), DatabaseUrl::Sqlite("/srv/state/flowwatch.db".into()));
    assert_eq!(
        database("database.url = 'sqlite://data/w.db'", &state),
        DatabaseUrl::Sqlite(folder.path().join("data/w.db"))
    );
}

#[test]
fn with_no_file_the_variables_are_a_whole_configuration() {
    let load = |variables: &[(&str, &str)]| {
        let environment =
            variables.iter().map(|(name, value)| (format!("FLOWWATCH_{name}"), value.to_string())).collect();
        Config::load(&Place { file: None, environment })
    };
    let slack = ("SLACK_WEBHOOK_URL", "https://hooks.example/a");
    let email = [
        ("SMTP_URL", "smtps://mail.example"),
        ("EMAIL_FROM", "w@example.com"),
        ("EMAIL_TO", "a@example.com, Ops <b@example.com>"),
    ];
    let config = load(&[&[slack, ("LISTEN", "0.0.0.0:9")], &email[..]].concat()).unwrap();
    assert_eq!(
        config.routes.destinations.keys().collect::<Vec<_>>(),
        ["email a@example.com", "email b@example.com", "slack"]
    );
    assert_eq!(config.access.server.local_url(), "http://127.0.0.1:9");
    assert_has!(load(&[slack]).unwrap().warnings[0], "add [email]");
    assert_has!(load(&[("LISTEN", "nowhere")]).unwrap_err(), "FLOWWATCH_LISTEN", "an IP address and a port");
}

#[tokio::test]
async fn the_compose_examples_configuration_is_valid() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docker");
    let mut validate = flowwatch(&folder, &["validate"]);
    validate.env("N8N_API_KEY", "an-n8n-key").env("SLACK_WEBHOOK_URL", "https://slack.example/hook");
    assert_has!(Ran::of(&mut validate).await.ok(), "n8n");
}
