//! Logging in and out. A session is a random secret in a cookie, whose hash is in the database.

use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::{hash_of, issue, new_secret, passwords};
use crate::{
    domain::{
        name::Name,
        people::{CredentialKind, LoginFailures, Principal, User, check_password},
        time::{Span, Time},
    },
    service::{App, Error, Result},
    store::Tx,
};

/// Passwords are hashed one at a time, since each takes much memory. Browsers that have logged in before have a queue
/// of their own, which strangers cannot fill.
#[derive(Default)]
pub struct Queues {
    known: Mutex<()>,
    unknown: Mutex<()>,
}

async fn turn_in(queue: &Mutex<()>) -> Result<MutexGuard<'_, ()>> {
    let turn = tokio::time::timeout(Duration::from_secs(10), queue.lock()).await;
    turn.map_err(|_| Error::Unavailable("too many people are logging in; try again in a moment".into()))
}

/// The secrets for a browser to keep.
pub struct Admitted {
    pub session: String,
    /// Marks it as a browser in which this user has logged in, unless it is marked already.
    pub browser: Option<String>,
}

pub enum Login {
    Admitted(Admitted),
    /// The name or the password is wrong. Which of them is not said.
    Refused,
    /// The password was not looked at, and may be tried after this long.
    Wait(Span),
}

/// The hash of a session that the admin token began. It depends on the token, so a new token ends them all.
fn admin_hash(app: &App, session: &str) -> Option<String> {
    let config = app.config();
    Some(hash_of(&format!("{session} {}", config.access.server.admin_token.as_ref()?.reveal())))
}

/// For someone who has shown the admin token.
pub async fn as_admin(app: &App) -> Result<Admitted> {
    let session = new_secret()?;
    let hash = admin_hash(app, &session).ok_or_else(|| Error::Invalid("there is no admin token".into()))?;
    let mut tx = app.store.write().await?;
    tx.add_credential(CredentialKind::Session, &hash, "", app.clock.now()).await?;
    tx.commit().await?;
    Ok(Admitted { session, browser: None })
}

/// Wrong passwords are counted by name, whether or not a user has it. A browser in which the user has logged in shows
/// that by one of its `marks`, and is counted apart, so a stranger's guesses never make it wait.
pub async fn with_password(app: &App, name: &str, password: &str, marks: &[String]) -> Result<Login> {
    let slug = name.parse::<Name>().map(|name| name.slug().to_owned()).unwrap_or_default();
    let own_mark = own_mark(app, &slug, marks).await?;
    let is_known = own_mark.is_some();
    let counter = own_mark.unwrap_or_else(|| hash_of(&slug));
    let _turn = turn_in(if is_known { &app.logins.known } else { &app.logins.unknown }).await?;

    // It counts as wrong until it is shown to be right, so that tries on several nodes at once are all counted.
    let now = app.clock.now();
    let mut tx = app.store.write().await?;
    let before = tx.login_failures(&counter).await?;
    if let Some(wait) = before.wait(now) {
        return Ok(Login::Wait(wait));
    }
    tx.save_login_failures(&counter, LoginFailures { failures: before.failures + 1, failed_at: now }).await?;
    let stored = tx.user(&slug).await?.and_then(|user| user.password);
    tx.commit().await?;
    if !passwords::is_right(password, stored.clone()).await? {
        return Ok(Login::Refused);
    }

    let mut tx = app.store.write().await?;
    // The user may have been removed or reset while the password was hashed.
    let Some(user) = tx.user(&slug).await?.filter(|user| user.password == stored) else { return Ok(Login::Refused) };
    tx.save_login_failures(&counter, LoginFailures::default()).await?;
    Ok(Login::Admitted(admit(tx, &user, is_known, now).await?))
}

/// The hash of the mark that belongs to the user with this slug.
async fn own_mark(app: &App, slug: &str, marks: &[String]) -> Result<Option<String>> {
    let mut db = app.store.read().await?;
    for hash in marks.iter().map(|mark| hash_of(mark)) {
        if db.user_with(CredentialKind::Browser, &hash, app.clock.now()).await?.is_some_and(|user| user.slug == slug) {
            return Ok(Some(hash));
        }
    }
    Ok(None)
}

async fn admit(mut tx: Tx, user: &User, is_known: bool, now: Time) -> Result<Admitted> {
    let session = issue(&mut tx, CredentialKind::Session, user, now).await?;
    let browser = if is_known { None } else { Some(issue(&mut tx, CredentialKind::Browser, user, now).await?) };
    tx.commit().await?;
    Ok(Admitted { session, browser })
}

fn used_up() -> Error {
    Error::NotFound("this invitation has been used, or has expired. Log in, or ask an admin for a new one".into())
}

/// Whom an invitation is for. Looking does not use it up, since chats and mail programs open links by themselves.
pub async fn invited(app: &App, invitation: &str) -> Result<User> {
    let hash = hash_of(invitation);
    app.store.read().await?.user_with(CredentialKind::Invitation, &hash, app.clock.now()).await?.ok_or_else(used_up)
}

/// Sets the invited user's password, and logs them in.
pub async fn take_invitation(app: &App, invitation: &str, password: &str) -> Result<Admitted> {
    invited(app, invitation).await?;
    check_password(password).map_err(Error::Invalid)?;
    let _turn = turn_in(&app.logins.known).await?;
    let password = Some(passwords::hash(password).await?);
    let now = app.clock.now();
    let mut tx = app.store.write().await?;
    let user = tx.user_with(CredentialKind::Invitation, &hash_of(invitation), now).await?.ok_or_else(used_up)?;
    let user = User { password, ..user };
    tx.save_user(&user).await?;
    tx.remove_credentials_of(CredentialKind::Invitation, &user.slug).await?;
    admit(tx, &user, false, now).await
}

/// Whose session one of these is. A browser also sends those of other installations on the same host.
pub async fn with_session(app: &App, sessions: &[String]) -> Result<Option<Principal>> {
    let now = app.clock.now();
    for session in sessions {
        let mut db = app.store.read().await?;
        if let Some(hash) = admin_hash(app, session)
            && db.has_credential(CredentialKind::Session, &hash, now).await?
        {
            return Ok(Some(Principal::admin_token()));
        }
        if let Some(user) = db.user_with(CredentialKind::Session, &hash_of(session), now).await? {
            return Ok(Some(user.into()));
        }
    }
    Ok(None)
}

/// Ends those of these sessions that are this installation's.
pub async fn log_out(app: &App, sessions: &[String]) -> Result<()> {
    // A stranger must not be able to keep the writer busy.
    if with_session(app, sessions).await?.is_none() {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    for hash in sessions.iter().flat_map(|session| admin_hash(app, session).into_iter().chain([hash_of(session)])) {
        tx.remove_credential(CredentialKind::Session, &hash).await?;
    }
    Ok(tx.commit().await?)
}
