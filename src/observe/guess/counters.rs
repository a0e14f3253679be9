//! Chooses the state file, and writes the rules for its counters.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::counter_files::{self, Numbers};
use super::counter_names::{Certainty, Counter, LARGEST_DRIFT, counters_among, is_a_total};
use super::job_files::is_named_as_state;
use super::sketch::{GuessedQueue, Rule, Sketch};
use super::survey::Survey;
use super::{stage_uses, state_uses, words};
use crate::base::document::Format;
use crate::base::text_counters::LONE_COUNTER;
use crate::base::{json, text};
use crate::layout::{Stage, State};
use crate::observe::queues::state::LARGEST_STATE;

const IF_FAR_OFF: &str = "correct it by hand, or take this counter out of health.yaml if it counts something else. For a repair, take out its `advice`";
const IF_UNDECIDED: &str = "it may count something else. If it counts these, take its `undecided` out of health.yaml, and if not, the whole counter. Then run `health init` again";

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let [queue] = &sketch.queues[..] else { return without_one_queue(survey, sketch) };
    let (mut all, unread) = counter_files::near(survey, queue);
    let is_near = |file: &&Path| file.parent().is_some_and(|folder| queue.is_near(folder));
    let torn = sketch.parses.iter().map(Path::new).filter(is_near);
    all.extend(torn.filter_map(|file| counter_files::as_first_written(survey, file)));
    let workers = sketch.worker_scripts(survey);
    let is_pruned = |(stage, path, _): &&(Stage, String, usize)| {
        let name = path.rsplit('/').next().unwrap_or(path);
        matches!(stage, Stage::Done | Stage::Failed)
            && queue.has_paths()
            && workers.iter().any(|script| stage_uses::prunes(script, name))
    };
    let pruned: Vec<&str> =
        queue.stages.iter().filter(is_pruned).map(|(_, path, _)| &**path).collect();
    let with_counters = all.iter().map(|numbers| {
        let mut counters = counters_among(survey, queue, numbers);
        // Such a counter may be that of all time.
        for counter in &mut counters {
            if counter.stages.iter().any(|stage| pruned.contains(stage)) {
                counter.certainty = Certainty::Undecided;
            }
        }
        (numbers, counters)
    });
    let mut found: Vec<_> = with_counters.filter(|(_, counters)| !counters.is_empty()).collect();
    found.sort_by_key(|(_, counters)| {
        counters.iter().all(|counter| counter.certainty == Certainty::Undecided)
    });
    // Only one can be the state file.
    let state_file = found.first().map(|(numbers, _)| &numbers.file);
    let lone = all.iter().filter(|numbers| numbers.format == Format::Number);
    let others = found.iter().map(|(numbers, _)| *numbers).chain(lone).map(|numbers| &numbers.file);
    let others: BTreeSet<_> =
        others.chain(&unread).filter(|file| Some(*file) != state_file).collect();
    sketch
        .not_checked
        .extend(others.iter().map(|file| format!("the count in {}", text::of_path(file))));

    if let Some((numbers, counters)) = found.first() {
        sketch.doubts.extend(doubtful_counters(numbers, counters));
        sketch.not_checked.extend(unchecked_numbers(survey, numbers, queue, counters));
        sketch.parses.retain(|torn| numbers.file != Path::new(torn));
        let state = suggesting_sum(state_rule(survey, sketch, numbers, counters), queue, counters);
        sketch.state = Some((numbers.file.clone(), state));
        sketch.counters =
            counters.iter().map(|counter| counter_rule(numbers, queue, counter)).collect();
    } else if let [torn] = &sketch.parses[..]
        && Path::new(torn).parent().is_some_and(|folder| queue.is_near(folder))
        && torn.ends_with(".json")
        && !survey.read(torn.as_ref(), LARGEST_STATE).is_some_and(|bytes| bytes.starts_with(b"["))
    {
        // So that `restore` can replace it.
        let basis = "By its name it holds state.";
        sketch.state = Some((torn.into(), Rule::new(basis).with("file", torn.clone())));
        sketch.parses.clear();
    } else if let Some(file) = unmade_state_file(survey, sketch) {
        let doubt = format!(
            "{file} has no counters yet. Once it has, delete health.yaml and run `health init` again."
        );
        sketch.doubts.push(doubt);
        sketch.not_checked.push(format!("the counters in {file}"));
    }
}

fn unmade_state_file(survey: &Survey<'_>, sketch: &Sketch) -> Option<String> {
    let mut names =
        sketch.worker_scripts(survey).into_iter().flat_map(|script| script.file_names());
    let is_blank =
        |file: &Path| survey.read(file, 8).is_some_and(|bytes| bytes.trim_ascii() == b"{}");
    let is_unmade = |name: &&str| {
        name.strip_suffix(".json").is_some_and(words::is_step)
            && is_named_as_state(name)
            && !survey
                .folders
                .keys()
                .any(|folder| survey.has(folder, name) && !is_blank(&folder.join(name)))
    };
    names.find(is_unmade).map(String::from)
}

