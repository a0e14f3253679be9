//! JSON edits that preserve all other bytes.

use std::ops::Range;

use serde_json::{Value, json};

use super::json::{self, place};
use super::{ReadError, encoding};

/// The source text of a key and its value.
type Member<'a> = (&'a str, &'a str);

/// What an edit of one key needs to know of its object, which may have millions of members.
#[derive(Default)]
struct Lookup<'a> {
    /// With duplicate keys it is the last one, which JSON readers use.
    found: Option<Member<'a>>,
    before_found: Option<Member<'a>>,
    after_found: Option<Member<'a>>,
    last: Option<Member<'a>>,
    before_last: Option<Member<'a>>,
}

/// None if the text is not an object.
fn look_up<'a>(object: &'a str, name: &str) -> Option<Lookup<'a>> {
    let mut lookup = Lookup::default();
    let visit = |key, value| {
        let member = Some((key, value));
        if json::string(key).is_some_and(|key| key == name) {
            lookup.found = member;
            lookup.before_found = lookup.last;
            lookup.after_found = None;
        } else if lookup.found.is_some() {
            lookup.after_found = lookup.after_found.or(member);
        }
        lookup.before_last = std::mem::replace(&mut lookup.last, member);
    };
    json::for_each_member(object, visit).ok()?;
    Some(lookup)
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
    let lookup = look_up(old, name)?;
    if let Some((_, inner)) = lookup.found {
        return edit_for_path(text, inner, below, value);
    }
    let value = below.iter().rev().fold(value.clone(), |value, name| json!({*name: value}));
    let inside = &old[1..old.len() - 1];
    let end = place(text, inside.trim_end()).end;
    let between = match (lookup.before_last, lookup.last) {
        (_, None) => String::new(),
        (Some((_, before)), Some((key, _))) => {
            text[place(text, before).end..place(text, key).start].to_owned()
        }
        (None, Some(_)) => format!(",{}", &inside[..inside.len() - inside.trim_start().len()]),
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
    let inner = |object, step: &&str| Some(look_up(object, step)?.found?.1);
    let lookup = look_up(above.iter().try_fold(text.trim(), inner)?, name)?;
    let (key, value) = lookup.found?;
    let start = place(text, key).start;
    let end = place(text, value).end;
    Some(match (lookup.before_found, lookup.after_found) {
        (_, Some((next, _))) => start..place(text, next).start,
        (Some((_, before)), None) => place(text, before).end..end,
        (None, None) => start..end,
    })
}
