//! Masking takes secrets out of text and names, and leaves ordinary words.

use flowwatch::domain::secret::Masker;

#[test]
fn words_after_a_label_are_left() {
    for text in [
        "Error validating access token: Session has expired on Monday",
        "Access denied for user 'app'@'db' (using password: YES)",
        "Expired token: rotated by me",
        "Ungültiges Token: Sitzung ist abgelaufen",
        "Wrong password: please try again",
        "could not refresh token: 401 Unauthorized",
        "authorization: failed for this account",
        "Bearer authentication is required",
        "secret: not found",
        "Unexpected token: }",
        "the --password option is required",
        "{\"token\": null, \"has_password\": true}",
        "see sk-orders-sync-2027",
    ] {
        assert_eq!(Masker::default().mask(text), text);
    }
}

#[test]
fn a_secret_among_words_is_still_masked() {
    for (text, secret) in [
        ("password: swordfish was refused", "swordfish"),
        ("token: swordfish", "swordfish"),
        ("token=swordfish was refused", "swordfish"),
        ("access token: EAAB7swordfish has expired", "swordfish"),
        ("token: sWordFish has expired", "sWordFish"),
        ("Token: Bearer swordfish", "swordfish"),
        ("authorization: failed with password=swordfish", "swordfish"),
        ("Authorization: Token swordfish", "swordfish"),
        ("Authorization: Basic swordfish", "swordfish"),
        ("postgres://app:none@db/x", "none"),
        ("curl -u bob:access http://db", "access"),
        ("sk-proj-abcdefghijklmnop", "abcdef"),
    ] {
        let masked = Masker::default().mask(text);
        assert!(masked.contains("[masked]") && !masked.contains(secret), "{masked}");
    }
}
