//! A keeper's lock, record and events in `.health/keeper/`.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::base::{Error, Fact};
use crate::judge::{PidRecord, PidVerdict, judge_pid};
use crate::model::{CurrentPid, Event, ProcessId, Run};
use crate::observe::{
    KEEPER_EVENT_FILES, KEEPER_LOCK_FILE, KeeperEvent, KeeperRecord, Store, Stored,
};
use crate::sys::read::MIB;
use crate::sys::{
    Access, Durability, Existing, FileLock, LockAttempt, Scan, Writer, interrupt, real,
    wait_for_lock,
};

const RECORD_ID: &str = "keeper";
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
}

pub(crate) struct KeeperFiles {
    store: Store,
    writer: Box<dyn Writer>,
    lock: Option<Box<dyn FileLock>>,
}

impl KeeperFiles {
    /// Takes the keeper lock. `Error::Refused` means that the run already has a keeper.
    pub fn take(run: &Run) -> Result<Self, Error> {
        let store = Store::in_run(real(), run.path());
        let failed = |error| Error::Refused(format!("{KEEPER_LOCK_FILE}: {error}"));
        let writer = real().writer(run.path(), None).map_err(failed)?;
        crate::repairs::ensure_doctor_folder(&*writer, KeeperRecord::FOLDER).map_err(failed)?;
        let lock = writer.open_lock(Some(KEEPER_LOCK_FILE.as_ref())).map_err(failed)?;
        let attempt = wait_for_lock(&*lock, LOCK_WAIT_TIMEOUT, interrupt::sleep)?;
        let other = store.get::<KeeperRecord>(real(), RECORD_ID);
        let may_live = |other: &KeeperRecord| {
            let record = other.process.map_or(PidRecord::WrittenAt(real().now()), PidRecord::Start);
            let table = real().processes(Scan::One(other.pid));
            let verdict = judge_pid(record, CurrentPid::read(real(), &table, other.pid));
            other.host != real().host().name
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
        Ok(Self { store, writer, lock: Some(lock) })
    }
}

impl KeeperStore for KeeperFiles {
    fn begin(&self, log_offset: u64) -> Result<Option<KeeperRecord>, Error> {
        let mut killed = None;
        let host = real().host();
        self.store.change(RECORD_ID, |old: Fact<KeeperRecord>| {
            killed = old.required().ok();
            let log_offset =
                killed.as_ref().map_or(log_offset, |killed| killed.log_offset.min(log_offset));
            Ok(Some(KeeperRecord {
                pid: host.doctor_pid,
                process: Some(ProcessId::of(host.doctor_pid)),
                host: host.name,
                log_offset,
            }))
        })?;
        Ok(killed)
    }

    fn end(&mut self) -> Result<(), Error> {
        let _lock = self.lock.take();
        self.store.change::<KeeperRecord>(RECORD_ID, |_| Ok(None))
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
