//! `flowwatch backtest`.

use std::path::Path;

use flowwatch::domain::time::Span;
use serde_json::{Value, json};

use super::streams::first_day;
use crate::support::process::{Ran, flowwatch};

async fn backtest(options: &[&str], csv: &str) -> Ran {
    Ran::with_input(flowwatch(Path::new("/"), &["backtest", "-"]).args(options), csv).await
}

#[tokio::test]
async fn it_lists_each_run_s_deadline_and_the_silences() {
    let hours = (0..400).rev().filter(|hour| !(300..320).contains(hour));
    let rows: String = hours.map(|hour| format!("{hour},{}\n", first_day() + Span::hours(hour))).collect();
    let csv = format!("id,at\n{rows}");
    let reply: Value = serde_json::from_str(&backtest(&["--json"], &csv).await.ok()).unwrap();
    assert_eq!(reply["runs"].as_array().unwrap().len(), 380);
    assert_eq!(reply["runs"][0], json!({"at": "2027-01-04T00:00:00Z", "deadline_at": null}));
    let opened_at = &reply["runs"][299]["deadline_at"];
    assert_eq!(reply["incidents"], json!([{"opened_at": opened_at, "resolved_at": "2027-01-17T08:00:00Z"}]));
    let text = backtest(&["--timezone", "Europe/Berlin"], &csv).await.ok();
    assert_has!(
        text,
        "380 runs",
        "1 silence would have been told",
        "2027-01-16 12:00:00 CET",
        "typically be noticed 2h"
    );
}

#[tokio::test]
async fn it_reads_files_as_people_save_them_and_names_what_it_cannot() {
    let same = [
        "at\n2027-01-04 10:30\n",
        "\u{feff}Orders\r\n\r\nname; At \r\nx;04.01.2027 10:30\r\n;\r\n",
        "at\nJanuary 4, 2027 10:30 AM",
        "at\n4 Jan 2027 10:30:00 am",
        "at\n2027/01/04 10:30:00",
        "\"id\", \"at\"\n\"7\", \"2027-01-04 10:30\"\n",
        "at\n1799055000\n",
    ];
    for csv in same {
        assert_has!(backtest(&["--json", "--timezone", "Europe/Berlin"], csv).await.ok(), "2027-01-04T09:30:00Z");
    }
    assert_has!(backtest(&[], same[0]).await.ok(), "still be learning");
    assert_has!(backtest(&[], "time\n2027-01-04\n").await.failed(), "no column is headed at");
    assert_has!(backtest(&[], "at\n2027-01-04\nsoon\n").await.failed(), "line 3: \"soon\" is not a date");
    assert_has!(backtest(&[], "at\r\n2027-01-04\r\n\r\nsoon\r\n").await.failed(), "line 4: \"soon\"");
    assert_has!(backtest(&[], "at\n01/02/2027\n").await.failed(), "--day-first");
}
