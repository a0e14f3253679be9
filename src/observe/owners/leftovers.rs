//! Locks, claimed items and drafts on disk.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::sources::Sources;
use crate::base::{Fact, ReadError};
use crate::layout::{Clock, Content, EntryType, Family, LeftoverRule, Pattern, PidSource};
use crate::model::{Holder, HolderReading, Leftover, QueueState, Run};
use crate::observe::queues::files::with_id;
use crate::observe::walk::matches::{Matches, matching_each};
use crate::observe::walk::tree;
use crate::sys::{FileKind, Stat, Symlink, System, parallel};

/// Marks a lock as taken by a doctor.
pub(crate) const DOCTOR_MARK: &str = "holder.doctor";

/// Finds the leftovers of all `families` in one search.
pub(crate) fn find(
    system: &dyn System,
    run: &Run,
    families: &[Family],
    queue_state: &mut QueueState,
) {
    let rules = families.iter().flat_map(|&family| {
        run.layout().all_rules().filter(move |(rule_family, ..)| *rule_family == family)
    });
    let rules = rules.filter(|(.., rule)| rule.applies(run.swept.is_some()));
    let (rules, patterns): (Vec<_>, Vec<&Pattern>) = rules
        .flat_map(|(family, index, rule)| {
            rule.path.iter().map(move |pattern| ((family, index, rule), pattern))
        })
        .unzip();
    let mut seen = HashSet::new();
    for ((family, index, rule), Matches { mut paths, mut unsearched }) in
        rules.into_iter().zip(candidates(system, run, &patterns))
    {
        let is_nested = |path: &Path| {
            path.ancestors()
                .skip(1)
                .any(|parent| rule.path.iter().any(|pattern| pattern.matches(parent)))
        };
        paths.retain(|path| {
            !(seen.contains(&(family, path.clone())) || (rule.outermost && is_nested(path)))
        });
        let read = |path: PathBuf| (read_one(system, run, family, Some(index), &path), path);
        for (found, path) in parallel::map(paths, read) {
            match found {
                Fact::Present(found) => {
                    seen.insert((family, path));
                    queue_state.leftovers.push(found);
                }
                Fact::Unreadable(cause) => unsearched.push(cause.at(path)),
                Fact::Absent => {}
            }
        }
        queue_state
            .unsearched
            .extend(unsearched.into_iter().map(|unreadable| (family, unreadable)));
    }
}

/// Reuses the entries of a sweep, which has already walked the folders.
fn candidates(system: &dyn System, run: &Run, patterns: &[&Pattern]) -> Vec<Matches> {
    let Some(entries) = run.swept.as_ref().and_then(|swept| swept.entries.as_ref()) else {
        return matching_each(system, run.path(), patterns);
    };
    let matches = |pattern: &&Pattern| Matches {
        paths: entries.iter().filter(|path| pattern.matches(path)).cloned().collect(),
        unsearched: Vec::new(),
    };
    patterns.iter().map(matches).collect()
}

