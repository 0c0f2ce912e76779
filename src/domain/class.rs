//! The one reading of a failure as transient, permanent or auth, and the one backoff.

use std::sync::LazyLock;

use regex::Regex;

use super::time::Span;

words! {
    pub enum Class {
        Transient = "transient",
        Permanent = "permanent",
        Auth = "auth",
        Unknown = "unknown",
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?xi-u) ^([45]\d\d)(?:\ -\ |:\ |$)
        | \b(?:status(?:[\ _]?code)?|http(?:/[\d.]+)?(?:\ error)?|response\ code|returned(?:\ error)?|answered|responded\ with)["']?[\ :=]+([45]\d\d)\b
        | \b([45]\d\d)\ \(?(?:bad\ |unauthori|forbidden|not\ found|conflict|unprocessable|too\ many|internal\ server|service\ unavailable|gateway|client\ error|server\ error)"#,
    )
});

static REFUSED_REFRESH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)invalid_grant|invalid_client|authorization grant|refresh[ _]token|refresh(?:ing)? (?:the |an? )?(?:access |oauth2? )?token|token refresh",
    )
});

static AUTH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)unauthori[sz]ed|forbidden|auth(?:entication|orization) failed|invalid (?:api[ _]?key|credentials|token)|(?:token|credentials?|key) (?:has |have |is |was )?(?:expired|revoked)",
    )
});

static TRANSIENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)timed?[ -]?out|ETIMEDOUT|ECONN(?:ABORTED|RESET|REFUSED)|EAI_AGAIN|socket hang up|connection (?:was )?(?:refused|reset|aborted|closed)|too many requests|rate[ _-]?limit|(?:service|temporarily) unavailable|bad gateway",
    )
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

    /// The class by the HTTP status, else by what the message says.
    pub fn of(status: Option<u16>, message: &str) -> Class {
        match status.or_else(|| status_in(message)).map_or(Class::Unknown, Class::of_status) {
            // OAuth servers refuse a refresh with a plain 400.
            Class::Permanent if REFUSED_REFRESH.is_match(message) => Class::Auth,
            Class::Unknown if TRANSIENT.is_match(message) => Class::Transient,
            Class::Unknown if REFUSED_REFRESH.is_match(message) || AUTH.is_match(message) => Class::Auth,
            class => class,
        }
    }
}

/// The HTTP error status that a message quotes.
pub fn status_in(message: &str) -> Option<u16> {
    STATUS.captures(message)?.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

/// The wait after the given number of failures in a row: `first`, doubled each time, up to `most`.
pub fn backoff(first: Span, failures: i64, most: Span) -> Span {
    (first * (1 << (failures - 1).clamp(0, 40))).min(most)
}
