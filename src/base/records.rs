//! The records of a file: the members of a JSON list or map, or the lines of a file.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::json_members::{self, Member};
use super::{ReadError, document, encoding, json, json_tokens};

/// Bounds the memory that a file of tiny records takes.
const MOST_RECORDS: usize = 2_000_000;

/// How deep `**` looks. Each level parses its text once more.
const DEEPEST_SEARCH: usize = 8;

const ANY_DEPTH: &str = "**";
const TEXT_LINES: &str = "lines";

/// A dotted path that ends in `*`, such as `jobs.*`. In a `.jsonl` file, `*` is each line. `**` is each object in a list or map,
/// and `lines` each line of any text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct RecordPath(String);

impl TryFrom<String> for RecordPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let steps: Vec<&str> = json::steps(&text).collect();
        if text == ANY_DEPTH || text == TEXT_LINES {
            Ok(Self(text))
        } else if steps.iter().any(|step| step.contains('*') && *step != "*") {
            Err(format!("in `{text}`, a `*` must be a whole step, as in `jobs.*`"))
        } else if steps.last() != Some(&"*") {
            let example = steps.into_iter().chain(["*"]).collect::<Vec<_>>().join(".");
            Err(format!("`{text}` must end in `*`, as in `{example}`"))
        } else if steps.len() > DEEPEST_SEARCH {
            Err(format!("`{text}` has more than {DEEPEST_SEARCH} steps"))
        } else {
            Ok(Self(steps.join(".")))
        }
    }
}

impl RecordPath {
    /// Whether the records are lines of text, with no fields.
    pub fn is_text(&self) -> bool {
        self.0 == TEXT_LINES
    }

    /// Whether one record may lie inside another.
    pub fn is_any_depth(&self) -> bool {
        self.0 == ANY_DEPTH
    }
}

impl fmt::Display for RecordPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

pub(crate) fn has_lines(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "jsonl" || extension == "ndjson")
}

/// A change to one record.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Edit {
    Remove,
    /// By dotted paths.
    Fields {
        set: Map<String, Value>,
        unset: Vec<String>,
    },
    /// Puts a text in the place of this range of the record.
    Splice(Range<usize>, String),
}

/// A list, a map, or the lines of a file.
#[derive(Debug)]
struct Container {
    /// The keys that the wildcards above it have matched, each followed by a dot.
    prefix: String,
    is_lines: bool,
}

/// Where a record lies in the text.
#[derive(Debug)]
struct Span {
    /// The start of its key, or else of its value. For a line, the line's start.
    start: usize,
    value: Range<usize>,
    container: u32,
    /// Its index in a list, or its line number.
    number: u32,
}

#[derive(Debug)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    text: String,
    containers: Vec<Container>,
    /// The spans of one container are in the order of the text.
    spans: Vec<Span>,
}

