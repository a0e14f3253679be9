//! Recognises items that are claimed by a rename in their own folder, as from `a.json` to `a.json.processing`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::script::Script;
use super::sketch::{Rule, Sketch, named};
use super::stage_folders::ends_in_pid;
use super::survey::{Survey, inside};
use super::words;
use crate::layout::Stage;
use crate::sys::FileKind;

/// A name, split at the part that says that it is claimed.
struct Claimed<'a> {
    id: &'a str,
    word: &'a str,
    rest: &'a str,
}

fn split_at_word(name: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Claimed<'_>> {
    name.match_indices('.').filter(|(dot, _)| *dot > 0).find_map(|(dot, _)| {
        let part = name[dot + 1..].split('.').next()?;
        let word = [part, part.split(['-', '_', '@']).next()?]
            .into_iter()
            .rfind(|word| is_wanted(word))?;
        Some(Claimed { id: &name[..dot], word, rest: &name[dot + 1 + word.len()..] })
    })
}

/// Whether the file only marks another one as claimed, as a lock does.
pub(super) fn is_marker(survey: &Survey<'_>, folder: &Path, name: &str) -> bool {
    let claimed = split_at_word(name, |word| words::clearly_means(word, Stage::InProgress));
    claimed.is_some_and(|claimed| claimed.rest.is_empty() && survey.has(folder, claimed.id))
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    for folder in survey.folders.keys() {
        let names: Vec<&str> = survey
            .names(folder, FileKind::File)
            .filter(|name| !name.starts_with('.') && !is_marker(survey, folder, name))
            .collect();
        let is_claim = |word: &str| {
            words::clearly_means(word, Stage::InProgress)
                || (words::means(word, Stage::InProgress)
                    && survey
                        .scripts
                        .code()
                        .any(|script| script.moves_files() && script.mentions(&format!(".{word}"))))
        };
        let claimed: Vec<Claimed<'_>> =
            names.iter().filter_map(|name| split_at_word(name, is_claim)).collect();
        let Some(word) = claimed.first().map(|first| first.word) else { continue };
        let claimed: Vec<&Claimed<'_>> =
            claimed.iter().filter(|other| other.word == word).collect();
        let workers = survey.scripts.working_on(&format!(".{word}"), Script::moves_files);
        // `image.processing.js` is a module, and no claim.
        let is_at_the_end =
            claimed.iter().all(|claimed| !claimed.rest.ends_with(char::is_alphabetic));
        if workers.is_empty() && !is_at_the_end {
            continue;
        }
        let has_pids = claimed.iter().all(|claimed| ends_in_pid(claimed.rest))
            && workers.iter().any(|script| script.records_its_own_pid());
        let is_plain = claimed.iter().all(|claimed| claimed.rest.is_empty());
        let basis = match &workers[..] {
            [] => format!(
                "The suffix .{word} says that a file is claimed. No pid and no script shows by whom, so this only advises."
            ),
            _ => format!("A file gets the suffix .{word} while {} works on it.", named(&workers)),
        };
        let owners = sketch.owners(&workers);
        let rule = Rule::new(basis)
            .with("path", inside(folder, &format!("*.{word}{}", if is_plain { "" } else { "*" })))
            .with(
                "id_in_name",
                (!is_plain).then(|| format!(r"^(?<id>.+)\.{}", regex_lite::escape(word))),
            )
            .with(
                "owner",
                if has_pids {
                    json!({"pid_in_path": r"\D(?<pid>\d+)$"})
                } else {
                    json!({"workers": owners})
                },
            );
        sketch.claims.push(match unclaimed_suffix(survey, &names, claimed[0]) {
            Some(suffix) => rule.repaired_if(!workers.is_empty(), json!({"rename": format!("{{id}}{suffix}")}), "give it its name back"),
            None => rule.with("advice", "if its worker is gone, give it its name back. For a repair, add `repair: {rename: \"{id}.EXTENSION\"}` here in health.yaml"),
        });
    }
}

/// What follows the id in the name of an item that waits. It is learnt from the other files, or else from the scripts.
fn unclaimed_suffix(survey: &Survey<'_>, names: &[&str], claimed: &Claimed<'_>) -> Option<String> {
    let has_stage = |name: &str, stages: &[Stage]| {
        name.split('.').skip(1).any(|part| stages.iter().any(|stage| words::means(part, *stage)))
    };
    let extension_after = claimed.rest.rsplit_once('.').map(|(_, last)| last).filter(|last| {
        names.iter().any(|name| !name.contains(claimed.word) && name.ends_with(&format!(".{last}")))
    });
    let id_extension = claimed.id.rsplit_once('.').map(|(_, last)| format!(".{last}"));
    let mut counts = BTreeMap::<&str, usize>::new();
    for name in names.iter().filter(|name| {
        !name.contains(claimed.word) && !has_stage(name, &[Stage::Done, Stage::Failed])
    }) {
        let id_length = match &id_extension {
            Some(extension) => name.find(extension).map(|at| at + extension.len()),
            None => name.find('.'),
        };
        let suffix = id_length
            .map(|length| &name[length..])
            .filter(|suffix| extension_after.is_none_or(|last| suffix.ends_with(last)));
        suffix.into_iter().for_each(|suffix| *counts.entry(suffix).or_default() += 1);
    }
    let is_code = |suffix: &str| {
        survey
            .scripts
            .code()
            .any(|script| script.path.to_string_lossy().ends_with(suffix) && !suffix.is_empty())
    };
    let by_files =
        counts.into_iter().filter(|(suffix, _)| !is_code(suffix)).max_by_key(|(suffix, count)| {
            (has_stage(suffix, &[Stage::Pending]), suffix.is_empty(), *count)
        });
    let by_scripts = || {
        let word =
            survey.scripts.word_for(Stage::Pending, claimed.word).map(|word| format!(".{word}"));
        word.filter(|suffix| survey.scripts.mention(suffix))
    };
    by_files
        .map(|(suffix, _)| suffix.to_owned())
        .or_else(by_scripts)
        .or_else(|| id_extension.map(|_| String::new()))
}
