//! Says that nothing checks the results of done items, and suggests a `paired` rule where the files show one.
//!
//! It only suggests, since an item may have no result, or a later step may take it away.

use std::path::Path;

use serde_json::{Value, json};

use super::claim_paths::gets_another_ending;
use super::code::is_code;
use super::item_paths::item_paths;
use super::item_sets::{ItemSet, marks_a_stage};
use super::script::Script;
use super::sketch::{GuessedQueue, Sketch, flow};
use super::survey::{Survey, inside, is_plain};
use super::tags::extension;
use super::words;
use crate::base::text;
use crate::layout::Stage;
use crate::sys::FileKind;

const NO_RESULTS: &str = "log logs tmp temp lock locks claim claims leases lib bin src scripts config conf state cache pids";

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) -> Option<()> {
    let [queue] = &sketch.queues[..] else { return None };
    let (_, done, _) = queue.stages.iter().find(|(stage, ..)| *stage == Stage::Done)?;
    let last_word = done.rsplit(['.', '/', '}']).next().unwrap_or_default();
    let is_a_marker = done.contains("{id}") && marks_a_stage(last_word);
    if done.contains("{id}") && !is_a_marker {
        return None;
    }
    let workers = sketch.worker_scripts(survey);
    let folder = folder_of_results(survey, &workers, queue);
    let pair = pair_on_disk(survey, queue, done)
        .or_else(|| pair_by_script(survey, &workers, queue, done, folder?));
    let what = match (folder, appended_file(&workers, queue)) {
        (Some(folder), _) => format!("the files in {}/", text::of_path(folder)),
        _ if is_a_marker || pair.is_some() => "the results of done items".to_owned(),
        (None, file) => format!("the lines in {}", file?),
    };
    sketch.not_checked.push(what);
    sketch.doubts.extend(pair.map(|pair| {
        format!("If each done item must have its result, add `paired: {}`, and take the results out of `not_checked`.", flow(&pair))
    }));
    Some(())
}

/// A file of data to which a worker adds lines.
fn appended_file<'a>(workers: &[&'a Script], queue: &GuessedQueue) -> Option<&'a str> {
    let is_data = |name: &&str| {
        extension(name)
            .is_some_and(|extension| ["jsonl", "ndjson", "csv", "tsv"].contains(&extension))
            && is_plain(name)
            && name.starts_with(char::is_alphabetic)
            && !name.contains('$')
            && queue.file.as_ref().is_none_or(|file| !file.ends_with(name))
    };
    let appends =
        |line: &str| [">>", "append", "'a'", "\"a\""].iter().any(|sign| line.contains(sign));
    workers.iter().find_map(|script| {
        let mut names = script.file_names().filter(is_data);
        names.find(|name| script.text.lines().any(|line| line.contains(name) && appends(line)))
    })
}

/// Before any item is done, only a script shows how a result's name ends.
fn pair_by_script(
    survey: &Survey<'_>,
    workers: &[&Script],
    queue: &GuessedQueue,
    done: &str,
    folder: &Path,
) -> Option<Value> {
    let each = match (&queue.file, done.split_once("{id}")) {
        (Some(file), _) => text::of_path(file),
        (None, Some((start, tail))) => format!("{start}*{}", tail.rsplit('}').next()?),
        // The files of done items would have shown the pair.
        (None, None) if queue.count_at(Stage::Done) > 0 || !queue.has_paths() => return None,
        // A done item's name would not give its result's.
        (None, None)
            if queue.rule.text("items").is_none()
                && workers.iter().any(|script| gets_another_ending(script, done, &[])) =>
        {
            return None;
        }
        (None, None) => {
            survey.folders.contains_key(Path::new(done)).then(|| format!("{done}/*"))?
        }
    };
    let uses = workers.iter().flat_map(|script| item_paths(survey, script).uses);
    let mut tails = uses.filter(|used| used.form.folder == Some(folder)).map(|used| used.form.tail);
    let tail =
        tails.find(|tail| tail.starts_with('.') && !words::has_any(tail, words::TEMPORARY))?;
    let extension = extension_in_results(survey, workers, queue).unwrap_or_default();
    Some(json!([{"each": each, "needs": inside(folder, &format!("{{id}}{extension}{tail}"))}]))
}

