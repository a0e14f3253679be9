//! A path with `{id}`, which each item has at one stage.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::pattern::has_wildcard;
use super::{Glob, Pattern, braces};
use crate::sys::names;

const ID: &str = "{id}";

/// `template` with `id` in the place of each `{id}`.
pub(crate) fn with_id(template: &str, id: &[u8]) -> PathBuf {
    let pieces: Vec<&[u8]> = template.split(ID).map(str::as_bytes).collect();
    names::from_bytes(&pieces.join(id)).into()
}

#[derive(Debug, Clone)]
pub(crate) struct ItemPath {
    /// With `*` for the id.
    pub pattern: Pattern,
    choices: Vec<Choice>,
}

/// One of the paths that `{a,b}` stands for.
#[derive(Debug, Clone)]
struct Choice {
    text: String,
    pattern: Pattern,
    /// How many names follow the one with the id.
    names_below: usize,
    before: String,
    after: After,
    /// All that comes before the id and after it, if neither has a wildcard.
    plain: Option<(String, String)>,
}

/// What follows the id in its name.
#[derive(Debug, Clone)]
enum After {
    Text(String),
    Pattern(Glob),
}

impl Choice {
    fn new(text: String) -> Result<Self, String> {
        let parts = text.split_once(ID).filter(|(_, rest)| !rest.contains(ID));
        let (start, rest) = parts.ok_or_else(|| format!("`{text}` must have {ID} once"))?;
        let before = start.rsplit('/').next().unwrap_or_default().to_owned();
        let (after, below) = rest.split_once('/').unwrap_or((rest, ""));
        if has_wildcard(&before) || after.starts_with('*') || text.contains("**") {
            return Err(format!("`{text}` does not show where the id begins and ends"));
        }
        Ok(Self {
            pattern: text.replace(ID, "*").try_into()?,
            names_below: Path::new(below).iter().count(),
            before,
            after: match has_wildcard(after) {
                true => After::Pattern(after.to_owned().try_into()?),
                false => After::Text(after.to_owned()),
            },
            plain: (!has_wildcard(&text)).then(|| (start.to_owned(), rest.to_owned())),
            text,
        })
    }

    fn id_in<'p>(&self, path: &'p Path) -> Option<&'p [u8]> {
        // The common case, and many times faster. Windows has another separator.
        if let Some((start, end)) = self.plain.as_ref().filter(|_| std::path::MAIN_SEPARATOR == '/')
        {
            let id = path
                .as_os_str()
                .as_encoded_bytes()
                .strip_suffix(end.as_bytes())?
                .strip_prefix(start.as_bytes())?;
            let is_hidden = self.before.is_empty() && id.starts_with(b".");
            return (!id.is_empty() && !is_hidden && !id.contains(&b'/')).then_some(id);
        }
        let name = path.iter().nth_back(self.names_below)?.as_encoded_bytes();
        self.id_in_name(name).filter(|_| self.pattern.matches(path))
    }

    fn id_in_name<'n>(&self, name: &'n [u8]) -> Option<&'n [u8]> {
        let rest = name.strip_prefix(self.before.as_bytes())?;
        let id = match &self.after {
            After::Text(text) => rest.strip_suffix(text.as_bytes()),
            After::Pattern(pattern) => {
                let ends_it = |end: &usize| pattern.matches(&names::from_bytes(&rest[*end..]));
                (1..=rest.len()).rfind(ends_it).map(|end| &rest[..end])
            }
        };
        id.filter(|id| !id.is_empty())
    }
}

impl ItemPath {
    /// None if the text has no `{id}`.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if !text.contains(ID) {
            return Ok(None);
        }
        let choices = braces::expanded(text)?.into_iter().map(Choice::new);
        let choices = choices.collect::<Result<_, _>>()?;
        Ok(Some(Self { pattern: text.replace(ID, "*").try_into()?, choices }))
    }

    /// The id, and the choice's text unless that has a wildcard. Of several choices, the one that explains most of the name counts.
    pub fn id_in<'p>(&self, path: &'p Path) -> Option<(&'p [u8], Option<&str>)> {
        let fits = self.choices.iter().filter_map(|choice| Some((choice.id_in(path)?, choice)));
        let (id, choice) = fits.min_by_key(|(id, _)| id.len())?;
        Some((id, choice.plain.as_ref().map(|_| &*choice.text)))
    }

    /// Like `id_in`, for the one name that has the id.
    pub fn id_in_name<'n>(&self, name: &'n [u8]) -> Option<&'n [u8]> {
        self.choices.iter().filter_map(|choice| choice.id_in_name(name)).min_by_key(|id| id.len())
    }

    pub fn has_wildcard(&self) -> bool {
        self.choices.iter().any(|choice| choice.plain.is_none())
    }

    /// Whether an id gives exactly one path.
    pub fn is_definite(&self) -> bool {
        self.choices.len() == 1 && !self.has_wildcard()
    }

    pub fn paths_for(&self, id: &OsStr) -> impl Iterator<Item = PathBuf> {
        self.choices.iter().map(move |choice| with_id(&choice.text, id.as_encoded_bytes()))
    }
}

#[test]
fn the_id_is_what_the_rest_of_the_path_leaves() {
    for (template, path, id) in [
        ("in/{id}.csv", "in/a.b.csv", Some("a.b")),
        ("in/{id}.csv", "out/a.csv", None),
        ("in/{id}.csv", "in/.hidden.csv", None),
        ("in/{id}{,.csv}.done", "in/a.csv.done", Some("a")),
        ("in/{id}{,.csv}.done", "in/a.done", Some("a")),
        ("in/.{id}.lock", "in/.a.lock", Some("a")),
        ("{id}.json.*.wip", "a.json.b.json.47.wip", Some("a.json.b")),
        ("{id}.json*.wip", "a.json.wip", Some("a")),
        ("jobs/run-{id}/.done", "jobs/run-7/.done", Some("7")),
        ("work/*/{id}", "work/47/a", Some("a")),
    ] {
        let found =
            ItemPath::parse(template).unwrap().unwrap().id_in(path.as_ref()).map(|(id, _)| id);
        assert_eq!(found, id.map(str::as_bytes), "{template} {path}");
    }
    for template in ["*-{id}", "{id}*", "**/{id}", "{id}/{id}", "{{id},a}", "../{id}"] {
        assert!(ItemPath::parse(template).is_err(), "{template}");
    }
}