impl Records {
    /// With no `path`, the whole file is the one record.
    pub fn parse(
        bytes: Vec<u8>,
        path: Option<&RecordPath>,
        has_lines: bool,
    ) -> Result<Self, ReadError> {
        let is_text = path.is_some_and(RecordPath::is_text);
        let has_lines = is_text || (has_lines && path.is_some());
        let text = match (is_text, has_lines) {
            (true, _) => encoding::decode(&bytes),
            (_, true) => json_tokens::without_non_finite(encoding::decode(&bytes)),
            _ => json::text_of(&bytes)?,
        };
        let text = text.into_owned();
        let mut search = Search { text: &text, containers: Vec::new(), spans: Vec::new() };
        let steps: Vec<&str> = match path {
            Some(path) if path.is_any_depth() => vec![ANY_DEPTH; DEEPEST_SEARCH],
            Some(path) => json::steps(&path.0).collect(),
            None => Vec::new(),
        };
        match &steps[..] {
            [] => search.add_whole_text()?,
            _ if is_text => search.visit_lines(&["*"], false)?,
            ["*" | ANY_DEPTH, ..] if has_lines => search.visit_lines(&steps, true)?,
            _ => search.visit(&text, &steps, "")?,
        }
        let Search { containers, spans, .. } = search;
        Ok(Self { bytes, text, containers, spans })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether the path leads to a list or a map at all, even an empty one.
    pub fn has_container(&self) -> bool {
        !self.containers.is_empty()
    }

    pub fn text(&self, index: usize) -> &str {
        &self.text[self.spans[index].value.clone()]
    }

    /// Its key in a map, its index in a list, or its line number.
    pub fn label(&self, index: usize) -> String {
        let span = &self.spans[index];
        format!(
            "{}{}",
            self.containers[span.container as usize].prefix,
            own_label(&self.text, span)
        )
    }

    /// What finds the record again after others have been added or removed.
    pub fn identity(&self, index: usize) -> String {
        let span = &self.spans[index];
        let prefix = &self.containers[span.container as usize].prefix;
        format!("{prefix}{}", &self.text[span.start..span.value.end])
    }

    /// The file's bytes with these edits, by the index of their records. No other byte changes.
    pub fn edited(&self, edits: &BTreeMap<usize, Edit>) -> Result<Vec<u8>, ReadError> {
        let is_removed = |index: usize| edits.get(&index) == Some(&Edit::Remove);
        let mut parts: Vec<(Range<usize>, &Edit)> = Vec::new();
        let mut removed_until = 0;
        for (&index, edit) in edits {
            if *edit != Edit::Remove {
                parts.push((self.spans[index].value.clone(), edit));
            } else if index >= removed_until {
                let following = (index + 1..self.len())
                    .take_while(|next| is_removed(*next) && self.are_members_of_one(index, *next));
                removed_until = following.last().unwrap_or(index) + 1;
                parts.push((self.range_to_remove(index, removed_until - 1), edit));
            }
        }
        encoding::with_parts_replaced(&self.bytes, &self.text, parts, |old, edit| match edit {
            Edit::Remove => Ok(None),
            Edit::Splice(range, new) => {
                let mut part = old.to_vec();
                encoding::splice(&mut part, range.clone(), new);
                Ok(Some(part))
            }
            Edit::Fields { set, unset } => document::with_fields(old, set, unset).map(Some),
        })
    }

    /// Lines do not count, since no comma joins them.
    fn are_members_of_one(&self, one: usize, other: usize) -> bool {
        let container = self.spans[one].container;
        self.spans.get(other).is_some_and(|other| other.container == container)
            && !self.containers[container as usize].is_lines
    }

    /// The text of the adjacent records from `first` to `last`, with one separator for each.
    fn range_to_remove(&self, first: usize, last: usize) -> Range<usize> {
        let start = self.spans[first].start;
        let end = self.spans[last].value.end;
        if self.containers[self.spans[first].container as usize].is_lines {
            return start..self.text[end..].find('\n').map_or(self.text.len(), |at| end + at + 1);
        }
        match first.checked_sub(1).filter(|before| self.are_members_of_one(first, *before)) {
            _ if self.are_members_of_one(last, last + 1) => start..self.spans[last + 1].start,
            Some(before) => self.spans[before].value.end..end,
            None => start..end,
        }
    }
}

fn own_label(text: &str, span: &Span) -> String {
    let key = text[span.start..span.value.start].trim_end().strip_suffix(':').map(str::trim_end);
    key.map_or_else(|| span.number.to_string(), |key| json::plain(key).into_owned())
}

struct Search<'t> {
    text: &'t str,
    containers: Vec<Container>,
    spans: Vec<Span>,
}

impl<'t> Search<'t> {
    fn add_container(&mut self, prefix: &str, is_lines: bool) -> u32 {
        self.containers.push(Container { prefix: prefix.to_owned(), is_lines });
        (self.containers.len() - 1) as u32
    }

    /// `first` is the slice at which the record starts.
    fn span(&self, container: u32, number: usize, first: &str, value: &str) -> Span {
        let start = json::place(self.text, first).start;
        Span { start, value: json::place(self.text, value), container, number: number as u32 }
    }

    fn add_whole_text(&mut self) -> Result<(), ReadError> {
        serde_json::from_str::<IgnoredAny>(self.text)
            .map_err(|error| json::describe(self.text, error))?;
        let container = self.add_container("", false);
        let value = self.text.trim_ascii();
        self.spans.push(self.span(container, 0, value, value));
        Ok(())
    }

    fn visit_lines(&mut self, steps: &[&str], are_json: bool) -> Result<(), ReadError> {
        let container = self.add_container("", true);
        for (index, line) in self.text.split('\n').enumerate() {
            let value = line.trim_ascii();
            if value.is_empty() {
                continue;
            }
            are_json.then(|| serde_json::from_str::<IgnoredAny>(value)).transpose().map_err(
                |error| match error.is_eof() {
                    true => ReadError::CutOff { line: index + 1, column: error.column() },
                    false => ReadError::NotJson(format!(
                        "see line {}, column {}",
                        index + 1,
                        error.column()
                    )),
                },
            )?;
            self.visit_member(self.span(container, index + 1, line, value), steps)?;
        }
        Ok(())
    }

