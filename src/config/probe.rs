//! A check's source and rules.

use std::path::Path;

use serde::Deserialize;

use super::{document::Invalid, subjects::CheckTable};
use crate::{
    domain::{
        allowance::Allowance,
        check::Rule,
        serde_text::Parse,
        time::{Span, Zone},
    },
    source::{Probe, Source, file::File, http::Http, notion::Notion, sql::Sql},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Matches {
    sql: Option<Sql>,
    http: Option<Box<Http>>,
    notion: Option<Box<Notion>>,
    file: Option<File>,
    within: Option<Allowance>,
}

/// A length of time, or the word `usual`.
#[derive(Clone, Copy)]
pub struct MaxAge(Span);

impl MaxAge {
    pub fn is_usual(self) -> bool {
        self.0 == Rule::USUAL_AGE
    }
}

impl std::str::FromStr for MaxAge {
    type Err = String;
    fn from_str(text: &str) -> Result<MaxAge, String> {
        if text.trim().eq_ignore_ascii_case("usual") { Ok(MaxAge(Rule::USUAL_AGE)) } else { text.parse().map(MaxAge) }
    }
}

impl<'de> Deserialize<'de> for MaxAge {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<MaxAge, D::Error> {
        from.deserialize_str(Parse("a duration in quotes, such as \"90s\", or \"usual\"", std::marker::PhantomData))
    }
}

impl Matches {
    fn source(self, folder: &Path) -> Result<Source, Invalid> {
        let given = [
            self.sql.map(Source::Sql),
            self.http.map(Source::Http),
            self.notion.map(Source::Notion),
            self.file.map(Source::File),
        ];
        let mut given = given.into_iter().flatten();
        let (Some(mut source), None) = (given.next(), given.next()) else {
            return Err(Invalid::new("", "needs exactly one of sql, http, notion and file"));
        };
        match &mut source {
            Source::Sql(sql) if sql.query.trim().is_empty() => return Err(Invalid::new("sql.query", "is empty")),
            Source::Sql(sql) => sql.url.anchor(folder),
            Source::File(file) => file.anchor(folder).map_err(|why| Invalid::new("file.glob", why))?,
            Source::Http(_) | Source::Notion(_) => {}
        }
        Ok(source)
    }
}

/// `zone` is the configured one, which a check has unless it names its own.
pub fn of(table: CheckTable, zone: &Zone, folder: &Path) -> Result<Probe, Invalid> {
    let CheckTable { sql, http, notion, file, max_age, min, max, matches, .. } = table;
    let max_age = max_age.map(|MaxAge(span)| span);
    let source = Matches { sql, http, notion, file, within: None }.source(folder)?;
    let within = matches.as_ref().map(|matches| matches.within.unwrap_or(Allowance::Number(0.0)));
    let second =
        matches.map(|matches| matches.source(folder).map_err(|invalid| invalid.within("matches"))).transpose()?;
    let whole = Rule { max_age, min, max, within };
    let counts = min.or(max).is_some();
    let timeout = table.timeout.unwrap_or(Span::secs(30));
    let (key, why) = match source {
        _ if timeout == Span::ZERO => ("timeout", "must be more than nothing"),
        _ if [min, max].iter().flatten().any(|limit| limit.is_nan()) => ("", "min and max must be numbers"),
        _ if min.zip(max).is_some_and(|(min, max)| min > max) => ("min", "is more than max, so no value could pass"),
        Source::Sql(_) if max_age.is_some() && counts => {
            ("max_age", "a query's value is a time or a number, so set max_age, or min and max")
        }
        Source::File(_) if whole == Rule::default() => ("file", "needs a rule: max_age, min, max or matches"),
        _ => {
            let by_age = Rule { max_age, ..Rule::default() };
            let rules =
                if max_age.is_some() && counts { vec![by_age, Rule { max_age: None, ..whole }] } else { vec![whole] };
            return Ok(Probe {
                id: table.name.slug().into(),
                source,
                second,
                rules,
                timeout,
                zone: table.timezone.unwrap_or_else(|| zone.clone()),
            });
        }
    };
    Err(Invalid::new(key, why))
}
