//! Recognises locks and pid files, both those that exist now and those that a script takes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};

use super::job_owners::{owner_by_pid, pid_field};
use super::scripts::{Script, is_code};
use super::sketch::{Rule, Sketch, named};
use super::survey::{Survey, inside, is_plain};
use super::{suffixes, words, write_locks};
use crate::base::{encoding, text};
use crate::layout::Stage;
use crate::observe::discovery::lock_names::{LARGEST_LOCK, is_lock_name};
use crate::sys::FileKind;

/// Their servers know by them that they have crashed.
const SERVERS_OWN: [&str; 3] = ["mongod.lock", "postmaster.pid", ".s.PGSQL."];

const MOST_RULES: usize = 12;
const MOST_READ_IN_A_FOLDER: usize = 20;

/// What a lock shows of its holder.
#[derive(PartialEq)]
pub(super) enum Shape {
    /// With the name of a file in it that holds a pid.
    Folder(Option<String>),
    PidFile,
    /// A file with more than a pid, and its `owner`.
    Described(Value),
    OtherFile,
}

/// Whether the file starts with a number that may be a pid.
pub(super) fn pid_in_file(survey: &Survey<'_>, file: &Path) -> bool {
    content_of(survey, file).is_some_and(|content| starts_with_pid(&content))
}

fn content_of(survey: &Survey<'_>, file: &Path) -> Option<String> {
    Some(encoding::decode_lines(&survey.read(file, LARGEST_LOCK)?))
}

fn starts_with_pid(content: &str) -> bool {
    let pid = content.split_whitespace().next().and_then(|word| word.parse::<u32>().ok());
    pid.is_some_and(|pid| (1..=4_194_304).contains(&pid))
}

/// The pattern for a holder that is written with its host, if the file has one.
fn host_and_pid(survey: &Survey<'_>, content: &str) -> Option<&'static str> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"\A\s*(?<host>[A-Za-z][\w.-]*):(?<pid>\d+)\b",
            r"\A\s*(?<pid>\d+)[\s:@]+(?<host>[A-Za-z][\w.-]*)",
        ]
        .map(|form| Regex::new(form).expect("it is valid"))
    });
    let is_a_host = |name: &str| {
        survey.system.host().is_called(name)
            || (name != "pid" && survey.scripts.code().any(Script::knows_its_host))
    };
    FORMS
        .iter()
        .find(|form| form.captures(content).is_some_and(|groups| is_a_host(&groups["host"])))
        .map(Regex::as_str)
}

fn shape(survey: &Survey<'_>, path: &Path, kind: FileKind) -> Option<Shape> {
    if kind == FileKind::Folder {
        let names: Vec<&str> = survey.names(path, FileKind::File).collect();
        let pid_file = names.iter().find(|name| {
            let names_holder = |content: String| {
                starts_with_pid(&content)
                    || host_and_pid(survey, &content)
                        .is_some_and(|form| form.find("host") < form.find("pid"))
            };
            words::has_any(name, "pid owner holder")
                && content_of(survey, &path.join(name)).is_some_and(names_holder)
        });
        let describes_the_holder = |name: &&str| {
            words::has_any(
                name,
                "pid owner holder host hostname info worker started since time lock",
            ) && !is_code(name)
        };
        let is_lock = names.len() == survey.folders.get(path)?.len()
            && names.iter().all(describes_the_holder);
        return is_lock.then(|| Shape::Folder(pid_file.map(|name| (*name).to_owned())));
    }
    let content = content_of(survey, path)?;
    let by_json = serde_json::from_str::<Value>(&content).ok().and_then(|content| {
        Some(Shape::Described(owner_by_pid(survey, &content, &pid_field(&content)?).into()))
    });
    let with_host = || {
        Some(Shape::Described(
            json!({"pid_in_content": host_and_pid(survey, &content)?, "has_it_open": true}),
        ))
    };
    Some(by_json.or_else(with_host).unwrap_or_else(|| {
        if starts_with_pid(&content) { Shape::PidFile } else { Shape::OtherFile }
    }))
}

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
    survey.scripts.code().flat_map(|script| &script.lock_folders).any(|lock| lock == name)
}

/// Whether the pid file may only name the holder of its folder. Without it, such a lock could never be judged again.
fn may_describe_its_folder(survey: &Survey<'_>, lock: &Lock, takers: &[&Script]) -> bool {
    let keeps_the_folder = |script: &&Script| !script.removes_trees() && script.removes_files();
    matches!(&*words::parts(&lock.name).concat(), "pid" | "pidtxt" | "ownerpid" | "holderpid")
        && lock.folder.file_name().is_some()
        && (!takers.is_empty() || shape(survey, &lock.folder, FileKind::Folder).is_some())
        && !takers.iter().any(keeps_the_folder)
}

