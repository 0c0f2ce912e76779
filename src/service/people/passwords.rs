//! Hashing passwords with argon2id, away from the threads that serve requests.

use argon2::{
    Argon2, Params,
    password_hash::{PasswordHasher, PasswordVerifier},
};

use crate::service::{Error, Result};

/// One of OWASP's settings. Unlike its 19 MiB with two passes, a block of this size goes back to the system at once.
const MEMORY_KIB: u32 = 46 * 1024;
const PASSES: u32 = 1;

fn hash_now(password: &str) -> Option<String> {
    let hasher = Argon2::from(Params::new(MEMORY_KIB, PASSES, 1, None).ok()?);
    Some(hasher.hash_password(password.as_bytes()).ok()?.to_string())
}

pub async fn hash(password: &str) -> Result<String> {
    let password = password.to_owned();
    let hash = tokio::task::spawn_blocking(move || hash_now(&password)).await;
    hash.ok().flatten().ok_or_else(|| Error::Unavailable("the password could not be hashed".into()))
}

/// It takes as long with no `stored` hash, so that the time does not show which names exist.
pub async fn is_right(password: &str, stored: Option<String>) -> Result<bool> {
    let Some(stored) = stored else { return hash(password).await.map(|_| false) };
    let password = password.to_owned();
    let verify = move || Argon2::default().verify_password(password.as_bytes(), stored.as_str()).is_ok();
    Ok(tokio::task::spawn_blocking(verify).await.unwrap_or(false))
}
