//! Values that no output may show.

use std::cmp::Reverse;

/// Each value, with the name that is shown in its place.
#[derive(Default)]
pub(crate) struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub fn add(&mut self, name: &str, value: &str) {
        // A program may print a URL's password, or one line of a key, without the rest.
        let authority = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let password = authority.and_then(|(user, _)| Some(user.split_once(':')?.1));
        let parts = value.lines().map(str::trim).chain(password);
        for part in parts.filter(|part| !part.is_empty()) {
            self.0.push((part.to_owned(), format!("${name}")));
        }
        self.0.sort_by_key(|(value, _)| Reverse(value.len()));
    }

    pub fn mask(&self, text: &str) -> String {
        let (mut masked, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let secret = self.0.iter().find(|(value, _)| rest.starts_with(value));
            let (length, shown) = match secret {
                Some((value, name)) => (value.len(), name.as_str()),
                None => (next.len_utf8(), &rest[..next.len_utf8()]),
            };
            masked.push_str(shown);
            rest = &rest[length..];
        }
        masked
    }
}
