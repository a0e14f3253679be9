//! Recognises counters of a queue's stages in a JSON or text file.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::code::is_code;
use super::job_files::is_named_as_state;
use super::sketch::{GuessedQueue, Rule, Sketch, flow};
use super::survey::{Survey, inside};
use super::words;
use crate::base::document::Format;
use crate::base::text_counters::LONE_COUNTER;
use crate::base::{Fields, json, text};
use crate::layout::Stage;
use crate::observe::queues::state::LARGEST_STATE;

const HOLDERS: [&str; 8] =
    ["counters", "counts", "stats", "progress", "totals", "summary", "metadata", "meta"];

/// A kill leaves a counter about one step off for each worker. One that is further off may count something else.
const LARGEST_DRIFT: usize = 3;

struct Counter<'a> {
    name: &'a str,
    /// The stages that it counts, as the layout names them.
    folders: Vec<&'a str>,
    /// Whether the workers seem to keep it true, so that it may be rebuilt.
    is_kept_up: bool,
}

impl Counter<'_> {
    fn rule(&self) -> Rule {
        let advice = "correct it by hand, or take this counter out of health.yaml if it counts something else. For a repair, take out its `advice`";
        Rule::new("")
            .with("name", self.name)
            .with("files", &self.folders[..])
            .with("advice", (!self.is_kept_up).then_some(advice))
    }
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let [queue] = &sketch.queues[..] else {
        return sketch
            .doubts
            .extend(sketch.whole_files.iter().filter_map(|file| without_a_queue(survey, file)));
    };
    let named = survey.files().filter(|(folder, name)| {
        name.ends_with(".json") && is_named_as_state(name) && queue.is_near(folder)
    });
    let files: Vec<PathBuf> =
        queue.file.iter().cloned().chain(named.map(|(folder, name)| folder.join(name))).collect();
    for file in files {
        // Of a large file, only the top level's small members.
        let Some(value) = survey
            .read(&file, LARGEST_STATE)
            .and_then(|bytes| Fields::of(HOLDERS).parse(&bytes).ok())
        else {
            continue;
        };
        for holder in HOLDERS.into_iter().chain(["."]) {
            let Some(fields) = json::object(&value, holder) else { continue };
            let counters = counters_among(survey, queue, fields);
            if !counters.is_empty() {
                sketch.doubts.extend(unchecked_numbers(&file, queue, fields, &counters));
                let state = Rule::new("Its numbers are named after stages.")
                    .with("file", text::of_path(&file))
                    .with("counters", holder);
                sketch.state = Some((file, suggesting_sum(state, queue, &counters)));
                sketch.counters = counters.iter().map(Counter::rule).collect();
                return;
            }
        }
    }
    if in_text_file(survey, sketch).is_some() {
        return;
    }
    // So that `restore` can replace it.
    if let ([torn], [queue]) = (&sketch.parses[..], &sketch.queues[..])
        && Path::new(torn).parent().is_some_and(|folder| queue.is_near(folder))
        && torn.ends_with(".json")
        && !survey.read(torn.as_ref(), LARGEST_STATE).is_some_and(|bytes| bytes.starts_with(b"["))
    {
        let basis = "By its name it holds state.";
        sketch.state = Some((torn.into(), Rule::new(basis).with("file", torn.clone())));
        sketch.parses.clear();
    }
}

/// A file with one number, or with `NAME=VALUE` lines, that a script names. Only one can be the state file.
fn in_text_file(survey: &Survey<'_>, sketch: &mut Sketch) -> Option<()> {
    const LARGEST: u64 = 4 << 10;
    let queue = sketch.queues.first()?;
    let files = survey.files().filter(|(folder, name)| {
        let is_named_so = is_named_as_state(name)
            || words::has_any(name, "count counts counter total")
            || words::meaning(stem(name)).is_some();
        queue.is_near(folder)
            && is_named_so
            && !queue.stages.iter().any(|(_, stage, _)| *stage == inside(folder, name))
            && !is_code(name)
            && survey.scripts.mention(name)
    });
    for (folder, name) in files {
        let file = folder.join(name);
        let Some(bytes) = survey.read(&file, LARGEST) else { continue };
        let (format, fields) = match Format::Number.parse(&bytes) {
            Ok(lone) => {
                ("number", Map::from_iter([(stem(name).to_owned(), lone[LONE_COUNTER].clone())]))
            }
            Err(_) => match Format::KeyValue.parse(&bytes) {
                Ok(Value::Object(fields)) => ("key-value", fields),
                _ if bytes.trim_ascii().len() < 40
                    && bytes.iter().any(u8::is_ascii_digit)
                    && !name.ends_with(".json") =>
                {
                    sketch
                        .doubts
                        .push(format!("Nothing checks the count in {}.", text::of_path(&file)));
                    continue;
                }
                _ => continue,
            },
        };
        let mut counters = counters_among(survey, queue, &fields);
        let path = text::of_path(&file);
        if counters.is_empty() || sketch.state.is_some() {
            let done = queue.stages.iter().find(|(stage, ..)| *stage == Stage::Done);
            let how = done.filter(|_| format == "number" && sketch.state.is_none()).map(|(_, done, _)| {
                let state = flow(&json!({"file": path, "format": format, "counters": "."}));
                let counter = flow(&json!([{"name": LONE_COUNTER, "files": done}]));
                format!(" If it counts the done items, add `state: {state}` and `counters: {counter}`.")
            });
            if fields.values().any(Value::is_number) {
                sketch.doubts.push(format!(
                    "Nothing checks the count in {path}.{}",
                    how.unwrap_or_default()
                ));
            }
            continue;
        }
        sketch.doubts.extend(unchecked_numbers(&file, queue, &fields, &counters));
        if format == "number" {
            counters[0].name = LONE_COUNTER;
        }
        let state = Rule::new("It is named after a stage, or its numbers are.")
            .with("file", path)
            .with("format", format)
            .with("counters", ".");
        sketch.state = Some((file, state));
        sketch.counters = counters.iter().map(Counter::rule).collect();
    }
    sketch.state.as_ref().map(drop)
}

