//! Short digests that say when two messages, or two payloads, are the same.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(&Sha256::digest(bytes)[..18])
}

/// The same for JSON texts that differ only in the space between their tokens.
pub fn of_json(json: &str) -> String {
    let (mut quoted, mut escaped) = (false, false);
    let significant = |byte: &u8| {
        quoted ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        quoted || !byte.is_ascii_whitespace()
    };
    digest(json.bytes().filter(significant).collect::<Vec<_>>())
}

/// The same for messages that differ only in ids, addresses, times and quantities.
pub fn of_message(node: &str, status: Option<u16>, message: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?-u)([a-z]+://[!-~]+|[[:word:].+%-]+@[[:word:].-]+)|[[:word:]-]+";
        Regex::new(pattern).expect("the pattern is valid")
    });
    // A list of ids, or a time in several parts, counts as one; so does the plural after a quantity.
    static SERIES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r##"(?-u)#(?:[ ,.:/+"'-]*#)*(?:( [a-z]+?)s?\b)?"##).expect("the pattern is valid"));
    let blanked = TOKEN.replace_all(message, |token: &Captures| {
        if token.get(1).is_some() || varies(&token[0]) { "#".into() } else { token[0].to_owned() }
    });
    digest(format!("{node}\n{status:?}\n{}", SERIES.replace_all(&blanked, "#$1")))
}

/// Whether a word is an id, a number or part of a date.
fn varies(word: &str) -> bool {
    const CALENDAR: &str = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM";
    let bytes = word.as_bytes();
    let hex = bytes.len() >= 6 && bytes.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    // Beside a name in camelCase, random letters have more capitals or fewer vowels. A prefix such as cus_ is neither.
    let body = word.rsplit(['_', '-']).next().unwrap_or(word);
    let count = |wanted: fn(&char) -> bool| body.chars().filter(wanted).count();
    let (capitals, vowels) = (count(char::is_ascii_uppercase), count(|c| "aeiouyAEIOUY".contains(*c)));
    let mixed = body.len() >= 8 && (2..body.len()).contains(&capitals);
    let random = mixed && (capitals * 3 > body.len() || vowels * 4 < body.len());
    hex || random || bytes.iter().any(u8::is_ascii_digit) || CALENDAR.split(' ').any(|name| name == word)
}
