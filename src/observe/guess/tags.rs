//! What a worker adds to the name of an item that it claims.

use regex_lite::Regex;

use super::claim_paths::Addition;

pub(super) fn extension(name: &str) -> Option<&str> {
    name.rsplit_once('.')
        .map(|(_, extension)| extension)
        .filter(|extension| extension.starts_with(char::is_alphabetic))
}

/// A small number is more likely a worker's own number, and a large one a time.
pub(super) fn ends_in_pid(text: &str) -> bool {
    let digits = &text[text.trim_end_matches(|last: char| last.is_ascii_digit()).len()..];
    digits.parse().is_ok_and(|pid: u32| (100..=4_194_304).contains(&pid))
}

/// A pattern for a claimed name, whose group `id` is the name from before.
pub(super) struct Tag(pub Regex);

impl Tag {
    /// The one that a script adds, if it fits each claimed name.
    pub fn by_script(addition: &Addition, claimed: &[&str]) -> Option<Self> {
        let pattern = match addition {
            Addition::PidBefore(between) => {
                format!(r"^\d+{}(?<id>.+)$", regex_lite::escape(between))
            }
            Addition::PidAfter(between) => {
                format!(r"^(?<id>.+){}\d+$", regex_lite::escape(between))
            }
            Addition::PidFolder | Addition::OtherFolder | Addition::Other => return None,
        };
        let pattern = Regex::new(&pattern).ok()?;
        claimed.iter().all(|name| pattern.is_match(name)).then_some(Self(pattern))
    }

    /// It fits each claimed name, and no other.
    pub fn of(claimed: &[&str], unclaimed: &[&str]) -> Option<Self> {
        let after_extension = unclaimed
            .first()
            .and_then(|name| extension(name))
            .map(|extension| format!(r"^(?<id>.+\.{})[._@~-].+$", regex_lite::escape(extension)));
        let usual = [r"^(?<id>.+)[._@-]\d+$", r"^.+?__(?<id>.+)$", r"^\d+[._-](?<id>.+)$"]
            .map(String::from);
        let fits = |pattern: &Regex| {
            claimed.iter().all(|name| pattern.is_match(name))
                && !unclaimed.iter().any(|name| pattern.is_match(name))
        };
        let patterns = after_extension
            .into_iter()
            .chain(usual)
            .filter(|_| !claimed.is_empty() && !unclaimed.is_empty());
        patterns.filter_map(|pattern| Regex::new(&pattern).ok()).find(fits).map(Self)
    }

    pub fn id_in<'n>(&self, name: &'n str) -> &'n str {
        self.0.captures(name).and_then(|groups| groups.name("id")).map_or(name, |id| id.as_str())
    }

    /// For `pid_in_path`, if each tag ends in a number that may be a pid.
    pub fn pid_pattern(&self, claimed: &[&str]) -> Option<&'static str> {
        let is_suffix =
            claimed.iter().all(|name| name.strip_prefix(self.id_in(name)).is_some_and(ends_in_pid));
        let is_prefix = claimed.iter().all(|name| {
            let prefix = name
                .strip_suffix(self.id_in(name))
                .map(|prefix| prefix.trim_end_matches(['.', '_', '-']));
            prefix.is_some_and(|prefix| {
                ends_in_pid(prefix) && prefix.bytes().all(|byte| byte.is_ascii_digit())
            })
        });
        is_suffix.then_some(r"\D(?<pid>\d+)$").or(is_prefix.then_some(r"/(?<pid>\d+)[._-][^/]+$"))
    }
}
