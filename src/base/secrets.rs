//! Masks secrets in text that comes from outside: logs, the output of programs, and URLs.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const MASK: &str = "***";

/// A shorter value is masked only as a whole word, or `1` would garble every number.
const MIN_SUBSTRING_LENGTH: usize = 8;

/// Pairs of a secret value and the placeholder shown for it.
#[derive(Default)]
pub(crate) struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Collects the values of environment variables whose names suggest a secret.
    pub fn in_variables(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            let is_switch = value.len() < 4 || ["true", "false"].contains(&&*value.to_lowercase());
            if is_secret_name(&name) && !is_switch {
                secrets.add(&name, &value);
            } else {
                secrets.add_parts(&format!("${name}"), password_in(&value));
            }
        }
        secrets
    }

    /// Also masks each line of the value, and a URL's password, since a program may print just that
    /// part.
    pub fn add(&mut self, name: &str, value: &str) {
        let parts = value.lines().map(str::trim).chain(secrets_in_url(value));
        self.add_parts(&format!("${name}"), parts);
    }

    /// Masks the keys in a URL, which the server may echo back.
    #[cfg(feature = "network")]
    pub fn add_from_url(&mut self, url: &str) {
        self.add_parts(MASK, secrets_in_url(url));
    }

    fn add_parts<'a>(&mut self, shown: &str, parts: impl IntoIterator<Item = &'a str>) {
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        self.0.extend(parts.map(|part| (part.to_owned(), shown.to_owned())));
        self.0.sort_by_key(|(value, _)| Reverse(value.len()));
    }

    /// Mask before truncating, or part of a secret may survive.
    pub fn mask(&self, text: &str) -> String {
        mask_by_pattern(self.mask_values(text))
    }

    fn mask_values(&self, text: &str) -> String {
        let present: Vec<_> = self.0.iter().filter(|(value, _)| text.contains(value)).collect();
        if present.is_empty() {
            return text.to_owned();
        }
        let mut masked = String::new();
        let mut at = 0;
        while let Some(next) = text[at..].chars().next() {
            match present.iter().find(|(value, _)| matches_at(text, at, value)) {
                Some((value, name)) => {
                    masked.push_str(name);
                    at += value.len();
                }
                None => {
                    masked.push(next);
                    at += next.len_utf8();
                }
            }
        }
        masked
    }
}

fn matches_at(text: &str, at: usize, value: &str) -> bool {
    text[at..].strip_prefix(value).is_some_and(|after| {
        value.len() >= MIN_SUBSTRING_LENGTH
            || !(text[..at].ends_with(char::is_alphanumeric)
                || after.starts_with(char::is_alphanumeric))
    })
}

fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 9] = [
        "key",
        "keys",
        "token",
        "secret",
        "secrets",
        "password",
        "passwd",
        "passphrase",
        "credentials",
    ];
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split(|letter: char| !letter.is_ascii_alphabetic()).collect();
    // `PWD` alone is the working folder, and `MYSQL_PWD` a password.
    words.iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || matches!(words[..], [_, .., "pass" | "pwd" | "pw" | "pat"])
}

/// A password may contain any character, so it extends to the last `@`.
fn password_in(url: &str) -> Option<&str> {
    let (credentials, _) = url.split_once("://")?.1.rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (!user.contains('/') && !is_port).then_some(password)
}

/// Whether a URL component looks like an API key.
/// Webhooks and hosted MCP servers put theirs in the path.
fn looks_like_key(part: &str) -> bool {
    let has = |kind: fn(&char) -> bool| part.chars().filter(kind).count();
    let is_file_name = part.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.len() <= 5 && extension.chars().all(|letter| letter.is_ascii_alphabetic())
    });
    let is_mixed = has(char::is_ascii_uppercase) >= 5 && has(char::is_ascii_lowercase) >= 5;
    let has_digits_and_letters =
        has(char::is_ascii_digit) > 0 && has(char::is_ascii_alphabetic) > 0;
    part.len() >= 12 && !is_file_name && (is_mixed || has_digits_and_letters)
}

/// The URL's password, and anything that looks like a key in its user name, path or query.
fn secrets_in_url(url: &str) -> Vec<&str> {
    let Some((_, rest)) = url.split_once("://") else { return Vec::new() };
    let password = password_in(url);
    let (user, rest) = match rest.rsplit_once('@') {
        Some((user, rest)) if password.is_some() || !user.contains('/') => {
            (user.split(':').next(), rest)
        }
        _ => (None, rest),
    };
    let after_host = rest.split(['/', '?', '&', '#', '=', ';']).skip(1);
    password
        .into_iter()
        .chain(user.into_iter().chain(after_host).filter(|part| looks_like_key(part)))
        .collect()
}

