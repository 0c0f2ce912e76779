//! The outbox: retries, pacing, grouping, the email fallback and routes.

use flowwatch::service::delivery;
use serde_json::json;

use crate::support::{
    chats,
    database::Backend::{self, Sqlite},
    fake::{Answer, Fake},
    setup::EMAIL,
    smtp::Mood,
    span,
    world::World,
};

async fn failing(backend: Backend, config: &str, slack: Answer) -> World {
    let world = World::start(backend, &format!("{config}\n[[monitor]]\nname = 'Job'")).await;
    world.setup.slack.always(slack);
    world.ping("job/fail").await;
    world.settle().await;
    world
}

fn many(count: usize, rules: &str) -> String {
    (0..count).map(|n| format!("[[monitor]]\nname = 'job {n}'\n{rules}\n")).collect()
}

on_both! {
    async fn slack_accepting_sends_no_email(backend) {
        let world = failing(backend, EMAIL, Answer::new(200, "ok")).await;
        world.pass("1h").await;
        let alert = &world.list("alerts?status=delivered").await[0];
        assert_eq!((&alert["via"], world.setup.slack.seen().len(), world.setup.smtp.connections()), (&json!("slack"), 1, 0));
    }

    async fn a_refusal_sends_the_email_at_once_which_cancels_slacks_copy(backend) {
        for (status, reply) in [(404, "channel_not_found"), (410, "channel_is_archived"), (302, ""), (200, "<html>Sign in</html>")] {
            let world = failing(backend, EMAIL, Answer::new(status, reply).header("location", "/elsewhere")).await;
            let mail = &world.setup.smtp.mails()[0];
            assert_has!(mail.text, "Job failed", "Slack refused it", if status == 200 { "a web page".into() } else { format!("HTTP {status} {reply}") }.trim());
            world.pass("2h").await;
            assert_eq!(world.setup.slack.seen().len(), 1);
            assert_eq!(world.list("alerts").await[0]["via"], "email");
        }
    }

    async fn email_goes_once_slack_has_failed_for_fallback_after(backend) {
        for answer in [Answer::new(503, "try later"), Answer::new(429, "try later").header("retry-after", 600)] {
            let world = failing(backend, EMAIL, answer).await;
            world.pass("29s").await;
            assert!(world.setup.smtp.mails().is_empty());
            world.pass("1s").await;
            assert_has!(world.setup.smtp.mails()[0].text, "Job failed", "Slack has not taken it in 30s", "try later");
        }
    }

    async fn with_both_channels_down_an_alert_is_undelivered_and_outlasts_a_restart(backend) {
        let mut world = failing(backend, EMAIL, Answer::new(503, "")).await;
        world.setup.smtp.set_mood(Mood::Refusing("", "451 busy"));
        world.pass("10m").await;
        let alert = &world.list("alerts?status=pending").await[0];
        assert_has!(alert["copies"], "HTTP 503", "busy");
        assert_eq!((&alert["undelivered"], world.app.health.status().undelivered), (&json!(true), 1));
        assert_has!(world.cli(&["status"]).await.failed(), "1 alert undelivered");
        world.restart_after("5d").await;
        world.setup.slack.behave(chats::slack);
        world.settle().await;
        assert_has!(world.setup.slack.texts()[0], "Job failed", "Since: 2027-01-04 09:00:00");
    }

    async fn five_hundred_monitors_going_late_together_make_one_message(backend) {
        let world = World::start(backend, &many(500, "every = '1h'")).await;
        world.pass("3h").await;
        assert_eq!(world.setup.slack.titles(), ["job 0 is late; job 1 is late; job 2 is late; job 3 is late; job 4 is late (500 alerts)"]);
        assert_has!(world.setup.slack.accepted()[0]["blocks"], "job 9 is late\\nExpected", "And 490 more", "job 100 is late");
        assert_eq!(world.list("alerts?status=delivered").await.len(), 500);
    }

    async fn a_route_gets_its_own_and_nothing_of_anothers(backend) {
        let routes = "[[route]]\nmatch = ['job 0', 'tag:x']\nslack.webhook_url = '${TARGET}/acme'\n\
            [[route]]\nname = 'Beta'\nmatch = 'job-?'\nemail.to = 'it@beta.example'\n";
        let world = World::start(backend, &format!("{EMAIL}{routes}{}", many(11, "every = '1h'"))).await;
        world.file(json!({"workflow": "job 0", "error": "acme's own"})).await;
        world.ping("job-10/fail").await;
        world.pass("23h 1m").await;
        let acme = world.setup.target.texts().join("\n");
        let top = world.setup.slack.texts().join("\n");
        let beta: String = world.setup.smtp.mails().iter().map(|mail| format!("{} {}", mail.to, mail.text)).collect();
        assert_has!(acme, "job 0 is late", "Dead letters waiting: 1", "1 × job 0: acme's own", "Watching 1 monitor ");
        assert_has!(beta, "it@beta.example job 1 is late", "(9 alerts)", "Dead letters waiting: 0", "Watching 9 monitors");
        let (top, digest) = top.split_once("Daily digest").unwrap();
        assert_has!(top, "job 10 failed");
        assert_has!(digest, "Dead letters waiting: 1", "Watching 11 monitors");
        assert!(!acme.contains("job 1") && !beta.contains("job 0") && !beta.contains("ops@") && !top.contains("job 0") && !top.contains("job 2"));
    }
}

