//! People: who they are, what each role may do, and how wrong passwords slow a login down.

use super::{
    name::{Name, Patterns},
    subject::Subject,
    time::{Span, Time},
};

/// The name under which the admin token acts.
pub const ADMIN_TOKEN: &str = "admin token";
/// NIST asks for this many characters where the password is the only factor.
pub const SHORTEST_PASSWORD: usize = 15;
const LONGEST_PASSWORD: usize = 1000;

words! {
    pub enum UserRole {
        Viewer = "viewer",
        Member = "member",
        Admin = "admin",
    }
}

/// Someone for whom workflows are run.
#[derive(Clone, Debug)]
pub struct Client {
    pub name: Name,
    pub patterns: Patterns,
}

/// A subject belongs to the first client that matches it.
pub fn client_of<'a>(clients: &'a [Client], subject: &Subject) -> Option<&'a Client> {
    clients.iter().find(|client| subject.matches(&client.patterns))
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct User {
    pub slug: String,
    pub name: String,
    pub role: UserRole,
    /// The slug of the only client that a viewer sees.
    pub client: Option<String>,
    /// Its hash. There is none until the invitation has been taken.
    pub password: Option<String>,
    pub created_at: Time,
}

/// Whoever a request acts for.
#[derive(Clone, Debug, PartialEq)]
pub struct Principal {
    pub name: String,
    pub role: UserRole,
    /// The slug of the only client whose subjects it sees: a viewer's own, or the one that a filter names.
    pub client: Option<String>,
}

impl Principal {
    pub fn admin_token() -> Principal {
        Principal { name: ADMIN_TOKEN.into(), role: UserRole::Admin, client: None }
    }

    /// For someone who is known from elsewhere, such as a chat.
    pub fn member(name: &str) -> Principal {
        Principal { name: name.into(), role: UserRole::Member, client: None }
    }

    /// A viewer changes nothing, and sees no payload, log or ingest token.
    pub fn is_viewer(&self) -> bool {
        self.role == UserRole::Viewer
    }

    /// Whether it must learn nothing of other clients, or of the installation itself.
    pub fn is_confined(&self) -> bool {
        self.is_viewer() && self.client.is_some()
    }
}

impl From<User> for Principal {
    fn from(user: User) -> Principal {
        Principal { name: user.name, role: user.role, client: user.client }
    }
}

words! {
    /// A kind of secret that flowwatch hands out.
    pub enum CredentialKind {
        Session = "session",
        Token = "token",
        Invitation = "invitation",
        /// Marks a browser in which a person has logged in. It lets nobody in.
        Browser = "browser",
    }
}

impl CredentialKind {
    pub fn lifetime(self) -> Option<Span> {
        match self {
            CredentialKind::Session => Some(Span::days(30)),
            CredentialKind::Token => None,
            CredentialKind::Invitation => Some(Span::days(7)),
            CredentialKind::Browser => Some(Span::days(365)),
        }
    }
}

pub fn check_password(password: &str) -> Result<(), String> {
    match password.chars().count() {
        ..SHORTEST_PASSWORD => {
            Err(format!("a password needs at least {SHORTEST_PASSWORD} characters; a few words in a row will do"))
        }
        SHORTEST_PASSWORD..=LONGEST_PASSWORD => Ok(()),
        _ => Err(format!("a password is at most {LONGEST_PASSWORD} characters")),
    }
}

/// Wrong passwords in a row.
#[derive(Clone, Copy, Debug, Default, sqlx::FromRow)]
pub struct LoginFailures {
    pub failures: i64,
    pub failed_at: Time,
}

impl LoginFailures {
    const FREE_TRIES: i64 = 5;
    const LONGEST_WAIT: Span = Span::secs(30);
    pub const FORGOTTEN_AFTER: Span = Span::days(1);

    /// How long it is until the next try. The wait is 1 s after the fifth failure, and doubles with each further one.
    pub fn wait(self, now: Time) -> Option<Span> {
        let doublings = u32::try_from(self.failures - LoginFailures::FREE_TRIES).ok()?;
        let wait = Span::secs(1 << doublings.min(10)).min(LoginFailures::LONGEST_WAIT);
        // If the clock has been set back, the failure lies ahead, and must not hold anyone up until then.
        let is_waiting = (self.failed_at..self.failed_at + wait).contains(&now);
        is_waiting.then(|| self.failed_at + wait - now)
    }
}
