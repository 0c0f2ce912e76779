//! Keeping the configuration's secrets out of names. What only looks like a secret never gets into a `Name`.

use super::{Result, ledger::Ledger};
use crate::{
    config::Config,
    domain::{
        name::{MAX_NAME, Name},
        secret,
        subject::Subject,
    },
};

/// The name by which flowwatch knows what is reported as `name`. One that the configuration itself uses is no secret.
pub fn without_secrets(config: &Config, name: &Name) -> Name {
    let is_configured = || {
        let tuned = config.n8n.iter().flat_map(|instance| &instance.tunings).map(|tuning| &tuning.monitor);
        config.replay.contains_key(name.slug())
            || config.subjects.iter().chain(tuned).any(|declared| declared.name.slug() == name.slug())
    };
    let masked = config.masker.mask_own_in_name(name.as_str(), MAX_NAME).filter(|_| !is_configured());
    masked.and_then(|masked| masked.parse().ok()).unwrap_or_else(|| name.clone())
}

/// Renames a subject that was stored with a secret in its name, so that its reports still find it.
pub(super) async fn mend(ledger: &mut Ledger<'_>, subject: &mut Subject) -> Result<()> {
    let has_own_secret = || ledger.config.masker.mask_own_in_name(&subject.name, MAX_NAME).is_some();
    if secret::mask_in_name(&subject.name, MAX_NAME).is_none() && !has_own_secret() {
        return Ok(());
    }
    let Ok(name) = subject.name.parse().map(|name| without_secrets(&ledger.config, &name)) else { return Ok(()) };
    if name.as_str() == subject.name {
        return Ok(());
    }
    subject.name = name.to_string();
    let is_taken = ledger.tx.subject(subject.of_type, name.slug()).await?.is_some();
    if !is_taken {
        ledger.tx.rename_scope(&subject.slug, &name).await?;
        subject.slug = name.slug().into();
    }
    Ok(ledger.tx.save_subjects(&[subject]).await?)
}
