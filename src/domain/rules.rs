//! What is asked of a subject. Rules are stored with it, so every node judges alike.
//!
//! A monitor's are merged in `layers`, which fills each field from the key of the same name.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    allowance::Allowance,
    counts::Expect,
    incident::{Kind, Trouble, Verdict},
    is_default,
    learning::calendar::Holidays,
    polled::Link,
    schedule::Schedule,
    time::{Span, Time, Zone},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Schedule,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "Span::stored")]
    pub grace: Option<Span>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "Span::stored")]
    pub max_runtime: Option<Span>,
    /// How long a run of an n8n workflow may be put aside, as for an approval.
    #[serde(skip_serializing_if = "is_default")]
    pub max_wait: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerate: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Expect,
    /// Exit statuses besides 0 that mean success.
    #[serde(skip_serializing_if = "is_default")]
    pub ok_exit: Vec<u8>,
    /// A run has failed if its log has one of these.
    #[serde(skip_serializing_if = "is_default")]
    pub fail_on: Vec<String>,
    /// A monitor learns what is usual unless this is false, and a check only if it is true.
    #[serde(skip_serializing_if = "is_default")]
    pub learn: Option<bool>,
    /// Its own, besides those of the whole configuration.
    #[serde(skip_serializing_if = "is_default")]
    pub holidays: Holidays,
    /// The zone of its learned week, if that is not the configured one.
    #[serde(skip_serializing_if = "is_default")]
    pub timezone: Option<Zone>,
    /// Its silence is good news or someone else's fault, as with an error workflow or a sub-workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_silent: bool,
    /// Set for a credential.
    #[serde(skip_serializing_if = "is_default")]
    pub expiry: Option<Expiry>,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub urgent: bool,
    /// Slugs.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// Its runs are recorded, and nothing is judged or told.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Set for a workflow that was found in n8n.
    #[serde(skip_serializing_if = "is_default")]
    pub n8n: Option<Box<Link>>,
}

impl Rules {
    pub fn grace(&self) -> Span {
        self.grace.or_else(|| self.schedule.default_grace()).unwrap_or_default()
    }

    /// A workflow that carries on past failed items was built to, so there only a `max_failed` that is set applies.
    pub fn expectations(&self) -> Cow<'_, Expect> {
        match self.n8n.is_some() && self.expect.max_failed.is_none() {
            true => Cow::Owned(Expect { max_failed: Some(Allowance::Number(f64::INFINITY)), ..self.expect.clone() }),
            false => Cow::Borrowed(&self.expect),
        }
    }

    /// The zone that this subject's times are shown in.
    pub fn zone<'a>(&'a self, otherwise: &'a Zone) -> &'a Zone {
        match &self.schedule {
            Schedule::Cron(_, zone) => zone,
            _ => otherwise,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    pub at: Time,
    pub warn: Span,
}

impl Expiry {
    pub fn warn_at(self) -> Time {
        self.at - self.warn
    }

    pub fn judge(self, now: Time, zone: &Zone) -> Verdict {
        let seen = format!("its expiry is {}", zone.show(self.at));
        if now < self.warn_at() {
            return Verdict::Well(seen);
        }
        let trouble = Trouble::new(Kind::Expiring, format!("at least {} before it expires", self.warn), seen);
        Verdict::Unwell(trouble.note("Renew the credential.".to_owned()))
    }
}
