//! Single-pass scans of JSON text, for what serde_json does not report when it skips values.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

/// The byte ranges of brackets, strings and numbers. Accepts invalid JSON too.
fn tokens(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let starts =
            |byte: &u8| matches!(byte, b'{' | b'}' | b'[' | b']' | b'"' | b'-' | b'0'..=b'9');
        let start = at + text[at..].iter().position(starts)?;
        let rest = &text[start + 1..];
        let length = match text[start] {
            b'"' => string_length(rest),
            b'{' | b'}' | b'[' | b']' => 0,
            _ => rest
                .iter()
                .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'))
                .count(),
        };
        at = start + 1 + length;
        Some(start..at)
    })
}

/// The length of a string from after its opening quote through its closing quote.
fn string_length(rest: &[u8]) -> usize {
    let mut at = 0;
    while at < rest.len() && rest[at] != b'"' {
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    rest.len().min(at + 1)
}

pub(super) fn is_deeper_than(text: &str, limit: usize) -> bool {
    let mut depth = 0_usize;
    tokens(text.as_bytes()).any(|token| {
        match text.as_bytes()[token.start] {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    })
}

/// Whether all lists and objects together have more than `limit` members.
pub(crate) fn has_more_members_than(text: &str, limit: usize) -> bool {
    if text.len() <= limit {
        return false;
    }
    let text = text.as_bytes();
    let mut members = 0;
    let mut end = 0;
    tokens(text).any(|token| {
        let between = &text[std::mem::replace(&mut end, token.end)..token.start];
        members += memchr::memchr_iter(b',', between).count();
        members += usize::from(matches!(text[token.start], b'{' | b'['));
        members > limit
    })
}

/// Python writes `NaN`, `Infinity` and `-Infinity`, and jq reads them. Each becomes a string of
/// question marks of the same length, so that it passes for no number and all offsets stay.
pub(super) fn without_non_finite(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text;
    }
    let strings = tokens(text.as_bytes()).filter(|token| text.as_bytes()[token.start] == b'"');
    let mut plain = String::with_capacity(text.len());
    for string in strings.chain(std::iter::once(text.len()..text.len())) {
        let between = text[plain.len()..string.start]
            .replace("NaN", r#""?""#)
            .replace("-Infinity", r#""???????""#)
            .replace("Infinity", r#""??????""#);
        plain.extend([&between, &text[string]]);
    }
    plain.into()
}

/// Replaces values that jq accepts but `Value` cannot hold. As in jq, `1e999` becomes a very large
/// number. A string with a lone surrogate becomes U+FFFD. `json` must be valid.
pub(super) fn without_odd_values(json: &str) -> String {
    let mut plain = String::new();
    let mut copied = 0;
    for token in tokens(json.as_bytes()) {
        let stand_in = match json.as_bytes()[token.start] {
            b'{' | b'}' | b'[' | b']' => continue,
            _ if serde_json::from_str::<Value>(&json[token.clone()]).is_ok() => continue,
            b'"' => "\"\u{fffd}\"",
            b'-' => "-1e308",
            _ => "1e308",
        };
        plain.extend([&json[copied..token.start], stand_in]);
        copied = token.end;
    }
    plain + &json[copied..]
}
