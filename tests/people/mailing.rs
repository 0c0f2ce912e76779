//! When the monthly report is mailed, and to whom.

use mail_parser::{MessageParser, MimeHeaders};

use crate::support::{
    database::{Backend, execute},
    process::{Ran, flowwatch},
    setup::Setup,
    smtp::{Mail, Mood},
    time,
    world::World,
};

/// `[email]` has no `to` here, so it serves only the reports.
const CONFIG: &str = "timezone = 'Europe/Berlin'\n[email]\nsmtp_url = '${SMTP}'\nfrom = 'reports@agency.example'\n\
    [[client]]\nname = 'Acme'\nmatch = 'acme*'\nreport_to = 'it@acme.example'\n\
    [[client]]\nname = 'Globex'\nmatch = 'globex*'\n\
    [[client]]\nname = 'Idle'\nmatch = 'idle*'\nreport_to = 'it@idle.example'\n";

async fn in_late_january(backend: Backend) -> World {
    let world = World::start_at(Setup::new(backend, CONFIG).await, time("2027-01-31 12:00")).await;
    for address in ["acme-sync/fail?every=1y", "acme-sync", "globex-sync?every=1y"] {
        world.ping(address).await;
    }
    world
}

fn mailed(world: &World) -> Vec<String> {
    world.setup.smtp.mails().into_iter().map(|Mail { to, subject, .. }| format!("{to}: {subject}")).collect()
}

const JANUARY: &str = "it@acme.example: Monthly report for Acme, January 2027";

on_both! {
    async fn it_goes_once_on_the_morning_of_the_first(backend) {
        let mut world = in_late_january(backend).await;
        Ran::of(&mut flowwatch(world.setup.folder.path(), &["test-alert"])).await.ok();
        world.pass_until(time("2027-02-01 06:59")).await;
        assert_eq!(mailed(&world), [""; 0], "a client gets nothing but the report");
        world.pass("1m").await;
        assert_eq!(mailed(&world), [JANUARY]);
        world.restart_after("1m").await;
        world.reload(&CONFIG.replace("Europe/Berlin", "America/New_York")).await;
        world.pass("2d").await;
        assert_eq!(mailed(&world), [JANUARY]);

        let mail = world.setup.smtp.mails().remove(0);
        for body in [&mail.text, &mail.html] {
            assert_has!(body, "50% of 2 runs succeeded, and the one incident was resolved.", "acme-sync");
            assert!(!body.contains("globex") && !body.contains("href"), "{body}");
        }
        let parsed = MessageParser::default().parse(&mail.raw).unwrap();
        let files: Vec<_> = parsed.attachments().filter_map(|file| file.attachment_name()).collect();
        assert_eq!(files, ["report-acme-2027-01.html", "report-acme-2027-01.csv"]);
    }

    async fn a_clock_that_was_ahead_costs_no_later_report(backend) {
        let world = World::start(backend, CONFIG).await;
        world.ping("acme-sync?every=1y").await;
        // This is what a moment in January 2028 leaves behind.
        execute(&world.setup.database, "UPDATE client SET reported_month = 202712").await;
        world.pass_until(time("2027-02-01 07:00")).await;
        assert_eq!(mailed(&world), [JANUARY]);
    }

    async fn a_missed_first_is_made_up_and_a_mail_server_is_waited_for(backend) {
        let mut world = in_late_january(backend).await;
        world.setup.smtp.set_mood(Mood::Refusing("acme", "451 try later"));
        world.restart_after("3d").await;
        world.pass("15m").await;
        assert_has!(world.setup.slack.texts().concat(), "Monthly report for Acme", "could not be mailed");
        world.restart_after("1m").await;
        world.setup.smtp.set_mood(Mood::Accepting);
        world.pass("1d").await;
        assert_eq!(mailed(&world), [JANUARY]);
    }
}
