//! Lists: their filters, and their pages.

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
        let literal =
            text.map(|text| text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_").replace('\0', ""));
        let pattern = literal.map(|literal| Arg::Text(Some(format!("%{literal}%").into())));
        self.bind(&format!(r"lower({column}) LIKE lower(?) ESCAPE '\'"), pattern)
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
