//! Passes over JSON, and tests its syntax and its depth on the way.
//!
//! In a binary that is built for size, serde_json takes four times as long for this. It still has the last word on any
//! text that is refused here, and the fuzzer compares the two.

/// A key as it is written, which is empty in a list, and its value.
pub(super) type Visit<'v, 'a> = &'v mut dyn FnMut(&'a str, &'a str);

/// Visits what the outermost object or list holds. None if the text is not JSON, or is nested deeper than `deepest`.
pub(super) fn for_each_inside<'a>(
    text: &'a str,
    deepest: usize,
    visit: Visit<'_, 'a>,
) -> Option<()> {
    let end = value_end(text, after_space(text.as_bytes(), 0), deepest, Some(visit))?;
    (after_space(text.as_bytes(), end) == text.len()).then_some(())
}

fn after_space(bytes: &[u8], mut at: usize) -> usize {
    while at < bytes.len() && matches!(bytes[at], b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

/// The 0 at the end of the text is valid nowhere.
fn byte(bytes: &[u8], at: usize) -> u8 {
    if at < bytes.len() { bytes[at] } else { 0 }
}

fn value_end<'a>(
    text: &'a str,
    start: usize,
    deepest: usize,
    mut visit: Option<Visit<'_, 'a>>,
) -> Option<usize> {
    let bytes = text.as_bytes();
    let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
    let closing = match byte(bytes, start) {
        b'"' => return string_end(bytes, start),
        b'{' if deepest > 0 => b'}',
        b'[' if deepest > 0 => b']',
        b't' => return word(b"true"),
        b'f' => return word(b"false"),
        b'n' => return word(b"null"),
        _ => return number_end(bytes, start),
    };
    let mut at = after_space(bytes, start + 1);
    if byte(bytes, at) == closing {
        return Some(at + 1);
    }
    loop {
        let mut key = at..at;
        if closing == b'}' {
            key.end = string_end(bytes, at)?;
            let colon = after_space(bytes, key.end);
            at = (byte(bytes, colon) == b':').then(|| after_space(bytes, colon + 1))?;
        }
        let end = value_end(text, at, deepest - 1, None)?;
        if let Some(visit) = &mut visit {
            visit(&text[key], &text[at..end]);
        }
        at = after_space(bytes, end);
        match byte(bytes, at) {
            b',' => at = after_space(bytes, at + 1),
            other => return (other == closing).then_some(at + 1),
        }
    }
}

fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = (byte(bytes, start) == b'"').then_some(start + 1)?;
    while at < bytes.len() {
        at += match bytes[at] {
            b'"' => return Some(at + 1),
            b'\\' => match byte(bytes, at + 1) {
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => 2,
                b'u' if bytes.get(at + 2..at + 6)?.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            },
            ..b' ' => return None,
            _ => 1,
        };
    }
    None
}

fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits_end = |first: usize| {
        let mut at = first;
        while byte(bytes, at).is_ascii_digit() {
            at += 1;
        }
        (at > first).then_some(at)
    };
    let mut at = start + usize::from(byte(bytes, start) == b'-');
    at = if byte(bytes, at) == b'0' { at + 1 } else { digits_end(at)? };
    if byte(bytes, at) == b'.' {
        at = digits_end(at + 1)?;
    }
    if matches!(byte(bytes, at), b'e' | b'E') {
        at = digits_end(at + 1 + usize::from(matches!(byte(bytes, at + 1), b'+' | b'-')))?;
    }
    Some(at)
}

#[test]
fn it_takes_what_serde_json_takes() {
    let pieces = [
        "{", "}", "[", "]", ",", ":", " ", "\"", "\"a\"", "\"a\":", "\\", "\\u00e9", "\n", "0",
        "1", "-", ".", "e", "+", "true", "é",
    ];
    let (mut random, mut valid) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..100_000 {
        let inside: String =
            (0..random.usize(..6)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let text = random
            .choice(["%", "[%]", "{%}", "\"%\"", "{\"a\":[%]}"])
            .unwrap()
            .replace('%', &inside);
        let is_taken = for_each_inside(&text, 9, &mut |_, _| ()).is_some();
        assert_eq!(
            is_taken,
            serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok(),
            "{text}"
        );
        valid += usize::from(is_taken);
    }
    assert!(valid > 10_000);
    assert_eq!(
        [1, 2].map(|deepest| for_each_inside("[[]]", deepest, &mut |_, _| ())),
        [None, Some(())]
    );
}
