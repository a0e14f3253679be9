//! Logs, read from their end.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use super::memory::{Memory, RUN, ago, start};
use crate::base::time;
use crate::observe::tail;

/// Each line that is visited within an hour's window, with its age. The file is 10 s old.
fn visited(content: impl AsRef<[u8]>) -> Vec<(String, u64)> {
    let (memory, mut lines) = (Memory::default(), Vec::new());
    memory.put("log", content, 10);
    let read = tail::backwards(
        &memory,
        &Path::new(RUN).join("log"),
        "ts",
        start(),
        Duration::from_secs(3600),
        |line, at| {
            lines.push((line.text.to_string(), time::age(at, start()).as_secs()));
            ControlFlow::Continue(())
        },
    );
    read.map(|()| lines).unwrap()
}

#[test]
fn a_line_has_its_own_time_or_is_as_new_as_it_can_be() {
    let (dated, epoch) = (|age| time::utc(ago(age)), time::epoch_seconds(ago(70)));
    let future = time::utc(start() + Duration::from_secs(3600));
    for (case, content, ages) in [
        ("empty", String::new(), vec![]),
        ("no times", "a\nb\n".to_owned(), vec![10, 10]),
        ("as new as the next", format!("a\n{} b\nc", dated(50)), vec![10, 50, 50]),
        (
            "the field wins",
            format!(r#"{{"note": "{}", "ts": "{}"}}"#, dated(20), dated(90)),
            vec![90],
        ),
        (
            "seconds and milliseconds",
            format!("{{\"ts\": {epoch}}}\n{{\"ts\": {epoch}000}}"),
            vec![70, 70],
        ),
        ("a date in the future", format!("{future}\n{}", dated(40)), vec![40, 40]),
        ("a mark and CRLF", format!("\u{feff}{{\"ts\": {epoch}}}\r\n\r\n"), vec![70]),
        ("a torn last line", format!("{}\n{{\"ts\": \"20", dated(30)), vec![10, 30]),
    ] {
        assert_eq!(
            visited(content).iter().map(|(_, age)| *age).collect::<Vec<_>>(),
            ages,
            "{case}"
        );
    }
}

#[test]
fn utf_16_reads_like_the_rest() {
    let bytes: Vec<u8> = "\u{feff}one\r\ntwo".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = visited(bytes).into_iter().map(|(text, _)| text).filter(|text| !text.is_empty());
    assert_eq!(texts.collect::<Vec<_>>(), ["two", "one"]);
}

#[test]
fn lines_stay_whole_across_pieces_and_an_old_start_is_not_read() {
    let lines = |age| {
        (0..1000).map(|number| format!("{} {number:0999}", time::utc(ago(age)))).collect::<Vec<_>>()
    };
    let read = visited(lines(60).join("\n")).into_iter().rev().map(|(text, _)| text);
    assert!(read.eq(lines(60)));
    assert!((1..300).contains(&visited(lines(7200).join("\n")).len()));
}
