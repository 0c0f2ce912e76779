//! What checks read. A source has its settings, and fetches one value.

pub mod file;
pub mod http;
mod lanes;
pub mod notion;
pub mod sql;
mod sqlite;

use tokio::time::sleep;

pub use self::lanes::Lanes;
use crate::{
    clock::Clock,
    domain::{
        check::{Rule, Value, Want},
        class::{Class, backoff},
        incident::{Kind, Trouble, Verdict},
        secret::Masker,
        time::{Span, Zone},
    },
    outbound::{Fault, Reply},
};

#[derive(Clone, Debug)]
pub enum Source {
    Sql(sql::Sql),
    Http(Box<http::Http>),
    Notion(Box<notion::Notion>),
    File(file::File),
}

/// How a value is to be fetched.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    rule: &'a Rule,
    want: Want,
    timeout: Span,
    zone: &'a Zone,
    clock: &'a Clock,
    masker: &'a Masker,
}

/// Why a source gave no value.
#[derive(Debug)]
pub struct Unread {
    why: String,
    /// Set for a transient fault: the least wait before another try.
    retry_after: Option<Span>,
}

impl Unread {
    fn lasting(why: impl Into<String>) -> Unread {
        Unread { why: why.into(), retry_after: None }
    }

    fn transient(why: impl Into<String>) -> Unread {
        Unread { why: why.into(), retry_after: Some(Span::ZERO) }
    }
}

impl Ask<'_> {
    async fn in_time<T>(&self, fetch: impl Future<Output = Result<T, Unread>>) -> Result<T, Unread> {
        let timed_out = |_| Unread::transient(Fault::TimedOut(self.timeout).to_string());
        tokio::time::timeout(self.timeout.duration(), fetch).await.map_err(timed_out)?
    }

    /// The reply, if it is a 2xx.
    fn success(&self, reply: Result<Reply, Fault>) -> Result<Reply, Unread> {
        let reply = reply.map_err(|fault| Unread::transient(fault.to_string()))?;
        if reply.status.is_success() {
            return Ok(reply);
        }
        let quote = reply.quote(self.masker);
        Err(match reply.class() {
            Class::Transient => {
                Unread { why: quote, retry_after: Some(reply.retry_after(self.clock.now()).unwrap_or_default()) }
            }
            Class::Auth => Unread::lasting(format!("the credential has expired or is refused, so renew it ({quote})")),
            _ if reply.status.is_redirection() => {
                Unread::lasting(format!("a redirect, which is not followed ({quote})"))
            }
            _ => Unread::lasting(quote),
        })
    }
}

/// Tries three times while the fault is transient, waiting as long as the source asks.
async fn patiently<T, F: Future<Output = Result<T, Unread>>>(mut attempt: impl FnMut() -> F) -> Result<T, Unread> {
    const LONGEST_WAIT: Span = Span::mins(5);
    let mut failures = 0;
    loop {
        failures += 1;
        match attempt().await {
            Err(Unread { retry_after: Some(wait), .. }) if failures < 3 && wait <= LONGEST_WAIT => {
                sleep(backoff(Span(500), failures, LONGEST_WAIT).max(wait).duration()).await;
            }
            outcome => return outcome.map_err(|unread| Unread::lasting(unread.why)),
        }
    }
}

impl Source {
    /// The server or disk behind it, whose connections are bounded together.
    fn origin(&self) -> String {
        match self {
            Source::Sql(sql) => sql.origin(),
            Source::Http(http) => http.url.url().origin().ascii_serialization(),
            Source::Notion(notion) => notion.api_url.url().origin().ascii_serialization(),
            Source::File(_) => "file".into(),
        }
    }

    async fn fetch(&self, ask: Ask<'_>) -> Result<Value, Unread> {
        let value = match self {
            Source::Sql(sql) => ask.in_time(sql.fetch(ask)).await,
            Source::Http(http) => http.fetch(ask).await,
            Source::Notion(notion) => notion.fetch(ask).await,
            Source::File(file) => ask.in_time(file.fetch(ask)).await,
        };
        // Masking comes last, since digits of a value can happen to spell a secret.
        Ok(match value?.read_as(ask.want, ask.zone).map_err(Unread::lasting)? {
            Value::Text(text) => Value::Text(ask.masker.head(&text, 200)),
            value => value,
        })
    }
}

/// A check's question: what to read, and what the answer must be.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The check's slug.
    pub id: String,
    pub source: Source,
    /// The source that `matches` compares it with.
    pub second: Option<Source>,
    /// One for each value that is read: a file can have both an age and a size.
    pub rules: Vec<Rule>,
    pub timeout: Span,
    /// The zone of times that name none.
    pub zone: Zone,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub value: Value,
    pub verdict: Verdict,
}

impl Probe {
    /// Reads the source and judges its value. Times in the verdict are `shown_in` that zone.
    pub async fn run(&self, lanes: &Lanes, clock: &Clock, masker: &Masker, shown_in: &Zone) -> Reading {
        let mut first = None;
        for rule in &self.rules {
            let ask = Ask { rule, want: rule.want(), timeout: self.timeout, zone: &self.zone, clock, masker };
            let reading = self.read(rule, ask, lanes, shown_in).await.unwrap_or_else(|why| Reading {
                value: Value::Nothing,
                verdict: Verdict::Unwell(Trouble::new(
                    Kind::Unreachable,
                    "an answer that can be read",
                    masker.head(&why, 600),
                )),
            });
            if matches!(reading.verdict, Verdict::Unwell(_)) {
                return reading;
            }
            first.get_or_insert(reading);
        }
        first.unwrap_or(Reading { value: Value::Nothing, verdict: Verdict::Unchanged })
    }

    async fn read(&self, rule: &Rule, ask: Ask<'_>, lanes: &Lanes, shown_in: &Zone) -> Result<Reading, String> {
        let value = self.fetch(&self.source, ask, lanes).await.map_err(|unread| unread.why)?;
        let mut other = None;
        if let Some(second) = self.second.as_ref().filter(|_| rule.within.is_some()) {
            other = Some(
                self.fetch(second, ask, lanes).await.map_err(|unread| format!("the second source: {}", unread.why))?,
            );
        }
        let rounding = if matches!(self.source, Source::Notion(_)) { notion::ROUNDING } else { Span::ZERO };
        let verdict = rule.judge(&value, other.as_ref(), ask.clock.now() - rounding, shown_in);
        Ok(Reading { value, verdict })
    }

    async fn fetch(&self, source: &Source, ask: Ask<'_>, lanes: &Lanes) -> Result<Value, Unread> {
        let lane = lanes.of(source.origin());
        patiently(|| lane.run(&self.id, || source.fetch(ask))).await
    }
}
