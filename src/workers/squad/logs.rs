//! Finds each agent's process logs, and the time of their last line that is not noise.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::base::{ReadError, Unreadable};
use crate::observe::tail;
use crate::sys::{Listing, Process, ProcessTable, real};

const NOISE: &[&str] = &[
    "heartbeat",
    "gateway",
    "start processing",
    "sending http",
    "received http",
    "end processing",
];

const TIME_FIELD: &str = "ts";

/// Only this many of the newest sessions are searched for a log named after a live pid.
const MOST_SESSIONS: usize = 50;

fn is_noise(line: &str) -> bool {
    let line = line.to_lowercase();
    line.is_empty() || NOISE.iter().any(|words| line.contains(words))
}

#[derive(Clone, Copy)]
pub(super) struct LogActivity {
    /// The time of the last line that is not noise, or of the first line if all are noise.
    pub quiet_since: SystemTime,
    pub last_line: SystemTime,
}

struct Session {
    files: Vec<PathBuf>,
    /// The watch whose process tree contains a pid from one of the file names.
    watch: Option<u32>,
}

pub(super) struct Logs {
    home: PathBuf,
    /// Newest first.
    sessions: Vec<Session>,
    watches: usize,
    /// A folder that may hold more logs.
    pub unlisted: Option<Unreadable>,
}

fn entries_matching(folder: &Path, start: &str, end: &str) -> Result<Vec<PathBuf>, Unreadable> {
    let entries = real().entries(folder, |name| {
        name.to_str().is_some_and(|name| name.starts_with(start) && name.ends_with(end))
    });
    let entries = entries.optional().map_err(|cause| cause.at(folder))?;
    Ok(entries.iter().flat_map(Listing::iter).map(|entry| folder.join(entry.name)).collect())
}

impl Logs {
    pub fn find(home: &Path, table: &ProcessTable, watches: &[&Process]) -> Self {
        let mut unlisted = None;
        let mut list = |folder: &Path, start, end| {
            entries_matching(folder, start, end).unwrap_or_else(|problem| {
                unlisted =
                    unlisted.take().or(Some(problem).filter(|problem| !problem.is_below_a_file()));
                Vec::new()
            })
        };
        let mut folders = if watches.is_empty() {
            Vec::new()
        } else {
            list(&home.join(".agency/logs"), "session_", "")
        };
        folders.sort_by_cached_key(|folder| {
            (real().stamp(folder).present().map(|stamp| stamp.modified), folder.clone())
        });
        let session = |folder: &PathBuf| {
            let files = list(folder, "process-", ".log");
            let pids: Vec<u32> = files
                .iter()
                .filter_map(|file| file.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok())
                .collect();
            let has_logged_pid = |watch: &&&Process| {
                table.descendants(watch.pid).iter().any(|child| pids.contains(&child.pid))
            };
            Session { watch: watches.iter().find(has_logged_pid).map(|watch| watch.pid), files }
        };
        let sessions = folders.iter().rev().take(MOST_SESSIONS).map(session).collect();
        Self { home: home.to_owned(), sessions, watches: watches.len(), unlisted }
    }

    /// The activity in the session named after one of the watch's pids, or else in the newest
    /// session. With several watches, a live agent may write to any of the newest sessions, so the
    /// most active one counts.
    pub fn of(
        &self,
        watch: &Process,
        agent_is_gone: bool,
        window: Duration,
        now: SystemTime,
    ) -> Result<Option<LogActivity>, Unreadable> {
        let sessions_of =
            |owner: Option<u32>| self.sessions.iter().filter(move |session| session.watch == owner);
        let sessions: Vec<&Session> = match sessions_of(Some(watch.pid)).next() {
            Some(session) => vec![session],
            None => sessions_of(None).take(if agent_is_gone { 1 } else { self.watches }).collect(),
        };
        let mut newest: Option<LogActivity> = None;
        for file in sessions.iter().flat_map(|session| &session.files) {
            let activity = read_activity(file, window, now).map_err(|cause| cause.at(file))?;
            newest = [newest, activity].into_iter().flatten().reduce(|one, other| LogActivity {
                quiet_since: one.quiet_since.max(other.quiet_since),
                last_line: one.last_line.max(other.last_line),
            });
        }
        Ok(newest)
    }

    /// The time of the last timestamped line in the watch's own log that is not noise.
    pub fn last_watch_line(
        &self,
        repo: &str,
        now: SystemTime,
    ) -> Result<Option<SystemTime>, Unreadable> {
        let path = self.home.join(".squad").join(format!("ralph-watch-{repo}.log"));
        let mut found = None;
        let read = tail::backwards(real(), &path, TIME_FIELD, now, Duration::ZERO, |line, at| {
            found = (line.time(TIME_FIELD).is_some() && !is_noise(&line.text)).then_some(at);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        read.map(|_| found).map_err(|cause| cause.at(path))
    }
}

fn read_activity(
    file: &Path,
    window: Duration,
    now: SystemTime,
) -> Result<Option<LogActivity>, ReadError> {
    let mut activity: Option<LogActivity> = None;
    tail::backwards(real(), file, TIME_FIELD, now, window, |line, at| {
        activity = Some(LogActivity {
            quiet_since: at,
            last_line: activity.map_or(at, |later| later.last_line),
        });
        if is_noise(&line.text) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(activity)
}
