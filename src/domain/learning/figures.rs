//! Small pieces of arithmetic and wording that the learned rules share.

use serde::{Deserialize, Serialize};

/// The value below which `share` of the values lie: 0.5 gives the median.
pub fn quantile(values: impl IntoIterator<Item = i64>, share: f64) -> Option<i64> {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_unstable();
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[(last as f64 * share) as usize])
}

/// A geometric mean, which one huge value hardly moves. It is stored as whole numbers, so it is read back exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Typical(
    /// How many values it stands for.
    i64,
    /// The sum of their logarithms, in millionths.
    i64,
);

impl Typical {
    pub fn add(&mut self, value: i64) {
        self.merge(Typical(1, ((value.max(1) as f64).ln() * 1e6).round() as i64));
    }

    pub fn merge(&mut self, other: Typical) {
        self.0 += other.0;
        self.1 += other.1;
    }

    /// As `add`, but older values fade, so that the mean follows the last hundred or so.
    pub fn follow(&mut self, value: i64) {
        if self.0 >= 100 {
            self.0 /= 2;
            self.1 /= 2;
        }
        self.add(value);
    }

    pub fn count(self) -> i64 {
        self.0
    }

    pub fn value(self) -> Option<i64> {
        (self.0 > 0).then(|| (self.1 as f64 / 1e6 / self.0 as f64).exp().round() as i64)
    }
}

/// `4210` as `4,210`.
pub fn with_commas(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

/// The number to two significant digits, for a sentence that says "about": `4237` as `4,200`.
pub fn about(number: i64) -> String {
    let unit = 10_i64.pow(number.max(1).ilog10().saturating_sub(1));
    with_commas((number + unit / 2) / unit * unit)
}
