//! The small rules, as tables: cron slots, durations, times, slugs, classes, fingerprints and masking.

use flowwatch::domain::{
    class::Class,
    cron::Cron,
    fingerprint,
    name::{Name, slug},
    schedule::Schedule,
    secret::Masker,
    time::{Span, Time, Zone},
};

use crate::support::time;

#[test]
fn cron_slots_follow_debians_cron() {
    let cases = [
        // A fixed time in a skipped hour runs as the gap ends; a wildcard does not.
        (
            "30 2 * * *",
            "America/New_York",
            "2026-03-07T12:00-05:00",
            ["2026-03-08T03:00-04:00", "2026-03-09T02:30-04:00"],
        ),
        (
            "30 2,14 * * *",
            "America/New_York",
            "2026-03-07T15:00-05:00",
            ["2026-03-08T03:00-04:00", "2026-03-08T14:30-04:00"],
        ),
        (
            "0 */2 * * *",
            "America/New_York",
            "2026-03-08T01:15-05:00",
            ["2026-03-08T04:00-04:00", "2026-03-08T06:00-04:00"],
        ),
        (
            "0 0 * * *",
            "America/Santiago",
            "2026-09-05T12:00-04:00",
            ["2026-09-06T01:00-03:00", "2026-09-07T00:00-03:00"],
        ),
        (
            "15 2 * * *",
            "Australia/Lord_Howe",
            "2026-10-03T12:00+10:30",
            ["2026-10-04T02:30+11:00", "2026-10-05T02:15+11:00"],
        ),
        // In a repeated hour a fixed time runs once, and a wildcard twice.
        (
            "0 1,13 * * *",
            "America/New_York",
            "2026-10-31T14:00-04:00",
            ["2026-11-01T01:00-04:00", "2026-11-01T13:00-05:00"],
        ),
        (
            "30 1 * * *",
            "America/New_York",
            "2026-11-01T01:45-04:00",
            ["2026-11-02T01:30-05:00", "2026-11-03T01:30-05:00"],
        ),
        ("30 * * * *", "Europe/London", "2026-10-25T00:40+01:00", ["2026-10-25T01:30+01:00", "2026-10-25T01:30+00:00"]),
        ("0 * * * *", "Asia/Kathmandu", "2026-06-01T00:10+05:45", ["2026-06-01T01:00+05:45", "2026-06-01T02:00+05:45"]),
        // Either day field matches, unless one starts with *.
        ("0 0 13 * 5", "UTC", "2026-06-06", ["2026-06-12", "2026-06-13"]),
        ("0 0 */2 * 1", "UTC", "2026-06-01", ["2026-06-15", "2026-06-29"]),
        ("0 0 31 * *", "UTC", "2026-01-31", ["2026-03-31", "2026-05-31"]),
        ("0 0 29 2 *", "UTC", "2095-01-01", ["2096-02-29", "2104-02-29"]),
        ("0 0 L * *", "UTC", "2026-01-31", ["2026-02-28", "2026-03-31"]),
        ("0 0 * * MON#2", "UTC", "2026-06-01", ["2026-06-08", "2026-07-13"]),
        ("0 0 * * 7", "UTC", "2026-06-01", ["2026-06-07", "2026-06-14"]),
        ("0 0 1 jan,JUL *", "UTC", "2026-06-01", ["2026-07-01", "2027-01-01"]),
        ("*/7 * * * *", "UTC", "2026-06-01 10:50", ["2026-06-01 10:56", "2026-06-01 11:00"]),
        (" 5/30  * * * * * ", "UTC", "2026-06-01 10:50:05.5", ["2026-06-01 10:50:35", "2026-06-01 10:51:05"]),
        ("@daily", "Europe/Berlin", "2026-06-01", ["2026-06-01 22:00", "2026-06-02 22:00"]),
    ];
    for (line, zone, after, slots) in cases {
        let schedule = Schedule::Cron(line.parse().unwrap(), zone.parse().unwrap());
        assert_eq!(schedule.upcoming(time(after)).take(2).collect::<Vec<_>>(), slots.map(time), "{line} in {zone}");
    }
    for (line, why) in [
        ("0 0 30 2 *", "never fires"),
        ("* * * *", "5 fields"),
        ("61 * * * *", "not a cron line"),
        ("@reboot", "not a cron line"),
    ] {
        assert_has!(line.parse::<Cron>().unwrap_err(), why);
    }
}

#[test]
fn durations_read_as_people_type_them() {
    for (text, seconds) in
        [("90s", 90), ("1h30m", 5400), ("2 days", 172_800), (" 1 Hour 5 min ", 3900), ("1.5h", 5400), ("1w", 604_800)]
    {
        assert_eq!(text.parse(), Ok(Span::secs(seconds)), "{text}");
    }
    for (text, why) in [("15", "unit"), ("-1h", "not a duration"), ("5M", "minutes or months"), ("999y", "100 years")] {
        assert_has!(text.parse::<Span>().unwrap_err(), why);
    }
}

