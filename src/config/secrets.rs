//! Which settings are secret wherever they stand, such as the password in any address. Each channel adds its own.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use percent_encoding::percent_decode_str;
use url::Url;

/// The keys whose values an error may quote. A key that is not here is taken to be secret.
const PLAIN: &str = "after allow channel auto backoff read_only ca_file chat_id closed confirm confirm_within cron dead_letters depends_on duration every expires fallback_after \
    fail_on from glob grace holidays ignore instance keys learn listen match max max_age max_attempts max_body max_drop max_failed max_runtime max_wait mention method min \
    min_runtime name node ok_exit paths remind_every repeat_after runs select tags timeout timezone to tolerate urgent warn within workflow";

/// Whether an error may quote what is `written` at the end of these `keys`.
pub fn may_show(keys: &[&str], written: &str) -> bool {
    let variable = written.strip_prefix("\"${").and_then(|rest| rest.strip_suffix("}\""));
    let only_a_variable = variable.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    let plain = keys.last().is_some_and(|key| PLAIN.split(' ').any(|plain| plain == *key));
    only_a_variable
        || (plain
            && !keys.iter().any(|key| key.ends_with("headers"))
            && !keys.contains(&"body")
            && !written.contains("://"))
}

/// The strings to mask for the setting `value` at a table and key. `filled_in` is what variables put in it.
pub fn in_setting((table, key): (&str, &str), value: &str, filled_in: Vec<String>) -> Vec<String> {
    let value = value.trim();
    let plain_header = ["accept", "content-type", "user-agent"].iter().any(|name| key.eq_ignore_ascii_case(name));
    match key {
        _ if table.ends_with("headers") && plain_header => Vec::new(),
        _ if table.ends_with("headers") => vec![value.into(), value.rsplit(' ').next().unwrap_or(value).into()],
        _ if table == "body" || key == "body" => filled_in,
        _ if key.ends_with("token") || matches!(key, "api_key" | "uuid") => vec![value.into()],
        "secret" => vec![value.trim_start_matches("whsec_").into()],
        "public_url" | "editor_url" => Vec::new(),
        _ if key.ends_with("url") => Url::parse(value).map(|url| in_url(&url, filled_in)).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn in_url(url: &Url, filled_in: Vec<String>) -> Vec<String> {
    let mut secrets = Vec::from_iter(url.password().map(String::from));
    let web = url.scheme().starts_with("http");
    if web && !url.username().is_empty() {
        // A key often stands in the user's place. Either way, this is the form in which it is sent.
        secrets.extend(url.password().is_none().then(|| url.username().into()));
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        secrets.push(STANDARD_NO_PAD.encode(Vec::from_iter(percent_decode_str(&login))));
    }
    // Anything else that is long enough to be a key is taken for one.
    let key_like = |part: &&str| part.len() >= 12;
    // As they are written, and as a form reads them.
    let written = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let pairs = written.map(|(name, value)| (name.into(), value.into())).chain(url.query_pairs());
    let secret = pairs.filter(|(name, value)| name == "password" || (web && key_like(&&**value)));
    secrets.extend(secret.map(|(_, value)| value.into()));
    if web {
        let random = url.path().split('/').filter(|segment| segment.bytes().any(|byte| byte.is_ascii_digit()));
        secrets.extend(random.filter(key_like).map(String::from));
        let after_host = &url[url::Position::BeforePath..];
        secrets.extend(filled_in.into_iter().filter(|part| after_host.contains(part)));
    }
    let decoded: Vec<_> = secrets.iter().map(|secret| percent_decode_str(secret).decode_utf8_lossy().into()).collect();
    secrets.into_iter().chain(decoded).collect()
}
