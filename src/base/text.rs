//! Escaping, quoting and formatting of untrusted text for display.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::path::Path;

use super::secrets::Secrets;

fn is_terminal_control(character: char) -> bool {
    let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
    character.is_control() || reorders
}

/// Shows control characters as escapes, so that they cannot act on a terminal.
pub(crate) fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        if is_terminal_control(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// A name as text. Bytes that are not UTF-8 become `\xNN`.
pub(crate) fn of_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

pub(crate) fn from_hex(hex: &str) -> Option<String> {
    let bytes =
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()
}

/// A path as reports give it, with `/` on every system.
pub(crate) fn of_path(path: &Path) -> String {
    let text = of_bytes(path.as_os_str().as_encoded_bytes());
    if std::path::MAIN_SEPARATOR == '\\' {
        text.trim_start_matches(r"\\?\").replace('\\', "/")
    } else {
        text
    }
}

/// Quotes one word for a POSIX shell.
/// The result has no control characters, so it is safe to show and paste.
pub(crate) fn quoted(word: &str) -> String {
    // shlex would quote the `,` of a list and the `=` of a flag, which are harmless.
    let is_plain = |letter: char| {
        letter.is_ascii_alphanumeric()
            || "-_./,".contains(letter)
            || (letter == '=' && word.starts_with('-'))
    };
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    if !word.contains(is_terminal_control) {
        return shlex::try_quote(word).map_or_else(|_| word.to_owned(), Cow::into_owned);
    }
    // Use printf, since dash lacks `$'\t'`.
    // Trailing newlines still need `$'\n'`, because `$(…)` strips them.
    let body = word.trim_end_matches('\n');
    let spelled = body.bytes().enumerate().map(|(index, byte)| match byte {
        b'-' if index > 0 => "-".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"/._ ".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("\\{byte:03o}"),
    });
    format!(
        "\"$(printf '{}')\"{}",
        spelled.collect::<String>(),
        r"$'\n'".repeat(word.len() - body.len())
    )
}

/// Replaces each `{name}` in one pass, so that substituted values are never expanded again.
pub(crate) fn filled(template: &str, values: &[(&str, &str)]) -> String {
    let mut parts = template.split('{');
    let first = parts.next().unwrap_or_default().to_owned();
    let fill = |part: &str| {
        let known = part.split_once('}').and_then(|(name, rest)| {
            Some((values.iter().find(|(known, _)| *known == name)?.1, rest))
        });
        known.map_or_else(|| format!("{{{part}"), |(value, rest)| format!("{value}{rest}"))
    };
    first + &parts.map(fill).collect::<String>()
}

pub(crate) fn shortened(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// "1 topic", "2 topics".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn joined(entries: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    let entries: Vec<String> = entries.into_iter().map(|entry| entry.to_string()).collect();
    entries.join(between)
}

/// How many entries of a list a message or a text report shows.
pub(crate) const MOST_LISTED: usize = 10;

/// "a, b, c and 7 more".
pub(crate) fn listed(entries: &[impl Display]) -> String {
    let shown = joined(entries.iter().take(MOST_LISTED), ", ");
    match entries.len().saturating_sub(MOST_LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The end of a program's output, masked and on one line.
pub(crate) fn last_lines(output: &str, secrets: &Secrets) -> String {
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(5)..];
    joined(last.iter().map(|line| shortened(&secrets.mask(line), 300)), " | ")
}