#[test]
fn times_read_in_every_usual_form() {
    let berlin: Zone = "Europe/Berlin".parse().unwrap();
    let forms = [
        "2027-01-04T09:00:00Z",
        "2027-01-04 10:00:00",
        "2027-01-04 09:00:00.000+00",
        "2027-01-04T04:00-05:00",
        "2027-01-04 09:00:00 UTC",
        "2027-01-04 04:00:00.000000 -0500",
    ];
    for text in forms.into_iter().chain(["1799053200", "1799053200000", " 1799053200.0 "]) {
        assert_eq!(Time::read(text, &berlin), Some(Time(1_799_053_200_000)), "{text}");
    }
    assert_eq!(Time::read("2027-01-04", &berlin), Some(time("2027-01-03 23:00")));
    for text in ["", "yesterday", "01/02/2027", "2027-13-01", "NaN", "1e30"] {
        assert_eq!(Time::read(text, &berlin), None, "{text}");
    }
}

#[test]
fn names_are_matched_by_their_slugs() {
    for (name, expected) in [
        ("CRM sync", "crm-sync"),
        (" --Nightly  backup (v2)! ", "nightly-backup-v2"),
        ("a_b", "a_b"),
        ("Überweisung 支付", "überweisung-支付"),
    ] {
        assert_eq!(slug(name), expected);
    }
    let rocket = "🚀".parse::<Name>().unwrap();
    let fire = "🔥".parse::<Name>().unwrap();
    assert_ne!(rocket.slug(), fire.slug());
    assert_eq!(rocket.slug().parse::<Name>().unwrap().slug(), rocket.slug());
    assert!("é".repeat(200).parse::<Name>().is_ok() && "é".repeat(201).parse::<Name>().is_err());
}

#[test]
fn a_failures_class_comes_from_its_status_or_else_its_message() {
    let cases = [
        (Some(408), "", Class::Transient),
        (Some(429), "", Class::Transient),
        (Some(503), "unauthorized", Class::Transient),
        (Some(403), "", Class::Auth),
        (Some(422), "timeout must be a number", Class::Permanent),
        (Some(400), "invalid_grant", Class::Auth),
        (None, "Request failed with status code 502", Class::Transient),
        (None, "422 - {\"message\": \"Validation failed\"}", Class::Permanent),
        (None, "curl: (22) The requested URL returned error: 401", Class::Auth),
        (None, "404 Client Error: Not Found for url", Class::Permanent),
        (None, "connect ETIMEDOUT", Class::Transient),
        (None, "The refresh token is invalid, expired or revoked", Class::Auth),
        (None, "Error code: 429 - {'error': 'quota'}", Class::Transient),
        (None, "401 Incorrect API key provided", Class::Auth),
        (None, "googleapi: Error 403: no access", Class::Auth),
        (None, "<HttpError 500 when requesting", Class::Transient),
        (None, "The remote server returned an error: (404) Not Found.", Class::Permanent),
        (None, "got 404 Not Found", Class::Permanent),
        (None, "failed: 409 conflict", Class::Permanent),
        (None, "upstream returned 503.", Class::Transient),
        (None, "{\"code\":503}", Class::Transient),
        (None, "context deadline exceeded", Class::Transient),
        (None, "write EPIPE", Class::Transient),
        (None, "Invalid value for field timeout: must be an integer", Class::Unknown),
        (None, "Invoice 404 has 500 lines", Class::Unknown),
        (None, "Order 404 not found", Class::Unknown),
        (None, "Invoice #409 Conflict", Class::Unknown),
        (None, "Query returned 503 rows", Class::Unknown),
        (None, "500 Contacts could not be updated", Class::Unknown),
        (None, "457: row has no email", Class::Unknown),
        (None, "API returned 401 while fetching contacts", Class::Auth),
        (None, "Stripe returned 402 (card declined)", Class::Permanent),
        (None, "the server responded with a status of 404", Class::Permanent),
        (None, "Error: 503", Class::Transient),
        (None, "529: overloaded", Class::Transient),
    ];
    for (status, message, class) in cases {
        assert_eq!(Class::of(status, message), class, "{status:?} {message}");
    }
}

