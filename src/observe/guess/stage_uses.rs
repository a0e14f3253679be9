//! What workers do in the folders of stages, beyond moving items through them.

use std::path::Path;

use super::code::{MOVES, REMOVALS, WRITES, assignment, has_any, statements, with_variables};
use super::item_paths::{PathUse, item_paths};
use super::script::Script;
use super::sketch::{Rule, Sketch};
use super::survey::{Survey, inside};
use super::{drafts, words};

pub(super) struct StageUses<'a> {
    pub workers: &'a [&'a Script],
    /// The paths that they form by adding a suffix.
    uses: Vec<PathUse<'a>>,
}

fn is_written_first(used: &PathUse<'_>) -> bool {
    let tail = used.form.tail;
    let variables = used.statements.iter().filter_map(|statement| assignment(statement));
    let variables: Vec<&str> = variables.map(|(variable, _)| variable).collect();
    let names_it = |code: &str| code.contains(tail) || has_any(code, &variables);
    let writes = |statement: &str| {
        statement.split_once('>').is_some_and(|(source, _)| !names_it(source))
            || has_any(statement, &WRITES)
            || has_any(statement, &["-o"])
    };
    let mut acts = used.statements.iter().filter(|statement| assignment(statement).is_none());
    // A plain extension may be that of an item that has yet to come.
    let is_temporary = used.form.folder.is_some() && words::has_any(tail, words::TEMPORARY);
    (tail.matches('.').count() > 1 || is_temporary)
        && acts.next().is_some_and(|first| !has_any(first, &MOVES) && writes(first))
}

impl<'a> StageUses<'a> {
    pub fn of(survey: &'a Survey<'a>, workers: &'a [&'a Script]) -> Self {
        let uses = workers.iter().flat_map(|script| item_paths(survey, script).uses);
        Self { workers, uses: uses.filter(|used| used.form.tail.starts_with('.')).collect() }
    }

    /// A path that is made from the item's own shows no folder.
    fn possibly_in(&self, folder: &Path) -> impl Iterator<Item = &PathUse<'a>> {
        self.uses.iter().filter(move |used| used.form.folder.is_none_or(|its| its == folder))
    }

    pub fn may_add_files_to(&self, folder: &Path) -> bool {
        self.possibly_in(folder).next().is_some()
    }

    pub fn add_half_moved_items(&self, done: &Path, sketch: &mut Sketch) {
        let moved = self.uses.iter().filter(|used| {
            used.form.folder == Some(done)
                && words::has_any(used.form.tail, words::TEMPORARY)
                && !is_written_first(used)
        });
        let patterns: Vec<_> =
            moved.map(|used| inside(done, &format!("*{}", used.form.tail))).collect();
        if !patterns.is_empty() {
            let basis = Rule::new("A worker moves its item there before the last rename.");
            let rule = drafts::rule(basis, patterns, sketch.owners(self.workers));
            sketch.drafts.push(drafts::as_the_only_copy(rule));
        }
    }

    /// For those that `items` would match in `claimed_path`, and that are unlike the `known` items.
    pub fn add_scratch_files(
        &self,
        in_progress: &Path,
        claimed_path: &str,
        items: &str,
        known: &[&str],
        sketch: &mut Sketch,
    ) {
        let is_named_like_an_item = |tail: &&str| {
            items.trim_end_matches('*').strip_prefix('*').is_none_or(|end| tail.ends_with(end))
                && !known.is_empty()
                && !known.iter().any(|name| name.ends_with(tail))
        };
        let written = self.possibly_in(in_progress).filter(|used| is_written_first(used));
        let tails = written.map(|used| used.form.tail).filter(is_named_like_an_item);
        let patterns: Vec<_> = tails.map(|tail| format!("{claimed_path}/*{tail}")).collect();
        if !patterns.is_empty() {
            let basis = Rule::new("A worker writes it beside its item, so it is no item itself.");
            let rule = drafts::rule(basis, patterns, sketch.owners(self.workers));
            sketch.drafts.push(rule.with("repair", "set-aside"));
        }
    }
}

/// Whether the script removes files from the folder, as when it keeps only a week of them.
pub(super) fn prunes(script: &Script, folder: &str) -> bool {
    let all: Vec<&str> = statements(&script.text).collect();
    let names = with_variables(&all, folder);
    all.iter().any(|statement| {
        (has_any(statement, &REMOVALS) || has_any(statement, &["-delete"]))
            && has_any(statement, &names)
            && !statement.trim_start().starts_with("done")
            && !statement.contains(&format!(".{folder}"))
            && !words::has_any(statement, words::TEMPORARY)
    })
}
