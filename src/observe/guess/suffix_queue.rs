//! Describes the queue of items that are claimed by a suffix, also while none is claimed.

use std::cell::LazyCell;
use std::path::Path;

use serde_json::json;

use super::item_paths::{PathForm, PathUse, item_paths};
use super::item_sets::ItemSet;
use super::script::Script;
use super::sketch::{GuessedQueue, Rule, Sketch, named};
use super::survey::{Survey, inside};
use super::words;
use crate::layout::{ItemPath, Stage};
use crate::sys::FileKind;

/// The names of a folder's items, as a claim shows them.
pub(super) struct Naming<'a> {
    pub folder: &'a Path,
    /// The word for a claim, such as `wip`.
    pub word: &'a str,
    /// What follows the id in each stage's name, such as `.json`. May be empty.
    pub extension: &'a str,
    /// What a pending item's name has after that, such as `.todo`.
    pub pending: &'a str,
}

pub(super) fn add_queue(survey: &Survey<'_>, naming: &Naming<'_>, sketch: &mut Sketch) {
    let Naming { folder, word, extension, pending } = *naming;
    let pending = inside(folder, &format!("{{id}}{extension}{pending}"));
    let claimed = match extension {
        "" => format!("{{id}}.{word}*"),
        _ => format!("{{id}}{{{extension}*,}}.{word}*"),
    };
    let moved = LazyCell::new(|| {
        let scripts = survey.scripts.code().filter(|script| script.mentions(word));
        let uses = scripts.flat_map(|script| item_paths(survey, script).uses);
        uses.filter(PathUse::is_moved).map(|used| used.form).collect::<Vec<_>>()
    });
    let ended = |stage| {
        let path = by_name_on_disk(survey, naming, stage)
            .or_else(|| by_suffix(&moved, naming, stage))
            .or_else(|| by_folder(&moved, naming, stage))?;
        Some((stage, path))
    };
    let paths = [(Stage::Pending, pending), (Stage::InProgress, inside(folder, &claimed))];
    let paths: Vec<(Stage, String)> =
        paths.into_iter().chain(ended(Stage::Done)).chain(ended(Stage::Failed)).collect();
    let parsed = paths.iter().map(|(_, path)| ItemPath::parse(path).ok().flatten());
    let Some(parsed) = parsed.collect::<Option<Vec<_>>>() else { return };
    let mut counts = vec![0; paths.len()];
    for (parent, name) in survey.files() {
        let path = parent.join(name);
        let fits = parsed
            .iter()
            .enumerate()
            .filter_map(|(place, stage)| Some((stage.id_in(&path)?.0.len(), place)));
        let Some((_, place)) = fits.min() else { continue };
        // Any other file that looks like an item would seem to be pending forever.
        let is_other_file = name.starts_with("package") || survey.scripts.mention(name);
        match parent.as_os_str().is_empty() && is_other_file {
            true if super::job_files::is_named_as_state(name) => {}
            true => return,
            false => counts[place] += 1,
        }
    }
    let path_of =
        |wanted| paths.iter().find(|(stage, _)| *stage == wanted).map(|(_, path)| path.clone());
    let rule = Rule::new("An item's name shows its stage.")
        .with("pending", path_of(Stage::Pending))
        .with("in_progress", path_of(Stage::InProgress))
        .with("done", path_of(Stage::Done))
        .with("failed", path_of(Stage::Failed));
    let stages =
        paths.into_iter().zip(counts).map(|((stage, path), count)| (stage, path, count)).collect();
    sketch.queues.push(GuessedQueue {
        rule,
        stages,
        folder: folder.parent().unwrap_or(folder).to_owned(),
        file: None,
    });
}

fn by_name_on_disk(survey: &Survey<'_>, naming: &Naming<'_>, stage: Stage) -> Option<String> {
    let Naming { folder, extension, .. } = *naming;
    survey.names(folder, FileKind::File).find_map(|name| {
        let (at, _) = name.match_indices('.').find(|(at, _)| {
            *at > 0
                && name[at + 1..]
                    .split('.')
                    .next()
                    .is_some_and(|word| words::clearly_means(word, stage))
        })?;
        let before = if name[..at].ends_with(extension) { extension } else { "" };
        Some(inside(folder, &format!("{{id}}{before}{}", &name[at..])))
    })
}

