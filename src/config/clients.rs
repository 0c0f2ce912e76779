//! `[[client]]`: whose the subjects are, and who gets each client's monthly report.

use serde::Deserialize;

use super::{
    document::Invalid,
    routes::{Recipients, Routes},
};
use crate::domain::{
    name::{self, Name, Patterns},
    people::Client,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    name: Name,
    #[serde(rename = "match")]
    patterns: Patterns,
    #[serde(default, deserialize_with = "name::one_or_many")]
    report_to: Vec<Recipients>,
}

/// Also gives `routes` one for each client's reports.
pub(super) fn read(tables: Vec<Table>, routes: &mut Routes) -> Result<Vec<Client>, Invalid> {
    let mut clients: Vec<Client> = Vec::new();
    for (index, Table { name, patterns, report_to }) in tables.into_iter().enumerate() {
        let within = |invalid: Invalid| invalid.within(format!("client.{index}"));
        if clients.iter().any(|earlier| earlier.name.slug() == name.slug()) {
            return Err(within(Invalid::new("name", "an earlier client has this name")));
        }
        if !report_to.is_empty() {
            routes.add_for_reports(name.slug(), report_to).map_err(within)?;
        }
        clients.push(Client { name, patterns });
    }
    Ok(clients)
}
