//! Lists: their filters, and their pages.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    Db, Result,
    column::{Arg, ToArg},
    engine::Record,
};
use crate::domain::name::Name;

/// Which part of a list is wanted. The cursor is the key of the page's first item.
#[derive(Clone, Debug)]
pub struct Window<K = i64> {
    pub limit: i64,
    pub cursor: Option<K>,
}

impl<K> Window<K> {
    pub fn first(limit: i64) -> Window<K> {
        Window { limit, cursor: None }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From up to `limit + 1` items: the one too many starts the next page.
    pub fn new(mut items: Vec<T>, limit: i64, key: impl Fn(&T) -> String) -> Page<T> {
        let next = items.get(limit as usize).map(key);
        items.truncate(limit as usize);
        Page { items, next }
    }

    /// The part of a whole list, by falling id, that `window` asks for.
    pub fn within(mut all: Vec<T>, window: &Window, id_of: fn(&T) -> i64) -> Page<T> {
        all.retain(|item| window.cursor.is_none_or(|cursor| id_of(item) <= cursor));
        Page::new(all, window.limit, |item| id_of(item).to_string())
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

#[derive(Clone, Copy)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

/// How many words of a search count.
const MAX_WORDS: usize = 12;
/// More than an alphabet has, and few enough to nest in one expression.
const MAX_FOLDED_LETTERS: usize = 48;

/// Text to look for, in lower case.
struct Part(String);

impl Part {
    fn new(text: &str) -> Part {
        Part(text.trim().chars().flat_map(char::to_lowercase).filter(|c| *c != '\0').collect())
    }

    fn pattern(&self) -> Arg<'static> {
        let literal = self.0.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
        Arg::Text(Some(format!("%{literal}%").into()))
    }

    /// The condition that `column` contains it. SQLite's `lower` knows only ASCII, as does PostgreSQL's in some
    /// locales, so the other letters that the text has are lowered one by one. Being letters, they need no quoting.
    fn is_in(&self, column: &str) -> String {
        let letters: BTreeSet<_> = self.0.chars().filter(|c| !c.is_ascii() && c.is_lowercase()).collect();
        let lowered = letters.into_iter().take(MAX_FOLDED_LETTERS).fold(format!("lower({column})"), |text, letter| {
            format!("replace({text}, '{}', '{letter}')", letter.to_uppercase())
        });
        format!(r"{lowered} LIKE ? ESCAPE '\'")
    }
}

/// A `SELECT` with the conditions of the filters that are set.
pub(super) struct Select<'a> {
    sql: String,
    args: Vec<Arg<'a>>,
}

impl<'a> Select<'a> {
    pub fn new(select: &str) -> Select<'a> {
        Select { sql: format!("{select} WHERE TRUE"), args: Vec::new() }
    }

    pub fn when(mut self, condition: Option<&str>) -> Self {
        self.sql.extend(condition.map(|condition| format!(" AND {condition}")));
        self
    }

    fn bind(mut self, condition: &str, arg: Option<Arg<'a>>) -> Self {
        let Some(arg) = arg else { return self };
        self.args.push(arg);
        let condition = condition.replace('?', &format!("${}", self.args.len()));
        self.when(Some(&condition))
    }

    /// Adds `condition` if there is a value for its `?`.
    pub fn and(self, condition: &str, value: &'a Option<impl ToArg>) -> Self {
        self.bind(condition, value.as_ref().map(ToArg::to_arg))
    }

    /// Keeps the rows of the subject with this name.
    pub fn about(self, name: &'a Option<Name>) -> Self {
        self.bind("subject.slug = ?", name.as_ref().map(|name| Arg::Text(Some(name.slug().into()))))
    }

    /// Keeps the rows whose `column` contains `text`, in any case.
    pub fn containing(self, column: &str, text: Option<&str>) -> Self {
        let Some(part) = text.map(Part::new) else { return self };
        self.bind(&part.is_in(column), Some(part.pattern()))
    }

    /// Keeps the rows that have each word of a search in their subject's name or slug, or in the expression `own`.
    /// `subject_id` is the column that names their subject.
    pub fn found_by(self, search: Option<&str>, subject_id: &str, own: Option<&str>) -> Self {
        let words = search.unwrap_or_default().split_whitespace().take(MAX_WORDS).map(Part::new);
        words.fold(self, |select, word| {
            let in_name = word.is_in("named.name || ' ' || named.slug");
            let in_own = own.map(|own| format!(" OR {}", word.is_in(own))).unwrap_or_default();
            // The `+ 0` keeps the planner to the list's own order, which can stop at the end of a page.
            let condition = format!("({subject_id} + 0 IN (SELECT id FROM subject AS named WHERE {in_name}){in_own})");
            select.bind(&condition, Some(word.pattern()))
        })
    }

    pub async fn fetch<T: Record>(self, db: &mut Db, order: &str, limit: i64) -> Result<Vec<T>> {
        db.all(&format!("{} ORDER BY {order} LIMIT {limit}", self.sql), self.args).await
    }

    /// A page by falling id, which is newest first.
    pub async fn page<T: Record>(
        self,
        db: &mut Db,
        id: &str,
        window: &'a Window,
        id_of: fn(&T) -> i64,
    ) -> Result<Page<T>> {
        self.page_in(Order::NewestFirst, db, id, window, id_of).await
    }

    pub async fn page_in<T: Record>(
        self,
        order: Order,
        db: &mut Db,
        id: &str,
        window: &'a Window,
        id_of: fn(&T) -> i64,
    ) -> Result<Page<T>> {
        let (from, direction) = match order {
            Order::NewestFirst => ("<=", "DESC"),
            Order::OldestFirst => (">=", "ASC"),
        };
        let select = self.and(&format!("{id} {from} ?"), &window.cursor);
        let items = select.fetch(db, &format!("{id} {direction}"), window.limit + 1).await?;
        Ok(Page::new(items, window.limit, |item| id_of(item).to_string()))
    }
}
