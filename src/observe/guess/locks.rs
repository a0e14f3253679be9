//! Recognises locks and pid files, both those that exist now and those that a script takes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::lock_shapes::{Shape, shape};
use super::mkdir_calls::MkdirCall;
use super::pid_writes::{PidPlace, pid_place};
use super::script::Script;
use super::sketch::{Sketch, named};
use super::survey::{Survey, inside, is_plain};
use super::{lock_rules, suffixes, words, write_locks};
use crate::base::text;
use crate::layout::{Pattern, Stage};
use crate::observe::discovery::lock_names::is_lock_name;
use crate::sys::FileKind;

/// Their servers know by them that they have crashed.
pub(super) const SERVERS_OWN: [&str; 3] = ["mongod.lock", "postmaster.pid", ".s.PGSQL."];

/// Such a file may lie in a mkdir lock.
pub(super) const HOLDER_FILES: [&str; 4] = ["pid", "pid.txt", "owner.pid", "holder.pid"];

const MOST_RULES: usize = 12;
const MOST_READ_IN_A_FOLDER: usize = 20;

/// A file such as `.busy` or `RUNNING`, or a folder such as `.rendering`, which a script names or which holds a pid.
fn is_busy_mark(survey: &Survey<'_>, folder: &Path, name: &str, kind: FileKind) -> bool {
    let says_busy = words::means(name, Stage::InProgress)
        || (name.starts_with('.') && words::is_an_activity(name));
    let is_removed = |script: &Script| match kind {
        // An empty folder may be a stage.
        FileKind::Folder => {
            name.starts_with('.') && script.removes_folders() && !script.moves_files()
        }
        _ => script.removes_files(),
    };
    let has_pid = || {
        shape(survey, &folder.join(name), kind)
            .is_some_and(|shape| !matches!(shape, Shape::OtherFile | Shape::Folder(None)))
    };
    !name.trim_start_matches('.').contains('.')
        && says_busy
        && (survey.scripts.code().any(|script| script.quotes(name) && is_removed(script))
            || has_pid())
}

/// Whether a script takes the folder as a mkdir lock, whatever it is named.
fn is_taken_by_a_script(survey: &Survey<'_>, name: &str) -> bool {
    survey.scripts.code().flat_map(Script::lock_folders).any(|lock| covers(lock, name))
}

/// `pattern` is a name, or `*` and the end of one.
pub(super) fn covers(pattern: &str, name: &str) -> bool {
    pattern == name || pattern.strip_prefix('*').is_some_and(|end| name.ends_with(end))
}

/// Whether the entries of the folder are locks, whatever they are named.
pub(super) fn holds_locks(survey: &Survey<'_>, folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_used_for_claims = || {
        survey.scripts.keep_locks_in(&name)
            || (words::has_any(&name, "current claimed active busy taken locked running")
                && survey
                    .scripts
                    .code()
                    .any(|script| script.creates_exclusively_in(&name) && !script.moves_files()))
    };
    // A setting such as `LOCK_DIR` may also name a folder in which locks lie among other things.
    let has_nothing_else = || {
        let may_be_a_claim = |file: &str| {
            let extension = file.rsplit_once('.').map(|(_, extension)| extension);
            extension
                .is_none_or(|extension| ["txt", "claim", "owner", "lease"].contains(&extension))
                && !survey.scripts.mention(file)
        };
        !survey.scripts.mention(".lock")
            && survey.names(folder, FileKind::Folder).next().is_none()
            && survey.names(folder, FileKind::File).all(may_be_a_claim)
    };
    matches!(&*words::parts(&name).concat(), "locks" | "claims" | "leases")
        || (!name.is_empty() && !is_lock_name(&name) && has_nothing_else() && is_used_for_claims())
}

/// As in `locks/7.done`.
fn marks_an_end(name: &str) -> bool {
    name.split('.')
        .skip(1)
        .any(|part| words::means(part, Stage::Done) || words::means(part, Stage::Failed))
}

/// The pattern for a folder and its siblings, if each job has one.
fn with_siblings(survey: &Survey<'_>, sketch: &Sketch, folder: &Path) -> PathBuf {
    let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_named = words::meaning(&own_name).is_some()
        || words::has_any(&own_name, "locks claims leases")
        || survey.scripts.mention(&own_name);
    let parent = folder.parent().filter(|parent| {
        sketch.item_folders.contains(*parent)
            || (!parent.as_os_str().is_empty()
                && !is_named
                && survey.names(parent, FileKind::Folder).count() > 2)
    });
    parent.map_or_else(|| folder.to_owned(), |parent| parent.join("*"))
}