#[tokio::test]
async fn retries_back_off_from_a_second_to_a_minute_and_never_come_before_retry_after() {
    let world = failing(Sqlite, "", Answer::new(500, "")).await;
    let mut waits = Vec::new();
    for _ in 0..8 {
        let now = world.clock.now();
        let next = world.settle().await.unwrap();
        waits.push((next - now).0);
        world.move_clock(next).await;
    }
    // The stop at `fallback_after` is no retry.
    assert_eq!(world.setup.slack.seen().len(), 7, "{waits:?}");
    assert!((1000..=1250).contains(&waits[0]) && (2000..=2500).contains(&waits[1]) && waits[7] == 60_000, "{waits:?}");
    for wait in ["120", "Mon, 04 Jan 2027 09:02:00 GMT"] {
        let world = failing(Sqlite, "", Answer::new(429, "").header("retry-after", wait)).await;
        world.setup.slack.behave(chats::slack);
        world.pass("119s").await;
        assert_eq!(world.setup.slack.seen().len(), 1);
        world.pass("1s").await;
        assert_eq!(world.setup.slack.titles(), ["Job failed"]);
    }
}

#[tokio::test]
async fn email_does_not_wait_for_a_slack_that_hangs() {
    let world = World::start(Sqlite, &format!("alerts.fallback_after = '2s'\n{EMAIL}[[monitor]]\nname = 'Job'")).await;
    world.setup.slack.always(Answer::never());
    world.ping("job/fail").await;
    let app = world.app.clone();
    let hanging = tokio::spawn(async move { delivery::send_next(&app, "slack").await });
    world.setup.slack.wait_for(1).await;
    world.move_clock(world.clock.now() + span("2s")).await;
    delivery::ready(&world.app).await.unwrap();
    delivery::send_next(&world.app, "email ops@example.com").await.unwrap();
    assert_has!(world.setup.smtp.mails()[0].text, "Slack has not taken it in 2s: no answer");
    hanging.abort();
}

#[tokio::test]
async fn a_chat_takes_ten_messages_and_then_one_a_minute_which_urgent_alerts_skip() {
    let world =
        World::start(Sqlite, &format!("{EMAIL}{}[[monitor]]\nname = 'Payroll'\nurgent = true", many(14, ""))).await;
    for n in 0..14 {
        world.ping(&format!("job-{n}/fail")).await;
        world.pass("1s").await;
    }
    world.ping("payroll/fail").await;
    world.pass("45s").await;
    assert_eq!(world.setup.slack.titles()[9..], ["job 9 failed", "Payroll failed"]);
    world.pass("1s").await;
    assert_eq!(
        world.setup.slack.titles()[11..],
        ["job 10 failed; job 11 failed; job 12 failed; job 13 failed (4 alerts)"]
    );
    let subjects: Vec<_> = world.setup.smtp.mails().into_iter().map(|mail| mail.subject).collect();
    assert_eq!(subjects, ["[flowwatch] Payroll failed"], "waiting for the limit is not a failure");
}

