//! Finds the JSON that may hold jobs: lists and maps in one file, the lines of a file, and folders with a file for each job.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::done_lists::says_done;
use super::job_owners::{owner_by_pid, pid_field};
use super::jobs::{self, Jobs};
use super::likely_names::is_json_data;
use super::script::Script;
use super::sketch::{Rule, Sketch};
use super::survey::{Survey, inside};
use super::words::{self, is_step};
use crate::base::records::{self, RecordPath, Records};
use crate::base::{encoding, json, text};
use crate::layout::Stage;
use crate::observe::queues::record_files::LARGEST_RECORD_FILE;
use crate::sys::System;

/// How many keys may lead to the list of jobs.
const DEEPEST_LIST: usize = 3;

/// An object with more keys is data, and is not searched for a list.
const MOST_KEYS: usize = 30;

/// A file of more bytes is read only if its name says that it holds state.
const LARGEST_UNNAMED_FILE: u64 = 1 << 20;

const MOST_FILES_OF_A_FOLDER: usize = 500;

pub(super) fn is_named_as_state(name: &str) -> bool {
    words::has_any(
        name,
        "state status progress queue jobs tasks todo work items batch manifest ledger checkpoint counters stats",
    )
}

/// The files whose top level is one job, by the pattern that matches them.
type JobFiles = BTreeMap<String, Vec<(PathBuf, Records)>>;

pub(super) fn guess(survey: &Survey<'_>, only: Option<&Path>, sketch: &mut Sketch) {
    let mut read_in = BTreeMap::<&Path, usize>::new();
    let mut files: Vec<(&Path, &str)> = survey
        .files()
        .filter(|(folder, name)| match only {
            Some(only) => folder.join(name) == only,
            None => {
                is_json_data(name.as_bytes())
                    && !folder.ancestors().any(|folder| sketch.item_folders.contains(folder))
            }
        })
        .collect();
    files.sort_by_key(|(_, name)| !is_named_as_state(name));
    let mut single_jobs = JobFiles::new();
    for (folder, name) in files {
        let count = read_in.entry(folder).or_default();
        *count += 1;
        let path = folder.join(name);
        let is_likely = only.is_some() || is_named_as_state(name) || survey.scripts.mention(name);
        let limit = if is_likely { LARGEST_RECORD_FILE } else { LARGEST_UNNAMED_FILE };
        let Some(bytes) =
            (*count <= MOST_FILES_OF_A_FOLDER).then(|| survey.read(&path, limit)).flatten()
        else {
            continue;
        };
        let has_lines = records::has_lines(&path);
        let lines = RecordPath::try_from("*".to_owned()).ok().filter(|_| has_lines);
        let whole = match Records::parse(bytes, lines.as_ref(), has_lines) {
            Ok(whole) => whole,
            Err(cause) => {
                let is_replaced = |script: &Script| {
                    script.mentions(name) && script.rewrites_files() && script.moves_files()
                };
                let is_state = (is_named_as_state(name) || survey.scripts.code().any(is_replaced))
                    && !words::has_any(name, "log")
                    && (!name.starts_with("tasks") || !folder.ends_with(".vscode"));
                sketch
                    .parses
                    .extend((cause.may_be_torn() && is_state).then(|| text::of_path(&path)));
                continue;
            }
        };
        if !has_lines
            && is_named_as_state(name)
            && survey.scripts.mention(name)
            && folder.as_os_str().is_empty()
        {
            sketch.whole_files.push(path.clone());
        }
        if has_lines {
            Jobs::in_records(survey, &path, "*", &whole)
                .into_iter()
                .for_each(|jobs| jobs.add_to(survey, sketch));
        } else if !search(survey, &path, whole.text(0), "", sketch)
            && jobs::stage_field(&[whole.text(0)]).is_some()
        {
            let has_own_folder = survey
                .names(folder, crate::sys::FileKind::File)
                .filter(|other| other.ends_with(".json"))
                .count()
                == 1
                || is_named_as_state(name);
            let pattern = match folder.parent().filter(|_| has_own_folder) {
                Some(parent) => inside(parent, &format!("*/{name}")),
                None => inside(folder, "*.json"),
            };
            single_jobs.entry(pattern).or_default().push((path, whole));
        }
    }
    for (pattern, files) in single_jobs {
        let texts: Vec<&str> = files.iter().map(|(_, records)| records.text(0)).collect();
        match &files[..] {
            [(path, _)] => add_running_file(survey, path, texts[0], sketch),
            _ => Jobs::in_files(survey, &pattern, &texts)
                .into_iter()
                .for_each(|jobs| jobs.add_to(survey, sketch)),
        }
    }
}

