//! Settings that must never be shown, and the masking of secrets inside other text.

use std::{fmt, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::{Captures, Regex};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::{pattern, text};

const MASK: &str = "[masked]";

/// A value that has no `Display`, no `Serialize` and a blank `Debug`.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret<T = String>(pub T);

impl Secret {
    /// Compares in constant time.
    pub fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// In each form, the one group is the secret. A command's arguments come second, since its form spans other secrets.
static LOOKS_SECRET: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let label = r#"(?:password|passwd|pwd|passphrase|(?-i:_PASS)|secret|token|(?:api|access|account|private|secret)[_-]?key(?:_base)?)"#;
    let is = r#"\\?["'\]]?[ \t]*(?:=>|[:=])[ \t]*"#;
    let forms = [
        // In an address. A slash after digits ends a port, and is no part of a password.
        r#"://[[:word:].%+@-]*:([!-.0-~]+|\d*[!#-&(-.:-~][!#-&(-?A-~]*)@"#,
        r"https?://([[:word:].%+~-]{16,})@|\w:([!#-&(-+.-9;-~-]+)@tcp\(",
        r#"(?:[?&](?:key|sig|auth|[\w-]*signature)=|--(?:password|token) +)((?u:[^\x00-\x20"'&\\])+)"#,
        r"(?:hooks\.slack\.com/|/api/webhooks/)([[:word:]/-]+)",
        // After a label.
        &format!(r#"(?:authorization|cookie){is}\[?\\?["']?([ !#-&(-\[\]-~]+)"#),
        &format!(r#"{label}{is}(?:\\?"((?u:[^"\\\n])+)|\\?'((?u:[^'\\\n])+)|((?u:[^\x00-\x20"'&\\>])+))"#),
        &format!(r"<\w*{label}>((?u:[^<\n])+)</"),
        r"\bbearer +([[:word:].~+/=-]{8,})",
        r#""pass" *: *"((?u:[^"\\\n])+)|api key *[:=] *([[:word:]-]*\d[[:word:]-]*|[[:word:]-]{16,})"#,
        r"PRIVATE KEY-----([[:alnum:]+/=\s\\]{16,})",
        // By its own shape.
        r"\b((?:xox[a-z]-|[sr]k_(?:live|test)_|sk-|gh[pousr]_|github_pat_|glpat-|ntn_|whsec_|shp[a-z]{2}_|pat-[a-z]{2}\d-)[[:word:]-]{12,})",
        r"\b(?-i:(AKIA[0-9A-Z]{16}|(?:AIza|ya29\.|SG\.)[[:word:].-]{30,}|secret_[[:alnum:]]{40,}|eyJ[[:word:]-]{8,}\.[[:word:]-]+\.[[:word:]-]*))",
        r"\d:(?-i:(AA[[:word:]-]{30,}))",
    ];
    let words = r"(?: +[!-%'-:<-{}~]+){0,12}?";
    let commands = format!(
        r#"\bcurl{words} +(?:-u|--user) *["']?[[:word:].@-]+:([!#-&(-~]+)|\b(?:mysql|mariadb)[a-z-]*{words} +-p([!-~]+)"#
    );
    [format!("(?i-u){}", forms.join("|")), format!("(?-u){commands}")].map(|all| pattern(&all))
});

/// A terminal's colour codes, which can stand between a label and its secret.
static COLOURS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m"));

/// Masks flowwatch's own secrets, and whatever looks like a password or token, in text from outside.
#[derive(Clone, Debug, Default)]
pub struct Masker {
    own: Secret<Vec<String>>,
    finder: Secret<Option<AhoCorasick>>,
}

impl<T: Default> Default for Secret<T> {
    fn default() -> Self {
        Secret(T::default())
    }
}

impl Masker {
    /// Shorter strings would match ordinary words and numbers.
    const SHORTEST: usize = 6;
    /// How far past a cut masking looks, so that the cut cannot halve a secret and hide it.
    const MARGIN: usize = 4096;

    pub fn new(secrets: impl IntoIterator<Item = String>) -> Masker {
        let own: Vec<_> = secrets.into_iter().filter(|secret| secret.len() >= Self::SHORTEST).collect();
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&own).ok();
        Masker { own: Secret(own), finder: Secret(finder) }
    }

    pub fn with(self, more: impl IntoIterator<Item = String>) -> Masker {
        Masker::new(self.own.0.into_iter().chain(more))
    }

    pub fn mask(&self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let without_secret = |found: &Captures| {
            let whole = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
            let (before, after) = (secret.start() - whole.start(), secret.end() - whole.start());
            format!("{}{MASK}{}", &whole.as_str()[..before], &whole.as_str()[after..])
        };
        let text = self.mask_own(&COLOURS.replace_all(text, ""));
        LOOKS_SECRET.iter().fold(text, |text, forms| forms.replace_all(&text, without_secret).into_owned())
    }

    fn mask_own(&self, text: &str) -> String {
        let Some(finder) = &self.finder.0 else { return text.into() };
        let mut masked = String::with_capacity(text.len());
        finder.replace_all_with(text, &mut masked, |_, _, out| {
            out.push_str(MASK);
            true
        });
        masked
    }

    /// The first `max` characters, masked before they are cut.
    pub fn head(&self, text: &str, max: usize) -> String {
        text::cut(self.mask(&text::cut(text, max + Self::MARGIN)).trim(), max)
    }

    /// The last `max` bytes, masked before they are cut.
    pub fn tail(&self, text: &str, max: usize) -> String {
        text::tail(&self.mask(text::tail(text, max + Self::MARGIN)), max).into()
    }
}
