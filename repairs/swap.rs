//! Replaces a file that workers rewrite whole, under no lock that the layout names.
//!
//! A plain rename could discard what a worker has just written, or is about to write through an open descriptor. So the
//! two files are exchanged while nobody has the old one open, and exchanged back unless that is the one that was read.

use std::path::Path;

use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use crate::base::text;
use crate::observe::{LARGEST_RECORD_FILE, users_of};
use crate::sys::{Existing, FileId, Lease, Scan, is_unsupported};

/// Puts `new` in the place of `file`, if that still holds `old`. `is_idle` says whether no worker can be running,
/// which alone allows a plain rename where the filesystem cannot exchange two files.
pub(super) fn swap_in(
    folder: &RunFolder<'_>,
    new: &Path,
    file: &Path,
    old: &[u8],
    is_idle: &dyn Fn() -> bool,
) -> Result<(), NotApplied> {
    let defer = |why: &str| {
        NotApplied::Deferred(format!(
            "{} {why}; if workers take a lock for it, name that as `lock` in the layout",
            text::of_path(file)
        ))
    };
    let changed = || defer("was changed by a worker meanwhile");
    let id =
        |path: &Path| folder.writer.stat(path).map(|stat| stat.stamp.id).map_err(failure_at(path));
    let has_old_content = |path: &Path| {
        folder
            .system
            .bytes(&folder.run.place_of(path), LARGEST_RECORD_FILE)
            .present()
            .is_some_and(|bytes| bytes == old)
    };
    let exchange = || folder.writer.rename(new, file, Existing::Swap);

    let mut lease = hold_unused(folder, file).ok_or_else(|| defer("is open in another process"))?;
    let old_id: FileId =
        lease.as_ref().map_or_else(|| id(file), |lease| lease.id().map_err(failure_at(file)))?;
    let new_id = id(new)?;
    let is_as_read = match &mut lease {
        Some(lease) => lease.has_content(old).map_err(failure_at(file))? && !lease.is_awaited(),
        None => has_old_content(file),
    };
    if !is_as_read || id(file)? != old_id {
        return Err(changed());
    }
    match exchange() {
        Err(error) if is_unsupported(&error) && is_idle() => {
            return folder.writer.rename(new, file, Existing::Replace).map_err(failure_at(file));
        }
        Err(error) if is_unsupported(&error) => {
            return Err(defer(
                "lies on a filesystem that cannot exchange two files, and workers may be running",
            ));
        }
        exchanged => exchanged.map_err(failure_at(file))?,
    }
    if id(new)? == old_id
        && lease.as_ref().map_or_else(|| has_old_content(new), |lease| !lease.is_awaited())
    {
        return Ok(());
    }
    exchange().map_err(failure_at(file))?;
    // A worker that has replaced our file in that moment wrote last, so its file stays.
    if id(new)? != new_id {
        exchange().map_err(failure_at(file))?;
    }
    Err(changed())
}

/// None if a process has the file open. Where the system gives no lease, its list of open files decides.
fn hold_unused(folder: &RunFolder<'_>, file: &Path) -> Option<Option<Box<dyn Lease>>> {
    match Some(file).filter(|_| !folder.is_on_network).map(|file| folder.writer.lease(file)) {
        Some(Ok(lease)) => lease.map(Some),
        _ => users_of(
            folder.system,
            folder.run,
            &folder.system.processes(Scan::All),
            [file].into_iter(),
        )
        .by
        .is_empty()
        .then_some(None),
    }
}
