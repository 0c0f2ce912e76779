//! The file's top level, as it is written.

use std::path::PathBuf;

use serde::Deserialize;

use super::{
    access::Server,
    holidays, monitors, n8n, replay,
    routes::{self, table_with_channels},
    subjects,
};
use crate::{
    database::DatabaseUrl,
    domain::{
        cron::Cron,
        name::Patterns,
        telling::Settings,
        time::{Span, Zone},
    },
    outbound::Address,
};

table_with_channels! {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct File {
        pub timezone: Zone,
        pub ca_file: Option<PathBuf>,
        pub holidays: holidays::Written,
    pub server: Server,
        pub database: Database,
        pub client: Vec<super::clients::Table>,
        pub route: Vec<routes::RouteTable>,
        pub escalation: Vec<routes::EscalationTable>,
        pub alerts: Settings,
        pub digest: Digest,
        pub retention: Retention,
        pub heartbeat: Option<Heartbeat>,
        pub maintenance: Vec<Window>,
        pub n8n: Vec<n8n::Table>,
        pub defaults: Vec<monitors::DefaultsTable>,
    pub monitor: Vec<monitors::Monitor>,
        pub check: Vec<subjects::CheckTable>,
        pub credential: Vec<subjects::Credential>,
        pub replay: Vec<replay::Table>,
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub url: Option<DatabaseUrl>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Digest {
    pub cron: Cron,
}

impl Default for Digest {
    fn default() -> Self {
        Digest { cron: "0 8 * * *".parse().expect("the line is valid") }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub runs: Span,
    pub closed: Span,
    pub keys: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Retention { runs: Span::days(30), closed: Span::days(90), keys: Span::days(30) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    pub url: Address,
    #[serde(default = "a_minute")]
    pub every: Span,
}

fn a_minute() -> Span {
    Span::mins(1)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    #[serde(rename = "match")]
    pub patterns: Patterns,
    pub cron: Cron,
    pub duration: Span,
    pub timezone: Option<Zone>,
}
