//! Holidays, as dates and as iCalendar files.

use flowwatch::config::Config;

use super::pings::{after_a_week, deadline};
use crate::support::{database::Backend, setup::Setup, span};

#[tokio::test]
async fn nothing_is_expected_on_a_holiday() {
    let monitor = "[[monitor]]\nname = 'job'\n";
    let mut world = after_a_week(Backend::Sqlite, monitor, "job?total=200").await;
    let usual = deadline(&world).await;
    world.reload(&format!("holidays = ['2027-01-13']\n{monitor}")).await;
    assert_eq!(deadline(&world).await - usual, span("1d"));
    world.reload(&format!("holidays = ['2027-01-13']\n{monitor}holidays = [2027-01-14]")).await;
    world.settle().await;
    assert_eq!(deadline(&world).await - usual, span("2d"));
    world.keep_pinging("job?total=0", "1d", 2).await;
    world.told(&[]).await;
    world.keep_pinging("job?total=0", "1d", 1).await;
    world.told(&["job is running empty"]).await;
}

/// The days of a calendar with this event in 2027 and 2028, or what is wrong with it.
async fn days_of(event: &str) -> String {
    let setup = Setup::new(Backend::Sqlite, "holidays = 'days.ics'").await;
    let calendar =
        format!("\u{feff}BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Day\n  off\n{event}\nEND:VEVENT\nEND:VCALENDAR");
    setup.write("days.ics", calendar);
    match Config::load(&setup.place()) {
        Ok(config) => {
            Vec::from(config.holidays).into_iter().filter(|day| day.as_str() < "2029").collect::<Vec<_>>().join(" ")
        }
        Err(error) => error.to_string(),
    }
}

#[tokio::test]
async fn a_calendar_gives_every_day_that_its_events_touch() {
    let cases = [
        ("DTSTART;VALUE=DATE:20271224", "2027-12-24"),
        ("DTSTART;VALUE=DATE:20271224\r\nDTEND;VALUE=DATE:20271226", "2027-12-24 2027-12-25"),
        ("DTSTART;VALUE=DATE:20271231\nDURATION:P2D", "2027-12-31 2028-01-01"),
        (
            "DTSTART;TZID=Europe/Berlin:20270501T090000\nDTEND;TZID=Europe/Berlin:20270502T120000",
            "2027-05-01 2027-05-02",
        ),
        ("DTSTART:19700501\nRRULE:FREQ=YEARLY\nEXDATE:20260501,20270501", "2028-05-01"),
        ("DTSTART:20271125\nRRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH", "2027-11-25 2028-11-23"),
        ("DTSTART:20270531\nRRULE:FREQ=YEARLY;COUNT=2;BYDAY=MO;BYMONTH=5;BYSETPOS=-1", "2027-05-31 2028-05-29"),
    ];
    for (event, days) in cases {
        assert_eq!(days_of(event).await, days, "{event}");
    }
    assert_has!(days_of("DTSTART:20270104\nRRULE:FREQ=WEEKLY").await, "days.ics", "\"Day off\" repeats in a way");
    assert_has!(days_of("LOCATION:here").await, "has no start date");
}

#[tokio::test]
async fn what_is_no_holiday_is_refused() {
    for (entry, why) in [
        ("'24.12.2027'", "neither a date"),
        ("'2027-02-30'", "neither a date"),
        ("'none.ics'", "none.ics"),
        ("7", "list of dates"),
    ] {
        let setup = Setup::new(Backend::Sqlite, &format!("holidays = [{entry}]")).await;
        assert_has!(Config::load(&setup.place()).unwrap_err(), why);
    }
}
