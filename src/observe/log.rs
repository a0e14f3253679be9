//! The end of the run's log, read backwards in bounded memory.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::fact::Fact;
use crate::layout::{Log, Queue};
use crate::snapshot::Flow;
use crate::sys::read::{self, MIB};
use crate::{Run, time};

const CHUNK: u64 = MIB / 4;
const LONGEST_LINE: usize = MIB as usize;
const LONGEST_TAIL: u64 = 256 * MIB;

/// What the recent lines of the log say.
#[derive(Debug, Default)]
pub(crate) struct Heartbeats {
    /// The newest heartbeat for each item id.
    by_id: HashMap<Vec<u8>, SystemTime>,
    /// The newest heartbeat that names no item.
    for_all: Option<SystemTime>,
    /// The newest release of each item id.
    pub releases: HashMap<Vec<u8>, SystemTime>,
}

impl Heartbeats {
    pub fn newest_for(&self, id: &[u8]) -> Option<SystemTime> {
        self.by_id.get(id).copied().max(self.for_all)
    }

    /// The error names the log, and says why it cannot tell.
    pub fn read(run: &Run, flow: &Flow, now: SystemTime, window: Duration) -> Result<Self, String> {
        let mut beats = Self::default();
        let Some(log) = &run.layout().log else {
            return Ok(beats);
        };
        let queues = run.layout().queues.iter().zip(&flow.queues);
        let known: Vec<(&Queue, HashSet<&[u8]>)> = queues
            .map(|(queue, folders)| {
                (queue, folders.items().map(|(_, item)| queue.id(&item.name)).collect())
            })
            .collect();
        let item_field = log.item_field.as_deref().unwrap_or(run.layout().noun());
        let path = run.path().join(log.file.path());
        recent_lines(&path, now, window, |line, at| beats.note(log, item_field, &known, line, at))
            .map_err(|cause| format!("{} cannot be read: {cause}", log.file))?;
        Ok(beats)
    }

    fn note(
        &mut self,
        log: &Log,
        item_field: &str,
        known: &[(&Queue, HashSet<&[u8]>)],
        line: &Line,
        at: SystemTime,
    ) {
        let field =
            |name: &str| line.json.as_ref()?.get(name)?.as_str().filter(|text| !text.is_empty());
        let words = line.text.split(|next: char| !next.is_alphanumeric() && !"_.-".contains(next));
        let words = words.chain(field(item_field));
        let ids = words.flat_map(|word| {
            let ids = known.iter().map(move |(queue, ids)| ids.get(queue.id(word.as_ref())));
            ids.flatten()
        });
        let ids: Vec<&&[u8]> = ids.collect();
        let is_release =
            field("outcome").is_some_and(|outcome| log.releases.iter().any(|own| own == outcome));
        let names_nothing = ids.is_empty() && field(item_field).is_none();
        if !is_release && names_nothing && line.text.to_lowercase().contains("heartbeat") {
            self.for_all = self.for_all.max(Some(at));
        }
        let newest = if is_release { &mut self.releases } else { &mut self.by_id };
        for id in ids {
            let seen = newest.entry(id.to_vec()).or_insert(at);
            *seen = at.max(*seen);
        }
    }
}

struct Line {
    text: String,
    json: Option<Value>,
}

impl Line {
    fn new(bytes: &[u8]) -> Self {
        // Without its zero bytes, a line that PowerShell added as UTF-16 reads like the rest.
        let text = String::from_utf8_lossy(bytes).replace('\0', "");
        let text = text.trim_start_matches(['\u{feff}', '\u{fffd}']).trim().to_owned();
        let json = text.starts_with('{').then(|| serde_json::from_str(&text).ok()).flatten();
        Self { text, json }
    }

    fn time(&self) -> Option<SystemTime> {
        match self.json.as_ref().and_then(|json| json.get("ts")) {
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

/// Visits the lines of the last `window`, newest first. A line with no credible time of its own
/// is as new as it can be: as the dated line after it, or as the file.
fn recent_lines(
    path: &Path,
    now: SystemTime,
    window: Duration,
    mut visit: impl FnMut(&Line, SystemTime),
) -> Result<(), String> {
    let (mut file, metadata) = match read::open(path) {
        Fact::Absent => return Ok(()),
        opened => opened.required()?,
    };
    let is_recent = |at: SystemTime| time::age(at, now) < window;
    let mut newest_possible = metadata.modified().unwrap_or(now).min(now);
    let (mut end, mut unfinished) = (metadata.len(), Vec::new());
    while end > 0 {
        if metadata.len() - end >= LONGEST_TAIL {
            return Err(format!("its recent lines take over {} MiB", LONGEST_TAIL / MIB));
        }
        let start = end.saturating_sub(CHUNK);
        let mut chunk = vec![0; (end - start) as usize];
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut chunk));
        read.map_err(|error| error.to_string())?;
        chunk.append(&mut unfinished);
        let mut lines = chunk.split(|byte| matches!(byte, b'\n' | b'\r'));
        if start > 0 {
            unfinished.extend(lines.next().unwrap_or_default().iter().take(LONGEST_LINE));
        }
        let mut any_recent = false;
        for line in lines.rev().filter(|bytes| !bytes.is_empty()).map(Line::new) {
            let dated = line.time().filter(|at| *at <= now + time::CLOCK_TOLERANCE);
            newest_possible = dated.unwrap_or(newest_possible);
            if is_recent(newest_possible) {
                any_recent = true;
                visit(&line, newest_possible);
            }
        }
        if !any_recent && !is_recent(newest_possible) {
            break;
        }
        end = start;
    }
    Ok(())
}
