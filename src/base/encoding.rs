//! Turns a file's bytes into text, and puts changed text back.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// Decodes as UTF-8, unless a byte order mark says otherwise. Invalid bytes become U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Like `decode`, and normalises line endings to `\n`.
pub(crate) fn decode_lines(bytes: &[u8]) -> String {
    decode(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// Replaces a range of the decoded text, preserving all other bytes, even invalid ones.
pub(super) fn splice(bytes: &mut Vec<u8>, range: Range<usize>, new: &str) {
    let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = decode(bytes);
    let offset = |at: usize| bom_length + byte_length(encoding, &bytes[bom_length..], &text[..at]);
    let old = offset(range.start)..offset(range.end);
    // encoding_rs does not write UTF-16.
    let unit = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
    let new: Vec<u8> =
        if encoding == UTF_8 { new.into() } else { new.encode_utf16().flat_map(unit).collect() };
    bytes.splice(old, new);
}

/// Replaces many ranges of `text`, which is decoded from `bytes`, in one pass. The ranges are in order and do not overlap.
/// `replace` gets and returns a part as a file of its own, with the byte order mark. `None` removes it.
pub(super) fn with_parts_replaced<T, E>(
    bytes: &[u8],
    text: &str,
    parts: impl IntoIterator<Item = (Range<usize>, T)>,
    replace: impl Fn(&[u8], T) -> Result<Option<Vec<u8>>, E>,
) -> Result<Vec<u8>, E> {
    let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (bom, mut rest) = bytes.split_at(bom_length);
    let mut take = |range: Range<usize>| {
        let (taken, after) = rest.split_at(byte_length(encoding, rest, &text[range]));
        rest = after;
        taken
    };
    let mut new = Vec::with_capacity(bytes.len());
    new.extend(bom);
    let mut copied = 0;
    for (range, change) in parts {
        new.extend(take(copied..range.start));
        copied = range.end;
        if let Some(part) = replace(&[bom, take(range)].concat(), change)? {
            new.extend(&part[bom_length..]);
        }
    }
    new.extend(rest);
    Ok(new)
}

/// How many of the first `bytes` decode to `text`.
fn byte_length(encoding: &'static Encoding, bytes: &[u8], text: &str) -> usize {
    match encoding == UTF_8 {
        // No byte sequence is longer than its text, so the rest need not be validated.
        true => utf8_offset(&bytes[..bytes.len().min(text.len() + 3)], text.len()),
        false => bytes.len().min(2 * text.encode_utf16().count()),
    }
}

/// Converts an offset in the decoded text to an offset in `bytes`.
fn utf8_offset(bytes: &[u8], mut in_text: usize) -> usize {
    let mut passed = 0;
    for chunk in bytes.utf8_chunks() {
        if in_text <= chunk.valid().len() {
            break;
        }
        in_text -= chunk.valid().len() + char::REPLACEMENT_CHARACTER.len_utf8();
        passed += chunk.valid().len() + chunk.invalid().len();
    }
    passed + in_text
}

#[test]
fn a_splice_keeps_the_bytes_around_it() {
    let pieces: [&[u8]; 8] = [
        b"a",
        b"\xc3\xa9",
        b"\xe9",
        b"\xf0\x9f",
        b"\x80",
        b"\xed\xa0\x80",
        b"\xef\xbf\xbd",
        b"\xf0\x9f\x98\x80",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut some = || {
            (0..random.usize(..6))
                .flat_map(|_| *random.choice(&pieces).unwrap())
                .copied()
                .collect::<Vec<_>>()
        };
        let [before, after] = [some(), some()];
        let mut bytes = [&before, &b"12"[..], &after].concat();
        let at = decode(&bytes).find("12").unwrap();
        splice(&mut bytes, at..at + 2, "7");
        assert_eq!(bytes, [&before, &b"7"[..], &after].concat());
    }
}
