//! JSON as jq reads it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(crate) use super::json_tokens::has_more_members_than;
use super::{ReadError, json_tokens};

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
pub(super) const DEEPEST_NESTING: usize = 127;

/// The bytes as UTF-8 of the same length, so that an offset in one is an offset in the other.
/// jq takes a byte order mark and bytes that are not UTF-8, but not UTF-16.
pub(crate) fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    if let Some(cause) = why_not_text(bytes) {
        return Err(cause);
    }
    let body = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    if let (Ok(text), true) = (str::from_utf8(bytes), body.len() == bytes.len()) {
        return Ok(text.into());
    }
    let mut text = " ".repeat(bytes.len() - body.len());
    for chunk in body.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    Ok(text.into())
}

fn why_not_text(bytes: &[u8]) -> Option<ReadError> {
    match bytes {
        _ if bytes.trim_ascii().is_empty() => Some(ReadError::Empty),
        _ if bytes.iter().all(|byte| *byte == 0) => Some(ReadError::ZeroBytes),
        _ => super::text::utf16_kind(bytes).map(|_| ReadError::Utf16),
    }
}

/// For a text of a small limit. A large one is read with `Fields`.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value, ReadError> {
    let text = text_of(bytes)?;
    serde_json::from_str(&text).or_else(|_| {
        within_depth(&text)?;
        value_of(&text).map_err(|error| describe(&error))
    })
}

pub(super) fn within_depth(text: &str) -> Result<(), ReadError> {
    match json_tokens::is_deeper_than(text, DEEPEST_NESTING) {
        true => Err(ReadError::TooDeep(DEEPEST_NESTING)),
        false => Ok(()),
    }
}

pub(super) fn value_of(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| {
        let valid: &RawValue = serde_json::from_str(text)?;
        serde_json::from_str(&json_tokens::without_odd_values(valid.get()))
    })
}

/// Visits each key of an object and its value, as they are written.
pub(crate) fn for_each_member<'a>(
    object: &'a str,
    visit: impl FnMut(&'a str, &'a str),
) -> serde_json::Result<()> {
    struct Members<F>(F);

    impl<'de, F: FnMut(&'de str, &'de str)> Visitor<'de> for Members<F> {
        type Value = ();

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<(), A::Error> {
            while let Some((key, value)) = input.next_entry::<&RawValue, &RawValue>()? {
                self.0(key.get(), value.get());
            }
            Ok(())
        }
    }

    let mut input = serde_json::Deserializer::from_str(object);
    input.deserialize_map(Members(visit))?;
    input.end()
}

/// What a valid key or value says, if it is a string.
pub(crate) fn string(written: &str) -> Option<Cow<'_, str>> {
    let inside = written.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str(written).map(Cow::Owned).ok()
    } else {
        Some(inside.into())
    }
}

/// Where `part`, a slice of `text`, lies in it.
pub(crate) fn place(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// One text field of an object, read without building the rest. None for all that is unusual,
/// which `parse` can then read or explain.
pub(crate) fn top_level_text<'a>(bytes: &'a [u8], name: &str) -> Option<&'a str> {
    struct Field<'n>(&'n str);

    impl<'de> Visitor<'de> for Field<'_> {
        type Value = Option<&'de str>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
            let mut found = None;
            while let Some(key) = members.next_key::<&str>()? {
                if key == self.0 {
                    found = Some(members.next_value()?);
                } else {
                    members.next_value::<IgnoredAny>()?;
                }
            }
            Ok(found)
        }
    }

    let mut input = serde_json::Deserializer::from_slice(bytes);
    let found = input.deserialize_map(Field(name)).ok()?;
    input.end().ok().and(found)
}

pub(super) fn describe(error: &serde_json::Error) -> ReadError {
    if error.is_eof() {
        ReadError::CutOff { line: error.line(), column: error.column() }
    } else {
        ReadError::NotJson(error.to_string())
    }
}

pub(super) fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|step| !step.is_empty())
}

/// Whether a dotted path names a field, and not the whole.
pub(crate) fn is_inside(path: &str) -> bool {
    steps(path).next().is_some()
}

/// The value at a dotted path; `.` is the value itself, and a number is a place in a list.
pub(crate) fn field<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    steps(path).try_fold(value, |value, step| {
        value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?))
    })
}

pub(crate) fn object<'a>(value: &'a Value, path: &str) -> Option<&'a Map<String, Value>> {
    field(value, path)?.as_object()
}

/// A string without its quotes, and any other value as JSON.
pub(crate) fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) fn pretty(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("a document has only plain data") + "\n"
}

/// The word that JSON has for a status or an outcome.
pub(crate) fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).map_or_else(|_| String::new(), |value| plain_text(&value))
}

/// An integer that jq holds exactly, also when it is written `3.0`.
pub(crate) fn integer(value: &Value) -> Option<i64> {
    let number = value.as_f64()?;
    (number.fract() == 0.0 && number.abs() <= 2f64.powi(53)).then_some(number as i64)
}
