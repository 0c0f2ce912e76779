//! The one reading of a failure as transient, permanent or auth, and the one backoff.

mod wordings;

use std::sync::LazyLock;

use regex::Regex;

use super::{pattern, time::Span};

words! {
    pub enum Class {
        Transient = "transient",
        Permanent = "permanent",
        Auth = "auth",
        Unknown = "unknown",
    }
}

/// The usual error statuses, and how the reason of each begins.
const REASONS: [(u16, &str); 14] = [
    (400, "Bad Request"),
    (401, "Unauthori"),
    (402, "Payment Required"),
    (403, "Forbidden"),
    (404, "Not Found"),
    (405, "Method Not Allowed"),
    (408, "Request Time"),
    (409, "Conflict"),
    (422, "Unprocessable"),
    (429, "Too Many Requests"),
    (500, "Internal Server"),
    (502, "Bad Gateway"),
    (503, "Service (?:Temporarily )?Unavailable"),
    (504, "Gateway Time"),
];

/// A number in a message is more often an id or a quantity, so the words around it must say that it is a status.
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    let any = r"[45]\d\d";
    let usual = "40[0-589]|41[035]|42[29]|50[0-4]|52[0-9]";
    let with_reason = REASONS.map(|(status, reason)| format!(r"{status}\)?:? \(?{reason}")).join("|");
    let forms = [
        format!(
            r#"(?i:\b(?:status(?:[ _]?code| of)?|http(?:/[\d.]+|[ _]?(?:error|code))?|(?:response|error)[ _]code|returned (?:an )?error))["']?[ :=(]+{any}\b"#
        ),
        format!(r#"(?:\bError |"code": ?|error occurred \()(?:{usual})\b"#),
        format!(
            r"(?i:\b(?:returned|answered|responded with|error:?)) (?:{usual})(?:$|[[:punct:]\n]| \(| (?:for|from|on|in|at|when|while|after|with|and|but|because|status|error|response)\b)"
        ),
        format!(
            r#"^{any}(?: - |$)|^(?:{usual}): |^(?:40[134]|42[29]|50[23]|529) [A-Z{{"]|\b{any} (?:Client|Server) Error"#
        ),
        // "Order 404 not found" has neither the capitals nor the punctuation.
        format!(r#"(?:^|[\s:("'])(?:{with_reason})|(?:^|[:(\["'] ?)(?i:{with_reason})"#),
    ];
    pattern(&format!("(?-u){}", forms.join("|")))
});

impl Class {
    pub fn of_status(status: u16) -> Class {
        match status {
            408 | 429 | 500..=599 => Class::Transient,
            401 | 403 => Class::Auth,
            400..=499 => Class::Permanent,
            _ => Class::Unknown,
        }
    }

    /// The class by the HTTP status, unless the message says better. With no status, by the message alone.
    pub fn of(status: Option<u16>, message: &str) -> Class {
        let says = |wordings: &Regex| wordings.is_match(message);
        let by_status = status.or_else(|| status_in(message)).map_or(Class::Unknown, Class::of_status);
        match by_status {
            _ if is_out_of_quota(message) => Class::Permanent,
            Class::Transient => Class::Transient,
            _ if says(&wordings::RATE_LIMIT) => Class::Transient,
            Class::Permanent if says(&wordings::REFUSED_CREDENTIAL) => Class::Auth,
            Class::Permanent | Class::Auth => by_status,
            // These name columns and variables, which may be called anything.
            Class::Unknown if says(&wordings::PERMANENT) => Class::Permanent,
            Class::Unknown if says(&wordings::TRANSIENT) && !says(&wordings::ABOUT_A_SETTING) => Class::Transient,
            Class::Unknown if says(&wordings::REFUSED_CREDENTIAL) || says(&wordings::AUTH) => Class::Auth,
            Class::Unknown => Class::Unknown,
        }
    }
}

/// Whether the text says that an account has run out, so that sending again would fail until someone pays.
pub fn is_out_of_quota(text: &str) -> bool {
    wordings::OUT_OF_QUOTA.is_match(text) && !wordings::PASSES_SOON.is_match(text)
}

/// The HTTP error status that a message quotes.
pub fn status_in(message: &str) -> Option<u16> {
    STATUS.find(message)?.as_str().split(|c: char| !c.is_ascii_digit()).find(|digits| digits.len() == 3)?.parse().ok()
}

/// The wait after the given number of failures in a row: `first`, doubled each time, up to `most`.
pub fn backoff(first: Span, failures: i64, most: Span) -> Span {
    (first * (1 << (failures - 1).clamp(0, 40))).min(most)
}