/// The URL with its password and keys masked.
pub(crate) fn masked_url(url: &str) -> String {
    let mut masked = url.to_owned();
    // Replace from the end, so that earlier offsets stay valid.
    let mut ranges: Vec<_> =
        secrets_in_url(url).into_iter().map(|part| super::json::place(url, part)).collect();
    ranges.sort_by_key(|range| Reverse(range.start));
    for range in ranges.into_iter().filter(|range| !url[range.clone()].starts_with('$')) {
        masked.replace_range(range, MASK);
    }
    masked
}

/// Masks secrets that are not in the doctor's environment, by pattern: in a URL, in `NAME=value`,
/// and after `Bearer`.
fn mask_by_pattern(mut text: String) -> String {
    fn compiled(pattern: &str) -> Regex {
        Regex::new(pattern).expect("the pattern is valid")
    }
    static URL: LazyLock<Regex> = LazyLock::new(|| compiled(r#"://[^\s"'<>`]+"#));
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        compiled(r#"(?<lead>(?<name>[\w-]+)(?:=["']?|": ?"))[^\s"'&;,$?][^\s"'&;,?]*"#)
    });
    static BEARER: LazyLock<Regex> =
        LazyLock::new(|| compiled(r"\b(?<lead>[Bb]earer )[\w.~+/=-]{12,}"));

    if text.contains("://") {
        text = URL.replace_all(&text, |url: &Captures<'_>| masked_url(&url[0])).into_owned();
    }
    if text.contains('=') || text.contains("\":") {
        let mask = |found: &Captures<'_>| match is_secret_name(&found["name"]) {
            true => format!("{}{MASK}", &found["lead"]),
            false => found[0].to_owned(),
        };
        text = ASSIGNMENT.replace_all(&text, mask).into_owned();
    }
    if text.contains("earer ") {
        text = BEARER.replace_all(&text, format!("${{lead}}{MASK}")).into_owned();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_masked_by_their_names() {
        let variables = [
            ("OTHER_API_KEY", "abcd-efgh"),
            ("PGPASSWORD", "hunter2"),
            ("MYSQL_PWD", "s3same"),
            ("DATABASE_URL", "db://me:pa/ss@w0rd@host/x"),
            ("PWD", "/home/me"),
            ("KEYBOARD", "dvorak"),
            ("TOKENIZERS_PARALLELISM", "true"),
            ("USE_TOKEN", "1"),
        ];
        let secrets =
            Secrets::in_variables(variables.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(
            secrets.mask("xabcd-efghx hunter2 hunter23 s3same pa/ss@w0rd /home/me dvorak true 1"),
            "x$OTHER_API_KEYx $PGPASSWORD hunter23 $MYSQL_PWD $DATABASE_URL /home/me dvorak true 1"
        );
    }

    #[test]
    fn secrets_are_masked_by_their_form() {
        for (text, expected) in [
            ("no route to db://u:pw@db/x, sorry", "no route to db://u:***@db/x, sorry"),
            ("url=redis://:p/w@d@cache:6379", "url=redis://:***@cache:6379"),
            ("https://ghp_0123456789ab@host/a.git", "https://***@host/a.git"),
            ("https://h/services/T01/AbCdEfGhIjKlMnOpQrSt/x", "https://h/services/T01/***/x"),
            ("https://h/bot12345:AAbb-cc_dd/send", "https://h/***/send"),
            ("https://h/a?page=2&api_key=short", "https://h/a?page=2&api_key=***"),
            (r#"{"password": "x y", "user": "me"}"#, r#"{"password": "*** y", "user": "me"}"#),
            ("Authorization: Bearer abc.def.ghi.jkl", "Authorization: Bearer ***"),
        ] {
            assert_eq!(Secrets::default().mask(text), expected);
            assert_eq!(Secrets::default().mask(expected), expected);
        }
    }

    #[test]
    fn ordinary_text_stays() {
        for text in [
            "https://example.org:8080/users/a@b/.well-known/agent-card.json?page=2",
            "http://host-0123456789/v1/health, exit=1; a bearer token is missing",
            "file:///run/topics/T007__p1__churn.md TOKEN=$TOKEN",
        ] {
            assert_eq!(Secrets::default().mask(text), text);
        }
    }
}
