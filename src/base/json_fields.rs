//! The wanted fields of a large JSON text. A `Value` takes up to 65 times the memory of its text.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{ReadError, json, json_skip};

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
        self.read(&text).ok_or_else(|| {
            match (json::within_depth(&text), serde_json::from_str::<IgnoredAny>(&text)) {
                (Err(too_deep), _) => too_deep,
                (_, Err(error)) => json::describe(&error),
                _ => ReadError::content("it cannot be read as JSON"),
            }
        })
    }

    fn read(&self, text: &str) -> Option<Value> {
        let inner = |(fields, text): (&Self, &str)| match text.as_bytes()[0] {
            _ if text.len() <= KEPT_WHOLE => json::value_of(text).ok(),
            b'{' if fields.0.is_empty() => Some(Value::Object(Default::default())),
            b'[' if fields.0.is_empty() => Some(Value::Array(Vec::new())),
            _ => fields.read(text),
        };
        match text.trim_start().as_bytes().first() {
            Some(b'{') => {
                // Of two equal keys, the last counts.
                let mut found = BTreeMap::new();
                json_skip::for_each_inside(text, json::DEEPEST_NESTING, &mut |key, value| {
                    let wanted = json::string(key).and_then(|key| self.0.get_key_value(&*key));
                    found.extend(wanted.map(|(name, fields)| (name, (fields, value))));
                })?;
                found.into_iter().map(|(name, member)| Some((name, inner(member)?))).collect()
            }
            Some(b'[') => {
                let wanted: BTreeMap<usize, &Self> = self
                    .0
                    .iter()
                    .filter_map(|(step, fields)| Some((step.parse().ok()?, fields)))
                    .collect();
                // The entries up to the last that is wanted, with none for those that are not.
                let (mut found, count) =
                    (Vec::new(), wanted.keys().last().map_or(0, |last| last.saturating_add(1)));
                json_skip::for_each_inside(text, json::DEEPEST_NESTING, &mut |_, entry| {
                    if found.len() < count {
                        found.push(wanted.get(&found.len()).map(|fields| (*fields, entry)));
                    }
                })?;
                found.into_iter().map(|entry| entry.map_or(Some(Value::Null), inner)).collect()
            }
            _ => json::value_of(text).ok(),
        }
    }
}