/// Looks for jobs in `value`, which lies at the dotted path `prefix`. Returns whether it has found any.
fn search(
    survey: &Survey<'_>,
    file: &Path,
    value: &str,
    prefix: &str,
    sketch: &mut Sketch,
) -> bool {
    let mut keys = Vec::new();
    let mut members = Vec::new();
    let read = match value.as_bytes()[0] {
        b'{' => json::for_each_member(value, |key, member| {
            keys.push(json::plain(key));
            members.push(member);
        }),
        b'[' => json::for_each_entry(value, |_, entry| members.push(entry)),
        _ => return false,
    };
    if read.is_err() {
        return false;
    }
    if let Some(jobs) =
        Jobs::in_list(survey, file, &format!("{prefix}*"), &members, !keys.is_empty())
    {
        jobs.add_to(survey, sketch);
        return true;
    }

    let inner = keys.iter().zip(&members).filter(|(key, member)| {
        keys.len() <= MOST_KEYS && is_step(key) && member.starts_with(['{', '['])
    });
    let inner: Vec<(&str, &str)> = inner.map(|(key, member)| (&**key, *member)).collect();
    let mut has_found = false;
    for (key, member) in inner.iter().filter(|_| prefix.matches('.').count() < DEEPEST_LIST) {
        has_found |= search(survey, file, member, &format!("{prefix}{key}."), sketch);
    }
    has_found || add_lists_by_stage(survey, file, prefix, &inner, sketch)
}

/// As in `{"pending": […], "in_progress": […], "done": […]}`. No layout can move an item between lists.
fn add_lists_by_stage(
    survey: &Survey<'_>,
    file: &Path,
    prefix: &str,
    lists: &[(&str, &str)],
    sketch: &mut Sketch,
) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if name.contains("schema") || !(is_named_as_state(&name) || survey.scripts.mention(&name)) {
        return false;
    }
    let keys: BTreeSet<&str> = lists.iter().map(|(key, _)| *key).collect();
    let best = |stage| {
        words::best(keys.iter().copied().filter(|key| words::clearly_means(key, stage)), stage)
    };
    let Some((claimed, other)) =
        best(Stage::InProgress).zip(best(Stage::Pending).or(best(Stage::Done)))
    else {
        return false;
    };
    let workers = survey.scripts.working_on(claimed, |script| script.mentions(other));
    let rule = Rule::new(format!(
        "The items in `{claimed}` are claimed. The doctor cannot move one to another list."
    ))
    .with("path", text::of_path(file))
    .with("records", format!("{prefix}{claimed}.*"))
    .with("owner", json!({"workers": sketch.owners(&workers)}));
    let by_hand = best(Stage::Pending).map_or_else(
        || format!("take it out of `{claimed}`"),
        |pending| format!("move it from `{claimed}` back to `{pending}`"),
    );
    // With no list of pending items, an item waits if no list has it.
    sketch.claims.push(match best(Stage::Pending) {
        None => rule.with("with_content", "\\S").repaired_if(
            !workers.is_empty(),
            json!("remove"),
            &by_hand,
        ),
        Some(_) => rule.with("advice", format!("if its worker is gone, {by_hand}")),
    });
    true
}

/// A single file that says that its program is running.
fn add_running_file(survey: &Survey<'_>, file: &Path, text: &str, sketch: &mut Sketch) {
    let Some((field, job)) =
        jobs::stage_field(&[text]).zip(serde_json::from_str::<Value>(text).ok())
    else {
        return;
    };
    let Some(value) =
        job[&field].as_str().filter(|value| words::clearly_means(value, Stage::InProgress))
    else {
        return;
    };
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let pid = pid_field(&job);
    let has_pid = pid.is_some();
    let owner = match pid {
        Some(pid) => owner_by_pid(survey, &job, &pid).into(),
        None if is_named_as_state(&name) => {
            json!({"workers": sketch.owners(&survey.scripts.working_on(&name, |script| script.mentions(value)))})
        }
        None => return,
    };
    let rule = Rule::new(format!(
        "It says `{value}`. What it should say after a crash cannot be guessed, so this only advises."
    ));
    let rule = rule.with("path", text::of_path(file)).with("where", json!({&field: value})).with("owner", owner).with(
        "advice",
        format!("its program has ended without a word: start it again, or correct `{field}`. For a repair after each crash, add `repair: {{set: {{{field}: VALUE}}}}` here in health.yaml"),
    );
    match has_pid {
        true => sketch.claims.push(rule),
        false => sketch.run_status.push((format!("`{field}` in {}", text::of_path(file)), rule)),
    }
}

/// A quick test of a file's start, for a field such as `"status": "queued"` or `"processed": [`.
pub(crate) fn begins_like_jobs(system: &dyn System, file: &Path) -> bool {
    const START: u64 = 8192;
    let Ok((bytes, _)) = system.read(file, 0, START) else { return false };
    let text = encoding::decode(&bytes);
    let pieces: Vec<&str> = text.split('"').collect();
    pieces.windows(3).any(|field| match field[1].trim().strip_prefix(':').map(str::trim_start) {
        Some("") => {
            words::has_any(field[0], jobs::STAGE_FIELDS) && words::meaning(field[2]).is_some()
        }
        Some(value) => value.starts_with(['[', '{']) && says_done(field[0]),
        None => false,
    })
}
