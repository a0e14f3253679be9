//! Logs, read from either end in bounded memory.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::base::{ReadError, time};
use crate::sys::read::MIB;
use crate::sys::{Stat, System};

const CHUNK: u64 = MIB / 4;
const LONGEST_LINE: usize = MIB as usize;
const LONGEST_TAIL: u64 = 256 * MIB;

pub(crate) struct LogLine {
    pub text: String,
    pub json: Option<Value>,
}

impl LogLine {
    pub fn new(bytes: &[u8]) -> Self {
        // Without its zero bytes, a line that PowerShell added as UTF-16 reads like the rest.
        let text = String::from_utf8_lossy(bytes).replace('\0', "");
        let text = text.trim_start_matches(['\u{feff}', '\u{fffd}']).trim().to_owned();
        let json = text.starts_with('{').then(|| serde_json::from_str(&text).ok()).flatten();
        Self { text, json }
    }

    /// From that field of a JSON line, or else the first time in the text.
    pub fn time(&self, field: &str) -> Option<SystemTime> {
        match self.json.as_ref().and_then(|json| json.get(field)) {
            Some(Value::String(text)) => time::first_in(text),
            Some(Value::Number(number)) => {
                let number = number.as_f64()?;
                let seconds = if number > 1e11 { number / 1000.0 } else { number };
                SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
            }
            _ => time::first_in(&self.text),
        }
    }
}

/// Visits lines with their times, newest first, until `visit` breaks or a whole chunk is older
/// than `window`. A line with no credible time of its own is as new as it can be: as the dated
/// line after it, or as the file. A missing log has no lines.
pub(crate) fn backwards(
    system: &dyn System,
    path: &Path,
    time_field: &str,
    now: SystemTime,
    window: Duration,
    mut visit: impl FnMut(&LogLine, SystemTime) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let Some(file) = system.regular_file(path).optional()? else { return Ok(()) };
    let is_recent = |at: SystemTime| time::age(at, now) < window;
    let mut newest_possible = file.stamp.modified.min(now);
    chunks_backwards(system, path, &file, |lines| {
        let mut any_recent = false;
        for line in lines.map(LogLine::new) {
            let dated = line.time(time_field).filter(|at| *at <= now + time::CLOCK_TOLERANCE);
            newest_possible = dated.unwrap_or(newest_possible);
            any_recent |= is_recent(newest_possible);
            visit(&line, newest_possible)?;
        }
        if any_recent || is_recent(newest_possible) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn read_chunk(
    system: &dyn System,
    path: &Path,
    file: &Stat,
    start: u64,
    end: u64,
) -> Result<Vec<u8>, ReadError> {
    let (chunk, opened) = system.read(path, start, end - start)?;
    if opened.stamp.id != file.stamp.id || (chunk.len() as u64) < end - start {
        return Err(ReadError::content("it was replaced while it was read"));
    }
    Ok(chunk)
}

/// Visits the lines of each chunk, newest first, until `visit` breaks.
pub(super) fn chunks_backwards(
    system: &dyn System,
    path: &Path,
    file: &Stat,
    mut visit: impl FnMut(&mut dyn Iterator<Item = &[u8]>) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let (mut end, mut unfinished) = (file.size, Vec::new());
    while end > 0 {
        if file.size - end >= LONGEST_TAIL {
            return Err(ReadError::Content(format!(
                "its recent lines take over {} MiB",
                LONGEST_TAIL / MIB
            )));
        }
        let start = end.saturating_sub(CHUNK);
        let mut chunk = read_chunk(system, path, file, start, end)?;
        chunk.append(&mut unfinished);
        let mut lines = chunk.split(is_line_end);
        if start > 0 {
            unfinished.extend(lines.next().unwrap_or_default().iter().take(LONGEST_LINE));
        }
        if visit(&mut lines.rev().filter(|bytes| !bytes.is_empty())).is_break() {
            break;
        }
        end = start;
    }
    Ok(())
}

/// Visits the lines from byte `offset` on, until `visit` breaks, and returns where to go on later.
/// That is before a last line with no end, unless it is whole JSON. A log that has shrunk is read anew.
pub(super) fn forwards(
    system: &dyn System,
    path: &Path,
    offset: u64,
    mut visit: impl FnMut(&LogLine) -> ControlFlow<()>,
) -> Result<u64, ReadError> {
    let Some(file) = system.regular_file(path).optional()? else { return Ok(0) };
    let (mut start, mut line) = (if offset > file.size { 0 } else { offset }, Vec::new());
    let mut read_to = start;
    while start < file.size {
        for piece in read_chunk(system, path, &file, start, file.size.min(start + CHUNK))?
            .split_inclusive(is_line_end)
        {
            start += piece.len() as u64;
            line.extend(piece.iter().take(LONGEST_LINE - line.len()));
            if piece.last().is_some_and(is_line_end) {
                read_to = start;
                if visit(&LogLine::new(&std::mem::take(&mut line))).is_break() {
                    return Ok(read_to);
                }
            }
        }
    }
    let last = LogLine::new(&line);
    if last.json.is_some() {
        let _ = visit(&last);
        read_to = start;
    }
    Ok(read_to)
}
