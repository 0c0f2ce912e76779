//! A message: the alerts that go to one destination together, and their plain text within a limit.

use std::collections::HashMap;

use crate::domain::{
    alert::{Alert, Event, Link},
    text,
    time::Zone,
};

/// How many alerts in a message keep their text and links.
const IN_FULL: usize = 10;
/// About how many characters a lock screen shows.
const PREVIEW: usize = 80;

#[derive(Clone, Debug)]
pub struct Message {
    /// With their ids, oldest first. Never empty.
    pub alerts: Vec<(i64, Alert)>,
    /// How many alerts it stands for, which in a storm is more than it holds.
    pub total: usize,
    /// What a chat replied, when this is an email in its place.
    pub standing_in: Option<String>,
}

/// A channel's way of keeping text from acting as markup.
pub type Escape = fn(char, &mut String);

pub fn verbatim(c: char, out: &mut String) {
    out.push(c);
}

/// The length that chats count, which is never less than the number of characters.
fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Escaped, and cut between escapes to at most `max` units.
pub fn fit(text: &str, max: usize, escape: Escape) -> String {
    let mut out = String::new();
    let mut used = 0;
    let mut last_fit = 0;
    for c in text.chars() {
        let from = out.len();
        escape(c, &mut out);
        used += units(&out[from..]);
        if used > max {
            out.truncate(last_fit);
            out.extend((max > 0).then_some('…'));
            break;
        }
        if used < max {
            last_fit = out.len();
        }
    }
    out
}

/// Breaks each `@name`, since some chats make a mention of it even in plain text.
pub fn without_mentions(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let starts_mention = c == '@' && !out.ends_with(|before: char| before.is_ascii_alphanumeric());
        out.push(c);
        out.extend(starts_mention.then_some('\u{200b}'));
    }
    out
}

impl Message {
    pub fn of(id: i64, alert: Alert) -> Message {
        Message { alerts: vec![(id, alert)], total: 1, standing_in: None }
    }

    /// The alert, if there is only one.
    pub fn single(&self) -> Option<&Alert> {
        self.in_full().next().filter(|_| self.total == 1)
    }

    /// What is wrong and where. For several alerts, that is the last word on as many subjects as a lock screen shows.
    pub fn title(&self) -> String {
        if let Some(alert) = self.single() {
            return alert.headline();
        }
        let last_words = self.last_words();
        let is_current = |alert: &&Alert| {
            let last = last_words.get(&alert.subject.as_deref()).filter(|_| alert.kind.is_about_status());
            last.is_none_or(|last| std::ptr::eq(*last, *alert))
        };
        let mut headlines = Vec::new();
        for alert in self.worst_first().into_iter().filter(is_current) {
            let headline = text::cut(&alert.headline(), PREVIEW + 30);
            if headlines.is_empty() || units(&headlines.join("; ")) + units(&headline) <= PREVIEW {
                headlines.push(headline);
            } else {
                break;
            }
        }
        format!("{} ({})", headlines.join("; "), text::plural(self.total, "alert"))
    }

    /// The latest alert about each subject's status.
    fn last_words(&self) -> HashMap<Option<&str>, &Alert> {
        let alerts = self.alerts.iter().map(|(_, alert)| alert);
        let about_status = alerts.filter(|alert| alert.subject.is_some() && alert.kind.is_about_status());
        about_status.map(|alert| (alert.subject.as_deref(), alert)).collect()
    }

    /// Trouble, then notices, then recoveries. A subject's alerts about its status all go where its last one does,
    /// in their own order, so that the last word that is read is still the truth.
    fn worst_first(&self) -> Vec<&Alert> {
        let last_words = self.last_words();
        let mut alerts: Vec<_> = self.alerts.iter().map(|(_, alert)| alert).collect();
        alerts.sort_by_cached_key(|alert| {
            let last = last_words.get(&alert.subject.as_deref()).filter(|_| alert.kind.is_about_status());
            let last = last.unwrap_or(alert);
            // What flowwatch says of itself has no subject to group it by, and so keeps its order.
            let is_about_flowwatch =
                alert.subject.is_none() && !alert.kind.is_about_status() && alert.event != Event::Notice;
            if is_about_flowwatch { (false, false) } else { (last.ends_trouble(), !last.is_bad_news()) }
        });
        alerts
    }

    pub fn in_full(&self) -> impl Iterator<Item = &Alert> {
        self.worst_first().into_iter().take(IN_FULL)
    }

    /// Puts all its times in `zone`, if its alerts have different zones.
    pub fn in_one_zone(mut self, zone: &Zone) -> Message {
        if self.alerts.windows(2).any(|pair| pair[0].1.zone != pair[1].1.zone) {
            self.alerts = self.alerts.into_iter().map(|(id, alert)| (id, alert.in_zone(zone))).collect();
        }
        self
    }

    /// The count of the alerts that are not given in full, and as many of their names as fit in `max`.
    pub fn rest(&self, max: usize, escape: Escape) -> Option<String> {
        let more = self.total.checked_sub(IN_FULL).filter(|more| *more > 0)?;
        let names: Vec<_> = self.worst_first().into_iter().skip(IN_FULL).map(Alert::headline).collect();
        let unnamed = if names.len() < more { "\n…" } else { "" };
        Some(fit(&without_mentions(&format!("And {more} more:\n{}{unnamed}", names.join("\n"))), max, escape))
    }

    /// All of it as plain text of at most `max` units. Each alert gets an equal share, and what one
    /// leaves goes to the next.
    pub fn plain(&self, max: usize, escape: Escape, link: fn(&Link) -> String) -> String {
        let mut parts =
            Vec::from_iter(self.single().is_none().then(|| fit(&without_mentions(&self.title()), max / 5, escape)));
        let room = |parts: &[String]| max.saturating_sub(parts.iter().map(|part| units(part) + 2).sum());
        let shares = self.total.min(IN_FULL + 1);
        for (index, alert) in self.in_full().enumerate() {
            let share = room(&parts) / (shares - index);
            let links: String = alert.links.iter().map(|each| format!("\n{}", link(each))).collect();
            let links = if units(&links) <= share * 3 / 4 { links } else { String::new() };
            let body = without_mentions(format!("{}\n{}", alert.headline(), alert.detail()).trim_end());
            parts.push(fit(&body, share - units(&links), escape) + &links);
        }
        parts.extend(self.rest(room(&parts), escape));
        parts.join("\n\n")
    }
}

pub fn bare_link(link: &Link) -> String {
    format!("{}: {}", link.label, link.url)
}
