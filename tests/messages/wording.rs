//! The rules behind the wording: previews, zones, lengths and schedules.

use flowwatch::domain::{schedule::Schedule, time::Zone};
use serde_json::json;

use crate::support::{database::Backend::Sqlite, fake::Answer, n8n::sample, world::World};

#[test]
fn schedules_are_said_as_a_person_would() {
    let zone: Zone = "Europe/Berlin".parse().unwrap();
    for (line, words) in [
        ("5 * * * * *", "every minute"),
        ("*/10 * * * * *", "every 10 seconds"),
        ("17 */5 * * * *", "every 5 minutes"),
        ("@hourly", "every hour"),
        ("15 */2 * * *", "every 2 hours at 15 past, Europe/Berlin"),
        ("0 3 * * *", "every day at 03:00, Europe/Berlin"),
        ("30 8,12,18 * * 1-5", "on weekdays at 08:30, 12:30 and 18:30, Europe/Berlin"),
        ("0 9 * * MON,7", "on Mondays and Sundays at 09:00, Europe/Berlin"),
        ("*/15 9-17 * * 1-6", "every 15 minutes from 09:00 to 17:59 on Mondays to Saturdays, Europe/Berlin"),
        ("0 6 1,15 * *", "on day 1 and 15 of each month at 06:00, Europe/Berlin"),
    ] {
        assert_eq!(Schedule::Cron(line.parse().unwrap(), zone.clone()).describe(), words);
    }
}

#[tokio::test]
async fn a_preview_starts_with_what_is_still_wrong_and_each_subject_ends_with_the_truth() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Mended'\n[[monitor]]\nname = 'Broken'").await;
    for ping in ["mended/fail", "broken/fail", "mended", "broken", "broken/fail"] {
        world.try_ping(ping, "").await.ok();
    }
    world.settle().await;
    let text = &world.setup.slack.texts()[0];
    let headlines: Vec<_> = text.split("\n\n").map(|alert| alert.lines().next().unwrap()).collect();
    assert_eq!(headlines[0], "Broken failed; Mended has recovered (5 alerts)");
    let in_order = ["Broken failed", "Broken has recovered", "Broken failed", "Mended failed", "Mended has recovered"];
    assert_eq!(headlines[1..], in_order);
}

#[tokio::test]
async fn a_message_has_one_zone_which_in_slack_is_the_readers() {
    let monitor = |name, zone| format!("[[monitor]]\nname = '{name}'\ncron = '0 0 1 6 *'\ntimezone = '{zone}'\n");
    let config = monitor("East", "America/New_York") + &monitor("Far", "Asia/Tokyo");
    let world = World::start(Sqlite, &config).await;
    world
        .report("errors", json!({"workflow": "East", "message": "lock held since 2027-01-04 08:00:00 UTC"}))
        .await
        .ok();
    world.pass("2m").await;
    let message = &world.setup.slack.accepted()[0];
    assert_has!(message["text"], "Time: 2027-01-04 04:00:00 EST", "lock held since 2027-01-04 08:00:00 UTC");
    assert_has!(message["blocks"], "Time: <!date^1799053200^{date_short_pretty} {time_secs}|2027-01-04 04:00:00 EST>");

    world.try_ping("east/fail", "").await.ok();
    world.try_ping("far/fail", "").await.ok();
    world.settle().await;
    let both = &world.setup.slack.texts()[1];
    assert_eq!(both.matches("Since: 2027-01-04 09:02:00 UTC").count(), 2, "{both}");
}

#[tokio::test]
async fn an_outage_counts_from_the_last_answer() {
    let mut world =
        World::start(Sqlite, "[[check]]\nname = 'Site'\nevery = '1m'\nhttp = { url = '${TARGET}' }\ntolerate = 2")
            .await;
    world.pass("1m").await;
    world.setup.target.always(Answer::new(503, ""));
    assert_has!(world.told_after("3m", &["Site is unreachable"]).await, "Since: 2027-01-04 09:01:00 UTC");
    world.setup.target.always(Answer::new(200, ""));
    assert_has!(world.told_after("1m", &["Site has recovered"]).await, "unreachable for 4m, from 2027-01-04 09:01:00");
}

#[tokio::test]
async fn a_throttled_request_shows_its_status_and_the_services_own_words() {
    let advice = "Try spacing your requests out using the batching settings under 'Options'";
    for (message, description, headline) in [
        ("The service is receiving too many requests from you", "Rate limit exceeded", "HTTP 429: Rate limit exceeded"),
        (advice, "Slow down", "HTTP 429: Slow down"),
        (advice, "", "Too many requests (HTTP 429)"),
    ] {
        let mut world = World::start(Sqlite, "").await;
        let mut report = sample("error-trigger/http-429");
        report["execution"]["error"] = json!({"message": message, "description": description, "httpCode": "429"});
        world.report("errors", report).await.ok();
        assert!(!world.told(&["Workflow Failed"]).await.contains("spacing"));
        assert_eq!(
            world.setup.slack.titles(),
            [format!("Workflow Failed: CRM sync 429 at Update contact: {headline}")]
        );
    }
}
