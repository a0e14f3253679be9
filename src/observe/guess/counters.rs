//! Recognises counters of a queue's stages in a JSON file.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::job_files::is_named_as_state;
use super::sketch::{GuessedQueue, Rule, Sketch};
use super::survey::Survey;
use super::words;
use crate::base::{Fields, json, text};
use crate::layout::Stage;
use crate::observe::queues::state::LARGEST_STATE;

const HOLDERS: [&str; 8] =
    ["counters", "counts", "stats", "progress", "totals", "summary", "metadata", "meta"];

/// A kill leaves a counter about one step off for each worker. One that is further off may count something else.
const LARGEST_DRIFT: usize = 3;

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    let [queue] = &sketch.queues[..] else { return };
    let is_near = |folder: &Path| queue.folder.starts_with(folder) || folder.ends_with("state");
    let named = survey.files().filter(|(folder, name)| {
        name.ends_with(".json") && is_named_as_state(name) && is_near(folder)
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
            let rules = json::object(&value, holder)
                .map(|fields| rules(survey, queue, fields))
                .unwrap_or_default();
            if !rules.is_empty() {
                let state = Rule::new("Its numbers are named after stages.")
                    .with("file", text::of_path(&file))
                    .with("counters", holder);
                let state = suggesting_sum(state, queue, &rules);
                sketch.state = Some((file, state));
                sketch.counters = rules;
                return;
            }
        }
    }
    // So that `restore` can replace it.
    if let [torn] = &sketch.parses[..]
        && Path::new(torn).parent().is_some_and(is_near)
        && torn.ends_with(".json")
        && !survey.read(torn.as_ref(), LARGEST_STATE).is_some_and(|bytes| bytes.starts_with(b"["))
    {
        let basis = "By its name it holds state, and it is not whole. Once it is mended, delete this layout and run `health init` again, which then finds its counters.";
        sketch.state = Some((torn.into(), Rule::new(basis).with("file", torn.clone())));
        sketch.parses.clear();
    }
}

/// Only the pipeline's author knows whether a total and its parts always change in one write.
fn suggesting_sum(state: Rule, queue: &GuessedQueue, counters: &[Rule]) -> Rule {
    let stages = |counter: &&Rule| counter.get("files").and_then(Value::as_array).map(Vec::len);
    let (totals, parts): (Vec<&Rule>, Vec<&Rule>) =
        counters.iter().partition(|counter| stages(counter) > Some(1));
    let [total] = totals[..] else { return state };
    if parts.len() != queue.stages.len() {
        return state;
    }
    let parts: Vec<_> = parts.iter().map(|part| part.get("name")).collect();
    let sums = json!([{"total": total.get("name"), "parts": parts}]);
    state.suggesting(
        "If they add up after each write, and a wrong sum should be exit 12",
        "sums",
        &sums,
    )
}

fn rules(survey: &Survey<'_>, queue: &GuessedQueue, fields: &Map<String, Value>) -> Vec<Rule> {
    let claimed: usize = queue
        .stages
        .iter()
        .filter(|(stage, ..)| *stage == Stage::InProgress)
        .map(|(.., count)| count)
        .sum();
    let rule = |(name, value): (&String, &Value)| {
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
            .filter(|(stage, ..)| is_total || words::clearly_means(name, *stage))
            .collect();
        if stages.is_empty() || !super::survey::is_plain(name) {
            return None;
        }
        let drift = recorded.abs_diff(stages.iter().map(|(.., count)| count).sum());
        // A total is set once, often by a program that lies elsewhere.
        let is_kept_up = (survey.scripts.mention(name) || (is_total && recorded > 0))
            && drift <= LARGEST_DRIFT + claimed;
        let files: Vec<&str> = stages.iter().map(|(_, folder, _)| folder.as_str()).collect();
        let advice = "correct it by hand, or take this counter out of health.yaml if it counts something else. For a repair, take out its `advice`";
        Some(
            Rule::new("")
                .with("name", &**name)
                .with("files", files)
                .with("advice", (!is_kept_up).then_some(advice)),
        )
    };
    fields.iter().filter_map(rule).collect()
}
