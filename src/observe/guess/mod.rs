//! Guesses a layout from a folder's names, files and scripts.
//!
//! The guess is the text of a layout, so `health DIR` diagnoses with exactly what `health init` writes.

mod claim_paths;
mod code;
mod counter_files;
mod counter_names;
mod counters;
mod declarations;
mod done_lists;
mod drafts;
mod folder_queue;
mod item_paths;
mod item_sets;
mod job_files;
mod job_owners;
mod job_stages;
mod jobs;
pub(super) mod likely_names;
mod lock_rules;
mod lock_shapes;
mod locks;
mod made_folders;
mod markers;
mod mkdir_calls;
mod outside_scripts;
mod pid_writes;
mod results;
mod script;
mod scripts;
mod sketch;
mod stage_folders;
mod stage_uses;
mod state_uses;
mod status_lines;
mod suffix_queue;
mod suffixes;
mod survey;
mod tags;
mod text_files;
mod words;
mod write_locks;

use std::path::Path;

use crate::sys::{Listing, System};
pub(super) use job_files::begins_like_jobs;
use sketch::Sketch;
use survey::Survey;

pub(crate) struct GuessedLayout {
    pub text: String,
    /// What the layout may lack.
    pub doubts: Vec<String>,
    /// Whether it has a queue or claims, and not only locks or torn files.
    pub has_items: bool,
    /// Whether a script of the folder names a file that is torn, and so shows whose it is.
    pub names_a_torn_file: bool,
    /// Whether the folder holds a worker's script too.
    pub has_scripts: bool,
}

/// Returns None if nothing in the folder looks like a pipeline. With `only`, that file is the only one that counts.
/// `is_known` says whether a folder below is the run of some layout, which the guess leaves out.
pub(super) fn layout(
    system: &dyn System,
    folder: &Path,
    only: Option<&Path>,
    name: &str,
    is_known: &dyn Fn(&Path, &Listing) -> bool,
) -> Option<GuessedLayout> {
    let survey = Survey::of(system, folder, is_known);
    let mut sketch = Sketch::default();
    if only.is_none() {
        stage_folders::guess(&survey, &mut sketch);
        suffixes::guess(&survey, &mut sketch);
    }
    job_files::guess(&survey, only, &mut sketch);
    if sketch.claims.is_empty() {
        text_files::guess(&survey, only, &mut sketch);
    }
    if sketch.claims.is_empty() && only.is_none() {
        status_lines::guess(&survey, &mut sketch);
    }
    for guess in [suffix_queue::guess, markers::guess] {
        if sketch.claims.is_empty() && sketch.queues.is_empty() && only.is_none() {
            guess(&survey, &mut sketch);
        }
    }
    // Beside a queue, `running` only says that items are left.
    for (field, rule) in std::mem::take(&mut sketch.run_status) {
        match sketch.queues.is_empty() {
            true => sketch.claims.push(rule),
            false => sketch.not_checked.push(field),
        }
    }
    if only.is_some() && sketch.is_empty() {
        return None;
    }
    let torn = sketch.parses.first().cloned();
    let names_a_torn_file = torn.as_ref().is_some_and(|file| survey.scripts.mention(file));
    counters::guess(&survey, &mut sketch);
    let unread = torn.filter(|_| sketch.queues.is_empty() || sketch.counters.is_empty());
    if let Some(file) = &unread {
        sketch.incomplete = Some(format!(
            "it was written while {file} was not whole, and lacks what that file shows. Once the file is mended, delete health.yaml and run `health init` again"
        ));
    }
    locks::guess(&survey, &mut sketch);
    let has_items = !sketch.queues.is_empty() || !sketch.claims.is_empty();
    if has_items {
        drafts::guess(&survey, &mut sketch);
        results::guess(&survey, &mut sketch);
    }
    let has_scripts = sketch.has_scripts();
    if has_items && survey.scripts.code().next().is_none() {
        let doubt = "This folder holds no script. If the pipeline's scripts lie in the folder above, delete health.yaml and run `health init` there.";
        sketch.doubts.push(doubt.to_owned());
    }
    let unchecked = sketch.not_checked.iter().map(|what| format!("Nothing checks {what}."));
    let unchecked: Vec<String> = unchecked.collect();
    if sketch.queues.is_empty() && unread.is_none() {
        let doubt = "No queue was recognised, so nothing shows whether the run is finished, and `keep` cannot work. If it has items, add one under `queues`.";
        sketch.doubts.push(doubt.to_owned());
        sketch.not_checked.push("whether work is left, as it has no queue".to_owned());
    }
    let incomplete =
        sketch.incomplete.as_ref().map(|why| format!("The layout is incomplete: {why}."));
    let doubts = sketch.doubts.iter().cloned().chain(unchecked).chain(incomplete).collect();
    (!sketch.is_empty()).then(|| GuessedLayout {
        doubts,
        has_items,
        names_a_torn_file,
        has_scripts,
        text: sketch.into_yaml(name),
    })
}
