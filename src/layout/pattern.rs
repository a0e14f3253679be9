//! Paths and patterns that cannot leave a run.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::DOCTOR_FOLDER;

fn stays_inside(text: &str) -> Result<(), String> {
    let has_drive = text.as_bytes().get(1) == Some(&b':');
    if text.starts_with(['/', '~']) || has_drive || text.split('/').any(|part| part == "..") {
        Err(format!("`{text}` would reach outside the run"))
    } else if text.contains(['\\', '\0']) {
        Err(format!("`{text}` must use / between folders"))
    } else if parts_of(text).next().is_none() {
        Err(format!("`{text}` names nothing inside the run"))
    } else if parts_of(text).next() == Some(DOCTOR_FOLDER) {
        Err(format!("`{text}` is in the doctor's own folder"))
    } else {
        Ok(())
    }
}

fn parts_of(text: &str) -> impl Iterator<Item = &str> {
    text.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// A path from the run's folder, with `/` between its parts.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct RunPath(String);

impl RunPath {
    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl TryFrom<String> for RunPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        stays_inside(&text)?;
        Ok(Self(parts_of(&text).collect::<Vec<_>>().join("/")))
    }
}

impl fmt::Display for RunPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A pattern for one name, with `*`, `?` and `[…]`. No wildcard matches a leading dot.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct Glob {
    pattern: glob::Pattern,
    /// Set for the common form `*.ext`, which a long queue matches many times.
    suffix: Option<String>,
}

/// Each `*` multiplies the time that a match can take.
const MOST_STARS: usize = 8;

impl Glob {
    pub fn matches(&self, name: &OsStr) -> bool {
        if let Some(suffix) = &self.suffix {
            let name = name.as_encoded_bytes();
            return !name.starts_with(b".") && name.ends_with(suffix.as_bytes());
        }
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        self.pattern.matches_with(&name.to_string_lossy(), options)
    }

    pub fn any() -> Self {
        Self::try_from("*".to_owned()).expect("a star is a pattern")
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || text.contains('/') {
            return Err(format!("`{text}` must be a pattern for one name, with no /"));
        }
        if text.matches('*').count() > MOST_STARS {
            return Err(format!("`{text}` has more than {MOST_STARS} stars"));
        }
        let pattern = glob::Pattern::new(&text)
            .map_err(|error| format!("`{text}` is a bad pattern: {}", error.msg))?;
        let suffix = text.strip_prefix('*').filter(|rest| !has_wildcard(rest));
        Ok(Self { pattern, suffix: suffix.map(str::to_owned) })
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern.fmt(out)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Part {
    Name(String),
    Wildcard(Glob),
    AnyDepth,
}

impl Part {
    pub fn matches(&self, name: &OsStr) -> bool {
        match self {
            Self::Name(own) => name == own.as_str(),
            Self::Wildcard(glob) => glob.matches(name),
            Self::AnyDepth => false,
        }
    }
}

/// A pattern for paths from the run's folder, with `*`, `?`, `[…]`, and `**` for any depth.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    text: String,
    parts: Vec<Part>,
}

impl Pattern {
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The one folder that holds every match, if no wildcard comes before the last part.
    pub fn folder(&self) -> Option<PathBuf> {
        let names = self.parts[..self.parts.len() - 1].iter();
        names
            .map(|part| match part {
                Part::Name(name) => Some(name),
                _ => None,
            })
            .collect()
    }

    /// By the same parts as a search of the disk.
    pub fn matches(&self, path: &Path) -> bool {
        fn fits(parts: &[Part], names: &[&OsStr]) -> bool {
            match (parts, names) {
                ([], []) => true,
                ([Part::AnyDepth, rest @ ..], _) => {
                    (0..names.len()).any(|skipped| fits(rest, &names[skipped..]))
                }
                ([part, rest @ ..], [name, below @ ..]) => part.matches(name) && fits(rest, below),
                _ => false,
            }
        }
        fits(&self.parts, &path.iter().collect::<Vec<_>>())
    }

    pub fn last(&self) -> &Part {
        &self.parts[self.parts.len() - 1]
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        stays_inside(&text)?;
        let parts = parts_of(&text).map(|part| match part {
            "**" => Ok(Part::AnyDepth),
            _ if has_wildcard(part) => Glob::try_from(part.to_owned()).map(Part::Wildcard),
            _ => Ok(Part::Name(part.to_owned())),
        });
        let parts: Vec<Part> = parts.collect::<Result<_, _>>()?;
        let depths = parts.iter().filter(|part| matches!(part, Part::AnyDepth));
        if depths.count() > 1 || matches!(parts.last(), Some(Part::AnyDepth)) {
            return Err(format!("`{text}` may have one `**`, and not at its end"));
        }
        Ok(Self { text, parts })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_reaches_outside_the_run() {
        for text in ["/etc", "../x", "a/../../b", "~/x", "C:/x", "a\\b", "", "./", "./.health/x"] {
            assert!(Pattern::try_from(text.to_owned()).is_err(), "{text}");
            assert!(RunPath::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_path_is_matched_as_a_search_would_find_it() {
        for (pattern, path, expected) in [
            ("**/*.lock", "a.lock", true),
            ("**/*.lock", ".hidden/deep/a.lock", true),
            ("**/*.lock", "a/.b.lock", false),
            ("a/*", "a/b/c", false),
            ("a/**/c", "a/c", true),
            ("*", "", false),
        ] {
            assert_eq!(
                Pattern::try_from(pattern.to_owned()).unwrap().matches(path.as_ref()),
                expected,
                "{pattern} {path}"
            );
        }
    }

    #[test]
    fn no_wildcard_matches_a_leading_dot() {
        for text in ["*.md", "*1.m?"] {
            let glob = Glob::try_from(text.to_owned()).unwrap();
            assert!(glob.matches("T1.md".as_ref()));
            assert!(!glob.matches("._T1.md".as_ref()));
            assert!(!glob.matches("T1.md~".as_ref()));
        }
    }
}