/// A lock, as a path or a pattern.
pub(super) struct Lock {
    pub folder: PathBuf,
    pub name: String,
    pub shape: Shape,
}

fn existing(survey: &Survey<'_>, sketch: &Sketch) -> Vec<Lock> {
    let mut locks: Vec<Lock> = Vec::new();
    for folder in survey.folders.keys() {
        let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let holds_locks = !sketch.item_folders.contains(folder) && holds_locks(survey, folder);
        let is_in_a_lock = is_lock_name(&own_name)
            || is_taken_by_a_script(survey, &own_name)
            || locks.iter().any(|lock| lock.name == own_name)
            || locks.iter().any(|lock| lock.name == "*" && folder.parent() == Some(&lock.folder));
        let entries = [FileKind::Folder, FileKind::File, FileKind::Symlink]
            .into_iter()
            .flat_map(|kind| survey.names(folder, kind).map(move |name| (kind, name)));
        let is_lock = |name: &str, kind| {
            is_lock_name(name)
                || ((is_busy_mark(survey, folder, name, kind)
                    || (kind == FileKind::Folder && is_taken_by_a_script(survey, name)))
                    && !sketch.item_folders.contains(&folder.join(name)))
                || (holds_locks && !name.starts_with('.') && !marks_an_end(name))
                || suffixes::is_marker(survey, folder, name)
        };
        let entries: Vec<_> = entries
            .filter(|(kind, name)| !is_in_a_lock && is_lock(name, *kind))
            .take(MOST_READ_IN_A_FOLDER)
            .collect();
        for &(kind, name) in &entries {
            // What git tracks was committed on purpose.
            let is_tracked = || {
                survey.system.is_tracked_by_git(&survey.root.join(folder).join(name)) == Ok(true)
            };
            // Most symlinks lead to a file. As a lock, one holds its owner's pid.
            let is_a_lock = |shape: &Shape| kind != FileKind::Symlink || *shape != Shape::OtherFile;
            let Some(shape) =
                shape(survey, &folder.join(name), kind).filter(is_a_lock).filter(|_| !is_tracked())
            else {
                continue;
            };
            // An item's id may be any word of a script.
            let is_quoted = || survey.scripts.code().any(|script| script.quotes(name));
            let is_named = (survey.scripts.mention(name)
                && (!holds_locks || name.len() > 3 || is_quoted()))
                || HOLDER_FILES.contains(&name)
                || SERVERS_OWN.iter().any(|own| name.starts_with(own));
            let place = with_siblings(survey, sketch, folder);
            let is_one_of_many = !is_named && (entries.len() > 1 || !folder.as_os_str().is_empty());
            let name = match name
                .rsplit_once('.')
                .filter(|(stem, _)| !stem.is_empty() && !stem.starts_with('.'))
            {
                Some((_, extension))
                    if is_one_of_many
                        && (holds_locks || !["json", "d", "txt"].contains(&extension)) =>
                {
                    format!("*.{extension}")
                }
                _ if is_one_of_many
                    && holds_locks
                    && !survey.names(folder, kind).any(marks_an_end) =>
                {
                    "*".to_owned()
                }
                _ => name.to_owned(),
            };
            // Where one lock of a kind names a pid, another that names none was only just made.
            match locks.iter_mut().find(|lock| lock.folder == place && lock.name == name) {
                Some(lock) if matches!(lock.shape, Shape::OtherFile | Shape::Folder(None)) => {
                    lock.shape = shape
                }
                Some(_) => {}
                None => locks.push(Lock { folder: place, name, shape }),
            }
        }
    }
    locks
}

