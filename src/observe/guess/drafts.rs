//! Recognises the temporary files that a worker writes and then renames.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::code::{MOVES, REMOVALS, assignment, has_any, statements, variables_for};
use super::script::Script;
use super::sketch::{Rule, Sketch, named};
use super::survey::{Survey, inside};
use super::words;
use crate::base::text;
use crate::layout::Stage;

#[derive(PartialEq)]
enum Step {
    Writes,
    RemovesAnother,
}

/// What the script does from its first use of a file with this suffix to its rename.
/// None if it never renames it, or does so first, as with a claimed item.
fn steps_to_rename(script: &Script, suffix: &str) -> Option<Vec<Step>> {
    let mut variables = Vec::new();
    let mut steps = Vec::new();
    for statement in statements(&script.text) {
        let known = variables.len();
        variables
            .extend(variables_for(statement, suffix).filter(|_| assignment(statement).is_some()));
        let names_it = statement.contains(suffix) || has_any(statement, &variables);
        if names_it && variables.len() == known && !statement.contains('*') {
            if has_any(statement, &MOVES) {
                return (!steps.is_empty()).then_some(steps);
            }
            steps.push(Step::Writes);
        } else if !steps.is_empty() && has_any(statement, &REMOVALS) && !is_of_a_lock(statement) {
            steps.push(Step::RemovesAnother);
        }
    }
    None
}

fn is_of_a_lock(statement: &str) -> bool {
    has_any(statement, &["rmdir"]) || statement.to_lowercase().contains("lock")
}

fn suffixes(script: &Script) -> impl Iterator<Item = (String, Vec<Step>)> {
    let suffixes = words::TEMPORARY.split(' ').map(|word| format!(".{word}"));
    let mentioned = suffixes.filter(|suffix| script.mentions(suffix));
    mentioned.filter_map(|suffix| steps_to_rename(script, &suffix).map(|steps| (suffix, steps)))
}

/// The ends of its temporary files' names, as patterns.
fn endings(script: &Script) -> Vec<String> {
    let ending = |(suffix, _)| {
        let is_followed_by = |next: &&str| script.text.contains(&format!("{suffix}{next}"));
        match [".$", ".{", ".\"", ".'"].iter().any(is_followed_by) {
            true => format!("{suffix}{{,.*[0-9]}}"),
            false => suffix,
        }
    };
    suffixes(script).map(ending).collect()
}

pub(super) fn rule(basis: Rule, patterns: Vec<String>, workers: Value) -> Rule {
    basis
        .with("path", patterns)
        .with("type", "file")
        .with("owner", json!({"workers": workers}))
        .with("stale_after", "30s")
}

pub(super) fn as_the_only_copy(rule: Rule) -> Rule {
    rule.with("stale_after", "0s").with("severity", "warn").with(
        "advice",
        "it may be the only copy. If its item is gone, rename it by hand, and else remove it",
    )
}

/// Only in folders of results, and beside the files of state. Elsewhere such a file may be an upload, or a person's own.
pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let workers: Vec<&Script> =
        survey.scripts.code().filter(|script| sketch.has_worker(script)).collect();
    let mut writers = Vec::new();
    let mut patterns = BTreeSet::new();
    for script in workers {
        let name_of =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let holds_results = |folder: &&Path| {
            let name = name_of(folder);
            words::means(&name, Stage::Done)
                && script.mentions(&name)
                && !sketch.may_take_for_items(folder)
        };
        let endings = endings(script);
        let folders = survey.folders.keys().map(|folder| &**folder);
        let results = folders.filter(|folder| !endings.is_empty() && holds_results(folder));
        let results = results.map(|folder| inside(folder, "{,.}*"));
        let files = sketch.files_of_state().filter(|file| script.mentions(&name_of(file)));
        for start in results.chain(files.map(|file| text::of_path(file) + "{,.*}")) {
            patterns.extend(endings.iter().map(|ending| format!("{start}{ending}")));
        }
        writers.extend((!endings.is_empty()).then_some(script));
    }
    if patterns.is_empty() {
        return;
    }
    let basis = Rule::new(format!("It is written and then renamed by {}.", named(&writers)));
    let rule = rule(basis, Vec::from_iter(patterns), sketch.owners(&writers));
    let mut steps = writers.iter().flat_map(|script| suffixes(script)).flat_map(|(_, steps)| steps);
    sketch.drafts.push(match steps.any(|step| step == Step::RemovesAnother) {
        true => as_the_only_copy(rule),
        false => rule.with("repair", "set-aside"),
    });
}

#[test]
fn a_temporary_file_is_written_before_it_is_moved() {
    for (text, expected) in [
        ("run >\"$out.part\" && mv \"$out.part\" \"$out\"", &[".part"][..]),
        ("t = path + '.tmp'\nopen(t, 'w').write(x)\nos.replace(t, path)", &[".tmp"]),
        ("jq . s.json >s.json.tmp.$$; mv s.json.tmp.$$ s.json", &[".tmp{,.*[0-9]}"]),
        ("jq \".n += 1\" s.json > s.json.tmp && mv s.json.tmp s.json", &[".tmp"]),
        ("mv $f $f.tmp; run $f.tmp; mv $f.tmp done/", &[]),
        ("[[ $f == *.tmp ]] && continue; mv $f $f.tmp; run $f.tmp", &[]),
        ("run >$f.part; cat $f.part", &[]),
    ] {
        assert_eq!(endings(&Script::new("a".into(), text.as_bytes(), true)), expected, "{text}");
    }
}
