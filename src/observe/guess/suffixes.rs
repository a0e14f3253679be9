//! Recognises items that are claimed by a rename in their own folder, as from `a.json` to `a.json.processing`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex_lite::Regex;
use serde_json::json;

use super::item_sets::marks_a_stage;
use super::script::Script;
use super::sketch::{Rule, Sketch, named};
use super::suffix_queue::{Naming, add_queue};
use super::survey::{Survey, inside};
use super::tags::{ends_in_pid, extension};
use super::words;
use crate::layout::Stage;
use crate::sys::FileKind;

/// A name, split at the part that says that it is claimed.
struct Claimed<'a> {
    id: &'a str,
    /// What the worker put between the id and the word, such as `.4711`.
    tag: &'a str,
    word: &'a str,
    rest: &'a str,
}

fn split_at_word(name: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Claimed<'_>> {
    name.match_indices('.').filter(|(dot, _)| *dot > 0).find_map(|(dot, _)| {
        let part = name[dot + 1..].split('.').next()?;
        let word = [part, part.split(['-', '_', '@']).next()?]
            .into_iter()
            .rfind(|word| is_wanted(word))?;
        Some(Claimed { id: &name[..dot], tag: "", word, rest: &name[dot + 1 + word.len()..] })
    })
}

/// Whether the file only marks another one as claimed, as a lock does.
pub(super) fn is_marker(survey: &Survey<'_>, folder: &Path, name: &str) -> bool {
    let claimed = split_at_word(name, |word| words::means(word, Stage::InProgress));
    claimed.filter(|claimed| claimed.rest.is_empty()).is_some_and(|Claimed { id, word, .. }| {
        let suffix = format!(".{word}");
        // If a script renames it, it is the item itself.
        let is_never_moved = || {
            survey.scripts.mention(&suffix)
                && !survey.scripts.code().any(|script| script.may_move(&suffix))
        };
        let is_made_as_a_lock =
            || survey.scripts.code().any(|script| script.creates_exclusively(&suffix));
        // As `a.inprogress` beside `a.csv`.
        let shares_its_stem = || {
            let stem = format!("{id}.");
            survey
                .names(folder, FileKind::File)
                .any(|other| other != name && other.starts_with(&stem))
        };
        match words::clearly_means(word, Stage::InProgress) {
            true => {
                survey.has(folder, id)
                    || (is_never_moved() && (shares_its_stem() || is_made_as_a_lock()))
            }
            false => is_never_moved() && is_made_as_a_lock(),
        }
    })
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
                    && survey.scripts.code().any(|script| {
                        script.mentions(&format!(".{word}")) && script.may_move(&format!(".{word}"))
                    }))
        };
        let claimed: Vec<Claimed<'_>> =
            names.iter().filter_map(|name| split_at_word(name, is_claim)).collect();
        let Some(word) = claimed.first().map(|first| first.word) else { continue };
        let mut claimed: Vec<Claimed<'_>> =
            claimed.into_iter().filter(|other| other.word == word).collect();
        let id_pattern = split_off_tags(survey, &names, &mut claimed);
        let workers = survey.scripts.working_on(&format!(".{word}"), Script::moves_files);
        // `image.processing.js` is a module, and no claim.
        let is_at_the_end =
            claimed.iter().all(|claimed| !claimed.rest.ends_with(char::is_alphabetic));
        if workers.is_empty() && !is_at_the_end {
            continue;
        }
        let escaped_word = regex_lite::escape(word);
        let pid_pattern = if claimed.iter().all(|claimed| ends_in_pid(claimed.rest)) {
            Some(r"\D(?<pid>\d+)$".to_owned())
        } else {
            let has_pids = claimed.iter().all(|claimed| ends_in_pid(claimed.tag));
            has_pids.then(|| format!(r"\D(?<pid>\d+)\.{escaped_word}[^/]*$"))
        };
        let pid_pattern =
            pid_pattern.filter(|_| workers.iter().any(|script| script.records_its_own_pid()));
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
                id_pattern
                    .or_else(|| (!is_plain).then(|| "(?<id>.+)".to_owned()))
                    .map(|id| format!(r"^{id}\.{escaped_word}")),
            )
            .with(
                "owner",
                pid_pattern.map_or_else(
                    || json!({"workers": owners}),
                    |pattern| json!({"pid_in_path": pattern}),
                ),
            );
        // If that name is taken, the file may only mark the one beside it.
        let suffix = unclaimed_suffix(survey, &names, &claimed[0]).filter(|suffix| {
            !claimed.iter().all(|claimed| survey.has(folder, &format!("{}{suffix}", claimed.id)))
        });
        if let Some(suffix) = suffix.as_deref().filter(|_| !sketch.item_folders.contains(folder)) {
            let id = claimed[0].id;
            let extension =
                extension(id).map_or("", |extension| &id[id.len() - extension.len() - 1..]);
            let is_shared = claimed.iter().all(|claimed| claimed.id.ends_with(extension));
            // With no extension, a worker's tag would count as a part of the id.
            if is_shared && (!extension.is_empty() || claimed[0].tag.is_empty()) {
                add_queue(survey, &Naming { folder, word, extension, pending: suffix }, sketch);
            }
        }
        sketch.claims.push(match suffix {
            Some(suffix) => rule.repaired_if(!workers.is_empty(), json!({"rename": format!("{{id}}{suffix}")}), "give it its name back"),
            None => rule.with("advice", "if its worker is gone, give it its name back, or remove it if it only marks another file. For a repair, add `repair: {rename: \"{id}.EXTENSION\"}` here in health.yaml, or move the rule to `locks` with `repair: remove`"),
        });
    }
}

