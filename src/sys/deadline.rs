//! Timeouts for filesystem calls on mounts that may hang.
//!
//! Such a call runs on a helper thread, which is abandoned on timeout.
//! While it hangs, further calls below the same folder fail immediately.

use std::cell::RefCell;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::mounts;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// The timeout on a mount where another call already hangs.
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);

/// A hang is remembered at least this long, so that it still explains its timeout error if the call
/// returns late.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);

/// The pause after each attempt that fails with ESTALE.
const STALE_PAUSES_MS: [u64; 12] = [0, 0, 0, 0, 10, 20, 50, 100, 200, 400, 800, 0];

struct Hang {
    folder: PathBuf,
    mount: Option<PathBuf>,
    /// Lives until the call returns.
    call: Weak<()>,
    given_up_at: Instant,
}

static HANGS: Mutex<Vec<Hang>> = Mutex::new(Vec::new());

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static HELPER: RefCell<Option<Sender<Job>>> = const { RefCell::new(None) };
}

fn hangs() -> MutexGuard<'static, Vec<Hang>> {
    let mut hangs = HANGS.lock().unwrap_or_else(PoisonError::into_inner);
    hangs
        .retain(|hang| hang.call.strong_count() > 0 || hang.given_up_at.elapsed() < REMEMBERED_FOR);
    hangs
}

/// Whether a call hangs on the folder, an ancestor or a descendant.
pub(super) fn hangs_near(folder: &Path) -> bool {
    hangs().iter().any(|hang| hang.folder.starts_with(folder) || folder.starts_with(&hang.folder))
}

/// How a call resolves its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// The call does not follow a symlink.
    Entry,
    /// The call follows symlinks, which may lead to any mount.
    File,
    Folder,
}

/// Whether the call needs a timeout. False if no mount can hang.
pub(super) fn may_hang(path: &Path, reach: Reach) -> bool {
    let mounts = mounts::current();
    let mut risky = mounts.iter().filter(|mount| mount.may_hang);
    match reach {
        Reach::Entry => risky.any(|mount| path.starts_with(&mount.point)),
        Reach::File | Reach::Folder => risky.next().is_some() || mounts.iter().next().is_none(),
    }
}

/// Whether looking up `path`, which need not exist, returns within a second.
pub fn answers_at_once(path: &Path) -> bool {
    !with_timeout(SHORT_TIMEOUT, path, Reach::Folder, |path| fs::metadata(path))
        .is_err_and(|error| error.kind() == ErrorKind::TimedOut)
}

pub(super) fn guarded<T: Send + 'static>(
    path: &Path,
    reach: Reach,
    call: impl Fn(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    with_timeout(ANSWER_TIMEOUT, path, reach, move |path| retry_while_stale(path, reach, &call))
}

/// Opens the parent folder. Until then, an NFS client's cache may resolve the name to a file that
/// another client has replaced.
pub(super) fn refresh_name(path: &Path) {
    drop(path.parent().map(fs::read_dir));
}

/// Retries on ESTALE. On NFS a replaced file vanishes even for processes that have it open, but its
/// path leads to the new file.
///
/// A handle that stays stale says nothing about the file, so its folder is marked unresponsive.
fn retry_while_stale<T>(
    path: &Path,
    reach: Reach,
    call: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let parent = path.parent().unwrap_or(path);
    for pause in STALE_PAUSES_MS {
        match call(path) {
            Err(error) if error.kind() == ErrorKind::StaleNetworkFileHandle => {}
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(pause));
        // A client with a delegation for the old file trusts its cached name until it lists the
        // folder.
        drop(fs::read_dir(parent).map(Iterator::count));
    }
    let folder = std::path::absolute(if reach == Reach::Folder { path } else { parent })?;
    hangs().push(Hang { folder, mount: None, call: Weak::new(), given_up_at: Instant::now() });
    Err(io::Error::new(ErrorKind::TimedOut, "it does not answer: its NFS handle stays stale"))
}

fn with_timeout<T: Send + 'static>(
    timeout: Duration,
    path: &Path,
    reach: Reach,
    call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if !may_hang(path, reach) {
        return call(path);
    }
    let path = std::path::absolute(path)?;
    let mounts = mounts::current();
    let mount =
        mounts.holding(&path).filter(|mount| mount.may_hang).map(|mount| mount.point.clone());
    let no_answer = || io::Error::new(ErrorKind::TimedOut, "it does not answer: a mount may hang");
    let timeout = match &*hangs() {
        known if known.iter().any(|hang| path.starts_with(&hang.folder)) => return Err(no_answer()),
        known if mount.is_some() && known.iter().any(|hang| hang.mount == mount) => SHORT_TIMEOUT,
        _ => timeout,
    };
    let parent = path.parent().filter(|parent| {
        reach != Reach::Folder && mount.as_ref().is_some_and(|mount| parent.starts_with(mount))
    });
    let folder = parent.unwrap_or(&path).to_owned();
    let running = Arc::new(());
    let (answer, answered) = mpsc::channel();
    let hang = Arc::downgrade(&running);
    send(Box::new(move || drop((answer.send(call(&path)), running))))?;
    // Wait in slices, so that time spent suspended does not count towards the timeout.
    for _ in 0..20 {
        match answered.recv_timeout(timeout / 20) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the thread that read it has ended"));
            }
        }
    }
    HELPER.take();
    hangs().push(Hang { folder, mount, call: hang, given_up_at: Instant::now() });
    Err(no_answer())
}

fn send(job: Job) -> io::Result<()> {
    let helper = match HELPER.take() {
        Some(helper) => helper,
        None => {
            let (helper, jobs) = mpsc::channel::<Job>();
            std::thread::Builder::new().spawn(move || jobs.into_iter().for_each(|job| job()))?;
            helper
        }
    };
    helper.send(job).map_err(|error| io::Error::other(error.to_string()))?;
    HELPER.set(Some(helper));
    Ok(())
}

#[test]
fn a_stale_handle_is_tried_again_and_one_that_lasts_is_no_answer() {
    for (failures, expected) in [(3, Ok(())), (1000, Err(ErrorKind::TimedOut))] {
        let run = tempfile::tempdir().unwrap();
        let left = std::sync::atomic::AtomicI32::new(failures);
        let call = move |_: &Path| match left.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) {
            1.. => Err(ErrorKind::StaleNetworkFileHandle.into()),
            _ => Ok(()),
        };
        let result = guarded(&run.path().join("state.json"), Reach::File, call);
        assert_eq!(result.map_err(|error| error.kind()), expected);
        assert_eq!(hangs_near(run.path()), expected.is_err());
    }
}
