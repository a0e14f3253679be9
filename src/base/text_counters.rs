//! Counters in plain text: a file with one number, or with a `NAME=VALUE` on each line.

use std::ops::Range;

use serde_json::{Map, Value};

use super::{ReadError, encoding, json, text};

/// The name of the counter in a file that holds one number.
pub(crate) const LONE_COUNTER: &str = "count";

/// Each name, with the place of its value in the text.
type Places<'t> = Vec<(&'t str, Range<usize>)>;

fn place_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - whole.as_ptr() as usize;
    start..start + part.len()
}

pub(super) fn lone_number(content: &str) -> Result<Places<'_>, ReadError> {
    let number = content.trim();
    match number.parse::<i64>() {
        Ok(_) => Ok(vec![(LONE_COUNTER, place_of(number, content))]),
        Err(_) => Err(ReadError::content("it is not one whole number")),
    }
}

pub(super) fn assignments(content: &str) -> Result<Places<'_>, ReadError> {
    const MOST_LINES: usize = 10_000;
    let lines = || content.split_inclusive('\n').flat_map(|line| line.trim_end().split('\r'));
    if lines().nth(MOST_LINES).is_some() {
        return Err(ReadError::Content(format!("it has over {MOST_LINES} lines")));
    }
    let lines = lines().map(str::trim).enumerate();
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let places = lines.map(|(index, line)| {
        let (name, value) = line.split_once('=').ok_or_else(|| {
            if place_of(line, content).end == content.len() && !line.contains(' ') {
                return ReadError::CutOff { line: index + 1, column: line.len() };
            }
            let shown = text::shortened(line, 40);
            ReadError::Content(format!("line {}, `{shown}`, is not NAME=VALUE", index + 1))
        })?;
        let value = value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'']);
        Ok((name.trim_start_matches("export ").trim(), place_of(value, content)))
    });
    places.collect()
}

pub(super) type Syntax = fn(&str) -> Result<Places<'_>, ReadError>;

pub(super) fn parse(bytes: &[u8], syntax: Syntax) -> Result<Value, ReadError> {
    let content = json::text_of(bytes)?;
    let member = |(name, place): (&str, Range<usize>)| {
        let value = &content[place];
        (name.to_owned(), value.parse::<i64>().map_or_else(|_| value.into(), Value::from))
    };
    Ok(syntax(&content)?.into_iter().map(member).collect::<Map<_, _>>().into())
}

/// As in a shell, the last line for a name counts.
pub(super) fn set(
    bytes: &mut Vec<u8>,
    syntax: Syntax,
    name: &str,
    number: i64,
) -> Result<(), ReadError> {
    let content = json::text_of(bytes)?;
    let (place, new) = match syntax(&content)?.into_iter().rfind(|(other, _)| *other == name) {
        Some((_, place)) => (place, number.to_string()),
        None => {
            let newline = if content.contains("\r\n") { "\r\n" } else { "\n" };
            let start = if content.ends_with('\n') { "" } else { newline };
            (content.len()..content.len(), format!("{start}{name}={number}{newline}"))
        }
    };
    encoding::splice(bytes, place, &new);
    Ok(())
}

#[test]
fn only_the_number_changes() {
    for (syntax, name, before, after) in [
        (lone_number as Syntax, "count", "\u{feff} 007\r\n", "\u{feff} 12\r\n"),
        (
            assignments,
            "done",
            "done=1\n# done=2\nexport done = \"3\" # so far",
            "done=1\n# done=2\nexport done = \"12\" # so far",
        ),
        (assignments, "done", "left=1\rdone=1\r", "left=1\rdone=12\r"),
        (assignments, "done", "done=\nleft=1\n", "done=12\nleft=1\n"),
        (assignments, "done", "a=b\r\nleft=1", "a=b\r\nleft=1\r\ndone=12\r\n"),
    ] {
        let mut bytes = before.as_bytes().to_vec();
        set(&mut bytes, syntax, name, 12).unwrap();
        assert_eq!(parse(&bytes, syntax).unwrap()[name], 12);
        assert_eq!(String::from_utf8(bytes).unwrap(), after);
    }
    for (syntax, content) in
        [(lone_number as Syntax, "1\n2\n"), (assignments, "done=1\nle"), (assignments, "")]
    {
        assert!(parse(content.as_bytes(), syntax).is_err(), "{content}");
    }
}
