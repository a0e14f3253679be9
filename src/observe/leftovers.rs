//! Locks, claimed items and drafts on disk.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::matching;
use crate::base::{Fact, text};
use crate::layout::{Clock, Content, EntryType, Family, LeftoverRule};
use crate::model::{Holder, Leftover, QueueState, Run};
use crate::sys::{FileKind, Stat, Symlink, System};

/// The file by which a lock shows that a doctor took it.
pub(crate) const DOCTOR_MARK: &str = "holder.doctor";

const LARGEST_PID_FILE: u64 = 4 << 10;

pub(super) fn find(system: &dyn System, run: &Run, family: Family, queue_state: &mut QueueState) {
    let mut seen = HashSet::new();
    for (index, rule) in run.layout().rules(family).iter().enumerate() {
        for pattern in rule.path.iter() {
            let matches = matching(system, run.path(), pattern);
            let mut unsearched = matches.unsearched;
            for path in matches.paths {
                let found = read_one(system, run, family, Some(index), &path);
                let fitting = found
                    .present()
                    .map(|found| Fact::from(fits(system, rule, &run.path().join(&path), found)));
                match (found, fitting) {
                    (Fact::Present(found), Some(Fact::Present(true)))
                        if seen.insert(path.clone()) =>
                    {
                        queue_state.leftovers.push(found)
                    }
                    (Fact::Unreadable(cause), _) | (_, Some(Fact::Unreadable(cause))) => {
                        unsearched.push(cause.at(path))
                    }
                    _ => {}
                }
            }
            let unsearched = unsearched.into_iter();
            queue_state.unsearched.extend(unsearched.map(|place| (family, place)));
        }
    }
}

/// An entry whose pid cannot be read fits, so that it is reported as undecided.
fn fits(
    system: &dyn System,
    rule: &LeftoverRule,
    full: &Path,
    found: &Leftover,
) -> io::Result<bool> {
    let has_type = match rule.entry_type {
        None => true,
        Some(EntryType::File) => found.stamp.kind == FileKind::File,
        Some(EntryType::Folder) => found.stamp.kind == FileKind::Folder,
    };
    Ok(has_type
        && match (rule.content, found.stamp.kind) {
            (None, _) => true,
            (Some(Content::Empty), FileKind::Folder) => system.list(full, &|_| true)?.is_empty(),
            (Some(Content::Empty), _) => system.stat(full, Symlink::Keep)?.size == 0,
            (Some(Content::Pid), _) => found
                .holder
                .present()
                .map_or(!found.holder.is_absent(), |holder| holder.pid.is_some()),
        })
}

/// An item that a move has parked under another name is a draft of that move.
pub(super) fn find_parked(system: &dyn System, run: &Run, queue_state: &mut QueueState) {
    for (queue, folders) in run.layout().queues.iter().zip(&queue_state.queues) {
        let parked = folders.items().filter(|(_, item)| queue.unparked(&item.name).is_some());
        for (folder, item) in parked {
            let path: PathBuf = folder.path.join(&item.name);
            match read_one(system, run, Family::Draft, None, &path) {
                Fact::Present(found) => queue_state.leftovers.push(found),
                Fact::Absent => {}
                Fact::Unreadable(cause) => {
                    queue_state.unsearched.push((Family::Draft, cause.at(path)))
                }
            }
        }
    }
}

/// What is now at the place of a leftover.
pub(crate) fn look_again(system: &dyn System, run: &Run, earlier: &Leftover) -> Fact<Leftover> {
    read_one(system, run, earlier.family, earlier.rule, &earlier.path)
}

fn read_one(
    system: &dyn System,
    run: &Run,
    family: Family,
    index: Option<usize>,
    path: &Path,
) -> Fact<Leftover> {
    let (layout, full) = (run.layout(), run.path().join(path));
    let rule = index.map(|index| &layout.rules(family)[index]);
    Fact::from(system.stat(&full, Symlink::Keep)).map(|stat| {
        let stamp = stat.stamp;
        let dated = match rule.map_or(Clock::Mtime, |rule| rule.clock) {
            Clock::Mtime => Some(stamp.modified),
            Clock::Ctime => Some(stamp.changed),
            // A file that is being written is in use, however long ago it was read.
            Clock::Atime => stat.accessed.map(|read| read.max(stamp.modified)),
            Clock::ParentMtime => full
                .parent()
                .and_then(|up| Some(system.stat(up, Symlink::Follow).ok()?.stamp.modified)),
        };
        let queue = path.parent().and_then(|folder| layout.queue_of(folder));
        let parked = queue.and_then(|(index, _)| layout.queues[index].unparked(path.file_name()?));
        let holder = match (&parked, rule) {
            (Some((_, pid)), _) => {
                Fact::Present(Holder::new(Some(&pid.to_string()), None, &stat, &system.host()))
            }
            (None, Some(rule)) => named_holder(system, rule, &full, &stat),
            (None, None) => Fact::Absent,
        };
        let is_lock_folder = family == Family::Lock && stamp.kind == FileKind::Folder;
        Leftover {
            family,
            rule: index,
            path: path.to_owned(),
            stamp,
            user: stat.user(),
            dated: dated.unwrap_or(stamp.changed),
            holder,
            own_name: parked.map(|(name, _)| name),
            is_outside: system.is_linked_outside(run.path(), path.parent().unwrap_or(path)),
            made_by_doctor: is_lock_folder && system.exists(&full.join(DOCTOR_MARK)),
        }
    })
}

fn named_holder(
    system: &dyn System,
    rule: &LeftoverRule,
    path: &Path,
    stat: &Stat,
) -> Fact<Holder> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match (
        &rule.owner.pid_file,
        rule.owner.pid_in_name.as_ref().and_then(|pattern| pattern.0.captures(&name)),
    ) {
        (Some(file), _) if stat.stamp.kind == FileKind::Folder => {
            pid_file(system, &path.join(file.path()))
        }
        (_, Some(groups)) => {
            let group = |name| groups.name(name).map(|found| found.as_str());
            Fact::Present(Holder::new(group("pid"), group("host"), stat, &system.host()))
        }
        _ if rule.content == Some(Content::Pid) => pid_file(system, path),
        _ => Fact::Absent,
    }
}

fn pid_file(system: &dyn System, path: &Path) -> Fact<Holder> {
    // A FIFO or a heap of bytes names no holder, where a file that we may not read might.
    let names_nobody = system
        .stat(path, Symlink::Follow)
        .is_ok_and(|file| file.stamp.kind != FileKind::File || file.size > LARGEST_PID_FILE);
    if names_nobody {
        return Fact::Absent;
    }
    system.bytes_and_stat(path, LARGEST_PID_FILE).map(|(bytes, stat)| {
        let text = text::decode(&bytes);
        let mut lines = text.trim().lines();
        Holder::new(lines.next(), lines.next(), &stat, &system.host())
    })
}