fn stem(name: &str) -> &str {
    let name = name.trim_start_matches('.');
    name.strip_suffix(".txt").unwrap_or(name)
}

/// Without one queue, nothing shows which files a counter stands for.
fn without_a_queue(survey: &Survey<'_>, file: &Path) -> Option<String> {
    let value = Fields::of(HOLDERS).parse(&survey.read(file, LARGEST_STATE)?).ok()?;
    let mut fields = HOLDERS
        .into_iter()
        .chain(["."])
        .filter_map(|holder| json::object(&value, holder))
        .flatten();
    let has_a_counter =
        fields.any(|(name, value)| value.is_number() && words::meaning(name).is_some());
    has_a_counter.then(|| {
        format!(
            "Nothing checks the counters in {}. To check them, add `state` and `counters`.",
            text::of_path(file)
        )
    })
}

/// Names the numbers that may count items too, since no report will ever say that they are wrong.
fn unchecked_numbers(
    file: &Path,
    queue: &GuessedQueue,
    fields: &Map<String, Value>,
    counters: &[Counter<'_>],
) -> Option<String> {
    let items: usize = queue.stages.iter().map(|(.., count)| count).sum();
    let may_count_items = |(name, value): &(&String, &Value)| {
        let number = json::integer(value).and_then(|number| usize::try_from(number).ok());
        number.is_some_and(|number| number <= items + LARGEST_DRIFT)
            && !words::has_any(name, "version")
            && counters.iter().all(|counter| counter.name != *name)
    };
    let names: Vec<String> = fields
        .iter()
        .filter(may_count_items)
        .map(|(name, _)| format!("`{}`", text::escaped(&text::shortened(name, 40))))
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "Nothing checks {} in {}. For each that counts items, add its `name` and its stages' `files` under `counters`.",
            text::listed(&names),
            text::of_path(file)
        )
    })
}

/// Only the pipeline's author knows whether a total and its parts always change in one write.
fn suggesting_sum(state: Rule, queue: &GuessedQueue, counters: &[Counter<'_>]) -> Rule {
    let (totals, parts): (Vec<_>, Vec<_>) =
        counters.iter().partition(|counter| counter.folders.len() > 1);
    let [total] = totals[..] else { return state };
    if parts.len() != queue.stages.len() {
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

fn counters_among<'a>(
    survey: &Survey<'_>,
    queue: &'a GuessedQueue,
    fields: &'a Map<String, Value>,
) -> Vec<Counter<'a>> {
    let claimed: usize = queue
        .stages
        .iter()
        .filter(|(stage, ..)| *stage == Stage::InProgress)
        .map(|(.., count)| count)
        .sum();
    let counter = |(name, value): (&'a String, &Value)| {
        let recorded = usize::try_from(json::integer(value)?).ok()?;
        let is_total = matches!(
            &*words::parts(name).concat(),
            "total"
                | "totaljobs"
                | "totaltasks"
                | "totalitems"
                | "totalcount"
                | "taskcount"
                | "jobcount"
                | "jobstotal"
                | "taskstotal"
        );
        let stages: Vec<_> = queue
            .stages
            .iter()
            .filter(|(stage, folder, _)| {
                // A number that is named after a pending folder such as `jobs` may be their total.
                let is_its_name = *stage != Stage::Pending
                    && queue.own_folder(folder).is_some_and(|folder| folder.ends_with(name));
                is_total || is_its_name || words::clearly_means(name, *stage)
            })
            .collect();
        if stages.is_empty() || !super::survey::is_plain(name) {
            return None;
        }
        let drift = recorded.abs_diff(stages.iter().map(|(.., count)| count).sum());
        // A total is set once, often by a program that lies elsewhere.
        let is_kept_up = (survey.scripts.mention(name) || (is_total && recorded > 0))
            && drift <= LARGEST_DRIFT + claimed;
        let folders = stages.iter().map(|(_, folder, _)| folder.as_str()).collect();
        Some(Counter { name, folders, is_kept_up })
    };
    fields.iter().filter_map(counter).collect()
}
