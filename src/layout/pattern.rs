//! Paths and patterns that cannot leave a run.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{DOCTOR_FOLDER, braces};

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
    pub fn as_str(&self) -> &str {
        &self.0
    }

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

/// A pattern for one name, with `*`, `?`, `[…]` and `{a,b}`. No wildcard matches a leading dot.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct Glob {
    text: String,
    choices: Vec<glob::Pattern>,
    /// The literal prefix and suffix of each choice, which reject most names cheaply.
    ends: Vec<(String, String)>,
    /// Set for the common form `*.ext`, which a long queue matches many times.
    suffix: Option<String>,
}

/// Each `*` multiplies the worst-case matching time.
const MOST_STARS: usize = 8;

impl Glob {
    pub fn matches(&self, name: &OsStr) -> bool {
        let bytes = name.as_encoded_bytes();
        // An empty string has a dangling pointer, on which glibc's vectorised memcmp is many times
        // slower.
        let starts = |start: &str| start.is_empty() || bytes.starts_with(start.as_bytes());
        let ends = |end: &str| end.is_empty() || bytes.ends_with(end.as_bytes());
        if let Some(suffix) = &self.suffix {
            return bytes.first() != Some(&b'.') && ends(suffix);
        }
        if !self.ends.iter().any(|(start, end)| starts(start) && ends(end)) {
            return false;
        }
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let name = name.to_string_lossy();
        self.choices.iter().any(|choice| choice.matches_with(&name, options))
    }

    /// Literal substrings, at least one of which occurs in every matching name.
    pub fn plain_texts(&self) -> impl Iterator<Item = &str> {
        self.choices.iter().map(|choice| longest_plain_text(choice.as_str()))
    }

    /// Whether this is the bare `*`.
    pub fn is_any(&self) -> bool {
        self.text == "*"
    }

    /// One example of a matching name for each choice.
    pub fn samples(&self) -> impl Iterator<Item = String> {
        self.choices.iter().map(sample)
    }

    pub fn any() -> Self {
        Self::try_from("*".to_owned()).expect("a star is a pattern")
    }
}

fn longest_plain_text(pattern: &str) -> &str {
    let mut longest = "";
    let mut rest = pattern;
    while !rest.is_empty() {
        let (plain, after) = rest.split_at(rest.find(['*', '?', '[']).unwrap_or(rest.len()));
        longest = if plain.len() > longest.len() { plain } else { longest };
        rest = after.get(braces::class_length(after).unwrap_or(1)..).unwrap_or_default();
    }
    longest
}

fn sample(pattern: &glob::Pattern) -> String {
    let mut name = String::new();
    let mut rest = pattern.as_str();
    while let Some(first) = rest.chars().next() {
        let length = braces::class_length(rest).unwrap_or(first.len_utf8());
        let fits = |letter: &char| {
            glob::Pattern::new(&rest[..length]).is_ok_and(|part| part.matches(&letter.to_string()))
        };
        name.extend("1a".chars().chain(rest[..length].chars()).find(fits));
        rest = &rest[length..];
    }
    name
}

pub(super) fn has_wildcard(text: &str) -> bool {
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
        let parse = |choice: &String| {
            glob::Pattern::new(choice)
                .map_err(|error| format!("`{text}` is a bad pattern: {}", error.msg))
        };
        let choices: Vec<_> =
            braces::expanded(&text)?.iter().map(parse).collect::<Result<_, _>>()?;
        let suffix = text
            .strip_prefix('*')
            .filter(|rest| !has_wildcard(rest) && choices.len() == 1)
            .map(str::to_owned);
        let ends = choices.iter().map(glob::Pattern::as_str).map(|choice| {
            let start = choice.split(['*', '?', '[']).next();
            let end = choice.rsplit(['*', '?', ']']).next();
            (start.unwrap_or_default().to_owned(), end.unwrap_or_default().to_owned())
        });
        Ok(Self { ends: ends.collect(), text, choices, suffix })
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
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
            Self::Name(literal) => name == literal.as_str(),
            Self::Wildcard(glob) => glob.matches(name),
            Self::AnyDepth => false,
        }
    }

    /// Literal substrings, at least one of which occurs in every matching name.
    pub fn plain_texts(&self) -> Vec<&str> {
        match self {
            Self::Name(name) => vec![name],
            Self::Wildcard(glob) => glob.plain_texts().collect(),
            Self::AnyDepth => vec![""],
        }
    }
}

