//! A keeper's lock, record and events in `.health/keeper/`.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::base::{Error, Fact};
use crate::judge::{PidRecord, PidVerdict, judge_pid};
use crate::model::{CurrentPid, Event, KeeperStatus, ProcessId, Run};
use crate::observe::{
    KEEPER_EVENT_FILES, KEEPER_LOCK_FILE, KEEPER_RECORD_ID, KeeperEvent, KeeperRecord,
    PRIVATE_STATUS_ID, PrivateStatus, STATUS_ID, Store, Stored,
};
use crate::sys::read::MIB;
use crate::sys::{
    Access, Durability, Existing, FileLock, FolderHandle, LockAttempt, Removal, Scan, Stat, Writer,
    interrupt, real, wait_for_lock,
};

/// `health stop` creates it. Unlike a signal, it reaches a keeper on another host, and no other process.
const STOP_FILE: &str = ".health/keeper/stop";
/// A doctor briefly takes the lock to test whether it is free.
const LOCK_WAIT_TIMEOUT: Duration = Duration::from_millis(500);
const LARGEST_EVENT_FILE: u64 = MIB;

/// Records a keeper's activity for `health log` and for the next keeper.
pub(crate) trait KeeperStore {
    /// Returns the previous keeper's record if that keeper was killed.
    /// Its `log_offset` is then kept.
    fn begin(&self, log_offset: u64) -> Result<Option<KeeperRecord>, Error>;

    fn end(&mut self) -> Result<(), Error>;

    fn append(&self, event: &Event) -> io::Result<()>;

    fn save_status(&self, status: &KeeperStatus) -> Result<(), Error>;

    /// Keeps a copy of a sound file, for `restore`.
    fn save_copy(&self, copy: &Path, bytes: &[u8], like: Stat) -> io::Result<()>;

    fn is_asked_to_stop(&self) -> bool;
}

pub(crate) struct KeeperFiles {
    store: Store,
    writer: FolderHandle,
    lock: Option<Box<dyn FileLock>>,
}

impl KeeperFiles {
    /// Takes the keeper lock. `Error::Refused` means that the run already has a keeper.
    pub fn take(run: &Run) -> Result<Self, Error> {
        let store = Store::in_run(real(), run.path());
        let failed = |error| Error::Refused(format!("{KEEPER_LOCK_FILE}: {error}"));
        let writer = FolderHandle::open(run.path(), None).map_err(failed)?;
        crate::repairs::ensure_doctor_folder(&writer, KeeperRecord::FOLDER).map_err(failed)?;
        let lock = writer.open_lock(Some(KEEPER_LOCK_FILE.as_ref())).map_err(failed)?;
        let attempt = wait_for_lock(&*lock, LOCK_WAIT_TIMEOUT, interrupt::sleep)?;
        let other = store.get::<KeeperRecord>(real(), KEEPER_RECORD_ID);
        let may_live = |other: &KeeperRecord| {
            let record = other.process.map_or(PidRecord::WrittenAt(real().now()), PidRecord::Start);
            let table = real().processes(Scan::One(other.pid));
            let verdict = judge_pid(record, CurrentPid::read(real(), &table, other.pid));
            !real().host().is(&other.host, other.machine_id.as_deref())
                || !matches!(verdict, PidVerdict::Ended | PidVerdict::Reused)
        };
        // On a filesystem without locks, only the record can reveal another keeper.
        if attempt == LockAttempt::Busy
            || (attempt == LockAttempt::Unsupported && other.present().is_some_and(may_live))
        {
            let who = other
                .present()
                .map_or_else(String::new, |other| format!(": pid {} on {}", other.pid, other.host));
            return Err(Error::Refused(format!("the run has a keeper already{who}")));
        }
        let _ = writer.remove(STOP_FILE.as_ref(), Removal::File);
        Ok(Self { store, writer, lock: Some(lock) })
    }
}

pub(crate) fn ask_keeper_to_stop(run: &Run) -> Result<(), Error> {
    let asked = FolderHandle::open(run.path(), None).and_then(|folder| {
        folder.append_lines(STOP_FILE.as_ref(), b"", Access::Shared, Durability::Cached)
    });
    asked.map_err(|error| Error::Refused(format!("{STOP_FILE}: {error}")))
}

impl KeeperStore for KeeperFiles {
    fn save_status(&self, status: &KeeperStatus) -> Result<(), Error> {
        self.store
            .change(PRIVATE_STATUS_ID, |_| Ok(Some(PrivateStatus { status: status.clone() })))?;
        let mut shared = status.clone();
        shared.report.message = None;
        shared.failures.clear();
        self.store.change(STATUS_ID, |_| Ok(Some(shared)))
    }

    fn save_copy(&self, copy: &Path, bytes: &[u8], like: Stat) -> io::Result<()> {
        let save = |access| self.writer.replace_file(copy, bytes, access);
        // Only root can give a file to another user.
        save(Access::Like(like)).or_else(|_| save(Access::Private))
    }

    fn is_asked_to_stop(&self) -> bool {
        self.writer.stat(STOP_FILE.as_ref()).is_ok()
    }

    fn begin(&self, log_offset: u64) -> Result<Option<KeeperRecord>, Error> {
        let mut killed = None;
        let host = real().host();
        self.store.change(KEEPER_RECORD_ID, |old: Fact<KeeperRecord>| {
            killed = old.required().ok();
            let log_offset =
                killed.as_ref().map_or(log_offset, |killed| killed.log_offset.min(log_offset));
            Ok(Some(KeeperRecord {
                pid: host.doctor_pid,
                process: Some(ProcessId::of(host.doctor_pid)),
                host: host.name,
                machine_id: host.machine_id,
                log_offset,
            }))
        })?;
        Ok(killed)
    }

    fn end(&mut self) -> Result<(), Error> {
        let _lock = self.lock.take();
        self.store.change::<KeeperRecord>(KEEPER_RECORD_ID, |_| Ok(None))
    }

    fn append(&self, event: &Event) -> io::Result<()> {
        let [older, file] = KEEPER_EVENT_FILES.map(Path::new);
        if self.writer.stat(file).is_ok_and(|stat| stat.size > LARGEST_EVENT_FILE) {
            self.writer.rename(file, older, Existing::Replace)?;
        }
        let line = serde_json::to_string(&KeeperEvent::of(event.clone()))? + "\n";
        // Events quote the workers' output, so they must be just as private.
        let append =
            || self.writer.append_lines(file, line.as_bytes(), Access::Private, Durability::Cached);
        append().or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                self.writer.rename(file, older, Existing::Replace).and_then(|()| append())
            }
            _ => Err(error),
        })
    }
}
