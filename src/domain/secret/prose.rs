//! Telling a secret from the ordinary words that can follow its label, as in "token: Session has expired".

/// Values that say only whether there is a secret.
const FLAGS: &str = "yes no true false null none nil undefined";
/// Words that begin a remark about a secret, and that nobody picks as one.
const REMARKS: &str = "a an the is was has have had not must may can cannot can't could does did will should please \
    too this that it it's its you your our we for in on of or and to by at with from if see use try check \
    invalid incorrect wrong bad missing empty blank unknown unable unset required expired revoked rotated changed \
    reset denied refused rejected failed failure error timeout forbidden unauthorized unauthorised ok \
    access authentication authorization authorisation permission connection session request login user account \
    field value option argument parameter header tokens token-based credentials";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|each| each.eq_ignore_ascii_case(word))
}

/// Letters, in lower case but perhaps for the first, or else all in capitals.
fn is_plain_word(word: &str) -> bool {
    let is_one_case = !word.chars().skip(1).any(char::is_uppercase) || !word.chars().any(char::is_lowercase);
    (1..=15).contains(&word.chars().count()) && word.chars().all(char::is_alphabetic) && is_one_case
}

/// Whether it is like `sk-orders-sync-2027`, which only starts as an OpenAI key does.
fn is_hyphenated_words(text: &str) -> bool {
    let is_word = |part: &str| part.len() <= 10 && part.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = |part: &str| part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    text.starts_with("sk-") && text.split('-').all(|part| is_word(part) || is_number(part))
}

/// Whether `text` starts with ordinary words. `label` is what stands before it and made it look like a secret.
pub fn is_prose(label: &str, text: &str) -> bool {
    let text = &text[..text.floor_char_boundary(100)];
    let (first, rest) = text.split_at(text.find([' ', '\t', '\r', '\n', '"', '\\', '&']).unwrap_or(text.len()));
    let word = first.trim_end_matches([')', ']', '}', ',', '.', ';', ':', '\'']);
    if label.is_empty() {
        return is_hyphenated_words(word);
    }
    if label.contains("//") {
        return false;
    }
    let is_punctuation = (1..=3).contains(&first.len()) && !first.contains(char::is_alphanumeric);
    if is_among(FLAGS, word) || is_punctuation {
        return true;
    }
    // A sentence has a space after its colon. What is assigned or quoted is a value.
    if !label.ends_with(' ') || label.contains('=') {
        return false;
    }
    let goes_on = rest.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let is_http_status = word.len() == 3 && word.parse::<u16>().is_ok();
    // A person may pick a word for a password, but a machine never makes a token of one.
    let label = label.to_ascii_lowercase();
    let is_made_by_machine = label.starts_with("token") || label.contains("key");
    is_among(REMARKS, word) || (goes_on && (is_http_status || (is_made_by_machine && is_plain_word(word))))
}
