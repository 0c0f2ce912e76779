//! Settings that must never be shown, and the masking of secrets inside other text.

mod prose;

use std::{fmt, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{pattern, text};

const MASK: &str = "[masked]";
/// Words that are let stand are searched again, so their length bounds the time that masking takes.
const LONGEST_PROSE: usize = 500;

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

/// Masks each secret that `forms` finds, unless it is ordinary words or `wanted` declines its label and itself.
fn mask_forms(forms: &Regex, text: &str, wanted: impl Fn(&str, &str) -> bool) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    let mut from = 0;
    while let Some(found) = forms.captures_at(text, from) {
        let whole = found.get_match();
        let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
        let label = &text[whole.start()..secret.start()];
        let is_prose = secret.len() <= LONGEST_PROSE && prose::is_prose(label, &text[secret.start()..]);
        if is_prose || !wanted(label, secret.as_str()) {
            // A real secret may stand further on in the same words.
            from = if label.is_empty() { whole.end() } else { secret.start() };
            continue;
        }
        masked.extend([&text[copied..secret.start()], MASK]);
        copied = secret.end();
        from = whole.end();
    }
    masked + &text[copied..]
}

/// A name without what is plainly a secret in it, if it has any. Names are often labels such as "Token: HubSpot",
/// so after a mere label it takes a digit to make a secret.
pub fn mask_in_name(name: &str, max: usize) -> Option<String> {
    // Every ping has a name, and most are too short to be worth the search.
    if name.len() < 15 && !name.contains([':', '=']) {
        return None;
    }
    let is_secret = |label: &str, secret: &str| {
        let is_certain = label.is_empty() || label.contains(['/', '=']);
        let is_random = |word: &str| word.len() >= Masker::SHORTEST && word.contains(|c: char| c.is_ascii_digit());
        !secret.starts_with('[') && (is_certain || secret.split(' ').any(is_random))
    };
    let masked = LOOKS_SECRET.iter().fold(name.to_owned(), |text, forms| mask_forms(forms, &text, is_secret));
    marked(name, &masked, max)
}

/// A `masked` name ends in a few digits of the whole name's hash, so names that differ only in the secret stay apart.
fn marked(name: &str, masked: &str, max: usize) -> Option<String> {
    (masked != name).then(|| {
        let hash = Sha256::digest(name.to_lowercase());
        format!("{} #{:02x}{:02x}{:02x}", text::cut(masked, max - 8), hash[0], hash[1], hash[2])
    })
}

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
        let text = self.mask_own(&COLOURS.replace_all(text, ""));
        LOOKS_SECRET.iter().fold(text, |text, forms| mask_forms(forms, &text, |_, _| true))
    }

    /// A name without flowwatch's own secrets, if it has any. A setting that is plain words, such as a password
    /// `postgres` or a header `acme-corp`, is let stand, or the monitor `postgres-backup` would change its name with it.
    pub fn mask_own_in_name(&self, name: &str, max: usize) -> Option<String> {
        self.finder.0.as_ref()?.find(name)?;
        let is_word =
            |secret: &str| secret.len() < 8 || (secret.len() < 20 && !secret.contains(|c: char| c.is_ascii_digit()));
        let mut masked = String::new();
        self.finder.0.as_ref()?.replace_all_with(name, &mut masked, |_, secret, out| {
            out.push_str(if is_word(secret) { secret } else { MASK });
            true
        });
        marked(name, &masked, max)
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