#[tokio::test]
async fn an_urgent_alert_mentions_and_neither_copy_cancels_the_other() {
    let slack = "[slack]\nwebhook_url = '${SLACK}'\nmention = '@here, U012AB3CD'";
    let world = World::start(Sqlite, &format!("{EMAIL}{slack}\n[[monitor]]\nname = 'Job'\nurgent = true")).await;
    world.setup.slack.always(Answer::new(503, ""));
    world.ping("job/fail").await;
    world.pass("2m").await;
    world.setup.slack.behave(chats::slack);
    world.pass("2m").await;
    assert_eq!(
        (world.setup.slack.titles(), world.setup.smtp.mails().len()),
        (vec!["<!here> <@U012AB3CD> Job failed".into()], 1)
    );
}

#[tokio::test]
async fn one_refused_mailbox_stops_no_other_and_is_retried_hourly_for_three_days() {
    let email = EMAIL.replace("'ops@", "'gone@example.com; ops@");
    let world =
        World::start(Sqlite, &format!("# no [slack]\ndigest.cron = '0 0 1 1 *'\n{email}[[monitor]]\nname = 'Job'"))
            .await;
    world.setup.smtp.set_mood(Mood::Refusing("gone", "550 no such user"));
    world.ping("job/fail").await;
    world.post("incidents/1/ack", "").await;
    for (wait, connections) in [("59m", 2), ("1m", 3), ("1h", 4)] {
        world.pass(wait).await;
        assert_eq!(world.setup.smtp.connections(), connections, "after {wait} more");
    }
    for (wait, state) in [("2d 21h", "pending"), ("1h", "cancelled")] {
        world.pass(wait).await;
        assert_eq!(world.list("alerts").await[0]["copies"][0]["state"], state);
    }
    assert_eq!(world.setup.smtp.mails().iter().map(|mail| &mail.to).collect::<Vec<_>>(), ["ops@example.com"]);
    assert_has!(world.list("alerts").await[0]["last_failure"], "email gone@example.com", "no such user");
}

#[tokio::test]
async fn mending_the_configuration_delivers_what_was_waiting_in_order() {
    let world = failing(Sqlite, "", Answer::new(404, "no_service")).await;
    world.ping("job").await;
    world.pass("5m").await;
    world.reload("[slack]\nwebhook_url = '${TARGET}'\n[[monitor]]\nname = 'Job'").await;
    world.settle().await;
    assert!(world.setup.target.texts()[0].split_once("Job failed").unwrap().1.contains("Job has recovered"));

    let world = failing(Sqlite, "", Answer::new(404, "no_service")).await;
    world.reload(&format!("# no [slack]\n{EMAIL}[[monitor]]\nname = 'Job'")).await;
    world.settle().await;
    assert_eq!(world.setup.smtp.mails()[0].subject, "[flowwatch] Job failed");
}

on_both! {
    async fn a_recovery_takes_along_the_failure_that_was_refused(backend) {
        let world = failing(backend, "", Answer::new(404, "no_service")).await;
        world.setup.slack.behave(chats::slack);
        world.ping("job").await;
        world.pass("5s").await;
        world.reload("[[monitor]]\nname = 'Job'").await;
        world.pass("2h").await;
        let [text] = &world.setup.slack.texts()[..] else { panic!("not one message") };
        assert_has!(text.split_once("Job failed").unwrap().1, "Job has recovered");
    }

    async fn the_log_is_not_delivery(backend) {
        let monitors = many(3, "");
        let world = World::start(backend, &monitors).await;
        world.ping("job-0/fail").await;
        world.pass("5s").await;
        world.setup.slack.always(Answer::new(404, ""));
        world.file(json!({"workflow": "orders", "error": "queued for the dead Slack"})).await;
        world.pass("5s").await;
        world.patch("dead-letters/1", json!({"status": "resolved"})).await;
        world.reload(&format!("# no [slack]\n{monitors}")).await;
        for address in ["job-0", "job-1/fail", "job-1", "job-2/fail"] {
            world.ping(address).await;
        }
        world.pass("1h").await;
        assert_eq!(world.app.health.status().undelivered, 0);
        for _ in 0..2 {
            world.reload(&format!("[slack]\nwebhook_url = '${{TARGET}}'\n{monitors}")).await;
            world.pass("1m").await;
        }
        assert_eq!(world.setup.target.titles(), ["orders: 1 new dead letter; job 2 failed; job 0 has recovered (3 alerts)"]);
        assert_has!(world.setup.target.texts()[0], "queued for the dead Slack", "job 0 has recovered", "job 2 failed");
    }
}

