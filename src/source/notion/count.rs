//! Counting a database's pages. Notion ends a query at 10,000, so a larger count takes several queries, each
//! from the creation time at which the last one ended.

use std::collections::HashSet;

use serde_json::{Value as Json, json};

use super::{Ask, Filter, Notion, Unread, results};
use crate::domain::check::{Rule, Value};

const MAX_PAGES: i64 = 100_000;

/// How far a count has come.
#[derive(Clone, Default)]
struct Progress {
    count: i64,
    /// The creation time of the last page. Notion writes all such times alike, so they sort as text.
    minute: String,
    /// The pages of that minute, which the next query gives again.
    ids: HashSet<String>,
}

impl Progress {
    fn add(&mut self, page: &Json, earlier_queries: &Progress) {
        let minute = page["created_time"].as_str().unwrap_or_default();
        let id = page["id"].as_str().unwrap_or_default();
        if minute < earlier_queries.minute.as_str() || earlier_queries.ids.contains(id) {
            return;
        }
        if minute != self.minute {
            self.minute = minute.into();
            self.ids.clear();
        }
        self.ids.insert(id.into());
        self.count += 1;
    }
}

impl Notion {
    pub(super) async fn count(&self, path: &str, ask: Ask<'_>) -> Result<Value, Unread> {
        let mut progress = Progress::default();
        loop {
            let before = progress.clone();
            if self.count_one_query(path, &before, &mut progress, ask).await? {
                return Ok(Value::Whole(progress.count));
            }
            // With over 10,000 pages in one minute, the next query would be the same as this one.
            if progress.count > MAX_PAGES || progress.minute == before.minute {
                break;
            }
        }
        let count = progress.count;
        if is_settled(ask.rule, count as f64) {
            return Ok(Value::Whole(count));
        }
        Err(Unread::lasting(format!("the count is incomplete after {count} pages; narrow it with filter")))
    }

    /// Says whether the query reached the last page.
    async fn count_one_query(
        &self,
        path: &str,
        before: &Progress,
        progress: &mut Progress,
        ask: Ask<'_>,
    ) -> Result<bool, Unread> {
        let mut query = json!({"page_size": 100, "sorts": [{"timestamp": "created_time", "direction": "ascending"}]});
        let since = json!({"timestamp": "created_time", "created_time": {"on_or_after": before.minute}});
        match &self.filter {
            None if before.count == 0 => {}
            None => query["filter"] = since,
            Some(Filter(filter)) if before.count == 0 => query["filter"] = filter.clone(),
            Some(Filter(filter)) => query["filter"] = both(filter, &since),
        }
        let mut is_cut_off = false;
        for _ in 0..=MAX_PAGES / 100 {
            let reply = self.call(path, Some(&query), ask).await?;
            results(&reply)?.iter().for_each(|page| progress.add(page, before));
            // Any reply of the query may be the one that says so.
            is_cut_off |= reply["request_status"]["type"] == "incomplete";
            if reply["has_more"] != true {
                return Ok(!is_cut_off);
            }
            query["start_cursor"] = reply["next_cursor"].clone();
        }
        Ok(false)
    }
}

/// Whether the rule says the same of this count as of any higher one.
fn is_settled(rule: &Rule, at_least: f64) -> bool {
    match rule.max {
        _ if rule.within.is_some() => false,
        Some(max) => at_least > max,
        None => rule.min.is_some_and(|min| at_least >= min),
    }
}

/// A filter for the pages that pass `filter` and `condition`. Notion lets groups nest only two deep, so the
/// condition goes inside the groups that are there.
fn both(filter: &Json, condition: &Json) -> Json {
    if let Some(all) = filter["and"].as_array() {
        return json!({"and": all.iter().chain([condition]).collect::<Vec<_>>()});
    }
    match filter["or"].as_array() {
        Some(any) => json!({"or": any.iter().map(|branch| both(branch, condition)).collect::<Vec<_>>()}),
        None => json!({"and": [filter, condition]}),
    }
}
