//! Validates a layout's sections against each other.

mod field_queue;
mod path_queue;
mod remarks;
mod rules;
mod wildcards;

pub(crate) use remarks::remarks;

use super::{Counter, Layout, Queue, RunPath, Stage, State};
use crate::base::Invalid;
use crate::base::document::Format;
use crate::base::spelling::suggestion;
use crate::base::text_counters::LONE_COUNTER;

const VERSION: u32 = 1;

fn require(holds: bool, place: &str, cause: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(place, cause)) }
}

fn one_of(name: &str, valid: &[String], place: &str, what: &str) -> Result<(), Invalid> {
    let hint = suggestion(name, valid.iter().map(String::as_str));
    let cause = format!("`{name}` is not {what}{hint}");
    require(valid.iter().any(|known| known == name), place, &cause)
}

/// Returns the first error, with its location.
pub(super) fn validate(layout: &Layout) -> Result<(), Invalid> {
    let supported = format!("this release reads version {VERSION}");
    require(layout.version == VERSION, "version", &supported)?;
    require(!layout.name.trim().is_empty(), "name", "is empty")?;
    if let Some(recognise) = &layout.recognise {
        let marked =
            !recognise.any.is_empty() || !recognise.all.is_empty() || !recognise.only.is_empty();
        require(marked, "recognise", "needs `any`, `all` or `only`")?;
    }
    for (index, pair) in layout.paired.iter().enumerate() {
        require(
            pair.needs.to_string().contains("{id}"),
            &format!("paired[{index}].needs"),
            "needs {id} in it",
        )?;
    }
    let variable = &layout.plugin_root_variable;
    let is_name = variable.starts_with(|first: char| !first.is_ascii_digit())
        && variable.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    require(is_name, "plugin_root_variable", "must be the name of a variable")?;
    require(
        layout.log.as_ref().is_none_or(|log| !log.heartbeat.trim().is_empty()),
        "log.heartbeat",
        "is empty",
    )?;
    wildcards::validate(layout)?;
    queues(layout)?;
    counters(layout)?;
    workers(layout)?;
    for (index, required) in layout.required.iter().enumerate() {
        require(
            required.when.is_none() || layout.state.is_some(),
            &format!("required[{index}].when"),
            "needs `state`",
        )?;
    }
    layout.all_rules().try_for_each(|(family, index, rule)| {
        rules::validate(layout, rule, family, &family.place(index))
    })
}

fn queue_folders(layout: &Layout) -> Vec<String> {
    let folders = layout.queues.iter().flat_map(|queue| queue.folders());
    folders.map(|(_, path)| path.to_string()).collect()
}

fn queues(layout: &Layout) -> Result<(), Invalid> {
    let folders = queue_folders(layout);
    for (index, folder) in folders.iter().enumerate() {
        let cause = format!(
            "`{folder}` is named twice; a folder between two queues is only the `pending` of the second"
        );
        require(!folders[..index].contains(folder), "queues", &cause)?;
    }
    for (index, queue) in layout.queues.iter().enumerate() {
        let place = format!("queues[{index}]");
        field_queue::validate(queue, &place)?;
        path_queue::validate(queue, &place)?;
        require(queue.stages().next().is_some(), &place, "has no folder")?;
        let mut marks = queue.id_ends_at.iter().chain(queue.parked.iter());
        require(
            marks.all(|mark| !mark.is_empty()),
            &place,
            "has an empty entry in `id_ends_at` or `parked`",
        )?;
        let can_park = queue.park_after.is_none() || queue.can_move_to(Stage::Failed);
        require(
            can_park,
            &format!("{place}.park_after"),
            "needs one folder `failed` in its queue",
        )?;
        let Some(tag) = &queue.retry_tag else { continue };
        let place = format!("{place}.retry_tag");
        let outside = "would reach outside the folder";
        require(!tag.contains(['/', '\\', '\0']), &place, outside)?;
    }
    if let Some(noun) = &layout.main_queue {
        let nouns: Vec<String> = layout.queues.iter().map(|queue| queue.noun.clone()).collect();
        one_of(noun, &nouns, "main_queue", "the noun of a queue")?;
    }
    if let Some(verdicts) = &layout.verdicts {
        require(
            !verdicts.pass.eq_ignore_ascii_case(&verdicts.fail),
            "verdicts",
            "`pass` and `fail` must differ",
        )?;
        require(!layout.queues.is_empty(), "verdicts", "needs a queue")?;
        let flat = verdicts.findings.folder().is_some() && verdicts.files.folder().is_some();
        require(flat, "verdicts", "only the last part of a path may have a wildcard")?;
    }
    Ok(())
}