#[tokio::test]
async fn the_first_channel_gets_every_open_error_and_a_job_that_is_flapping() {
    let world = World::start(Sqlite, "# no [slack]\n[[monitor]]\nname = 'Job'").await;
    for address in ["job/fail", "job"].repeat(3) {
        world.ping(address).await;
    }
    for message in ["no stock", "no price"] {
        world.report("errors", json!({"workflow": "orders", "message": message})).await.ok();
    }
    world.settle().await;
    world.reload("[[monitor]]\nname = 'Job'").await;
    world.settle().await;
    assert_has!(world.setup.slack.texts().concat(), "flapping", "no stock", "no price");
}

#[tokio::test]
async fn a_mailbox_that_heard_of_the_trouble_hears_of_the_recovery() {
    let world = failing(Sqlite, EMAIL, Answer::new(404, "")).await;
    world.setup.slack.behave(chats::slack);
    world.ping("job").await;
    world.pass("5s").await;
    assert_has!(world.setup.smtp.mails()[1].subject, "Job has recovered");
}

#[tokio::test]
async fn an_alert_that_is_always_refused_neither_blocks_nor_follows_a_later_one() {
    let world = failing(Sqlite, "", Answer::new(403, "not this one")).await;
    world.setup.slack.behave(|seen| Answer::new(if seen.body.contains("Job failed") { 403 } else { 200 }, "ok"));
    world.ping("job").await;
    world.pass("5s").await;
    world.setup.slack.behave(chats::slack);
    world.pass("2h").await;
    assert_eq!(world.setup.slack.titles(), ["Job has recovered"]);
    assert!(world.list("alerts?status=pending").await.is_empty());
}

#[tokio::test]
async fn an_email_that_could_not_go_does_not_follow_the_recovery() {
    let world = World::start(Sqlite, &format!("{EMAIL}[[monitor]]\nname = 'Job'")).await;
    world.setup.slack.always(Answer::new(404, ""));
    world.setup.smtp.set_mood(Mood::Refusing("", "451 busy"));
    world.ping("job/fail").await;
    world.pass("1m").await;
    world.setup.slack.behave(chats::slack);
    world.ping("job").await;
    world.pass("1m").await;
    world.setup.smtp.set_mood(Mood::Accepting);
    world.pass("2h").await;
    assert_eq!(
        (world.setup.slack.titles(), world.setup.smtp.mails().len()),
        (vec!["Job has recovered (2 alerts)".into()], 0)
    );
}

#[tokio::test]
async fn a_long_retry_after_ends_with_a_reload_or_a_restart_and_a_short_one_is_kept() {
    for (wait, sent_at_once) in [(86_400, 1), (30, 0)] {
        let mut world = failing(Sqlite, "", Answer::new(429, "").header("retry-after", wait)).await;
        world.setup.slack.behave(chats::slack);
        world.restart_after("1s").await;
        world.settle().await;
        assert_eq!(world.setup.slack.titles().len(), sent_at_once);
    }
}

#[tokio::test]
async fn whoever_heard_of_the_trouble_hears_of_the_recovery() {
    let job = "[[monitor]]\nname = 'Job'";
    let world = failing(Sqlite, "", Answer::new(200, "ok")).await;
    world.reload(&format!("[[route]]\nmatch = 'job'\nslack.webhook_url = '${{TARGET}}'\n{job}")).await;
    world.ping("job").await;
    world.pass("5s").await;
    assert_eq!(world.setup.slack.titles(), ["Job failed", "Job has recovered"]);
}

#[tokio::test]
async fn email_that_is_added_while_slack_is_down_stands_in_for_what_was_waiting() {
    let world = failing(Sqlite, "", Answer::new(503, "")).await;
    world.pass("5m").await;
    world.reload(&format!("{EMAIL}[[monitor]]\nname = 'Job'")).await;
    world.pass("30s").await;
    assert_eq!(world.setup.smtp.mails()[0].subject, "[flowwatch] Job failed");
}

#[tokio::test]
async fn one_email_stands_in_for_any_chat_that_fails_and_cancels_only_its_copy() {
    let discord = Fake::answering(503, "down").await;
    let world =
        failing(Sqlite, &format!("{EMAIL}[discord]\nwebhook_url = '{}'", discord.url), Answer::new(200, "ok")).await;
    world.pass("30s").await;
    let tries = discord.seen().len();
    world.pass("10m").await;
    assert_has!(world.setup.smtp.mails()[0].text, "Discord has not taken it");
    assert_eq!((world.setup.slack.seen().len(), world.setup.smtp.mails().len(), discord.seen().len()), (1, 1, tries));
}

