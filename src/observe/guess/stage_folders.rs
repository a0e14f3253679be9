//! Recognises the folders between which a queue's items move.

use super::folder_queue::Folders;
use super::script::Script;
use super::sketch::Sketch;
use super::survey::Survey;
use super::words;
use crate::layout::Stage;

/// Sibling folders, by stage.
pub(super) struct Stages<'a> {
    pub pending: &'a str,
    pub in_progress: Option<&'a str>,
    pub done: Option<&'a str>,
    pub failed: Option<&'a str>,
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    for parent in survey.folders.keys() {
        let names = survey.subfolders(parent);
        if names.len() < 2 || parent.ancestors().any(|folder| sketch.item_folders.contains(folder))
        {
            continue;
        }
        let by_moves = by_moves(survey, &names);
        let is_by_moves = by_moves.is_some();
        let Some(stages) = by_moves.or_else(|| by_names(&names)) else { continue };
        if !survey.has(parent, stages.pending) {
            continue;
        }
        let workers = stages
            .in_progress
            .map(|name| survey.scripts.working_on(name, Script::moves_files))
            .unwrap_or_default();
        let is_clear =
            |name: Option<&str>, stage| name.is_some_and(|name| words::clearly_means(name, stage));
        let clear_names = [
            (Some(stages.pending), Stage::Pending),
            (stages.in_progress, Stage::InProgress),
            (stages.done, Stage::Done),
            (stages.failed, Stage::Failed),
        ];
        let clear_names =
            clear_names.into_iter().filter(|(name, stage)| is_clear(*name, *stage)).count();
        let has_script = workers.iter().any(|script| script.mentions(stages.pending))
            || (!workers.is_empty() && clear_names > 0);
        let folders = Folders { survey, parent, stages };
        if (is_by_moves || has_script || clear_names >= 2) && folders.holds_items() {
            folders.add_to(sketch, &workers);
        }
    }
}

fn by_names<'a>(names: &[&'a str]) -> Option<Stages<'a>> {
    let best = |stage| words::best(names.iter().copied(), stage);
    Some(Stages {
        pending: best(Stage::Pending)?,
        in_progress: best(Stage::InProgress),
        done: best(Stage::Done),
        failed: best(Stage::Failed),
    })
}

/// One script moves something into a folder, and later on out of it into a third.
fn by_moves<'a>(survey: &Survey<'_>, names: &[&'a str]) -> Option<Stages<'a>> {
    let names: &[&str] =
        &names.iter().copied().filter(|name| survey.scripts.mention(name)).collect::<Vec<_>>();
    let knows_three = |script: &&Script| {
        script.moves_files() && names.iter().filter(|name| script.mentions(name)).count() >= 3
    };
    survey.scripts.code().filter(knows_three).find_map(|script| {
        let moves = script.moves_between(names);
        moves.iter().enumerate().find_map(|(index, &(pending, claimed))| {
            let may_be = |name: &str, stage| {
                words::meaning(name)
                    .is_none_or(|meaning| meaning.stage == stage || !meaning.is_clear)
            };
            let ends: Vec<&str> = moves[index..]
                .iter()
                .filter(|(from, to)| *from == claimed && *to != pending)
                .map(|(_, to)| *to)
                .collect();
            let failed = words::best(
                names.iter().copied().filter(|name| ![pending, claimed].contains(name)),
                Stage::Failed,
            );
            let done = words::best(ends.iter().copied(), Stage::Done)
                .or_else(|| ends.iter().copied().find(|name| Some(*name) != failed))?;
            (may_be(pending, Stage::Pending) && may_be(claimed, Stage::InProgress))
                .then_some(Stages { pending, in_progress: Some(claimed), done: Some(done), failed })
        })
    })
}
