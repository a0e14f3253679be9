//! Changes to a pipeline's data files.

use serde_json::json;

use crate::base::document::{Format, with_fields};

/// The forms in which editors and Windows programs save a text.
fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let texts = [
        text.to_owned(),
        format!("\u{feff}{text}"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ];
    let forms = texts.iter().flat_map(|text| {
        let [little, big] = [u16::to_le_bytes, u16::to_be_bytes]
            .map(|pair| text.encode_utf16().flat_map(pair).collect());
        let count = if text.starts_with('\u{feff}') { 3 } else { 1 };
        [text.clone().into_bytes(), little, big].into_iter().take(count)
    });
    forms.collect()
}

#[test]
fn a_counter_is_set_in_each_format_and_encoding_and_no_other_byte_changes() {
    for (format, before, after) in [
        (
            Format::Json,
            "{\"é\": 1.10,\n\"c\": {\"a\" :  \"x\" }}",
            "{\"é\": 1.10,\n\"c\": {\"a\" :  7 }}",
        ),
        (
            Format::Json,
            "{\n  \"c\": {\n    \"b\": 1\n  }\n}",
            "{\n  \"c\": {\n    \"b\": 1,\n    \"a\": 7\n  }\n}",
        ),
        (Format::Json, r#"{"c":{}}"#, r#"{"c":{"a":7}}"#),
        (Format::Json, r#"{"c":{"a":1,"a":2}}"#, r#"{"c":{"a":1,"a":7}}"#),
        (
            Format::Yaml,
            "# é\na: 1\nl: [{a: 1}]\nc:\n  a: 12   # n\n",
            "# é\na: 1\nl: [{a: 1}]\nc:\n  a: 7   # n\n",
        ),
        (Format::Yaml, "c:\n  b: 1\n", "c:\n  a: 7\n  b: 1\n"),
        (Format::Yaml, "c:\n  a:\n  b: 1\n", "c:\n  a: 7\n  b: 1\n"),
        (Format::Yaml, "c: {b: 1, a: '2'}\n", "c: {b: 1, a: 7}\n"),
        (Format::Yaml, "c: {b: 1}\n", "c: {a: 7, b: 1}\n"),
        (Format::Yaml, "c: {}\n", "c: {a: 7}\n"),
        (
            Format::FrontMatter,
            "---\nc:\n  a: 1\n---\nc:\n  a: 1\n",
            "---\nc:\n  a: 7\n---\nc:\n  a: 1\n",
        ),
    ] {
        for (before, after) in saved_forms(before).into_iter().zip(saved_forms(after)) {
            assert_eq!(
                format.with_numbers(&before, "c", &[("a", 7)]).as_ref(),
                Ok(&after),
                "{}",
                before.escape_ascii()
            );
            assert_eq!(format.parse(&after).unwrap()["c"]["a"], 7);
        }
    }
}

#[test]
fn bytes_that_are_no_text_and_values_that_only_jq_takes_are_kept() {
    let set = |format: Format, bytes: &[u8]| format.with_numbers(bytes, "c", &[("a", 7)]).unwrap();
    assert_eq!(
        set(Format::Json, b"{\"z\": [1e999, \"\xE9\\ud83d\"], \"c\": {\"a\": 1}}"),
        b"{\"z\": [1e999, \"\xE9\\ud83d\"], \"c\": {\"a\": 7}}"
    );
    assert_eq!(
        set(Format::Yaml, b"y: caf\xE9\nc: {a: 1}\nz: caf\xE9"),
        b"y: caf\xE9\nc: {a: 7}\nz: caf\xE9"
    );
}

#[test]
fn a_counter_that_another_value_refers_to_is_left_alone() {
    assert!(Format::Yaml.with_numbers(b"c: {a: &n 1}\nother: *n\n", "c", &[("a", 7)]).is_err());
}

#[test]
fn a_torn_file_gives_no_value() {
    for (format, bytes) in [
        (Format::FrontMatter, &b"---\na: 1\n"[..]),
        (Format::Yaml, b"a: {b"),
        (Format::Json, b"\xFF\xFE{\0}\0 "),
    ] {
        assert!(format.parse(bytes).is_err());
    }
}

#[test]
fn fields_are_set_and_removed_and_no_other_byte_changes() {
    let set = json!({"status": "queued"});
    for (before, after) in [
        (
            r#"{"status": "running", "n": 1.0, "by": {"pid": 7}}"#,
            r#"{"status": "queued", "n": 1.0, "by": {}}"#,
        ),
        ("{\n \"pid\": 7,\n \"status\": 1,\n \"pid\": 8\n}\n", "{\n \"status\": \"queued\"\n}\n"),
        (r#"{"a": 1, "b": {"pid": 7}}"#, r#"{"a": 1, "b": {"pid": 7}, "status": "queued"}"#),
    ] {
        for (before, after) in saved_forms(before).into_iter().zip(saved_forms(after)) {
            assert_eq!(
                with_fields(&before, set.as_object().unwrap(), &["pid".into(), "by.pid".into()]),
                Ok(after)
            );
        }
    }
}