/// Takes what a worker has added to each name out of its id, as in `a.json.4711.wip`.
/// Returns the pattern for an id with its tag, if each has one.
fn split_off_tags(
    survey: &Survey<'_>,
    names: &[&str],
    claimed: &mut [Claimed<'_>],
) -> Option<String> {
    let word = claimed.first()?.word;
    let others = || names.iter().filter(|name| !name.contains(&format!(".{word}")));
    let is_numbered =
        |text: &str| text.as_bytes().windows(3).any(|run| run.iter().all(u8::is_ascii_digit));
    let extensions = claimed[0].id.split('.').skip(1).filter_map(|part| {
        part.split(['-', '_', '@', '~']).next().filter(|part| part.starts_with(char::is_alphabetic))
    });
    // Each pattern, with whether the other files bear it out.
    let after_extension = extensions.filter_map(|extension| {
        let is_seen = others().any(|name| name.split('.').skip(1).any(|part| part == extension));
        (is_seen || survey.scripts.mention(&format!(".{extension}")))
            .then(|| (format!(r"(?<id>.+\.{})[._@~-].+", regex_lite::escape(extension)), is_seen))
    });
    let after_a_dot = || (r"(?<id>.+)\.\d+".to_owned(), others().next().is_some());
    let (pattern, is_seen) = after_extension.last().unwrap_or_else(after_a_dot);
    let whole = Regex::new(&format!("^{pattern}$")).ok()?;
    let is_usual = |name: &&str| {
        let stem = name.rsplit_once('.').map(|(stem, _)| stem);
        let ends_in_a_stage = name.rsplit('.').next().and_then(words::meaning).is_some();
        (!ends_in_a_stage && whole.is_match(name)) || stem.is_some_and(|stem| whole.is_match(stem))
    };
    if others().any(is_usual) {
        return None;
    }
    let split = claimed.iter().map(|claimed| {
        let (id, tag) = claimed.id.split_at(whole.captures(claimed.id)?.name("id")?.end());
        (is_seen || (is_numbered(tag) && id.contains('.'))).then_some((id, tag))
    });
    let split: Vec<_> = split.collect::<Option<_>>()?;
    for (claimed, (id, tag)) in claimed.iter_mut().zip(split) {
        claimed.id = id;
        claimed.tag = tag;
    }
    Some(pattern)
}

/// For a bare id: the one extension that the claiming scripts list, as in `for job in spool/*.req`.
fn listed_extension(survey: &Survey<'_>, claimed: &Claimed<'_>) -> Option<String> {
    let scripts = survey.scripts.working_on(&format!(".{}", claimed.word), Script::moves_files);
    let globs = scripts.iter().flat_map(|script| script.text.split("*.").skip(1));
    let mut extensions: BTreeSet<&str> = globs
        .filter_map(|rest| rest.split(|letter: char| !letter.is_alphanumeric()).next())
        .collect();
    extensions.retain(|extension| !extension.is_empty() && !marks_a_stage(extension));
    let only =
        extensions.pop_first().filter(|_| extensions.is_empty() && !claimed.id.contains('.'))?;
    Some(format!(".{only}"))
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
    // With more parts, the last may be a worker's tag. Workers would then never take the item again.
    let is_whole_name = id_extension.is_some_and(|extension| {
        extension[1..].starts_with(char::is_alphabetic)
            && (claimed.id.matches('.').count() == 1 || survey.scripts.mention(&extension))
    });
    by_files
        .map(|(suffix, _)| suffix.to_owned())
        .or_else(by_scripts)
        .or_else(|| is_whole_name.then(String::new))
        .or_else(|| listed_extension(survey, claimed))
}
