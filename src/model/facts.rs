//! The raw facts from one look at a run, before they are judged.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{
    DamagedFile, Environment, FileFacts, KeeperFacts, PassedGate, PidFacts, QueueState, RecentLog,
    Releases, Results, RunProcesses, SkipMinimumAge, WorkerRecord,
};
use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::Family;
use crate::sys::{Host, KernelLock};

pub(crate) struct Facts {
    pub queue_state: QueueState,
    /// Whether the state and the queues were the same before and after the process scan.
    pub is_stable: bool,
    /// Whether this look needed the process table. If not, `processes` is empty.
    pub has_scanned: bool,
    pub processes: RunProcesses,
    pub owners: OwnerFacts,
    pub changes: ChangeFacts,
    pub results: Option<Results>,
    pub releases: Result<Releases, Unreadable>,
    /// When the last item was finished, from the mtime of the done folder.
    pub last_done: Option<SystemTime>,
    pub keeper: KeeperFacts,
    /// For each queue, how many items its manifest says were made.
    pub manifests: Vec<Fact<ManifestFacts>>,
    pub files: FileFacts,
    pub gates: Vec<PassedGate>,
    /// What is wrong with the state file's fields.
    pub state_faults: Vec<String>,
    pub damaged_queue_files: Vec<DamagedFile>,
    /// The newest valid checkpoint; looked for only if the state file is damaged.
    pub checkpoint: Option<PathBuf>,
    pub environment: Arc<Environment>,
}

/// The evidence about who owns a lock, a claimed item or a draft.
#[derive(Clone)]
pub(crate) struct OwnerFacts {
    pub now: SystemTime,
    pub host: Host,
    /// The pids that have each claimed item or draft on their command line.
    pub naming: HashMap<PathBuf, Vec<u32>>,
    pub open_files: OpenFiles,
    /// The mtime of each folder that holds a claimed item.
    pub folders_modified: HashMap<PathBuf, SystemTime>,
    /// The type of each shared filesystem that holds an entry, by its device.
    pub shared_devices: HashMap<u64, String>,
    /// The entries that a keeper has seen one of its own workers hold.
    pub held_by_own_workers: HashSet<PathBuf>,
    /// The kernel lock on each entry whose rule expects one. Unlocked entries are left out.
    pub kernel_locks: HashMap<PathBuf, Result<KernelLock, ReadError>>,
    /// For each rule with `works_with`, keyed by family and index: a matching file that is in use, or one that cannot be checked.
    pub files_in_use: HashMap<(Family, usize), Result<FileInUse, Unreadable>>,
    pub log: Result<RecentLog, Unreadable>,
    /// The records in the run's store, by id.
    pub records: Vec<(String, Result<WorkerRecord, Unreadable>)>,
    /// The processes behind the pids that leftovers and worker records name.
    pub pids: PidFacts,
    /// Whether a doctor other than this one is repairing the run.
    pub other_doctor: bool,
    pub skip_minimum_age: SkipMinimumAge,
}

#[derive(Debug, Clone)]
pub(crate) struct FileInUse {
    pub path: PathBuf,
    /// None for a lock whose holder the system does not name.
    pub pid: Option<u32>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct OpenFiles {
    /// The pids that have each entry open, or a file inside it.
    pub by: HashMap<PathBuf, Vec<u32>>,
    /// For each entry, one pid that has it open for writing.
    pub writers: HashMap<PathBuf, u32>,
    /// Whether the open files of at least one process could be listed.
    pub some_are_shown: bool,
    /// Whether the open files of at least one process could not be listed.
    pub some_are_hidden: bool,
}

impl OwnerFacts {
    /// Facts with no evidence of any owner.
    pub fn none(now: SystemTime) -> Self {
        Self {
            now,
            host: Host::default(),
            naming: HashMap::new(),
            open_files: OpenFiles::default(),
            folders_modified: HashMap::new(),
            shared_devices: HashMap::new(),
            held_by_own_workers: HashSet::new(),
            kernel_locks: HashMap::new(),
            files_in_use: HashMap::new(),
            log: Ok(RecentLog::default()),
            records: Vec::new(),
            pids: PidFacts::default(),
            other_doctor: false,
            skip_minimum_age: SkipMinimumAge::Never,
        }
    }
}

/// The evidence about whether a hidden worker is in the middle of a move.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ChangeFacts {
    /// The monotonic time of the look.
    pub monotonic: Duration,
    /// How long ago the state file or a queue folder last changed, by ctime.
    pub unchanged_for: Option<Duration>,
    /// How many items the log shows as done so recently that their agents may not have updated the
    /// counters yet.
    pub recently_done: usize,
}

/// What a queue's manifest says.
pub(crate) struct ManifestFacts {
    pub count: usize,
    /// The ids of lost items that the operator has given up, with spaces between them.
    pub written_off: String,
}

impl ManifestFacts {
    pub const WRITTEN_OFF_FIELD: &str = "written_off";
}