/// That of the pending files, if no worker takes it off their names.
fn extension_in_results(
    survey: &Survey<'_>,
    workers: &[&Script],
    queue: &GuessedQueue,
) -> Option<String> {
    let (_, pending, _) = queue.stages.iter().find(|(stage, ..)| *stage == Stage::Pending)?;
    let first =
        survey.names(pending.as_ref(), FileKind::File).find(|name| !name.starts_with('.'))?;
    let extension = format!(".{}", extension(first)?);
    let ways =
        ["stem", "splitext", "with_suffix", "extname", "parse(", "split", "[:-", "slice(", "%."];
    // As in `name.replace(".csv", "")`, and unlike `name.endswith(".csv")`.
    let is_an_argument = |before: &str| {
        before.ends_with(['"', '\'']) && !before[..before.len() - 1].ends_with("ith(")
    };
    let takes_it_off = |script: &&Script| {
        let mut before = script.text.match_indices(&extension).map(|(at, _)| &script.text[..at]);
        ways.iter().any(|way| script.text.contains(way))
            || before.any(|before| before.ends_with([' ', '\\']) || is_an_argument(before))
    };
    (!workers.iter().any(takes_it_off)).then_some(extension)
}

/// Whether a stage's paths lie in or below the folder.
fn has_a_stage(queue: &GuessedQueue, folder: &Path) -> bool {
    queue.rule.text("file").map_or_else(
        || queue.stages.iter().any(|(_, stage, _)| Path::new(stage).starts_with(folder)),
        |file| Path::new(file).starts_with(folder),
    )
}

/// A folder of data that a worker names, and that is no stage.
fn folder_of_results<'a>(
    survey: &'a Survey<'_>,
    workers: &[&Script],
    queue: &GuessedQueue,
) -> Option<&'a Path> {
    let name_of =
        |folder: &'a Path| folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let may_hold_results = |folder: &&'a Path| {
        let name = name_of(folder);
        workers.iter().any(|script| script.mentions(name))
            && !has_a_stage(queue, folder)
            && *folder != queue.folder
            && !words::has_any(name, NO_RESULTS)
            && words::meaning(name).is_none_or(|meaning| meaning.stage == Stage::Done)
            && !survey.names(folder, FileKind::File).any(is_code)
    };
    let near = survey
        .folders
        .keys()
        .map(|folder| &**folder)
        .filter(|folder| (1..=2).contains(&folder.iter().count()));
    near.filter(may_hold_results).min_by_key(|folder| !words::means(name_of(folder), Stage::Done))
}

/// For a path that most done items have.
fn pair_on_disk(survey: &Survey<'_>, queue: &GuessedQueue, done: &str) -> Option<Value> {
    let items = match done.split_once("{id}") {
        Some((start, tail)) => {
            let (folder, _) = survey.folders.get_key_value(Path::new(start))?;
            ItemSet::with_extension(survey, folder, &tail[tail.rfind('.')?..])
        }
        None => {
            let (folder, _) =
                survey.folders.get_key_value(Path::new(done)).filter(|_| queue.has_paths())?;
            ItemSet::in_folder(survey, folder).filter(|items| !items.are_folders)?
        }
    };
    let is_a_result = |path: &str| {
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        let is_elsewhere = |(stage, other, _): &(Stage, String, usize)| {
            *stage == Stage::Done || !Path::new(other).starts_with(folder)
        };
        queue.stages.iter().all(is_elsewhere) && !path.ends_with(".log")
    };
    let paths = items.paths_on_disk(survey);
    let results =
        paths.iter().filter(|(path, ids)| is_a_result(path) && ids.len() * 2 > items.ids.len());
    let (needs, _) = results.max_by_key(|(_, ids)| ids.len())?;
    Some(json!([{"each": inside(items.folder, &format!("*{}", items.extension)), "needs": needs}]))
}
