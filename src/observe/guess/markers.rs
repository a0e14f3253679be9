//! Recognises items that never move: a marker beside one claims it, and a marker or a result ends it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::done_lists::{done_list, may_keep_one};
use super::item_paths::{PathForm, PathUse, item_paths};
use super::item_sets::{ItemSet, marks_a_stage};
use super::script::Script;
use super::sketch::{GuessedQueue, Rule, Sketch};
use super::survey::{Survey, inside};
use super::tags::extension;
use super::{locks, words};
use crate::layout::Stage;
use crate::observe::discovery::lock_names::is_lock_name;
use crate::sys::FileKind;

/// More claims than this beside their results were not all left by kills.
const MOST_LEFT_BY_KILLS: usize = 8;

/// The lock that claims an item.
pub(super) struct Marker {
    /// With a `*` if each item is a folder.
    pub folder: PathBuf,
    /// A name, or a pattern.
    pub name: String,
    pub is_a_folder: bool,
    /// Whether a dead worker's marker can be told from one that is meant to stay.
    pub can_be_removed: bool,
}

/// A path with `{id}` that may stand for a stage.
struct Candidate<'a> {
    path: String,
    /// The items that have it now.
    ids: BTreeSet<&'a str>,
    by_script: Option<&'a PathUse<'a>>,
}

impl Candidate<'_> {
    fn folder(&self) -> &Path {
        Path::new(self.path.split("{id}").next().unwrap_or_default().trim_end_matches('.'))
    }

    /// The last word after the id. Empty if there is none.
    fn word(&self) -> &str {
        let tail = self.path.rsplit('}').next().unwrap_or_default();
        tail.trim_end_matches(".d").rsplit(['.', '/', '_']).next().unwrap_or_default()
    }

    fn is_used_so(&self, how: impl Fn(&PathUse<'_>) -> bool) -> bool {
        self.by_script.is_some_and(how)
    }

    /// By its last word or else by its folder, and only if that is not the items' own.
    fn says(&self, items: &ItemSet<'_>, says_so: impl Fn(&str) -> bool) -> bool {
        let folder = self.folder().file_name().filter(|_| self.folder() != items.folder);
        says_so(self.word()) || folder.and_then(|name| name.to_str()).is_some_and(says_so)
    }

    fn stage(&self, survey: &Survey<'_>, items: &ItemSet<'_>) -> Option<Stage> {
        let is_tested = self.is_used_so(|used| used.is_tested());
        let is_marked = is_tested || self.is_used_so(|used| used.is_touched());
        let says = |stage| {
            self.says(items, |word| words::clearly_means(word, stage))
                || (is_marked && words::means(self.word(), stage))
        };
        // A result may be made exclusively too, but it is not removed.
        let is_made_as_a_lock = |used: &PathUse<'_>| {
            used.is_a_mkdir_lock() || (used.is_made_exclusively() && used.is_removed())
        };
        let is_a_lock = is_lock_name(self.word())
            || self.is_used_so(is_made_as_a_lock)
            || (self.folder() != items.folder && locks::holds_locks(survey, self.folder()));
        let is_temporary =
            words::has_any(self.word(), words::TEMPORARY) || words::has_any(self.word(), "log");
        if says(Stage::Failed) {
            // A file of errors may be written for each item.
            (is_marked || words::has_any(self.word(), "failed")).then_some(Stage::Failed)
        } else if words::clearly_means(self.word(), Stage::Done) {
            (is_marked || !self.ids.is_empty()).then_some(Stage::Done)
        } else if is_a_lock || says(Stage::InProgress) {
            // The file of a kernel lock stays when the lock is free.
            let may_be_flocked = is_lock_name(self.word())
                && !self.is_used_so(|used| used.is_made_exclusively())
                && survey
                    .scripts
                    .code()
                    .any(|script| script.may_flock(&format!(".{}", self.word())));
            let is_a_marker =
                !may_be_flocked && !self.is_used_so(|used| used.is_moved() || used.is_flocked());
            (is_a_marker && !is_temporary).then_some(Stage::InProgress)
        } else {
            // A result that is written in place exists from the start, unless the script itself goes by it.
            let is_made_at_once = self.is_used_so(|used| used.is_moved() || used.is_touched());
            let is_a_result = self.says(items, |word| words::means(word, Stage::Done));
            (!is_temporary && (is_tested || (is_made_at_once && is_a_result)))
                .then_some(Stage::Done)
        }
    }
}