fn counters(layout: &Layout) -> Result<(), Invalid> {
    for (section, used) in [
        ("counters", !layout.counters.is_empty()),
        ("sums", !layout.sums.is_empty()),
        ("gates", layout.gates.is_some()),
    ] {
        require(!used || layout.state.is_some(), section, "needs `state`")?;
    }
    if let Some(state) = layout
        .state
        .as_ref()
        .filter(|state| matches!(state.format, Format::Number | Format::KeyValue))
    {
        require(state.counters == ".", "state", "this `format` needs `counters: .`")?;
        let is_lone = |counter: &Counter| counter.name == LONE_COUNTER;
        require(
            state.format != Format::Number || layout.counters.iter().all(is_lone),
            "counters",
            &format!("with `format: number`, the one counter's `name` is `{LONE_COUNTER}`"),
        )?;
    }
    if let Some(state) = layout.state.as_ref().filter(|state| state.only_counters) {
        only_counters(layout, state)?;
    }
    let stages = layout.queues.iter().flat_map(|queue| queue.stages());
    let folders: Vec<String> = stages.map(|(_, stage)| stage.to_string()).collect();
    for (index, counter) in layout.counters.iter().enumerate() {
        let place = format!("counters[{index}]");
        let sources =
            [!counter.files.is_empty(), !counter.matches.is_empty(), counter.passed_verdicts];
        let one_source = sources.into_iter().filter(|is_given| *is_given).count() == 1;
        require(one_source, &place, "needs one of `files`, `matches` and `passed_verdicts`")?;
        let has_source = !counter.passed_verdicts || layout.verdicts.is_some();
        require(has_source, &place, "needs the section `verdicts`")?;
        let earlier = &layout.counters[..index];
        let unique = earlier.iter().all(|other| other.name != counter.name);
        require(unique, &place, "its name is used twice")?;
        for folder in counter.files.iter() {
            let place = format!("{place}.files");
            one_of(&folder.to_string(), &folders, &place, "a folder of a queue")?;
            let uses = folders.iter().filter(|other| **other == folder.to_string()).count();
            require(uses == 1, &place, &format!("`{folder}` is a stage of several queues"))?;
        }
    }
    Ok(())
}

fn only_counters(layout: &Layout, state: &State) -> Result<(), Invalid> {
    let place = "state.only_counters";
    let is_plain = |counter: &Counter| {
        counter.is_rebuilt() && counter.when.is_none() && !counter.passed_verdicts
    };
    require(
        !layout.counters.is_empty() && layout.counters.iter().all(is_plain),
        place,
        "needs counters, and none with `advice`, `undecided`, `when` or `passed_verdicts`",
    )?;
    let holds_more = state.step.is_some()
        || !state.required.is_empty()
        || layout.gates.is_some()
        || layout.queues.iter().any(|queue| queue.has_file(state.file.path()))
        || layout
            .queues
            .iter()
            .flat_map(Queue::id_lists)
            .any(|list| list.file == state.file.path());
    require(!holds_more, place, "the layout names a step, items or other fields in this file")?;
    require(
        matches!(state.format, Format::Json | Format::KeyValue),
        place,
        "needs the format `json` or `key-value`",
    )
}

fn workers(layout: &Layout) -> Result<(), Invalid> {
    for (index, worker) in layout.workers.iter().enumerate() {
        let place = format!("workers[{index}]");
        let forms = [worker.script.is_some(), worker.argument.is_some(), worker.any_script];
        let one_form = forms.into_iter().filter(|is_given| *is_given).count() == 1;
        require(one_form, &place, "needs either `script` or `argument`, or else `any_script`")?;
        require(
            worker.finds_run_by.is_none() || worker.by_cwd,
            &place,
            "`finds_run_by` needs `by_cwd`",
        )?;
        let is_in_run = worker
            .script
            .iter()
            .all(|script| RunPath::try_from(script.clone()).is_ok() && !script.ends_with('/'));
        require(
            is_in_run,
            &place,
            "`script` is a file name, with no folder, or a path in the run",
        )?;
        let marked = worker.argument.as_ref().is_none_or(|text| {
            let halves = text.split_once("{path}");
            halves.map_or(worker.by_cwd && !text.is_empty(), |(before, _)| !before.is_empty())
        });
        require(
            marked,
            &place,
            "`argument` needs some text, and then {path} unless it is `by_cwd`",
        )?;
    }
    Ok(())
}