/// The locks that the scripts name, in the folders where they are likely to be.
fn named_by_scripts(survey: &Survey<'_>, sketch: &Sketch) -> Vec<Lock> {
    let mut locks = BTreeMap::new();
    for script in survey.scripts.code() {
        let by_name = script.file_names().filter(|name| {
            is_lock_name(name)
                && is_plain(name)
                && !name.ends_with(".pid")
                && (name.contains('.') || script.makes_folder(name))
        });
        let is_taken = |name: &str| script.lock_folders().any(|lock| covers(lock, name));
        // A function that is given its path may take any of them.
        let has_a_helper = !script.uses_kernel_locks()
            && script.mkdir_calls.iter().any(|call| call.waits && call.locks.is_empty());
        // One that exists has been judged by what it holds.
        let is_free = |name: &&str| !survey.folders.keys().any(|folder| folder.ends_with(name));
        for name in by_name.chain(script.lock_folders().filter(is_free)) {
            // `$STATE.lock` and `STATE + ".lock"` lie beside the file that they guard.
            let suffix = name.find('.').map(|dot| &name[dot..]).filter(|suffix| {
                name.starts_with(['$', '*'])
                    || (*suffix == name && name.starts_with(".lock") && script.appends(name))
            });
            let queue = sketch.queues.first();
            let files = queue.and_then(|queue| queue.rule.text("file")).map(Path::new);
            let file = files.and_then(|files| files.file_name()?.to_str());
            let name = match (suffix, file) {
                // The job's extension may or may not stay in the name.
                (Some(suffix), Some(file)) if file.contains('*') => format!("*{suffix}"),
                (Some(suffix), Some(file)) => format!("{file}{suffix}"),
                (None, _)
                    if !name.contains(['$', '*']) && (script.quotes(name) || is_taken(name)) =>
                {
                    name.to_owned()
                }
                _ => continue,
            };
            let item_folders = files.and_then(Path::parent).filter(|folder| folder.ends_with("*"));
            let is_in_each = || {
                script
                    .mkdir_calls
                    .iter()
                    .any(|call| call.statement.contains(&format!("/{name}")) && !call.waits)
            };
            let in_each_item = item_folders.filter(|_| is_in_each()).map(Path::to_owned);
            let beside_queue = queue
                .map(|queue| {
                    files
                        .filter(|_| suffix.is_some())
                        .and_then(Path::parent)
                        .unwrap_or(&queue.folder)
                        .to_owned()
                })
                .filter(|folder| suffix.is_some() || script.mentions_in(folder, &name));
            let is_flocked = script.text.lines().any(|line| {
                // `.lock` is not `state.lock`.
                let is_whole =
                    |(at, _)| name != ".lock" || !line[..at].ends_with(char::is_alphanumeric);
                line.contains("flock") && line.match_indices(&name).any(is_whole)
            });
            let is_folder =
                is_taken(&name) || (!is_flocked && (script.makes_a_lock_folder() || has_a_helper));
            let shape = match pid_place(script, &name) {
                Some(PidPlace::Content) if !is_taken(&name) => Shape::Unseen { has_pid: true },
                pid => unseen_shape(pid, is_folder),
            };
            locks.entry(name.clone()).or_insert(Lock {
                folder: in_each_item.or(beside_queue).unwrap_or_default(),
                name,
                shape,
            });
        }
    }
    locks.into_values().collect()
}

/// Puts the lock that claims an item in the place of those that are instances of it.
fn add_marker(survey: &Survey<'_>, sketch: &Sketch, locks: &mut Vec<Lock>) {
    let Some(marker) = &sketch.marker else { return };
    let Ok(pattern) = Pattern::try_from(inside(&marker.folder, &marker.name)) else { return };
    let is_instance = |lock: &mut Lock| {
        pattern.matches(inside(&lock.folder, &lock.name).replace('*', "1").as_ref())
            || (lock.folder == marker.folder && covers(&lock.name, &marker.name))
    };
    let instances = locks.extract_if(.., is_instance);
    let alike =
        instances.filter(|lock| !marker.is_a_folder || matches!(lock.shape, Shape::Folder(_)));
    let seen = alike.max_by_key(|lock| lock.name == marker.name).map(|lock| lock.shape);
    let shape = seen.unwrap_or_else(|| {
        let tail = marker.name.trim_start_matches('*');
        let scripts = survey.scripts.code().filter(|_| !tail.is_empty());
        unseen_shape(
            scripts.filter_map(|script| pid_place(script, tail)).next(),
            marker.is_a_folder,
        )
    });
    locks.insert(0, Lock { folder: marker.folder.clone(), name: marker.name.clone(), shape });
}

