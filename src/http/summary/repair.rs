//! Making JSON of what scripts write in its place: Python's `NaN`, tuples and single quotes, a comma too many,
//! a shell variable that was empty or had a line break. What is already JSON stays byte for byte.

use std::{iter::Peekable, str::Chars};

/// The text with those slips mended. Whether that has made it JSON is for the parser to say.
pub fn repair(text: &str) -> String {
    let mut json = String::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '"' | '\'' => copy_string(next, &mut rest, &mut json),
            ',' | '}' | ']' => {
                end_value(&mut json);
                json.push(next);
            }
            '(' => json.push('['),
            ')' => {
                end_value(&mut json);
                json.push(']');
            }
            _ if is_in_word(next) => {
                let more = std::iter::from_fn(|| rest.next_if(|each| is_in_word(*each)));
                push_word(&std::iter::once(next).chain(more).collect::<String>(), &mut json);
            }
            _ => json.push(next),
        }
    }
    json
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '+' | '.')
}

/// Before a comma or a closing bracket, drops a spare comma and fills in a missing value.
fn end_value(json: &mut String) {
    let written = json.trim_end();
    if written.ends_with(',') {
        json.truncate(written.len() - 1);
    } else if written.ends_with(':') {
        json.push_str("\"\"");
    }
}

/// A word that JSON lacks becomes a string, so `NaN` is still seen in a payload and is no count.
fn push_word(word: &str, json: &mut String) {
    match word {
        "None" | "null" => json.push_str("null"),
        "True" | "true" => json.push_str("true"),
        "False" | "false" => json.push_str("false"),
        _ if serde_json::from_str::<serde::de::IgnoredAny>(word).is_ok() => json.push_str(word),
        _ => json.extend(["\"", word, "\""]),
    }
}

/// Copies a string that `quote` has opened, in JSON's quotes and escapes.
fn copy_string(quote: char, rest: &mut Peekable<Chars>, json: &mut String) {
    json.push('"');
    while let Some(next) = rest.next() {
        match next {
            _ if next == quote => return json.push('"'),
            '\\' => {
                let is_unicode =
                    rest.peek() == Some(&'u') && rest.clone().skip(1).take(4).all(|c| c.is_ascii_hexdigit());
                match rest.next_if(|escaped| is_unicode || "\"\\/bfnrt'".contains(*escaped)) {
                    Some('\'') => json.push('\''),
                    Some(escaped) => json.extend(['\\', escaped]),
                    None => json.push_str("\\\\"),
                }
            }
            '"' => json.push_str("\\\""),
            '\0'..='\x1f' => json.push_str(&format!("\\u{:04x}", u32::from(next))),
            _ => json.push(next),
        }
    }
}
