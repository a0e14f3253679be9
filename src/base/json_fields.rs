//! Parses only selected fields of large JSON, since a `Value` takes up to 65 times the memory of
//! its text.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ReadError, json};

/// Objects and lists up to this many bytes are parsed in full.
const KEPT_WHOLE: usize = 64 << 10;

/// A trie of the wanted paths in a document.
#[derive(Debug, Default)]
pub(crate) struct Fields(BTreeMap<String, Fields>);

impl Fields {
    /// Builds the trie from dotted paths.
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut fields = Self::default();
        for path in paths {
            fields.at(path.as_ref());
        }
        fields
    }

    /// Adds a dotted path, and returns its subtree.
    pub fn at(&mut self, path: &str) -> &mut Self {
        json::steps(path).fold(self, Self::member)
    }

    /// Like `at`, for a single key that may contain dots.
    pub fn member(&mut self, name: &str) -> &mut Self {
        self.0.entry(name.to_owned()).or_default()
    }

    /// Like `json::parse`, but large objects and lists keep only their wanted members.
    pub fn parse(&self, bytes: &[u8]) -> Result<Value, ReadError> {
        if bytes.len() <= KEPT_WHOLE {
            return json::parse(bytes);
        }
        let text = json::text_of(bytes)?;
        let (depth, value) = rayon::join(|| json::within_depth(&text), || self.read(&text));
        depth.and(value.map_err(|error| json::describe(&text, error)))
    }

    fn read(&self, text: &str) -> serde_json::Result<Value> {
        match text.trim_start().as_bytes().first() {
            Some(b'{') => self.read_object(text),
            Some(b'[') => self.read_list(text),
            _ => json::value_of(text),
        }
    }

    /// `text` is known to be valid.
    fn read_inner(&self, text: &str) -> serde_json::Result<Value> {
        match text.as_bytes()[0] {
            _ if text.len() <= KEPT_WHOLE => json::value_of(text),
            b'{' if self.0.is_empty() => Ok(Value::Object(Default::default())),
            b'[' if self.0.is_empty() => Ok(Value::Array(Vec::new())),
            _ => self.read(text),
        }
    }

    fn read_object(&self, text: &str) -> serde_json::Result<Value> {
        // With duplicate keys, the last one wins.
        let mut found = BTreeMap::new();
        json::for_each_member(text, |key, value| {
            let wanted = json::string(key).and_then(|key| self.0.get_key_value(&*key));
            found.extend(wanted.map(|(name, fields)| (name, (fields, value))));
        })?;
        found
            .into_iter()
            .map(|(name, (fields, value))| Ok((name, fields.read_inner(value)?)))
            .collect()
    }

    /// Truncates the list after the last wanted entry, and replaces unwanted entries with null.
    fn read_list(&self, text: &str) -> serde_json::Result<Value> {
        let wanted: BTreeMap<usize, &Self> =
            self.0.iter().filter_map(|(step, fields)| Some((step.parse().ok()?, fields))).collect();
        let last_wanted = wanted.keys().last();
        let mut found = Vec::new();
        json::for_each_entry(text, |index, entry| {
            if Some(&index) <= last_wanted {
                found.push(wanted.get(&index).map(|fields| (*fields, entry)));
            }
        })?;
        found
            .into_iter()
            .map(|entry| entry.map_or(Ok(Value::Null), |(fields, entry)| fields.read_inner(entry)))
            .collect()
    }
}
