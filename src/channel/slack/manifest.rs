//! The manifest from which Slack creates flowwatch's app.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub fn manifest() -> Value {
    json!({
        "display_information": {"name": "flowwatch", "description": "Alerts about n8n workflows and scheduled jobs"},
        "features": {"bot_user": {"display_name": "flowwatch"}},
        // The second lets it post in a public channel that nobody has invited it to.
        "oauth_config": {"scopes": {"bot": ["chat:write", "chat:write.public"]}},
        "settings": {
            "socket_mode_enabled": true,
            "interactivity": {"is_enabled": true},
            "token_rotation_enabled": false,
        },
    })
}

/// The page that creates the app.
pub fn manifest_link() -> String {
    let manifest = manifest().to_string();
    format!("https://api.slack.com/apps?new_app=1&manifest_json={}", utf8_percent_encode(&manifest, NON_ALPHANUMERIC))
}
