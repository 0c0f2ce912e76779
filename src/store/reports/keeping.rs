//! Adding to the figures that reports read. They are never pruned.

use std::collections::{BTreeSet, HashMap};

use super::{FIGURES, INCIDENTS};
use crate::{
    domain::{
        report::{DayNumber, Days, Episode, LateSpell, Month, Tally},
        time::{Span, Time, Zone},
    },
    store::{Counter, Result, Tx},
};

/// How many runs one step reads.
const RUNS_A_STEP: i64 = 20_000;
/// Midnight falls on a quarter of an hour in every zone.
const QUARTER: Span = Span::mins(15);

/// The statement that adds the rows of `select` to these columns.
fn add_to(columns: &[&str], select: &str) -> String {
    let additions: Vec<_> =
        columns.iter().map(|name| format!("{name} = report_day.{name} + excluded.{name}")).collect();
    format!(
        "INSERT INTO report_day (day, subject_id, {}) {select} ON CONFLICT (day, subject_id) DO UPDATE SET {}",
        columns.join(", "),
        additions.join(", ")
    )
}

impl Tx {
    pub async fn add_days(&mut self, days: &Days) -> Result<()> {
        let rows = days.0.iter().map(|((day, subject_id), tally)| {
            let Tally { runs, failed, items, missed, tokens, incidents, unresolved, down_ms, recovered, .. } = tally;
            let mut row = args![*day, *subject_id, *runs, *failed, *items, *missed, *tokens];
            row.extend(args![*incidents, *unresolved, *down_ms, *recovered, tally.outstanding]);
            row
        });
        let select = format!("SELECT * FROM batch(day, subject_id, {}) WHERE TRUE", FIGURES.join(", "));
        self.execute_over(&add_to(&FIGURES, &select), args![], rows.collect()).await
    }

    /// Adds the next runs to their days in `zone`. Says whether more are left.
    pub async fn count_runs(&mut self, zone: &Zone) -> Result<bool> {
        let newest = *self.counter(Counter::Run).await?;
        let from = *self.counter(Counter::Reported).await?;
        let to = newest.min(from + RUNS_A_STEP);
        let quarters = "SELECT DISTINCT ended_at / $3 * $3 FROM run WHERE id > $1 AND id <= $2";
        let quarters: Vec<Time> = self.values(quarters, args![from, to, QUARTER]).await?;
        let select = "SELECT $3, subject_id, count(*), count(problem), coalesce(sum(coalesce(succeeded, total)), 0)
            FROM run WHERE id > $1 AND id <= $2 AND ended_at >= $4 AND ended_at < $5 GROUP BY subject_id";
        let add = add_to(&["runs", "failed", "items"], select);
        for day in quarters.into_iter().map(|time| DayNumber::of(time, zone)).collect::<BTreeSet<_>>() {
            self.execute(&add, args![from, to, day, day.start(zone), day.end(zone)]).await?;
        }
        *self.counter(Counter::Reported).await? = to;
        Ok(to < newest)
    }

    /// The next incidents that were resolved by `cutoff`.
    pub async fn incidents_to_prune(&mut self, cutoff: Time) -> Result<Vec<Episode>> {
        self.all(&format!("{INCIDENTS} WHERE resolved_at <= $1 LIMIT 1000"), args![cutoff]).await
    }

    /// The next letters that were closed by `cutoff`.
    pub async fn letters_to_prune(&mut self, cutoff: Time) -> Result<Vec<Episode>> {
        let sql = "SELECT id, subject_id, first_failed_at AS began_at, closed_at AS ended_at,
            status = 'resolved' AS is_resolved FROM letter WHERE closed_at <= $1 LIMIT 1000";
        self.all(sql, args![cutoff]).await
    }

    /// Starts each of these spells, unless its incident has one that is still going.
    pub async fn begin_late_spells(&mut self, spells: &[LateSpell]) -> Result<()> {
        let sql = "INSERT INTO late_spell (incident_id, began_at, subject_id, rules, next_slot, count_at)
            SELECT * FROM batch(incident_id, began_at, subject_id, rules, next_slot, count_at)
            WHERE NOT EXISTS (SELECT 1 FROM late_spell AS going WHERE going.incident_id = batch.incident_id AND ended_at IS NULL)
            ON CONFLICT DO NOTHING";
        let rows = spells
            .iter()
            .map(|it| args![it.incident_id, it.began_at, it.subject_id, it.rules, it.next_slot, it.count_at]);
        self.execute_over(sql, args![], rows.collect()).await
    }

    pub async fn end_late_spells(&mut self, incident_ids: &[i64], now: Time) -> Result<()> {
        let sql =
            "UPDATE late_spell SET ended_at = $1 WHERE ended_at IS NULL AND incident_id IN (SELECT id FROM batch(id))";
        self.execute_over(sql, args![now], incident_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// The next spells that have ended, or that have a slot to count.
    pub async fn late_spells_to_count(&mut self, now: Time) -> Result<Vec<LateSpell>> {
        self.all("SELECT * FROM late_spell WHERE ended_at IS NOT NULL OR count_at <= $1 LIMIT 1000", args![now]).await
    }

    pub async fn save_late_spells(&mut self, going: &[LateSpell], finished: &[LateSpell]) -> Result<()> {
        let delete = "DELETE FROM late_spell WHERE (incident_id, began_at) IN (SELECT * FROM batch(id, began_at))";
        self.execute_over(delete, args![], finished.iter().map(|it| args![it.incident_id, it.began_at]).collect())
            .await?;
        save!(self, "late_spell", going.iter(), [incident_id, began_at], [subject_id, rules, next_slot, count_at]).await
    }

    /// Notes what a run of each workflow saves from `month` on, where that has changed. The keys are subject ids.
    pub async fn save_time_saved(&mut self, settings: &HashMap<i64, Span>, month: Month) -> Result<()> {
        let known = self.time_saved(month).await?;
        let changed = settings.iter().filter(|(id, saved)| known.get(id).copied().unwrap_or_default() != **saved);
        let rows = changed.map(|(id, saved)| args![*id, month, *saved]).collect();
        self.save("time_saved", "subject_id, month", "ms_per_run", rows).await
    }
}

/// The migration's SQL leaves each day as -1 less its count since 1970, since the two databases share no calendar.
pub async fn date_the_old_days(tx: &mut Tx) -> Result<()> {
    let counts: Vec<i64> = tx.values("SELECT DISTINCT day FROM report_day WHERE day < 0", args![]).await?;
    for count in counts {
        let day = DayNumber::of(Time(0) + Span::days(-1 - count), &Zone::UTC);
        tx.execute("UPDATE report_day SET day = $1 WHERE day = $2", args![day, count]).await?;
    }
    Ok(())
}
