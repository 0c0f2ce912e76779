//! The rules that find a failure's cause, as tables: its class, its group, and whether a swallowed one is told.

use flowwatch::domain::{
    class::Class::{self, Auth, Permanent, Transient, Unknown},
    error::Cause,
    polled::swallowed::{NodeRecord, Tally},
    secret::Masker,
};

#[test]
fn the_wordings_of_n8n_services_and_databases_have_their_class() {
    let cases = [
        (None, "The service refused the connection - perhaps it is offline", Transient),
        (None, "The connection to the server was closed unexpectedly, perhaps it is offline.", Transient),
        (None, "The DNS server returned an error, perhaps the server is offline", Transient),
        (None, "The service was not able to process your request", Transient),
        (None, "deadlock detected", Transient),
        (None, "Lock wait timeout exceeded; try restarting transaction", Transient),
        (None, "sorry, too many clients already", Transient),
        (None, "SQLITE_BUSY: database is locked", Transient),
        (None, "Overloaded", Transient),
        (Some(403), "User rate limit exceeded", Transient),
        (Some(403), "You have exceeded a secondary rate limit", Transient),
        (Some(400), "ThrottlingException: Rate exceeded", Transient),
        (Some(429), "You exceeded your current quota. Please retry in 23.4s.", Transient),
        (None, "Unable to sign without access token", Auth),
        (None, "password authentication failed for user \"shop\"", Auth),
        (None, "Access denied for user 'shop'@'10.0.0.7' (using password: YES)", Auth),
        (None, "Credential with ID \"a1B2\" does not exist for type \"slackApi\".", Auth),
        (None, "Slack error response: \"invalid_auth\"", Auth),
        (None, "Invalid login: 535-5.7.8 Username and Password not accepted", Auth),
        (Some(400), "API key not valid. Please pass a valid API key.", Auth),
        (Some(403), "The caller does not have permission", Auth),
        (Some(429), "insufficient_quota", Permanent),
        (Some(429), "You exceeded your current quota, please check your plan and billing details.", Permanent),
        (Some(400), "Your credit balance is too low to access the API", Permanent),
        (None, "Bad request - please check your parameters", Permanent),
        (None, "duplicate key value violates unique constraint \"orders_pkey\"", Permanent),
        (None, "column \"timeout\" does not exist", Permanent),
        (None, "column \"refresh_token\" does not exist", Permanent),
        (None, "Cannot read properties of undefined (reading 'timeout')", Permanent),
        (None, "Slack error response: \"channel_not_found\"", Permanent),
        (Some(422), "rate_limit must be a number", Permanent),
        (None, "Invoice 4711 has no total", Unknown),
    ];
    for (status, message, class) in cases {
        assert_eq!(Class::of(status, message), class, "{status:?} {message}");
    }
}

#[test]
fn failures_are_grouped_by_their_real_cause() {
    let group = |text: &str| {
        let (message, description) = text.split_once('|').unwrap_or((text, ""));
        Cause::new("Node", message, description, "", &Masker::default()).fingerprint()
    };
    let stock = |description| format!("Bad request - please check your parameters|{description}");
    let not_json = |token, data| format!("Unexpected token '{token}', {data} is not valid JSON");
    let cases: [(&str, &str, bool); 11] = [
        (&stock("can't parse entities"), &stock("chat not found"), false),
        (&stock("no entity at byte offset 12"), &stock("no entity at byte offset 340"), true),
        ("Exited with code 1", "Exited with code 137", false),
        ("Command 'x' returned non-zero exit status 2.", "Command 'x' returned non-zero exit status 127.", false),
        ("killed by signal 9", "killed by signal 15", false),
        ("job 17 exited with code 1", "job 18 exited with code 1", true),
        (&not_json('I', "\"I'll help \"..."), &not_json('`', "\"```json\n{\n\"..."), true),
        (&not_json('S', "\"Sure\""), &not_json('}', "...\"\": 1, }\"..."), true),
        ("invalid input syntax for type integer: \"abc\"", "invalid input syntax for type integer: \"no way\"", true),
        ("invalid input syntax for type integer: \"abc\"", "invalid input syntax for type date: \"abc\"", false),
        ("duplicate key|Key (name)=(Ada) already exists", "duplicate key|Key (name)=(Bob) already exists", true),
    ];
    for (first, second, is_one) in cases {
        assert_eq!(group(first) == group(second), is_one, "{first} / {second}");
    }
}

/// The number of the first run that is told, among runs of `total` items with these failures.
fn first_told(total: u64, failures: impl IntoIterator<Item = u64>) -> Option<usize> {
    let mut record = NodeRecord::default();
    failures.into_iter().position(|failed| record.add(Tally { failed, total }).is_some()).map(|index| index + 1)
}

#[test]
fn a_node_is_told_when_it_fails_for_all_its_items_three_times_or_five_times_as_often_as_usual() {
    let after_usual = |usual, then: &[u64]| [vec![usual; 30], then.to_vec()].concat();
    let cases = [
        (4, vec![4, 4, 3, 4, 4], None),
        (4, vec![0, 4, 4, 4], Some(4)),
        (100, vec![30; 50], None),
        (100, after_usual(2, &[8; 50]), None),
        (100, after_usual(2, &[15]), Some(31)),
        (100, after_usual(0, &[9]), None),
        (100, after_usual(0, &[5, 5]), Some(32)),
    ];
    for (total, failures, expected) in cases {
        assert_eq!(first_told(total, failures.clone()), expected, "{failures:?} of {total}");
    }
}

#[test]
fn chance_alone_does_not_make_a_steady_rate_of_failures_look_five_times_as_high() {
    let mut random = fastrand::Rng::with_seed(1);
    for (total, rate) in [(10, 0.05), (100, 0.002), (100, 0.02), (200, 0.2)] {
        let run = || (0..total).filter(|_| random.f64() < rate).count() as u64;
        assert_eq!(first_told(total, std::iter::repeat_with(run).take(3000)), None, "{rate} of {total}");
    }
}
