//! Short digests that say when two messages, or two payloads, are the same.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use regex::{Captures, Match, Regex};
use sha2::{Digest, Sha256};

use super::pattern;

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(&Sha256::digest(bytes)[..18])
}

/// The same for JSON texts that differ only in the space between their tokens.
pub fn of_json(json: &str) -> String {
    let mut quoted = false;
    let mut escaped = false;
    let significant = |byte: &u8| {
        quoted ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        quoted || !byte.is_ascii_whitespace()
    };
    digest(json.bytes().filter(significant).collect::<Vec<_>>())
}

/// An address (web, email, host or IPv6) or base64, which it captures; or else a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"(?x-u)
        ( [a-z]+://[!\#-&(-;=?-\[\]-~]+
        | (?u:[[:word:].+%'\u{80}-\u{1fff}-])+@[[:word:].-]+
        | (?:[a-z0-9-]+\.)+(?:com|net|org|io|dev|cloud|internal|local)\b
        | (?:[[:xdigit:]]{0,4}:){2,7}[[:xdigit:]]{1,4}\b
        | [[:alnum:]+/]{20,}={1,2}\B
        ) | [[:word:]-]+";
    pattern(forms)
});

/// A list of ids, or a time in several parts, counts as one; so does the unit or the plural after a quantity.
static SERIES: LazyLock<Regex> = LazyLock::new(|| {
    let unit = r"(?: (?:(?:milli)?second|minute|hour|day|byte|[kKMG]i?B|m)s?\b)?";
    pattern(&format!(r##"(?-u)#{unit}(?:[ ,.:/+"'-]*#{unit})*(?:( [a-z]+?)s?\b)?"##))
});

/// A message that quotes the data which it could not read. The group is that data.
static QUOTED_DATA: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"Unexpected token (.*) is not valid JSON",
        r"Unexpected token (.{1,8}) in JSON",
        r#"(".*") is not valid JSON"#,
        r"Failed to parse\. Text: (.*)",
        r"Could not parse LLM output: (.*)",
        r#"invalid input (?:syntax|value) for [[:word:] ]+: (".*")"#,
        r"Duplicate entry ('.*') for key",
        r"Incorrect [[:word:]]+ value: ('.*') for column",
        r"\)=\((.*)\) (?:already exists|is not present)",
        r"but we got ('.*')",
        r"Wrong type: ('.*') is an? ",
        r"(?:could not convert string to float|invalid literal for int\(\) with base 10): (.*)",
    ];
    pattern(&format!("(?s){}", forms.join("|")))
});

/// A number that says what went wrong, and not to what.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:exit(?:ed)?(?: with)?(?: (?:exit|error))?[ _]?(?:code|status)|(?:return|process) ?code|signal|errno|sqlstate|ORA-)[ :=\[(]*(-?\d[[:alnum:]]{0,5})\b",
    )
});

/// Sentences that n8n and its libraries put in place of what the other side said.
static STOCK_SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    let openings = [
        "Bad request - please",
        "Your request is invalid",
        "Authorization failed - please",
        "Payment required - perhaps",
        "Forbidden - perhaps",
        "The resource you are requesting",
        "Method not allowed - please",
        "The service (?:is receiving|failed to|was not able)",
        "Bad gateway - the",
        "Service unavailable - try",
        "Gateway timed out - perhaps",
        "Request failed with status code",
        "UNKNOWN ERROR",
        "Internal error",
        "Error in sub-node",
        "There was an (?:unknown )?(?:error|issue)",
    ];
    pattern(&format!("(?-u)^(?:{})", openings.join("|")))
});

/// Whether only the description beside this message says what went wrong.
pub fn is_stock_sentence(message: &str) -> bool {
    STOCK_SENTENCE.is_match(message)
}

/// The same for messages that differ only in ids, addresses, times, quantities and quoted data.
pub fn of_message(node: &str, status: Option<u16>, message: &str) -> String {
    let message = QUOTED_DATA.replace_all(message, |found: &Captures| {
        let whole = found.get_match();
        let data = found.iter().skip(1).flatten().next().unwrap_or(whole);
        format!("{}0{}", &message[whole.start()..data.start()], &message[data.end()..whole.end()])
    });
    let codes: String = CODE.captures_iter(&message).map(|code| format!("\n{}", &code[1])).collect();
    let blanked = TOKEN.replace_all(&message, |token: &Captures| {
        if token.get(1).is_some() || varies(&token[0]) { "#".into() } else { token[0].to_owned() }
    });
    digest(format!("{node}\n{status:?}\n{}{codes}", SERIES.replace_all(&blanked, "#$1")))
}

/// The message with a number in place of one word that could be an id as well as a name, for the first few such words.
/// An id of random characters can happen to have no digit, and then only its like among the errors shows what it is.
pub fn doubts(message: &str) -> impl Iterator<Item = String> {
    let is_doubtful = |word: &Match| {
        let text = word.as_str();
        let in_path = message[..word.start()].ends_with('/');
        text.len() >= 5 && (in_path || text.bytes().skip(1).any(|byte| byte.is_ascii_uppercase())) && !varies(text)
    };
    let words = TOKEN.find_iter(message).filter(is_doubtful).take(6);
    words.map(|word| format!("{}0{}", &message[..word.start()], &message[word.end()..]))
}

/// Whether a word is an id, a number or part of a date.
fn varies(word: &str) -> bool {
    const CALENDAR: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday AM PM \
        January February March April May June July August September October November December";
    let bytes = word.as_bytes();
    let hex = bytes.len() >= 6 && bytes.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    // Beside a name in camelCase, random letters have more capitals or fewer vowels. A prefix such as cus_ is neither.
    let body = word.rsplit(['_', '-']).next().unwrap_or(word);
    let count = |wanted: fn(&char) -> bool| body.chars().filter(wanted).count();
    let capitals = count(char::is_ascii_uppercase);
    let vowels = count(|c| "aeiouyAEIOUY".contains(*c));
    let mixed = body.len() >= 8
        && (2..body.len()).contains(&capitals)
        && !body.ends_with("Error")
        && !body.ends_with("Exception");
    let random = mixed && (capitals * 3 > body.len() || vowels * 4 < body.len());
    hex || random
        || bytes.iter().any(u8::is_ascii_digit)
        || CALENDAR.split(' ').any(|name| name == word || name.get(..3) == Some(word))
}
