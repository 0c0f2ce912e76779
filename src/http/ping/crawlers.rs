//! Telling a program that follows links from a job that reports.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

/// Search engines, chats' previewers and link checkers, as they name themselves. A bare "bot" would not do: a job
/// such as certbot would then never be heard.
const NAMES: &str = "Slackbot Discordbot TelegramBot WhatsApp/ SkypeUriPreview MicrosoftPreview BingPreview \
    facebookexternalhit meta-external Twitterbot LinkedInBot Mattermost-Bot redditbot Embedly Iframely \
    Googlebot GoogleOther Google-InspectionTool Google-Safety AdsBot-Google Mediapartners-Google bingbot msnbot \
    DuckDuckBot YandexBot Baiduspider Applebot Slurp PetalBot Bytespider Sogou Amazonbot AhrefsBot SemrushBot \
    MJ12bot DotBot CCBot GPTBot ChatGPT-User OAI-SearchBot ClaudeBot PerplexityBot ia_archiver archive.org_bot \
    yandex.com/bots Yeti/ Qwantify Qwantbot SeznamBot MojeekBot Daum/ Daumoa coccocbot Exabot 360Spider YisouSpider \
    Mail.RU_Bot Bravebot Kagibot search.marginalia.nu Storebot-Google Google-Read-Aloud Pinterestbot";

static NAMED: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| AhoCorasick::new(NAMES.split(' ')).ok());

pub fn is_crawler(user_agent: &str) -> bool {
    NAMED.as_ref().is_some_and(|named| named.is_match(user_agent)) || follows_the_custom(user_agent)
}

/// Other crawlers write `Mozilla/5.0 (compatible; SomeBot/1.0; +https://example.com/bot)`, and say what they are
/// in the name or in the address.
fn follows_the_custom(user_agent: &str) -> bool {
    let Some((product, rest)) = user_agent.split_once("compatible;").and_then(|(_, rest)| rest.split_once("http"))
    else {
        return false;
    };
    let address = rest.split([';', ')', ' ']).next().unwrap_or_default();
    // A company's own domain may have any of the words in it.
    let page = address.splitn(4, '/').nth(3).unwrap_or_default();
    let said = format!("{product} {page}").to_ascii_lowercase();
    ["bot", "crawl", "spider"].iter().any(|word| said.contains(word))
}