/// Finds items that have a temporary name because a move is unfinished. They count as drafts.
pub(crate) fn find_parked(system: &dyn System, run: &Run, queue_state: &mut QueueState) {
    for (queue, folders) in run.layout().queues.iter().zip(&queue_state.queues) {
        let marked = folders.0.iter().flat_map(|folder| {
            let items = folder.items().ok().into_iter();
            let items = items.flat_map(|items| {
                queue.parked.iter().flat_map(|mark| items.containing(mark.as_bytes()))
            });
            items
                .map(|item| item.name)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(move |name| (folder, name))
        });
        let parked = marked.filter(|(_, name)| queue.unparked(name).is_some());
        for (folder, name) in parked {
            let path: PathBuf = folder.path.join(name);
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

/// Reads a leftover's path again.
pub(crate) fn look_again(system: &dyn System, run: &Run, earlier: &Leftover) -> Fact<Leftover> {
    read_one(system, run, earlier.family, earlier.rule, &earlier.path)
}

/// Returns `Absent` if the path does not exist or the rule does not select it.
fn read_one(
    system: &dyn System,
    run: &Run,
    family: Family,
    index: Option<usize>,
    path: &Path,
) -> Fact<Leftover> {
    let layout = run.layout();
    let full = run.path().join(path);
    let rule = index.map(|index| &layout.rules(family)[index]);
    let read = |stat: Stat| {
        let sources = Sources::new(system, run.path(), path, stat, rule);
        let stamp = stat.stamp;
        if !rule.map_or(Ok(true), |rule| matches_type_and_content(system, rule, &full, &stat))? {
            return Ok(None);
        }
        let doubt = match rule.map(|rule| is_selected(system, rule, &full, &sources)) {
            Some(Ok(false)) | Some(Err(ReadError::Missing)) => return Ok(None),
            selected => selected.and_then(Result::err),
        };
        // A pid file tracked by git is a fixture, or was committed on purpose.
        let is_swept = run.swept.is_some() && family != Family::Claim && rule.is_some();
        let doubt = match is_swept.then(|| system.is_tracked_by_git(&full)) {
            Some(Ok(true)) => return Ok(None),
            Some(Err(index)) => Some(ReadError::Content(format!("git may track it, but {index}"))),
            _ => doubt,
        };
        let queue = path.parent().and_then(|folder| layout.queue_of(folder));
        let parked = queue.and_then(|(index, _)| layout.queues[index].unparked(path.file_name()?));
        let holders = match &parked {
            Some((_, pid)) => {
                let holder = Holder::new(Some(&pid.to_string()), None, &stat, &system.host());
                vec![HolderReading { key: "parked", holder: Ok(holder) }]
            }
            None => rule.map(|rule| holders(rule, &sources)).unwrap_or_default(),
        };
        // Keep an entry whose pid is unreadable, so that it is reported as undecided.
        let has_no_pid = holders
            .iter()
            .all(|reading| reading.holder.as_ref().is_ok_and(|holder| holder.pid.is_none()));
        if has_no_pid && rule.is_some_and(|rule| rule.content == Some(Content::Pid)) {
            return Ok(None);
        }
        let clock = rule.map_or(Clock::Mtime, |rule| rule.clock);
        let deletes = rule.is_some_and(LeftoverRule::deletes);
        let tree = (deletes || clock == Clock::NewestInside)
            .then(|| tree::measure(system, run.path(), path, stat));
        let measured = tree.as_ref().and_then(|tree| tree.as_ref().ok());
        Ok(Some(Leftover {
            family,
            rule: index,
            path: path.to_owned(),
            stamp,
            born: stat.born,
            user: stat.user(),
            dated: date(system, clock, &full, &stat, measured).unwrap_or(stamp.changed),
            holders,
            tree_size: measured.filter(|_| deletes).map(|tree| tree.tree_size),
            doubt: doubt.or(tree.and_then(Result::err)),
            own_name: parked.map(|(name, _)| name),
            is_outside: system.is_linked_outside(run.path(), path.parent().unwrap_or(path)),
            made_by_doctor: family == Family::Lock
                && stamp.kind == FileKind::Folder
                && system.exists(&full.join(DOCTOR_MARK)),
        }))
    };
    match Fact::from(system.stat(&full, Symlink::Keep)).and_then(read).optional() {
        Ok(found) => found.flatten().map_or(Fact::Absent, Fact::Present),
        Err(cause) => Fact::Unreadable(cause),
    }
}

fn matches_type_and_content(
    system: &dyn System,
    rule: &LeftoverRule,
    full: &Path,
    stat: &Stat,
) -> Result<bool, ReadError> {
    Ok(match (rule.entry_type, rule.content, stat.stamp.kind) {
        (Some(EntryType::File), _, kind) if kind != FileKind::File => false,
        (Some(EntryType::Folder), _, kind) if kind != FileKind::Folder => false,
        (_, Some(Content::Empty), FileKind::Folder) => {
            system.entries(full, |_| true).optional()?.is_some_and(|entries| entries.is_empty())
        }
        (_, Some(Content::Empty), _) => stat.size == 0,
        _ => true,
    })
}

/// One false condition excludes the entry, even if another cannot be evaluated.
fn is_selected(
    system: &dyn System,
    rule: &LeftoverRule,
    full: &Path,
    sources: &Sources<'_>,
) -> Result<bool, ReadError> {
    let beside = rule.unless_beside.iter().map(|name| {
        let sibling = with_id(name, full.file_stem().unwrap_or_default().as_encoded_bytes());
        Ok(system.stamp(&full.with_file_name(sibling)).optional()?.is_none())
    });
    let start = rule.with_content.iter().map(|pattern| sources.starts_with(&pattern.0));
    let fields = rule.when.iter().map(|when| Ok(when.holds(Some(sources.fields()?))));
    let content =
        rule.unless_content.iter().map(|pattern| Ok(!sources.content_matches(&pattern.0)?));
    let mut selected = Ok(true);
    for condition in beside.chain(start).chain(fields).chain(content) {
        match condition {
            Ok(false) => return Ok(false),
            holds => selected = selected.and(holds),
        }
    }
    selected
}

fn holders(rule: &LeftoverRule, sources: &Sources<'_>) -> Vec<HolderReading> {
    let read = |source: PidSource<'_>| {
        let holders = match sources.holders(source) {
            Ok(holders) => holders.into_iter().map(Ok).collect(),
            Err(cause) => vec![Err(cause)],
        };
        let key = source.key();
        holders.into_iter().map(move |holder| HolderReading { key, holder })
    };
    rule.pid_sources().flat_map(read).collect()
}

fn date(
    system: &dyn System,
    clock: Clock,
    full: &Path,
    stat: &Stat,
    tree: Option<&tree::Tree>,
) -> Option<SystemTime> {
    match clock {
        Clock::Mtime => Some(stat.stamp.modified),
        Clock::Ctime => Some(stat.stamp.changed),
        // A file that is being written is in use, however long ago it was read.
        Clock::Atime => stat.accessed.map(|read| read.max(stat.stamp.modified)),
        Clock::ParentMtime => {
            Some(system.stat(full.parent()?, Symlink::Follow).ok()?.stamp.modified)
        }
        Clock::NewestInside => tree.map(|tree| tree.newest),
    }
}
