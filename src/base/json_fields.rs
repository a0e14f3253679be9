//! The wanted fields of a large JSON text. A `Value` takes up to 65 times the memory of its text.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ReadError, json};

/// Up to this many bytes, an object or a list is kept with all that it holds.
const KEPT_WHOLE: usize = 64 << 10;

/// Paths into a document, by their first steps.
#[derive(Debug, Default)]
pub(crate) struct Fields(BTreeMap<String, Fields>);

impl Fields {
    /// From dotted paths.
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut fields = Self::default();
        for path in paths {
            fields.at(path.as_ref());
        }
        fields
    }

    /// Adds a dotted path, and returns what is wanted inside it.
    pub fn at(&mut self, path: &str) -> &mut Self {
        json::steps(path).fold(self, Self::member)
    }

    /// The same for one name, which may have dots.
    pub fn member(&mut self, name: &str) -> &mut Self {
        self.0.entry(name.to_owned()).or_default()
    }

    /// As `json::parse`, but a large object or list has only its wanted members.
    pub fn parse(&self, bytes: &[u8]) -> Result<Value, ReadError> {
        if bytes.len() <= KEPT_WHOLE {
            return json::parse(bytes);
        }
        let text = json::text_of(bytes)?;
        json::within_depth(&text)?;
        self.read(&text).map_err(|error| json::describe(&error))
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
        // Of two equal keys, the last counts.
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

    /// The list ends at the last wanted entry, and has null for the others.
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
