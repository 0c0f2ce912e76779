//! Users, the hashes of their secrets, and their wrong passwords.

use super::{Counter, Db, Result, Tx};
use crate::domain::{
    people::{CredentialKind, LoginFailures, User},
    time::Time,
};

/// An API token, without its secret.
#[derive(Debug, sqlx::FromRow)]
pub struct StoredToken {
    pub id: i64,
    /// The name of its user.
    pub name: String,
    pub created_at: Time,
}

const IS_GOOD: &str = "hash = $1 AND kind = $2 AND (ends_at IS NULL OR ends_at > $3)";

impl Db {
    pub async fn users(&mut self) -> Result<Vec<User>> {
        self.all("SELECT * FROM person ORDER BY slug", args![]).await
    }

    pub async fn has_users(&mut self) -> Result<bool> {
        Ok(self.value::<String>("SELECT slug FROM person LIMIT 1", args![]).await?.is_some())
    }

    pub async fn user(&mut self, slug: &str) -> Result<Option<User>> {
        self.first("SELECT * FROM person WHERE slug = $1", args![slug]).await
    }

    /// The user whose secret has this hash, while it is good.
    pub async fn user_with(&mut self, kind: CredentialKind, hash: &str, now: Time) -> Result<Option<User>> {
        let sql =
            format!("SELECT * FROM person WHERE slug = (SELECT credential.person FROM credential WHERE {IS_GOOD})");
        self.first(&sql, args![hash, kind, now]).await
    }

    pub async fn has_credential(&mut self, kind: CredentialKind, hash: &str, now: Time) -> Result<bool> {
        let sql = format!("SELECT id FROM credential WHERE {IS_GOOD}");
        Ok(self.value::<i64>(&sql, args![hash, kind, now]).await?.is_some())
    }

    /// Newest first.
    pub async fn tokens(&mut self) -> Result<Vec<StoredToken>> {
        let sql = "SELECT id, name, credential.created_at FROM credential JOIN person ON slug = credential.person
            WHERE kind = $1 ORDER BY id DESC";
        self.all(sql, args![CredentialKind::Token]).await
    }

    pub async fn login_failures(&mut self, counter: &str) -> Result<LoginFailures> {
        let sql = "SELECT failures, failed_at FROM login_failure WHERE counter = $1";
        Ok(self.first(sql, args![counter]).await?.unwrap_or_default())
    }
}

impl Tx {
    pub async fn save_user(&mut self, user: &User) -> Result<()> {
        save!(self, "person", [user].into_iter(), [slug], [name, role, client, password, created_at]).await
    }

    /// Removes a user with all their secrets. Says whether there was one.
    pub async fn remove_user(&mut self, slug: &str) -> Result<bool> {
        self.execute("DELETE FROM credential WHERE person = $1", args![slug]).await?;
        Ok(self.execute("DELETE FROM person WHERE slug = $1", args![slug]).await? > 0)
    }

    /// Gives its id.
    pub async fn add_credential(&mut self, kind: CredentialKind, hash: &str, person: &str, now: Time) -> Result<i64> {
        let id = self.next_id(Counter::Credential).await?;
        let ends_at = kind.lifetime().map(|lifetime| now + lifetime);
        let row = args![id, hash, kind, person, now, ends_at];
        self.insert("credential", "id, hash, kind, person, created_at, ends_at", vec![row]).await?;
        Ok(id)
    }

    pub async fn remove_credential(&mut self, kind: CredentialKind, hash: &str) -> Result<()> {
        self.execute("DELETE FROM credential WHERE kind = $1 AND hash = $2", args![kind, hash]).await.map(drop)
    }

    pub async fn remove_credentials_of(&mut self, kind: CredentialKind, person: &str) -> Result<()> {
        self.execute("DELETE FROM credential WHERE kind = $1 AND person = $2", args![kind, person]).await.map(drop)
    }

    /// Says whether there was one.
    pub async fn remove_token(&mut self, id: i64) -> Result<bool> {
        let sql = "DELETE FROM credential WHERE kind = $1 AND id = $2";
        Ok(self.execute(sql, args![CredentialKind::Token, id]).await? > 0)
    }

    pub async fn save_login_failures(&mut self, counter: &str, failures: LoginFailures) -> Result<()> {
        let row = args![counter, failures.failures, failures.failed_at];
        self.save("login_failure", "counter", "failures, failed_at", vec![row]).await
    }
}