fn unseen_shape(pid: Option<PidPlace>, is_folder: bool) -> Shape {
    match pid {
        Some(PidPlace::File(file)) if is_folder => Shape::Folder(Some(file)),
        _ if is_folder => Shape::Folder(None),
        pid => Shape::Unseen { has_pid: pid == Some(PidPlace::Content) },
    }
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let mut locks = existing(survey, sketch);
    add_marker(survey, sketch, &mut locks);
    let has_evidence = |lock: &Lock| match lock.shape {
        Shape::Folder(None) if lock.name.contains('.') => true,
        Shape::Folder(None) | Shape::OtherFile => {
            takers(survey, lock).iter().any(|script| !script.uses_kernel_locks())
        }
        _ => true,
    };
    if sketch.is_empty() && !locks.iter().any(has_evidence) {
        return;
    }
    let known: BTreeSet<(PathBuf, String)> =
        locks.iter().map(|lock| (lock.folder.clone(), lock.name.clone())).collect();
    let is_new = |lock: &Lock| {
        !known.iter().any(|(folder, name)| {
            *name == lock.name || (*folder == lock.folder && covers(name, &lock.name))
        })
    };
    locks.extend(named_by_scripts(survey, sketch).into_iter().filter(is_new));
    write_locks::guess(survey, &locks, sketch);
    for (index, lock) in locks.iter().take(MOST_RULES).enumerate() {
        let is_the_marker = index == 0 && sketch.marker.is_some();
        if lock.shape == (Shape::Unseen { has_pid: true })
            || (is_the_marker && matches!(lock.shape, Shape::PidFile | Shape::Described(_)))
        {
            // A kill can come before the pid is written.
            let (folder, name) = (lock.folder.clone(), lock.name.clone());
            let empty = Lock { folder, name, shape: Shape::Unseen { has_pid: false } };
            let rule = lock_rules::rule(survey, &empty, sketch);
            sketch.locks.extend(rule.map(|rule| rule.with("content", "empty")));
        }
        let rule = lock_rules::rule(survey, lock, sketch);
        sketch.locks.extend(rule);
    }
    let calls = unplaced_calls(survey, &locks);
    sketch
        .not_checked
        .extend((!calls.is_empty()).then(|| "a `mkdir` that may take a lock".to_owned()));
    sketch.doubts.extend(calls);
}

/// Names each call that may take a lock, and that none of `locks` accounts for.
fn unplaced_calls(survey: &Survey<'_>, locks: &[Lock]) -> Vec<String> {
    let accounts_for = |lock: &Lock, script: &Script, call: &MkdirCall| {
        let is_named = |name: &String| covers(name, &lock.name) || covers(&lock.name, name);
        matches!(lock.shape, Shape::Folder(_))
            && match call.locks.is_empty() {
                true => {
                    (call.waits || inside(&lock.folder, &lock.name).contains('*'))
                        && takers(survey, lock).iter().any(|taker| taker.path == script.path)
                }
                false => call.locks.iter().any(is_named),
            }
    };
    let calls = survey
        .scripts
        .code()
        .flat_map(|script| script.mkdir_calls.iter().map(move |call| (script, call)));
    let unplaced =
        calls.filter(|(script, call)| !locks.iter().any(|lock| accounts_for(lock, script, call)));
    let doubt = |(script, call): (&Script, &MkdirCall)| {
        format!(
            "{} may take a lock with `{}`. If so, add a rule for it under `locks`.",
            named(&[script]),
            text::escaped(&text::shortened(&call.statement, 80))
        )
    };
    unplaced.take(MOST_RULES).map(doubt).collect()
}

pub(super) fn takers<'s>(survey: &'s Survey<'_>, lock: &Lock) -> Vec<&'s Script> {
    let name = lock.name.trim_start_matches('*');
    // A bare word such as `lock` is in any program.
    let by_name = survey.scripts.working_on(name, |script| {
        name.contains('.') || script.quotes(name) || script.lock_folders().any(|lock| lock == name)
    });
    let last_word = match lock.name.rsplit_once('.') {
        Some((_, extension)) => format!(".{extension}"),
        None => text::of_path(lock.folder.file_name().unwrap_or_default().as_ref()),
    };
    match lock.name != "*" && !by_name.is_empty() {
        true => by_name,
        false if last_word.is_empty() => Vec::new(),
        false => survey.scripts.working_on(&last_word, |_| true),
    }
}
