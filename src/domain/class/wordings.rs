//! What n8n, common services and databases say, by class. Each entry is a pattern that ignores case.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::pattern;

fn any_of(wordings: &[&str]) -> Regex {
    pattern(&format!("(?i-u){}", wordings.join("|")))
}

/// An account that has run out. Waiting does not mend that, although some services answer 429.
pub static OUT_OF_QUOTA: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"insufficient[ _](?:quota|credits?|balance|funds)",
        r"exceeded your (?:current|monthly) quota",
        r"credit balance is too low|(?:out of|no remaining|not enough|requires more|maximum) credits",
        r"billing[ _](?:hard[ _]limit|not[ _]active|limit)",
        r"monthly (?:\w+ ){0,2}(?:limit|quota)|storage ?quota",
    ])
});

/// Google words its limits per minute as OpenAI does an empty account.
pub static PASSES_SOON: LazyLock<Regex> = LazyLock::new(|| any_of(&[r"retry in \d", r"per ?minute", "retryDelay"]));

/// Google and GitHub answer these with 403, and others with 400.
pub static RATE_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"rate[ _-]?limit(?:ed|[ _]?(?:exceeded|reached|hit|error))|(?:exceeded|hit|reached) (?:\w+ ){0,2}rate[ _-]?limit",
        r"too many (?:requests|calls)|request[ _]?limit[ _]?(?:exceeded|reached)|throttl(?:ed|ing)|rate exceeded",
        r"quota exceeded for quota metric|resource[ _](?:has been )?exhausted",
    ])
});

/// A refused credential, in words that hold whatever the status is. OAuth servers, Google and Meta answer 400.
pub static REFUSED_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"invalid_grant|invalid_client|authorization grant",
        r"refresh[ _]token|refresh(?:ing)? (?:the |an? )?(?:access |oauth2? )?token|token refresh",
        r"api[ _]?key (?:is )?(?:not valid|invalid|expired)|(?:invalid|incorrect) (?:x-)?api[ _-]?key",
        r"error validating access token|invalid oauth access token|ExpiredToken|security token [ -~]{0,30}is (?:expired|invalid)",
    ])
});

pub static AUTH: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"unauthori[sz]ed|unauthenticated|forbidden|not authori[sz]ed",
        r"auth(?:entication|orization)? (?:has )?(?:failed|failure|error|required|unsuccessful)|authenticationfailed",
        r"(?:invalid|bad|wrong|incorrect|missing)[ _](?:access[ _]|authentication )?(?:credentials?|token|auth\b|password|login)",
        r"(?:token|credentials?|key|session|password)[ _](?:has |have |is |was |been )*(?:expired|revoked)",
        // n8n
        r"unable to sign without access token|oauth credentials not connected|needs to be reconnected",
        r"credentials? (?:with id [ -~]{1,60} does not exist|not found|could not be (?:decrypted|found))",
        r"does not have (?:any credentials|access to the credential)|no credentials got returned",
        // Slack, Google, Salesforce, AWS and mail servers
        r"not_authed|account_inactive|missing_scope|missing required oauth scopes|insufficient (?:authentication scopes|permissions?)",
        r"invalid_session_id|InvalidAccessKeyId|SignatureDoesNotMatch|username and password not accepted|\bEAUTH\b",
        // Databases and SSH
        r"access denied for user|login failed for user|no pg_hba\.conf entry|permission denied for (?:table|schema|relation|database)",
        r"\bWRONGPASS\b|\bNOAUTH\b|ORA-01017|authentication methods failed|permission denied \(publickey",
    ])
});

pub static TRANSIENT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"timed?[ -]?out|deadline[ _]exceeded|try again (?:later|in)|please retry",
        r"ECONN(?:ABORTED|RESET|REFUSED)|E(?:HOST|NET)UNREACH|EAI_AGAIN|\bEPIPE|\bEBUSY|broken pipe|socket hang up",
        r"connection (?:was |has been |is )?(?:refused|reset|aborted|closed|terminated|lost|error|ended)",
        r"(?:host|network) is unreachable|no route to host|temporary failure|fetch failed|network error|socket disconnected",
        r"internal[ _]server[ _]error|(?:service|temporarily|currently)[ _]unavailable|bad gateway|overloaded|rate[ _-]?limit",
        // n8n
        r"perhaps (?:it|the server) is offline|closed the connection unexpectedly",
        r"the service (?:failed|was not able) to process your request|failed to be processed too many times",
        // PostgreSQL, MySQL, SQL Server, SQLite, MongoDB and Redis
        r"deadlock|could not serialize access|could not obtain lock|database (?:table )?is locked|SQLITE_BUSY",
        r"too many (?:clients|connections)|remaining connection slots|terminating connection|could not connect to",
        r"database system is (?:starting up|shutting down|in recovery)|server has gone away|lost connection",
        r"can't connect to|write ?conflict|not primary|redis is loading|UNABLE_TO_LOCK_ROW",
    ])
});

/// A complaint about a setting named `timeout` or `token` is about neither.
pub static ABOUT_A_SETTING: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"invalid (?:value|parameter|argument)", "must be an? "]));

/// The same input would fail in the same way.
pub static PERMANENT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        // n8n
        r"bad request|your request is invalid|resource you are requesting could not be found",
        r"method not allowed|payment required|incorrect host \(domain\) value|\bENOTFOUND\b",
        r"file or directory (?:does not exist|already exists)|path was expected but|\bENOENT\b|no such file",
        r"needs to be valid JSON|invalid URL|wrong type: |expects an? \w+ but we got|could not get parameter",
        r"referenced node|paired item data|expects the node's input data to contain a binary file",
        r"code doesn't return items properly|workflow has issues|unrecognized node type|workflow does not exist",
        // JavaScript
        r"cannot read propert(?:y|ies) |is not (?:defined|a function|iterable)\b",
        // Databases
        r"violates (?:[\w-]+ ){1,2}constraint|constraint failed|duplicate (?:key|entry)|foreign key constraint",
        r"invalid input (?:syntax|value)|syntax error at|error in your SQL syntax|(?:value|data) too long for|cannot be null",
        r"(?:relation|column|table) [!-~]+ (?:of relation [!-~]+ )?(?:does not|doesn't) exist|unknown column|no such (?:table|column)",
        // Slack, Telegram, OpenAI, Airtable and mail servers
        r"channel_not_found|not_in_channel|is_archived|invalid_blocks|chat not found|can't parse entities|message is too long",
        r"context_length_exceeded|maximum context length|prompt is too long|model_not_found",
        r"unknown[ _]field[ _]name|no recipients defined|recipient address rejected",
    ])
});
