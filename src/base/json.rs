//! JSON as jq reads it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(crate) use super::json_tokens::has_more_members_than;
use super::{ReadError, encoding, json_tokens};

const DEEPEST_NESTING: usize = 127;

/// Decodes a data file. An empty or NUL-filled file, as a crash leaves, gets its own error.
pub(crate) fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    let text = encoding::decode(bytes);
    if text.trim_ascii().is_empty() {
        return Err(ReadError::Empty);
    }
    if text.bytes().all(|byte| byte == 0) {
        return Err(ReadError::ZeroBytes);
    }
    Ok(json_tokens::without_non_finite(text))
}

/// Only for input with a small size limit. Use `Fields` for large input.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value, ReadError> {
    let text = text_of(bytes)?;
    serde_json::from_str(&text).or_else(|_| {
        within_depth(&text)?;
        value_of(&text).map_err(|error| describe(&text, error))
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

/// Visits the source text of each key and value of an object.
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

/// Visits the index and source text of each entry of a list.
pub(crate) fn for_each_entry<'a>(
    list: &'a str,
    visit: impl FnMut(usize, &'a str),
) -> serde_json::Result<()> {
    struct Entries<F>(F);
    impl<'de, F: FnMut(usize, &'de str)> Visitor<'de> for Entries<F> {
        type Value = ();
        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a list")
        }
        fn visit_seq<A: SeqAccess<'de>>(mut self, mut input: A) -> Result<(), A::Error> {
            let mut index = 0;
            while let Some(entry) = input.next_element::<&RawValue>()? {
                self.0(index, entry.get());
                index += 1;
            }
            Ok(())
        }
    }
    let mut input = serde_json::Deserializer::from_str(list);
    input.deserialize_seq(Entries(visit))?;
    input.end()
}

/// Like `field`, but returns the field's source text without building a `Value`.
pub(crate) fn written_field<'a>(text: &'a str, path: &str) -> Result<Option<&'a str>, ReadError> {
    written_fields(text, [path]).map(|[field]| field)
}

/// Like `written_field`, with one pass over the text for all paths.
pub(crate) fn written_fields<'a, const N: usize>(
    text: &'a str,
    paths: [&str; N],
) -> Result<[Option<&'a str>; N], ReadError> {
    let value = text.trim_ascii_end();
    let paths = paths.map(|path| {
        let path = path.trim_start_matches('.');
        path.split_once('.').unwrap_or((path, ""))
    });
    let mut found = paths.map(|(step, _)| step.is_empty().then_some(value));
    let mut offer = |member, is_wanted: &dyn Fn(&str) -> bool| {
        for ((step, _), found) in paths.iter().zip(&mut found) {
            if !step.is_empty() && is_wanted(step) {
                *found = Some(member);
            }
        }
    };
    let read = match value.trim_ascii_start().as_bytes().first() {
        _ if paths.iter().all(|(step, _)| step.is_empty()) => Ok(()),
        Some(b'{') => for_each_member(value, |key, member| {
            let key = string(key);
            offer(member, &|step| key.as_deref() == Some(step));
        }),
        Some(b'[') => {
            for_each_entry(value, |index, entry| offer(entry, &|step| step.parse() == Ok(index)))
        }
        _ => serde_json::from_str::<IgnoredAny>(value).map(drop),
    };
    read.map_err(|error| describe(text, error))?;
    for ((_, rest), found) in paths.iter().zip(&mut found) {
        if let Some(inner) = found.filter(|_| !rest.is_empty()) {
            *found = written_field(inner, rest)?;
        }
    }
    Ok(found)
}

/// Unquotes valid JSON source text. None if it is not a string.
pub(crate) fn string(written: &str) -> Option<Cow<'_, str>> {
    let inside = written.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str(written).map(Cow::Owned).ok()
    } else {
        Some(inside.into())
    }
}

/// Like `plain_text`, for valid JSON source text.
pub(crate) fn plain(written: &str) -> Cow<'_, str> {
    string(written).unwrap_or(written.into())
}

/// The `plain` text of a field of valid JSON. A missing field is `null`.
pub(crate) fn plain_field<'a>(text: &'a str, path: &str) -> Cow<'a, str> {
    plain(written_field(text, path).ok().flatten().unwrap_or("null"))
}

/// The byte range of `part`, which must be a subslice of `text`.
pub(crate) fn place(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Each way of reading stops at another place, so one plain pass over `text` gives the place that is shown.
pub(super) fn describe(text: &str, error: serde_json::Error) -> ReadError {
    let error = serde_json::from_str::<IgnoredAny>(text).err().unwrap_or(error);
    if error.is_eof() {
        ReadError::CutOff { line: error.line(), column: error.column() }
    } else {
        ReadError::NotJson(error.to_string())
    }
}

pub(crate) fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|step| !step.is_empty())
}

/// Whether a dotted path names a field rather than the root.
pub(crate) fn is_inside(path: &str) -> bool {
    steps(path).next().is_some()
}

/// The value at a dotted path. `.` is the root, and a number is a list index.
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

/// The serialised name of an enum value, such as a status or an outcome.
pub(crate) fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).map_or_else(|_| String::new(), |value| plain_text(&value))
}

/// An integer that jq can represent exactly, even if written as `3.0`.
pub(crate) fn integer(value: &Value) -> Option<i64> {
    let number = value.as_f64()?;
    (number.fract() == 0.0 && number.abs() <= 2f64.powi(53)).then_some(number as i64)
}