/// A pattern for paths from the run's folder, with `*`, `?`, `[…]`, `{a,b}`, and `**` for any depth.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    text: String,
    /// The components of each path after brace expansion.
    choices: Vec<Vec<Part>>,
}

/// The names before the first wildcard.
fn fixed_start(parts: &[Part]) -> impl Iterator<Item = &String> {
    parts.iter().map_while(|part| if let Part::Name(name) = part { Some(name) } else { None })
}

impl Pattern {
    pub fn choices(&self) -> impl Iterator<Item = &[Part]> {
        self.choices.iter().map(Vec::as_slice)
    }

    /// For each choice, the deepest folder that contains all its matches. May be the run's root.
    pub fn bases(&self) -> impl Iterator<Item = PathBuf> {
        self.choices().map(|parts| fixed_start(&parts[..parts.len() - 1]).collect())
    }

    /// The one path that it matches, if it has no wildcard and no choice.
    pub fn literal(&self) -> Option<PathBuf> {
        let [parts] = &self.choices[..] else { return None };
        (fixed_start(parts).count() == parts.len()).then(|| fixed_start(parts).collect())
    }

    /// The one folder that holds every match, if no wildcard comes before the last part.
    pub fn folder(&self) -> Option<PathBuf> {
        let first = self.bases().next()?;
        let is_flat = self.choices().all(|parts| parts.len() == first.iter().count() + 1);
        (is_flat && self.bases().all(|base| base == first)).then_some(first)
    }

    /// Matches component by component, exactly as a search of the disk does.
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
        let names: Vec<&OsStr> = path.iter().collect();
        self.choices().any(|parts| fits(parts, &names))
    }

    /// Whether `name` can be the first component of a match.
    pub fn matches_first(&self, name: &OsStr) -> bool {
        self.choices().any(|parts| matches!(parts[0], Part::AnyDepth) || parts[0].matches(name))
    }

    pub fn matches_last(&self, name: &OsStr) -> bool {
        self.choices().filter_map(<[_]>::last).any(|last| last.matches(name))
    }

    /// One example of a matching path for each choice.
    pub fn samples(&self) -> impl Iterator<Item = PathBuf> {
        let name = |part: &Part| match part {
            Part::Name(name) => Some(name.clone()),
            Part::Wildcard(glob) => glob.samples().next(),
            Part::AnyDepth => Some("1".to_owned()),
        };
        self.choices().map(move |parts| parts.iter().filter_map(name).collect())
    }
}

fn parsed(text: &str) -> Result<Vec<Part>, String> {
    stays_inside(text)?;
    let parts = parts_of(text).map(|part| match part {
        "**" => Ok(Part::AnyDepth),
        _ if has_wildcard(part) => Glob::try_from(part.to_owned()).map(Part::Wildcard),
        _ => Ok(Part::Name(part.to_owned())),
    });
    let parts: Vec<Part> = parts.collect::<Result<_, _>>()?;
    let is_any_depth = |part: &Part| matches!(part, Part::AnyDepth);
    if parts.iter().filter(|part| is_any_depth(part)).count() > 2
        || parts.windows(2).any(|pair| pair.iter().all(is_any_depth))
        || parts.last().is_some_and(is_any_depth)
    {
        return Err(format!("`{text}` may have `**` twice at most, and a name must follow each"));
    }
    Ok(parts)
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let choices = braces::expanded(&text)?
            .iter()
            .map(|choice| parsed(choice))
            .collect::<Result<_, _>>()?;
        Ok(Self { text, choices })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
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
            ("{a,b/c}/*.{x,y}", "b/c/1.y", true),
            ("{a,b}/*", "c/1", false),
            ("{id}.x", "{id}.x", true),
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
