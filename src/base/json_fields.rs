//! The wanted fields of a large JSON text. A `Value` takes up to 65 times the memory of its text.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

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
        let inner = |(fields, text): (&Self, &str)| match text.as_bytes()[0] {
            _ if text.len() <= KEPT_WHOLE => json::value_of(text),
            b'{' if fields.0.is_empty() => Ok(Value::Object(Default::default())),
            b'[' if fields.0.is_empty() => Ok(Value::Array(Vec::new())),
            _ => fields.read(text),
        };
        match text.trim_start().as_bytes().first() {
            Some(b'{') => {
                // Of two equal keys, the last counts.
                let mut found = BTreeMap::new();
                json::for_each_member(text, |key, value| {
                    let wanted = json::string(key).and_then(|key| self.0.get_key_value(&*key));
                    found.extend(wanted.map(|(name, fields)| (name, (fields, value))));
                })?;
                found.into_iter().map(|(name, member)| Ok((name, inner(member)?))).collect()
            }
            Some(b'[') => {
                let mut input = serde_json::Deserializer::from_str(text);
                let found = input.deserialize_seq(self)?;
                input.end()?;
                found.into_iter().map(|entry| entry.map_or(Ok(Value::Null), inner)).collect()
            }
            _ => json::value_of(text),
        }
    }
}

/// The entries of a list up to the last that is wanted, with none for those that are not.
impl<'de, 'f> Visitor<'de> for &'f Fields {
    type Value = Vec<Option<(&'f Fields, &'de str)>>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let wanted: BTreeMap<usize, &Fields> =
            self.0.iter().filter_map(|(step, fields)| Some((step.parse().ok()?, fields))).collect();
        let mut found = Vec::new();
        while wanted.range(found.len()..).next().is_some() {
            let Some(entry) = entries.next_element::<&RawValue>()? else { return Ok(found) };
            found.push(wanted.get(&found.len()).map(|fields| (*fields, entry.get())));
        }
        while entries.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(text: &str) -> Result<Value, ReadError> {
        let text = text.replace("MANY", &"{\"a\":\"]\\\"\"},".repeat(KEPT_WHOLE));
        Fields::of(["small", "large", "list.1.x", "a.b", "missing.b"]).parse(text.as_bytes())
    }

    #[test]
    fn only_what_is_large_loses_its_unwanted_members() {
        let text = r#" {"small": 1, "sm\u0061ll": {"odd": [1e999, "\ud800", 2]}, "large": [MANY 0], "other": 1,
            "list": [7, {"y": 1}, MANY 0], "a": {"b": true, "c": [MANY 0]}}"#;
        assert_eq!(
            parsed(text),
            Ok(
                json!({"small": {"odd": [1e308, "\u{fffd}", 2]}, "large": [], "list": [null, {"y": 1}], "a": {"b": true}})
            )
        );
    }

    #[test]
    fn damage_in_an_unwanted_part_is_still_found() {
        let nested = |depth| {
            format!("{{\"x\": [MANY 0], \"y\": {}1e999{}}}", "[".repeat(depth), "]".repeat(depth))
        };
        assert_eq!(parsed(&nested(126)), Ok(json!({})));
        assert_eq!(parsed(&nested(127)), Err(ReadError::TooDeep(127)));
        assert!(matches!(parsed(r#"{"x": [MANY"#), Err(ReadError::CutOff { .. })));
        for text in [r#"{"x": [MANY]}"#, r#"{"x": [MANY 0]} 1"#, "[MANY 0] ]", "MANY"] {
            assert!(matches!(parsed(text), Err(ReadError::NotJson(_))), "{text}");
        }
    }
}