/// Whether the entries of the folder are locks, whatever they are named.
fn holds_locks(survey: &Survey<'_>, folder: &Path) -> bool {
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
fn with_siblings(survey: &Survey<'_>, folder: &Path) -> PathBuf {
    let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_named = words::meaning(&own_name).is_some()
        || words::has_any(&own_name, "locks claims leases")
        || survey.scripts.mention(&own_name);
    let parent = folder.parent().filter(|parent| {
        !parent.as_os_str().is_empty()
            && !is_named
            && survey.names(parent, FileKind::Folder).count() > 2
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
        let entries = [FileKind::Folder, FileKind::File]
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
            let Some(shape) = shape(survey, &folder.join(name), kind).filter(|_| !is_tracked())
            else {
                continue;
            };
            let is_named =
                survey.scripts.mention(name) || SERVERS_OWN.iter().any(|own| name.starts_with(own));
            let place = with_siblings(survey, folder);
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
        // One that exists has been judged by what it holds.
        let is_free = |name: &&str| !survey.folders.keys().any(|folder| folder.ends_with(name));
        let by_use = script.lock_folders.iter().map(String::as_str);
        for name in by_name.chain(by_use.filter(|name| !is_lock_name(name)).filter(is_free)) {
            // `$STATE.lock` and `STATE + ".lock"` lie beside the file that they guard.
            let suffix = name.find('.').map(|dot| &name[dot..]).filter(|suffix| {
                name.starts_with('$')
                    || (*suffix == name && name.starts_with(".lock") && script.appends(name))
            });
            let queue = sketch.queues.first();
            let file = queue.and_then(|queue| queue.file.as_ref()?.file_name()?.to_str());
            let name = match (suffix, file) {
                (Some(suffix), Some(file)) => format!("{file}{suffix}"),
                (None, _) if !name.contains('$') && script.quotes(name) => name.to_owned(),
                _ => continue,
            };
            let beside_queue = queue
                .map(|queue| queue.folder.clone())
                .filter(|folder| suffix.is_some() || script.mentions_in(folder, &name));
            let shape = if script.makes_a_lock_folder() || script.lock_folders.contains(&name) {
                Shape::Folder(script.pid_file_in(&name).map(String::from))
            } else {
                Shape::OtherFile
            };
            locks.entry(name.clone()).or_insert(Lock {
                folder: beside_queue.unwrap_or_default(),
                name,
                shape,
            });
        }
    }
    locks.into_values().collect()
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let mut locks = existing(survey, sketch);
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
    let known: BTreeSet<String> = locks.iter().map(|lock| lock.name.clone()).collect();
    let is_new = |lock: &Lock| {
        !known.iter().any(|known| {
            *known == lock.name
                || known.strip_prefix('*').is_some_and(|end| lock.name.ends_with(end))
        })
    };
    locks.extend(named_by_scripts(survey, sketch).into_iter().filter(is_new));
    write_locks::guess(survey, &locks, sketch);
    for lock in locks.iter().take(MOST_RULES) {
        let rule = rule(survey, lock, sketch);
        sketch.locks.extend(rule);
    }
}

pub(super) fn takers<'s>(survey: &'s Survey<'_>, lock: &Lock) -> Vec<&'s Script> {
    let name = lock.name.trim_start_matches('*');
    // A bare word such as `lock` is in any program.
    let by_name =
        survey.scripts.working_on(name, |script| name.contains('.') || script.quotes(name));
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

fn rule(survey: &Survey<'_>, lock: &Lock, sketch: &mut Sketch) -> Option<Rule> {
    let takers = takers(survey, lock);
    let path = inside(&lock.folder, &lock.name);
    let is_folder = matches!(lock.shape, Shape::Folder(_));
    // The file of a kernel lock stays when the lock is free.
    if !is_folder
        && (takers.iter().any(|script| script.uses_kernel_locks())
            || (lock.shape == Shape::OtherFile && takers.is_empty()))
    {
        return None;
    }
    let by_pid = match &lock.shape {
        Shape::Folder(Some(file)) => Some(json!({"pid_file": file})),
        Shape::PidFile => Some(json!({"pid_in_content": r"\A\s*(?<pid>\d+)", "has_it_open": true})),
        Shape::Described(owner) => Some(owner.clone()),
        Shape::Folder(None) | Shape::OtherFile => None,
    };
    let is_pid_enough =
        takers.is_empty() || takers.iter().any(|script| script.records_its_own_pid());
    let basis = match &by_pid {
        Some(_) if is_pid_enough => "It is held while the pid in it is alive.".to_owned(),
        _ if takers.is_empty() => {
            "No pid and no script shows who holds it, so this only advises.".to_owned()
        }
        _ => format!(
            "It is taken by {}, and is held while a worker runs that is older than the lock.",
            named(&takers)
        ),
    };
    // What no script removes may be meant to stay, as the only mark that an item was taken.
    let is_released = takers.iter().any(|script| script.removes_files())
        || (takers.is_empty() && by_pid.is_some())
        || (by_pid.is_some() && !path.contains('*'));
    let is_by_pid = by_pid.is_some() && is_pid_enough;
    let mut owner = by_pid.unwrap_or_else(|| json!({}));
    if !is_by_pid {
        owner["workers"] = sketch.owners(&takers);
    }
    let rule = Rule::new(basis)
        .with("path", path)
        .with("type", if is_folder { "folder" } else { "file" })
        .with("smaller_than", (!is_folder && lock.name.contains('*')).then_some(LARGEST_LOCK))
        .with("with_content", (lock.shape == Shape::PidFile).then_some(r"\A\s*\d"))
        .with("owner", owner);
    // A worker that waits for a dead lock must not count as its holder, so that kind only gets a later alarm.
    let rule =
        if is_by_pid { rule.with("long_lived", true) } else { rule.with("critical_after", "30d") };
    Some(if SERVERS_OWN.iter().any(|own| lock.name.starts_with(own)) {
        rule.with(
            "advice",
            "its server has crashed, and needs this file to know that: start the server again",
        )
    } else if !is_folder && may_describe_its_folder(survey, lock, &takers) {
        rule.with(
            "advice",
            "if its folder is a mkdir lock, remove that folder, and otherwise this file",
        )
    } else {
        rule.repaired_if(is_released, json!("remove"), "remove it")
    })
}