    /// `steps` is not empty.
    fn visit(&mut self, value: &'t str, steps: &[&str], prefix: &str) -> Result<(), ReadError> {
        let (named, steps) =
            steps.split_at(steps.iter().take_while(|step| !step.starts_with('*')).count());
        let Some(members) = json_members::members_at(value, named, MOST_RECORDS)? else {
            return Ok(());
        };
        let container = self.add_container(prefix, false);
        members.into_iter().enumerate().try_for_each(|(number, Member { first, value })| {
            self.visit_member(self.span(container, number, first, value), steps)
        })
    }

    /// `steps[0]` is the wildcard that has matched this member.
    fn visit_member(&mut self, span: Span, steps: &[&str]) -> Result<(), ReadError> {
        if self.spans.len() + self.containers.len() > MOST_RECORDS {
            return Err(json_members::too_many(MOST_RECORDS));
        }
        let value = &self.text[span.value.clone()];
        let is_record =
            if steps[0] == ANY_DEPTH { value.starts_with('{') } else { steps.len() == 1 };
        if steps.len() > 1 && value.starts_with(['{', '[']) {
            let above = &self.containers[span.container as usize].prefix;
            let prefix = format!("{above}{}.", own_label(self.text, &span));
            self.visit(value, &steps[1..], &prefix)?;
        }
        self.spans.extend(is_record.then_some(span));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(text: &str, path: &str) -> Result<Records, ReadError> {
        Records::parse(
            text.into(),
            Some(&path.to_owned().try_into().unwrap()),
            path == "*" && text.contains("}\r\n"),
        )
    }

    #[test]
    fn each_record_has_a_label() {
        let text = r#"{"read": {"a/b": [{"x": 1}, 2], "c": [{"y": {}}]}, "n": 1e999}"#;
        for (path, labels) in [
            ("read.*", "a/b c"),
            ("read.*.*", "a/b.0 a/b.1 c.0"),
            ("n.*", ""),
            ("**", "read.a/b.0 read.c.0.y read.c.0 read"),
        ] {
            let records = records(text, path).unwrap();
            let found: Vec<String> = (0..records.len()).map(|index| records.label(index)).collect();
            assert_eq!(found.join(" "), labels);
        }
    }

    #[test]
    fn a_removal_takes_one_separator_for_each_record() {
        for (text, removed, expected) in [
            ("[1, 2,\n 3]", &[0][..], "[2,\n 3]"),
            ("[1, 2,\n 3]", &[1, 2], "[1]"),
            ("[1, 2,\n 3]", &[0, 2], "[2]"),
            ("{ \"a\": 1, \"b\": 2 }", &[0, 1], "{  }"),
            ("{}\r\n\r\n {}\r\n3", &[1, 2], "{}\r\n\r\n"),
        ] {
            let edits = removed.iter().map(|index| (*index, Edit::Remove)).collect();
            assert_eq!(records(text, "*").unwrap().edited(&edits).unwrap(), expected.as_bytes());
        }
    }

    #[test]
    fn numbers_that_python_writes_are_whole_and_stay() {
        for (text, path) in [
            (
                r#"{"jobs": [{"loss": NaN, "s": "NaN", "best": -Infinity, "pid": Infinity}]}"#,
                "jobs.*",
            ),
            ("{\"loss\": NaN, \"s\": \"NaN\", \"pid\": Infinity}\r\n", "*"),
        ] {
            let records = records(text, path).unwrap();
            assert_eq!(json::plain_field(records.text(0), "s"), "NaN");
            let set = Map::from_iter([("pid".to_owned(), Value::Null)]);
            let edits = BTreeMap::from([(0, Edit::Fields { set, unset: Vec::new() })]);
            let expected = text.replace(": Infinity", ": null");
            assert_eq!(records.edited(&edits).unwrap(), expected.as_bytes());
        }
    }

    #[test]
    fn a_torn_file_has_no_records() {
        assert_eq!(
            records("{}\r\n{\"a\": ", "*").unwrap_err(),
            ReadError::CutOff { line: 2, column: 5 }
        );
        assert!(records(r#"{"jobs": [{}], "more": ["#, "jobs.*").is_err());
    }

    #[test]
    fn every_reader_names_the_same_place_in_a_torn_file() {
        let whole = "{\n  \"done\": [\n    \"a\",\n    2\n  ],\n  \"rows\": {\"n\": 1}\n}";
        for end in 1..whole.len() {
            for tail in ["", "\n", ",]", ",}", "x"] {
                let text = whole[..end].to_owned() + tail;
                let Err(expected) = json::parse(text.as_bytes()) else { continue };
                assert_eq!(json::written_field(&text, "done").unwrap_err(), expected, "{text}");
                assert_eq!(records(&text, "done.*").unwrap_err(), expected, "{text}");
                assert_eq!(Records::parse(text.into(), None, false).unwrap_err(), expected);
            }
        }
    }
}