#[test]
fn messages_that_differ_only_in_ids_addresses_times_and_quantities_are_alike() {
    let alike = |a, b| fingerprint::of_message("", None, a) == fingerprint::of_message("", None, b);
    let same = [
        ("Invoice 4711 has no total", "Invoice 8 has no total"),
        ("no user 0b9f1c1e-58c9-4226-9f67-552a8922c6ba", "no user ffffffff-aaaa-bbbb-cccc-dddddddddddd"),
        ("no such customer: cus_NffrFeUfNVqHib", "no such customer: cus_9s6XKzkNRiz8i3"),
        ("ada@example.com bounced", "grace.h@mail.example.org bounced"),
        ("GET https://a.example/x?y=z failed", "GET http://10.0.0.1:81/other failed"),
        ("locked since Sat, 02 Jan 2027 15:00:00", "locked since Mon, 01 Mar 2027 09:30:12"),
        ("1 item was skipped: 4", "12 items was skipped: 5, 6, 7"),
        ("closed on Monday, January 4", "closed on Tuesday, February 2"),
        ("retry in 1 minute", "retry in 2 hours 30 seconds"),
        ("no route to fe80::1 from api.example.com", "no route to 2001:db8::ab:cd from db.internal"),
        ("josé@example.com bounced", "o'neil@example.com bounced"),
        ("request ab+cdEfgh/ijkLmnopQrstu== failed", "request 0123456789abcdefghijkl= failed"),
    ];
    for (a, b) in same {
        assert!(alike(a, b), "{a} / {b}");
    }
    let different = [
        ("Invoice 1 has no total", "Invoice 1 has no date"),
        ("getContactById failed", "getCompanyById failed"),
        ("HTTPError", "SSLError"),
        ("contact.email is required", "contact.phone is required"),
        (r#"{"url":"https://a.example/x","error":"declined"}"#, r#"{"url":"https://a.example/x","error":"no_stock"}"#),
    ];
    for (a, b) in different {
        assert!(!alike(a, b), "{a} / {b}");
    }
}

#[test]
fn passwords_and_tokens_are_masked_and_other_text_is_left() {
    let masker = Masker::new(["own-token-123456".to_owned()]);
    let secret = [
        "curl /ping/own-token-123456/job",
        "postgres://app:s3cretvalue@db/x",
        "Authorization: Basic s3cretvalue",
        "sent Bearer s3cretvalue123",
        "{\"api_key\": \"two s3cretvalue\"}",
        "{\\\"password\\\":\\\"s3cretvalue\\\"}",
        "DB_PASSWORD=s3cretvalue",
        "https://x.example/?a=1&access_token=s3cretvalue&b=2",
        "mysqldump --password s3cretvalue",
        "https://hooks.slack.com/services/T0/B0/s3cretvalue",
        "key sk_live_s3cretvalue12345",
        "https://api.telegram.org/bot777:AAs3cretvalue_abcdefghijklmnopqrstuv/sendMessage",
        "https://s3cretvalueabcdefgh@git.example/a.git",
        "postgres://app:pa/s3cretvalue@db/x",
        "app:s3cretvalue@tcp(db:3306)/x",
        "https://x.example/?X-Amz-Signature=s3cretvalue",
        "{:password=>\"s3cretvalue\"}",
        "[password] => s3cretvalue",
        "'Authorization': ['Token s3cretvalue']",
        "{\"pass\": \"it's s3cretvalue\"}",
        "API key: s3cretvalue",
        "DB_PASS=s3cretvalue",
        "SECRET_KEY_BASE=s3cretvalue",
        "AccountKey=s3cretvalue",
        "<password>s3cretvalue</password>",
        "curl -s -u bob:s3cretvalue",
        "mysql -uroot -ps3cretvalue",
        "curl -H 'X-Api-Key: s3cretvalue' -u bob:s3cretvalue http://billing-ui:8080/x",
        "mysql://root:s3cretvalue@db/shop failed; see find /backup -print",
        "mysqldump --password=s3cretvalue shop -ps3cretvalue",
        "\x1b[36mtoken\x1b[0m=s3cretvalue",
        "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN\ns3cretvalue\n-----END PRIVATE KEY-----",
        "AIzas3cretvalueabcdefghijklmnopqrstuvwx",
    ];
    for text in secret {
        let masked = masker.mask(text);
        assert!(
            masked.contains("[masked]") && !masked.contains("s3cretvalue") && !masked.contains("123456"),
            "{masked}"
        );
    }
    for text in [
        "The token has expired",
        "see https://example.com:8443/a@b",
        "50 rows, 3 skipped; naïve café",
        "{\"pass\": 12} first_pass=3",
        "Invalid API key: please check",
        "mysqldump shop | pv -petr",
        "docker run -u 0:0 mysql -P3306",
    ] {
        assert_eq!(masker.mask(text), text);
    }
    assert!(
        !masker.tail("log own-token-123456", 8).contains("3456")
            && !masker.head("own-token-123456 log", 8).contains("own-")
    );
}