/// The path with `{id}` for a form. Only a file can show whether the item's extension stays before the tail.
fn path_for(items: &ItemSet<'_>, form: PathForm<'_>) -> Option<String> {
    let folder = form.folder.unwrap_or(items.folder);
    let is_beside = folder == items.folder;
    let tail = match form.tail {
        tail if items.are_folders && is_beside && form.is_joined => {
            format!("/{}", tail.trim_start_matches('/'))
        }
        tail if tail.starts_with('/') && !(items.are_folders && is_beside) => return None,
        tail if form.is_joined && !tail.starts_with('.') => return None,
        tail if is_beside && (tail.is_empty() || tail == items.extension) => return None,
        tail => tail.to_owned(),
    };
    let extension = match items.extension.is_empty() {
        true => String::new(),
        false => format!("{{,{}}}", items.extension),
    };
    Some(inside(folder, &format!("{{id}}{extension}{tail}")))
}

fn candidates<'a>(
    survey: &Survey<'_>,
    items: &'a ItemSet<'a>,
    uses: &'a [PathUse<'a>],
) -> Vec<Candidate<'a>> {
    let mut on_disk: BTreeMap<String, BTreeSet<&str>> = items.paths_on_disk(survey);
    let mut candidates = Vec::new();
    for used in uses {
        let Some(path) = path_for(items, used.form) else { continue };
        let (start, _) = path.split_once("{id}").unwrap_or_default();
        let tail = path.rsplit('}').next().unwrap_or_default();
        let is_the_same = |seen: &&String| {
            let rest = seen.strip_prefix(start).map(|rest| rest.trim_start_matches('.'));
            let rest = rest.and_then(|rest| rest.strip_prefix("{id}")?.strip_suffix(tail));
            rest.is_some_and(|rest| rest.is_empty() || rest == items.extension)
        };
        // Where the script's folder was not understood, a file with that tail shows it.
        let is_elsewhere = |seen: &&String| used.form.folder.is_none() && seen.ends_with(tail);
        let seen = on_disk.keys().find(is_the_same).or_else(|| on_disk.keys().find(is_elsewhere));
        let seen = seen.cloned().and_then(|seen| on_disk.remove_entry(&seen));
        let (path, ids) = seen.unwrap_or((path, BTreeSet::new()));
        candidates.push(Candidate { path, ids, by_script: Some(used) });
    }
    candidates.extend(on_disk.into_iter().map(|(path, ids)| Candidate {
        path,
        ids,
        by_script: None,
    }));
    candidates
}

/// Rules out most scripts before they are read closely.
fn may_mark_items(script: &Script) -> bool {
    let is_a_mark = |word: &str| {
        is_lock_name(word)
            || words::has_any(word, "locks claim claims leases")
            || [Stage::InProgress, Stage::Done]
                .into_iter()
                .any(|stage| words::clearly_means(word, stage))
    };
    !script.mkdir_calls.is_empty() && script.is_shell()
        || script.path_ends().any(is_a_mark)
        || may_keep_one(script)
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    for script in survey.scripts.nearest().filter(|script| may_mark_items(script)) {
        let paths = item_paths(survey, script);
        let has_a_mark = |used: &PathUse<'_>| {
            used.is_tested() || used.is_touched() || used.is_made_exclusively()
        };
        if !paths.uses.iter().any(has_a_mark) && !may_keep_one(script) {
            continue;
        }
        for items in ItemSet::of_script(survey, script, &paths) {
            if add_queue(survey, &items, Some(script), &paths.uses, sketch).is_some() {
                return;
            }
        }
    }
    // The script may lie elsewhere.
    let has_a_marker = |folder: &&PathBuf| {
        let extensions: BTreeSet<&str> =
            survey.names(folder, FileKind::File).filter_map(extension).collect();
        extensions.into_iter().any(|word| words::clearly_means(word, Stage::Done))
    };
    let mut sets = survey
        .folders
        .keys()
        .filter(has_a_marker)
        .filter_map(|folder| ItemSet::in_folder(survey, folder));
    sets.find_map(|items| add_queue(survey, &items, None, &[], sketch));
}