#[tokio::test]
async fn a_routes_alerts_fall_back_to_the_top_levels_email_or_when_undelivered_to_its_channels() {
    let route = "[[route]]\nmatch = 'job'\nslack.webhook_url = '${TARGET}'\n[[monitor]]\nname = 'Job'";
    for email in [EMAIL, ""] {
        let world = World::start(Sqlite, &format!("{email}{route}")).await;
        world.setup.target.always(Answer::new(404, "no_service"));
        world.ping("job/fail").await;
        world.pass("9m 59s").await;
        assert_eq!((world.setup.smtp.mails().len(), world.setup.slack.seen().len()), (usize::from(email == EMAIL), 0));
        world.pass("1s").await;
        assert_eq!(world.setup.slack.seen().len(), usize::from(email != EMAIL));
    }
}

#[tokio::test]
async fn the_log_does_not_count_as_having_a_routes_undelivered_alert() {
    let route = "[[route]]\nmatch = 'job'\nslack.webhook_url = '${SLACK}' # and no [slack] at the top";
    let world = failing(Sqlite, route, Answer::new(503, "")).await;
    world.pass("11m").await;
    assert_eq!((world.list("alerts?status=pending").await.len(), world.app.health.status().undelivered), (1, 1));
}

#[tokio::test]
async fn the_heartbeat_is_pinged_only_while_nothing_is_undelivered() {
    let world = failing(Sqlite, "[heartbeat]\nurl = '${TARGET}/beat'\nevery = '4m'", Answer::new(404, "")).await;
    world.pass("10m").await;
    assert_eq!(world.setup.target.seen().len(), 3);
    world.pass("20m").await;
    assert_eq!(world.setup.target.seen().len(), 3);
}

on_both! {
    async fn a_waiting_alert_follows_its_subject_when_routes_are_edited(backend) {
        let route = |patterns: &str, path: &str| {
            format!("[[route]]\nmatch = {patterns}\nslack.webhook_url = '${{TARGET}}/{path}'\nwebhook.url = '${{SLACK}}'\n")
        };
        let job = "[[monitor]]\nname = 'Job'";
        let down = Answer::new(503, "");
        let world = World::start(backend, &(route("['shop', 'job']", "acme") + &route("'beta'", "beta") + job)).await;
        world.setup.slack.always(Answer::new(200, ""));
        world.setup.target.always(down);
        world.ping("job/fail").await;
        world.post("digest", "").await;
        world.settle().await;
        let before = world.setup.target.seen().len();
        world.setup.target.behave(chats::slack);
        world.reload(&(route("'job'", "acme") + &route("['shop', 'beta']", "beta") + job)).await;
        world.pass("5m").await;
        let seen = world.setup.target.seen().split_off(before);
        assert_eq!(seen.iter().map(|seen| (&*seen.path, seen.body.contains("Job failed"))).collect::<Vec<_>>(), [("/acme", true)]);
        assert_eq!(world.setup.slack.seen().iter().filter(|seen| seen.body.contains("Job failed\"")).count(), 1, "the webhook had it");
    }
}

#[tokio::test]
async fn nothing_overtakes_an_urgent_alert() {
    let world = World::start(Sqlite, &many(2, "")).await;
    world.ping("job-0/fail").await;
    world.try_ping("job-1", r#"{"errors": [{"urgent": true}]}"#).await.ok();
    world.ping("job-1").await;
    world.pass("5s").await;
    assert_eq!(
        world.setup.slack.titles(),
        ["job 0 failed", "job 1 has a wrong count: failed 1", "job 1 has recovered"]
    );
}

#[tokio::test]
async fn waiting_for_the_limit_is_no_failure_even_after_one() {
    let world = World::start(Sqlite, &format!("alerts.fallback_after = '3s'\n{EMAIL}{}", many(11, ""))).await;
    for n in 0..10 {
        world.ping(&format!("job-{n}/fail")).await;
        world.pass("1s").await;
    }
    world.setup.slack.always(Answer::new(503, ""));
    world.post("digest", "").await;
    world.pass("10s").await;
    world.setup.slack.behave(chats::slack);
    world.ping("job-10/fail").await;
    world.pass("1m").await;
    assert_eq!((&*world.setup.slack.titles()[10], world.setup.smtp.mails().len()), ("job 10 failed", 1));
}
