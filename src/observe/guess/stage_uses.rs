//! What workers do in the folders of stages, beyond moving items through them.

use std::path::Path;

use super::code::{MOVES, REMOVALS, assignment, has_any, statements, with_variables};
use super::item_paths::{PathForm, PathUse, item_paths};
use super::script::Script;
use super::survey::Survey;
use super::words;

/// The ends of the names that workers form in a folder.
#[derive(Default)]
pub(super) struct Tails<'a> {
    pub all: Vec<&'a str>,
    /// Those of files that a worker writes there, and so are no items.
    pub written: Vec<&'a str>,
}

fn is_written_first(used: &PathUse<'_>) -> bool {
    let tail = used.form.tail;
    let variables = used.statements.iter().filter_map(|statement| assignment(statement));
    let variables: Vec<&str> = variables.map(|(variable, _)| variable).collect();
    let names_it = |code: &str| code.contains(tail) || has_any(code, &variables);
    let writes = |statement: &str| {
        statement.split_once('>').is_some_and(|(source, _)| !names_it(source))
            || has_any(statement, &["-o", "w", "wb", "writeFile", "writeFileSync", "write_text"])
    };
    let mut acts = used.statements.iter().filter(|statement| assignment(statement).is_none());
    // A plain extension may be that of an item that has yet to come.
    (tail.matches('.').count() > 1 || words::has_any(tail, words::TEMPORARY))
        && acts.next().is_some_and(|first| !has_any(first, &MOVES) && writes(first))
}

pub(super) fn tails<'a>(
    survey: &'a Survey<'a>,
    workers: &[&'a Script],
    folder: &Path,
) -> Tails<'a> {
    let uses = workers.iter().flat_map(|script| item_paths(survey, script).uses);
    let mut tails = Tails::default();
    for used in uses.filter(|used| used.form.tail.starts_with('.')) {
        let PathForm { folder: its_folder, tail, .. } = used.form;
        // A path that is made from the item's own shows no folder.
        let may_be_beside = its_folder.is_none() && tail.matches('.').count() > 1;
        if its_folder == Some(folder) || may_be_beside {
            tails.all.push(tail);
            tails.written.extend(is_written_first(&used).then_some(tail));
        }
    }
    tails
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
