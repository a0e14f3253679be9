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

/// Whether the script removes another file between writing one with this suffix and renaming it.
/// None if it never renames it, or does so first, as with a claimed item.
fn removes_before_rename(script: &Script, suffix: &str) -> Option<bool> {
    let mut variables = Vec::new();
    let (mut is_written, mut removes_another) = (false, false);
    for statement in statements(&script.text) {
        let known = variables.len();
        variables
            .extend(variables_for(statement, suffix).filter(|_| assignment(statement).is_some()));
        let names_it = statement.contains(suffix) || has_any(statement, &variables);
        if names_it && variables.len() == known && !statement.contains('*') {
            if has_any(statement, &MOVES) {
                return is_written.then_some(removes_another);
            }
            is_written = true;
        } else if is_written && has_any(statement, &REMOVALS) && !is_of_a_lock(statement) {
            removes_another = true;
        }
    }
    None
}

fn is_of_a_lock(statement: &str) -> bool {
    has_any(statement, &["rmdir"]) || statement.to_lowercase().contains("lock")
}

fn suffixes(script: &Script) -> impl Iterator<Item = (String, bool)> {
    let suffixes = words::TEMPORARY.split(' ').map(|word| format!(".{word}"));
    let mentioned = suffixes.filter(|suffix| script.mentions(suffix));
    mentioned.filter_map(|suffix| {
        removes_before_rename(script, &suffix).map(|removes| (suffix, removes))
    })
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
    let mut writers = Vec::new();
    let mut patterns = BTreeSet::new();
    for script in sketch.worker_scripts(survey) {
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
    let mut all = writers.iter().flat_map(|script| suffixes(script));
    sketch.drafts.push(match all.any(|(_, removes_another)| removes_another) {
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
