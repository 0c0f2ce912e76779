//! Settings that must never be shown, and the masking of secrets inside other text.

use std::{fmt, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::text;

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

/// Each alternative captures the text before the secret, which stays.
static LOOKS_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xi-u)
        (://[[:word:].%+@-]*:)[!-.0-~]+(@)
      | ((?:authorization|cookie)\\?["']?[\ \t]*[:=][\ \t]*\\?["']?)[\ !\#-&(-\[\]-~]+
      | (\bbearer\ +)[[:word:].~+/=-]{8,}
      | ((?:password|passwd|pwd|passphrase|secret|token|(?:api|access|private|secret)[_-]?key)\\?["']?[\ \t]*[:=][\ \t]*\\?["'])(?u:[^"'\\\n])+
      | ((?:password|passwd|pwd|passphrase|secret|token|(?:api|access|private|secret)[_-]?key)(?:["']?[\ \t]*[:=][\ \t]*)|[?&](?:key|sig|signature|auth)=|--(?:password|token)\ +)(?u:[^\x00-\x20"'&\\])+
      | (hooks\.slack\.com/|/api/webhooks/)[[:word:]/-]+
      | \b(?:xox[a-z]-|[sr]k_(?:live|test)_|sk-|gh[pousr]_|github_pat_|glpat-|ntn_|whsec_)[[:word:]-]{12,}
      | \b(?-i:AKIA[0-9A-Z]{16}|eyJ[[:word:]-]{8,}\.[[:word:]-]+\.[[:word:]-]*)
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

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
        let mut masked = String::with_capacity(text.len());
        match &self.finder.0 {
            Some(finder) => finder.replace_all_with(text, &mut masked, |_, _, out| {
                out.push_str(MASK);
                true
            }),
            None => masked.push_str(text),
        }
        let kept = format!("$1$3$4$5$6${{7}}{MASK}$2");
        LOOKS_SECRET.replace_all(&masked, kept).into_owned()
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
