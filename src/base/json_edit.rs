//! JSON edits that preserve all other bytes.

use std::ops::Range;

use serde_json::{Value, json};

use super::json::{self, place};
use super::{ReadError, encoding};

/// The source text of a key and its value.
type Member<'a> = (&'a str, &'a str);

/// The members in order, including duplicate keys. None if the text is not an object.
fn members(object: &str) -> Option<Vec<Member<'_>>> {
    let mut members = Vec::new();
    json::for_each_member(object, |key, value| members.push((key, value))).ok()?;
    Some(members)
}

/// With duplicate keys, JSON readers use the last one.
fn position(members: &[Member<'_>], name: &str) -> Option<usize> {
    members.iter().rposition(|(key, _)| json::string(key).is_some_and(|key| key == name))
}

/// Adds a missing field, and any missing parent objects, in the formatting of its siblings.
pub(super) fn set(bytes: &mut Vec<u8>, path: &[&str], value: &Value) -> Result<(), ReadError> {
    let edit = {
        let text = json::text_of(bytes)?;
        edit_for_path(&text, text.trim(), path, value)
    };
    let no_parent = || ReadError::Content(format!("it has no object for `{}`", path.join(".")));
    let (range, new) = edit.ok_or_else(no_parent)?;
    encoding::splice(bytes, range, &new);
    Ok(())
}

fn edit_for_path(
    text: &str,
    old: &str,
    path: &[&str],
    value: &Value,
) -> Option<(Range<usize>, String)> {
    let Some((name, below)) = path.split_first() else {
        return Some((place(text, old), value.to_string()));
    };
    let members = members(old)?;
    if let Some(found) = position(&members, name) {
        return edit_for_path(text, members[found].1, below, value);
    }
    let value = below.iter().rev().fold(value.clone(), |value, name| json!({*name: value}));
    let inside = &old[1..old.len() - 1];
    let end = place(text, inside.trim_end()).end;
    let between = match members[..] {
        [] => String::new(),
        [.., (_, before), (key, _)] => {
            text[place(text, before).end..place(text, key).start].to_owned()
        }
        [_] => format!(",{}", &inside[..inside.len() - inside.trim_start().len()]),
    };
    let colon = if text.contains("\": ") { ": " } else { ":" };
    Some((end..end, format!("{between}{}{colon}{value}", Value::from(*name))))
}

/// Does nothing if the field is missing.
pub(super) fn unset(bytes: &mut Vec<u8>, path: &[&str]) -> Result<(), ReadError> {
    while let Some(range) = range_to_remove(&json::text_of(bytes)?, path) {
        encoding::splice(bytes, range, "");
    }
    Ok(())
}

fn range_to_remove(text: &str, path: &[&str]) -> Option<Range<usize>> {
    let (name, above) = path.split_last()?;
    let inner = |object, step: &&str| {
        let members = members(object)?;
        Some(members[position(&members, step)?].1)
    };
    let members = members(above.iter().try_fold(text.trim(), inner)?)?;
    let found = position(&members, name)?;
    let start = place(text, members[found].0).start;
    let end = place(text, members[found].1).end;
    Some(match (members[..found].last(), members.get(found + 1)) {
        (_, Some((next, _))) => start..place(text, next).start,
        (Some((_, before)), None) => place(text, before).end..end,
        (None, None) => start..end,
    })
}