fn add_queue(
    survey: &Survey<'_>,
    items: &ItemSet<'_>,
    script: Option<&Script>,
    uses: &[PathUse<'_>],
    sketch: &mut Sketch,
) -> Option<()> {
    let candidates = candidates(survey, items, uses);
    let best = |stage| {
        let fitting =
            candidates.iter().filter(|candidate| candidate.stage(survey, items) == Some(stage));
        // `max_by_key` takes the last of equals, and a script names the mark that it goes by first.
        fitting.rev().max_by_key(|candidate| {
            let is_tested = candidate.is_used_so(|used| used.is_tested());
            (words::clearly_means(candidate.word(), stage), is_tested, !candidate.ids.is_empty())
        })
    };
    let listed = script.and_then(|script| done_list(survey, script, items));
    let listed = listed.map(|(path, ids)| Candidate { path, ids, by_script: None });
    let is_listed = listed.is_some()
        && best(Stage::Done).is_none_or(|done| !done.is_used_so(|used| used.is_tested()));
    let done = if is_listed { listed.as_ref() } else { best(Stage::Done) }?;
    let claim = best(Stage::InProgress);
    let failed = best(Stage::Failed);
    // Any build script skips what it has made.
    if claim.is_none()
        && !is_listed
        && (script.is_none() || !words::clearly_means(done.word(), Stage::Done))
    {
        return None;
    }
    let is_done_tested = is_listed || done.is_used_so(|used| used.is_tested());
    let claim_stays = claim.is_some_and(|claim| {
        claim.ids.intersection(&done.ids).count() > MOST_LEFT_BY_KILLS
            || claim.is_used_so(|used| !used.is_removed() || !is_done_tested)
            || (script.is_some() && !survey.scripts.code().any(Script::removes_files))
    });

    let mut ranked =
        [(Stage::InProgress, claim), (Stage::Done, Some(done)), (Stage::Failed, failed)];
    ranked.rotate_left(usize::from(claim_stays));
    let mut left: BTreeSet<&str> = items.ids.iter().map(String::as_str).collect();
    let mut stages = Vec::new();
    for (stage, candidate) in ranked {
        let Some(candidate) = candidate else { continue };
        let count = candidate.ids.iter().filter(|id| left.remove(**id)).count();
        stages.push((stage, candidate.path.clone(), count));
    }
    stages.insert(0, (Stage::Pending, items.pending.clone(), left.len()));
    let path =
        |candidate: Option<&Candidate<'_>>| candidate.map(|candidate| candidate.path.clone());
    let basis = "The items stay where they are, and other files show their stages.";
    let doubt =
        if done.ids.is_empty() { " No item has `done` yet, so see that it is right." } else { "" };
    let is_atomic = done.is_used_so(|used| used.is_renamed_into_place());
    let rule = Rule::new(format!("{basis}{doubt}"))
        .with("pending", items.pending.clone())
        .with("in_progress", path(claim))
        .with("done", path(Some(done)))
        .with("failed", path(failed))
        .with(
            "stays",
            if claim_stays { json!(["pending", "in_progress"]) } else { json!("pending") },
        )
        .with("done_is_atomic", is_atomic.then_some(true));
    if claim_stays && !is_listed && !is_atomic && !marks_a_stage(done.word()) {
        sketch.not_checked.push("whether a kill has cut off a result".to_owned());
    }
    sketch.queues.push(GuessedQueue {
        rule,
        stages,
        folder: items.folder.parent().unwrap_or(items.folder).to_owned(),
        file: None,
    });
    sketch.add_workers(script.as_slice());
    sketch.marker = claim.map(|claim| {
        let pattern = PathBuf::from(
            claim.path.replace(&format!("{{,{}}}", items.extension), "").replace("{id}", "*"),
        );
        Marker {
            folder: pattern.parent().unwrap_or(Path::new("")).to_owned(),
            name: pattern.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_a_folder: claim.is_used_so(|used| used.is_a_mkdir_lock()),
            can_be_removed: is_done_tested || !done.ids.is_empty(),
        }
    });
    Some(())
}
