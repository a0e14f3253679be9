//! YAML edits that preserve all other bytes.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span};

/// The range and replacement text that set the number at `path`.
/// A missing key is inserted before its first sibling. Anchors and tags can change the meaning, so
/// the caller must parse the result to verify it.
pub(super) fn number_edit(
    text: &str,
    path: &[&str],
    number: i64,
) -> Option<(Range<usize>, String)> {
    let events = Parser::new_from_str(text).map_while(Result::ok);
    let mut events = events.filter(|(event, _)| depth_change(event).is_some());
    edit_for_path(text, &mut events, 0, path, number)
}

/// None for events that are not part of a value, such as comments.
fn depth_change(event: &Event<'_>) -> Option<i32> {
    match event {
        Event::MappingStart { .. } | Event::SequenceStart { .. } => Some(1),
        Event::MappingEnd { .. } | Event::SequenceEnd { .. } => Some(-1),
        Event::Scalar { .. } | Event::Alias { .. } => Some(0),
        _ => None,
    }
}

type Events<'a, 'e> = &'a mut dyn Iterator<Item = (Event<'e>, Span)>;

fn skip_value(first: &Event<'_>, events: Events<'_, '_>) -> Option<()> {
    let mut depth = depth_change(first)?;
    while depth > 0 {
        depth += depth_change(&events.next()?.0)?;
    }
    Some(())
}

fn edit_for_path(
    text: &str,
    events: Events<'_, '_>,
    key_end: usize,
    path: &[&str],
    number: i64,
) -> Option<(Range<usize>, String)> {
    let (start, span) = events.next()?;
    let (name, below) = match (start, path.split_first()) {
        (Event::MappingStart { .. }, Some(step)) => step,
        // A key with no value.
        (Event::Scalar { style: ScalarStyle::Plain { .. }, value, .. }, None)
            if text.get(span.byte_range()?) != Some(&value) || value.is_empty() =>
        {
            let after_colon = key_end + text[key_end..].find(':')? + 1;
            return Some((after_colon..after_colon, format!(" {number}")));
        }
        (Event::Scalar { .. } | Event::Alias { .. }, None) => {
            return Some((span.byte_range()?, number.to_string()));
        }
        _ => return None,
    };
    let is_flow = text[span.start.byte_offset()?..].starts_with('{');
    let mut first_key = None;
    let end = loop {
        let (key, span) = events.next()?;
        match &key {
            Event::MappingEnd { .. } => break span,
            Event::Scalar { value, .. } if value == name => {
                return edit_for_path(text, events, span.end.byte_offset()?, below, number);
            }
            _ => first_key.get_or_insert(span),
        };
        skip_value(&key, events)?;
        skip_value(&events.next()?.0, events)?;
    };
    let after = match first_key {
        None => String::new(),
        Some(_) if is_flow => ", ".to_owned(),
        Some(key) => format!(
            "{}{}",
            if text.contains("\r\n") { "\r\n" } else { "\n" },
            " ".repeat(key.start.col())
        ),
    };
    let at = first_key.unwrap_or(end).start.byte_offset()?;
    below.is_empty().then(|| (at..at, format!("{name}: {number}{after}")))
}
