//! Parses the heartbeat file that a watch overwrites in place, in any form that PowerShell writes.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::programs::is_watch;
use crate::base::{ReadError, Unreadable, json, time};
use crate::judge::{PidRecord, PidVerdict, judge_pid};
use crate::model::CurrentPid;
use crate::sys::read::MIB;
use crate::sys::{Process, ProcessTable, Stamp, parse_pid, real};

const INTERVAL_IN_ROUND: Duration = Duration::from_secs(30);

const INTERVAL_BETWEEN_ROUNDS: Duration = Duration::from_secs(300);

/// The id of the instance whose file names no repo.
const NO_REPO: &str = "default";

pub(super) struct HeartbeatFile {
    pub pid: u32,
    /// `running`, `idle` or `error`.
    pub status: String,
    pub round: Option<i64>,
    pub failures: u64,
    pub last_run: Option<SystemTime>,
    pub last_heartbeat: SystemTime,
    /// The file's ctime.
    written: SystemTime,
}

impl HeartbeatFile {
    /// The watch's process.
    /// A fresh heartbeat or a watch's command line overrides a start time that suggests pid reuse.
    pub fn process<'a>(&self, table: &'a ProcessTable, now: SystemTime) -> Option<&'a Process> {
        let is_fresh = time::age(self.last_heartbeat, now) <= self.interval();
        let verdict = self.pid_verdict(table);
        table
            .get(self.pid)
            .filter(|process| verdict == PidVerdict::Same || is_fresh || is_watch(process))
    }

    pub fn pid_verdict(&self, table: &ProcessTable) -> PidVerdict {
        judge_pid(PidRecord::WrittenAt(self.written), CurrentPid::read(real(), table, self.pid))
    }

    pub fn interval(&self) -> Duration {
        if self.status == "running" { INTERVAL_IN_ROUND } else { INTERVAL_BETWEEN_ROUNDS }
    }
}

/// Reads every heartbeat file in the folder, paired with its repo name.
pub(super) fn read_all(folder: &Path) -> Vec<(String, Result<HeartbeatFile, Unreadable>)> {
    let entries = match real().entries(folder, |_| true).optional() {
        Ok(entries) => entries.unwrap_or_default(),
        Err(cause) => return vec![(NO_REPO.to_owned(), Err(cause.at(folder)))],
    };
    let files = entries.iter().filter_map(|entry| {
        let name = entry.name.to_string_lossy();
        let repo = match name.strip_prefix("ralph-heartbeat")?.strip_suffix(".json")? {
            "" => NO_REPO,
            rest => rest.strip_prefix('-')?,
        };
        Some((repo.to_owned(), read_with_retries(&folder.join(entry.name))))
    });
    let mut files: Vec<(String, Result<HeartbeatFile, Unreadable>)> = files.collect();
    // A watch may write both the default file and its repo's file. Keep only the repo's.
    let pid = |beat: &Result<HeartbeatFile, Unreadable>| beat.as_ref().ok().map(|beat| beat.pid);
    let named: Vec<u32> = files
        .iter()
        .filter(|(repo, _)| repo != NO_REPO)
        .filter_map(|(_, beat)| pid(beat))
        .collect();
    files.retain(|(repo, beat)| {
        repo != NO_REPO || pid(beat).is_none_or(|pid| !named.contains(&pid))
    });
    files
}

/// Retries, since a read can race with the watch's write.
fn read_with_retries(path: &Path) -> Result<HeartbeatFile, Unreadable> {
    let attempt = || {
        real()
            .bytes_and_stat(path, MIB)
            .required()
            .and_then(|(bytes, stat)| parse(&bytes, stat.stamp))
    };
    let again = |_| {
        std::thread::sleep(Duration::from_millis(40));
        attempt()
    };
    attempt().or_else(again).or_else(again).map_err(|cause| cause.at(path))
}

fn parse(bytes: &[u8], stamp: Stamp) -> Result<HeartbeatFile, ReadError> {
    let file = json::parse(bytes)?;
    let field = |name: &str| {
        let mut fields = file.as_object().into_iter().flatten();
        fields
            .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())
            .map(|(_, value)| value)
    };
    let word = |name| field(name).map(|value| json::plain_text(value).trim().to_lowercase());
    let number = |name| {
        field(name)
            .and_then(|value| json::integer(value).or_else(|| value.as_str()?.trim().parse().ok()))
    };
    let moment = |name| field(name).and_then(Value::as_str).and_then(time::first_in);
    let status =
        word("status").filter(|status| ["running", "idle", "error"].contains(&status.as_str()));
    Ok(HeartbeatFile {
        pid: number("pid")
            .and_then(|pid| parse_pid(&pid.to_string()))
            .ok_or_else(|| ReadError::content("it has no valid `pid`"))?,
        status: status
            .ok_or_else(|| ReadError::content("its `status` is not running, idle or error"))?,
        round: number("round"),
        failures: number("consecutiveFailures")
            .and_then(|count| count.try_into().ok())
            .unwrap_or(0),
        last_run: moment("lastRun"),
        last_heartbeat: moment("lastHeartbeat").unwrap_or(stamp.modified),
        written: stamp.changed,
    })
}
