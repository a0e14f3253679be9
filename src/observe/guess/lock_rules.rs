//! Writes the rule for a guessed lock: what shows its owner, and whether it may be removed.

use serde_json::json;

use super::lock_shapes::{Shape, shape};
use super::locks::{HOLDER_FILES, Lock, SERVERS_OWN, covers, takers};
use super::script::Script;
use super::sketch::{Rule, Sketch, named};
use super::survey::{Survey, inside};
use crate::observe::discovery::lock_names::LARGEST_LOCK;
use crate::sys::FileKind;

pub(super) fn rule(survey: &Survey<'_>, lock: &Lock, sketch: &mut Sketch) -> Option<Rule> {
    let takers = takers(survey, lock);
    let path = inside(&lock.folder, &lock.name);
    let is_folder = matches!(lock.shape, Shape::Folder(_));
    let marker =
        sketch.marker.as_ref().filter(|marker| inside(&marker.folder, &marker.name) == path);
    let can_remove_marker = marker.map(|marker| marker.can_be_removed);
    // The file of a kernel lock stays when the lock is free.
    let may_be_flocked = marker.is_none();
    if !is_folder
        && may_be_flocked
        && (takers.iter().any(|script| script.may_flock(lock.name.trim_start_matches('*')))
            || (matches!(lock.shape, Shape::OtherFile | Shape::Unseen { .. }) && takers.is_empty()))
    {
        return None;
    }
    if is_kept_with_results(survey, lock, &takers) {
        return None;
    }
    let by_pid = match &lock.shape {
        Shape::Folder(Some(file)) => Some(json!({"pid_file": file})),
        Shape::PidFile | Shape::Unseen { has_pid: true } => {
            Some(json!({"pid_in_content": r"\A\s*(?<pid>\d+)", "has_it_open": true}))
        }
        Shape::Described(owner) => Some(owner.clone()),
        Shape::Folder(None) | Shape::OtherFile | Shape::Unseen { has_pid: false } => None,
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
    let is_released = can_remove_marker.map_or(is_released, |can_be_removed| {
        can_be_removed && (is_released || !takers.is_empty())
    });
    let is_by_pid = by_pid.is_some() && is_pid_enough;
    let mut owner = by_pid.unwrap_or_else(|| json!({}));
    if !is_by_pid {
        owner["workers"] = sketch.owners(&takers);
    }
    let has_symlinks =
        || survey.names(&lock.folder, FileKind::Symlink).any(|name| covers(&lock.name, name));
    let entry_type = match lock.shape {
        Shape::Folder(_) => Some("folder"),
        Shape::Unseen { .. } => None,
        _ => (!has_symlinks()).then_some("file"),
    };
    let rule = Rule::new(basis)
        .with("path", path)
        .with("type", entry_type)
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
            "if the folder around it is a lock, remove the folder. If not, remove only this file",
        )
    } else if !is_released && !takers.is_empty() && lock.name.contains('*') {
        rule.with("undecided", "no script removes it, so it may mark an item that is done")
            .with("advice", "remove it only if its item has no whole result")
    } else {
        rule.repaired_if(is_released, json!("remove"), "remove it")
    })
}

/// Whether the pid file may only name the holder of its folder. Without it, such a lock could never be judged again.
fn may_describe_its_folder(survey: &Survey<'_>, lock: &Lock, takers: &[&Script]) -> bool {
    let keeps_the_folder = |script: &&Script| !script.removes_trees() && script.removes_files();
    HOLDER_FILES.contains(&&*lock.name.to_lowercase())
        && lock.folder.file_name().is_some()
        && (!takers.is_empty() || shape(survey, &lock.folder, FileKind::Folder).is_some())
        && !takers.iter().any(keeps_the_folder)
}

/// Whether each job has a folder in which its pid stays on record, beside its results.
fn is_kept_with_results(survey: &Survey<'_>, lock: &Lock, takers: &[&Script]) -> bool {
    let mut folders =
        survey.folders.keys().filter(|folder| folder.parent() == lock.folder.parent());
    lock.name == "pid"
        && lock.folder.ends_with("*")
        && !takers.is_empty()
        && !takers.iter().any(|script| script.removes("pid"))
        && folders.any(|folder| shape(survey, folder, FileKind::Folder).is_none())
}