/// `moved` has the paths that the scripts move.
fn by_suffix(moved: &[PathForm<'_>], naming: &Naming<'_>, stage: Stage) -> Option<String> {
    let word = words::best(moved.iter().filter_map(|form| form.tail.strip_prefix('.')), stage)?;
    let name = match naming.extension {
        "" => format!("{{id}}.{word}"),
        extension => format!("{{id}}{{,{extension}}}.{word}"),
    };
    Some(inside(naming.folder, &name))
}

/// A folder beside that of the items, or inside it, into which a script moves them.
fn by_folder(moved: &[PathForm<'_>], naming: &Naming<'_>, stage: Stage) -> Option<String> {
    let mut targets = moved.iter().filter_map(|form| form.folder);
    let says_so = |folder: &&Path| {
        *folder != naming.folder
            && words::means(&folder.file_name().unwrap_or_default().to_string_lossy(), stage)
    };
    targets.find(says_so).map(|folder| inside(folder, &format!("{{id}}{}", naming.extension)))
}

/// For a folder with nothing in progress, from the script's own rename.
pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let may_claim = |script: &&Script| {
        script.moves_files() && script.path_ends().any(|word| words::means(word, Stage::InProgress))
    };
    for script in survey.scripts.nearest().filter(may_claim) {
        let paths = item_paths(survey, script);
        for items in paths.listed.iter().filter_map(|folder| ItemSet::in_folder(survey, folder)) {
            let is_the_claim = |used: &&PathUse<'_>| {
                used.form.tail.strip_prefix('.').is_some_and(|word| {
                    !word.contains('.') && words::means(word, Stage::InProgress)
                }) && used.form.folder.is_none_or(|folder| folder == items.folder)
                    && used.is_moved()
            };
            if let Some(claim) = paths.uses.iter().find(is_the_claim).filter(|_| !items.are_folders)
            {
                return add_claims(survey, script, &items, claim, sketch);
            }
        }
    }
}

/// The script may keep the extension or replace it, so there is a rule for each.
fn add_claims(
    survey: &Survey<'_>,
    script: &Script,
    items: &ItemSet<'_>,
    claim: &PathUse<'_>,
    sketch: &mut Sketch,
) {
    let (word, extension) = (&claim.form.tail[1..], items.extension.as_str());
    let owner = json!({"workers": sketch.owners(&[script])});
    let basis = format!("A file gets the suffix .{word} while {} works on it.", named(&[script]));
    let [escaped_extension, escaped_word] = [extension, word].map(regex_lite::escape);
    let with_extension = Rule::new(basis)
        .with("path", inside(items.folder, &format!("*{extension}*.{word}*")))
        .with("id_in_name", format!(r"^(?<id>.+{escaped_extension})([._@~-].*)?\.{escaped_word}"))
        .with("owner", owner.clone())
        .with("repair", json!({"rename": "{id}"}));
    let without = Rule::new(format!("The same, if the suffix takes the place of {extension}."))
        .with("path", inside(items.folder, &format!("*.{word}*")))
        .with("id_in_name", format!(r"^(?<id>.+)\.{escaped_word}"))
        .with("owner", owner);
    let without = match claim.has_a_tag() {
        true => without.with("advice", "if its worker is gone, give it its name back. For a repair, give this rule in health.yaml an `id_in_name` that leaves out what the worker adds, and `repair: {rename: \"{id}.EXTENSION\"}`"),
        false => without.with("repair", json!({"rename": format!("{{id}}{extension}")})),
    };
    sketch.claims.extend([with_extension, without]);
    let is_a_stage = words::means(&extension[1..], Stage::Pending);
    let (extension, pending) = if is_a_stage { ("", extension) } else { (extension, "") };
    add_queue(survey, &Naming { folder: items.folder, word, extension, pending }, sketch);
}