fn state_rule(
    survey: &Survey<'_>,
    sketch: &Sketch,
    numbers: &Numbers,
    counters: &[Counter<'_>],
) -> Rule {
    let is_rebuilt = |name: &str| {
        counters
            .iter()
            .any(|counter| counter.name == name && counter.certainty == Certainty::KeptUp)
    };
    let name = numbers.file.file_name().unwrap_or_default().to_string_lossy();
    let users = survey.scripts.code().filter(|script| script.mentions(&name));
    let set_later = users.flat_map(|script| {
        counters.iter().flat_map(|counter| state_uses::fields_beside(script, counter.name))
    });
    let mut fields = numbers.fields.keys().map(String::as_str).chain(set_later);
    let only_counters = numbers.is_the_whole_file
        && numbers.format != Format::Number
        && counters.iter().all(|counter| is_rebuilt(counter.name))
        && fields.all(|name| is_rebuilt(name) || State::is_spare(name) || name == numbers.holder);
    let mut workers = sketch.worker_scripts(survey);
    workers.retain(|script| script.mentions(&name));
    let is_made =
        !workers.is_empty() && workers.iter().all(|script| state_uses::makes(script, &name));
    let format = match numbers.format {
        Format::Number => Some("number"),
        Format::KeyValue => Some("key-value"),
        _ => None,
    };
    Rule::new("Its numbers seem to count the items.")
        .with("file", text::of_path(&numbers.file))
        .with("format", format)
        .with("only_counters", only_counters.then_some(true))
        .with("made_by_workers", is_made.then_some(true))
        .with("counters", numbers.holder)
}

fn counter_rule(numbers: &Numbers, queue: &GuessedQueue, counter: &Counter<'_>) -> Rule {
    let has_ended = |name: &&str| {
        let is_an_end = |stage: &Stage| matches!(stage, Stage::Done | Stage::Failed);
        queue.stages.iter().any(|(stage, path, _)| path == name && is_an_end(stage))
    };
    // One at 0 may turn out to count rows. Without a total, nothing shows that items were archived.
    let is_untried = numbers.fields.get(counter.name).and_then(json::integer) == Some(0);
    let has_a_total = numbers.fields.keys().any(|name| is_a_total(name));
    let may_count_more = counter.certainty == Certainty::KeptUp
        && counter.stages.iter().all(has_ended)
        && (is_untried || !has_a_total);
    Rule::new("")
        .with("name", if numbers.format == Format::Number { LONE_COUNTER } else { counter.name })
        .with("files", &counter.stages[..])
        .with("most_excess", may_count_more.then_some(LARGEST_DRIFT))
        .with("advice", (counter.certainty == Certainty::Named).then_some(IF_FAR_OFF))
        .with("undecided", (counter.certainty == Certainty::Undecided).then_some(IF_UNDECIDED))
}

/// Nothing then shows which files a counter stands for.
fn without_one_queue(survey: &Survey<'_>, sketch: &mut Sketch) {
    let is_a_counter =
        |(name, value): (&String, &Value)| value.is_number() && words::meaning(name).is_some();
    let with_counters = sketch.whole_files.iter().filter(|file| {
        counter_files::in_json(survey, file)
            .iter()
            .any(|numbers| numbers.fields.iter().any(is_a_counter))
    });
    sketch
        .not_checked
        .extend(with_counters.map(|file| format!("the counters in {}", text::of_path(file))));
}

fn quoted(name: &str) -> String {
    format!("`{}`", text::escaped(&text::shortened(name, 40)))
}

fn doubtful_counters(numbers: &Numbers, counters: &[Counter<'_>]) -> Vec<String> {
    let file = text::of_path(&numbers.file);
    let doubtful = counters.iter().filter(|counter| counter.certainty != Certainty::KeptUp);
    let doubt = |counter: &Counter<'_>| {
        let name = match numbers.format {
            Format::Number => file.clone(),
            _ => format!("{} in {file}", quoted(counter.name)),
        };
        let stages = text::joined(&counter.stages, " and ");
        match counter.certainty {
            Certainty::Undecided => format!(
                "{name} may count the items in {stages}. If it does, take its `undecided` out of health.yaml. Until then a difference is `unknown`, and is not repaired."
            ),
            _ => format!(
                "{name} is far from the number of items in {stages}, or no script names it. It is not rebuilt until you take its `advice` out of health.yaml."
            ),
        }
    };
    doubtful.map(doubt).collect()
}

/// Names the other numbers that may count something, since no check will ever say that they are wrong.
fn unchecked_numbers(
    survey: &Survey<'_>,
    numbers: &Numbers,
    queue: &GuessedQueue,
    counters: &[Counter<'_>],
) -> Option<String> {
    let may_count = |(name, value): &(&String, &Value)| {
        let number = json::integer(value).and_then(|number| usize::try_from(number).ok());
        number.is_some_and(|number| {
            number <= queue.item_count() + LARGEST_DRIFT || survey.scripts.mention(name)
        }) && !words::has_any(name, "version pid at time timestamp updated started max limit")
            && counters.iter().all(|counter| counter.name != *name)
    };
    let names: Vec<String> =
        numbers.fields.iter().filter(may_count).map(|(name, _)| quoted(name)).collect();
    (!names.is_empty())
        .then(|| format!("{} in {}", text::listed(&names), text::of_path(&numbers.file)))
}

/// Only the pipeline's author knows whether a total and its parts always change in one write.
fn suggesting_sum(state: Rule, queue: &GuessedQueue, counters: &[Counter<'_>]) -> Rule {
    let (totals, parts): (Vec<_>, Vec<_>) =
        counters.iter().partition(|counter| counter.stages.len() == queue.stages.len());
    let [total] = totals[..] else { return state };
    let mut stages: Vec<&str> = parts.iter().flat_map(|part| part.stages.iter().copied()).collect();
    stages.sort_unstable();
    if stages.len() != queue.stages.len() || stages.windows(2).any(|pair| pair[0] == pair[1]) {
        return state;
    }
    let parts: Vec<_> = parts.iter().map(|part| part.name).collect();
    let sums = json!([{"total": total.name, "parts": parts}]);
    state.suggesting(
        "If they add up after each write, and a wrong sum should be exit 12",
        "sums",
        &sums,
    )
}
