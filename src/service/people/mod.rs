//! Managing users, their invitations and their API tokens.

pub mod login;
mod passwords;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{App, Error, Result};
use crate::{
    domain::{
        name::{self, Name},
        people::{ADMIN_TOKEN, CredentialKind, LoginFailures, Principal, User, UserRole},
        text,
        time::Time,
    },
    store::Tx,
};

/// What every secret that is handed out begins with. A scanner for leaked secrets can find it by that.
const PREFIX: &str = "fwk_";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: Name,
    pub role: UserRole,
    pub client: Option<Name>,
}

/// A user, and the secret with which they can set a password once.
pub struct Invited {
    pub user: User,
    pub invitation: String,
}

pub struct IssuedToken {
    pub id: i64,
    pub user: User,
    pub token: String,
}

/// A secret has 256 random bits, so a quick hash is enough to keep it.
fn hash_of(secret: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(secret))
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Unavailable(format!("the system gave no randomness: {error}")))?;
    // With only letters and digits, a double click selects the whole of it, and no chat cuts the end off a link.
    Ok(format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes).replace(['-', '_'], "0")))
}

/// Makes a secret for a user, and stores its hash.
async fn issue(tx: &mut Tx, kind: CredentialKind, user: &User, now: Time) -> Result<String> {
    let secret = new_secret()?;
    tx.add_credential(kind, &hash_of(&secret), &user.slug, now).await?;
    Ok(secret)
}

async fn existing(tx: &mut Tx, name: &Name) -> Result<User> {
    tx.user(name.slug()).await?.ok_or_else(|| Error::no_such("user", name))
}

pub async fn add(app: &App, new: NewUser) -> Result<Invited> {
    if new.name.slug() == name::slug(ADMIN_TOKEN) {
        return Err(Error::Invalid(format!(
            "name: \"{ADMIN_TOKEN}\" is what the admin token's actions are signed with"
        )));
    }
    if let Some(client) = &new.client {
        if new.role != UserRole::Viewer {
            return Err(Error::Invalid(format!("client: only a viewer has one; a {} sees every client", new.role)));
        }
        if app.config().client(client.slug()).is_none() {
            return Err(Error::Invalid(format!("client: the configuration has no [[client]] named {client}")));
        }
    }
    let now = app.clock.now();
    let mut tx = app.store.write().await?;
    if let Some(other) = tx.user(new.name.slug()).await? {
        return Err(Error::Conflict(format!(
            "there is already a user {}; a reset gives them a new invitation",
            other.name
        )));
    }
    let user = User {
        slug: new.name.slug().into(),
        name: text::one_line(new.name.as_str()),
        role: new.role,
        client: new.client.map(|client| client.slug().into()),
        password: None,
        created_at: now,
    };
    tx.save_user(&user).await?;
    let invitation = issue(&mut tx, CredentialKind::Invitation, &user, now).await?;
    tx.commit().await?;
    Ok(Invited { user, invitation })
}

/// Ends a user's password, sessions and earlier invitations, and invites them anew. Their tokens stay.
pub async fn reset(app: &App, name: &Name) -> Result<Invited> {
    let mut tx = app.store.write().await?;
    let user = User { password: None, ..existing(&mut tx, name).await? };
    tx.save_user(&user).await?;
    for kind in [CredentialKind::Session, CredentialKind::Invitation, CredentialKind::Browser] {
        tx.remove_credentials_of(kind, &user.slug).await?;
    }
    tx.save_login_failures(&hash_of(&user.slug), LoginFailures::default()).await?;
    let invitation = issue(&mut tx, CredentialKind::Invitation, &user, app.clock.now()).await?;
    tx.commit().await?;
    Ok(Invited { user, invitation })
}

/// Every request looks its secret up in the database, so this holds at once and on every node.
pub async fn remove(app: &App, name: &Name) -> Result<()> {
    let mut tx = app.store.write().await?;
    if !tx.remove_user(name.slug()).await? {
        return Err(Error::no_such("user", name));
    }
    Ok(tx.commit().await?)
}

pub async fn add_token(app: &App, name: &Name) -> Result<IssuedToken> {
    let mut tx = app.store.write().await?;
    let user = existing(&mut tx, name).await?;
    let token = new_secret()?;
    let id = tx.add_credential(CredentialKind::Token, &hash_of(&token), &user.slug, app.clock.now()).await?;
    tx.commit().await?;
    Ok(IssuedToken { id, user, token })
}

pub async fn remove_token(app: &App, id: i64) -> Result<()> {
    let mut tx = app.store.write().await?;
    if !tx.remove_token(id).await? {
        return Err(Error::no_such("token", id));
    }
    Ok(tx.commit().await?)
}

/// Whose API token this is. Text that cannot be one costs no query.
pub async fn with_token(app: &App, token: &str) -> Result<Option<Principal>> {
    if !token.starts_with(PREFIX) {
        return Ok(None);
    }
    let user = app.store.read().await?.user_with(CredentialKind::Token, &hash_of(token), app.clock.now()).await?;
    Ok(user.map(Principal::from))
}
