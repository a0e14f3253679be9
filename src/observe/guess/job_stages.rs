//! Learns from scripts which stage each value of a status field stands for.

use std::collections::{BTreeMap, BTreeSet};

use super::script::Script;
use super::scripts::Scripts;
use super::words;
use crate::layout::Stage;

pub(super) fn by_word(value: &str) -> Stage {
    words::meaning(value).map_or(Stage::Other, |meaning| meaning.stage)
}

fn is_claim(value: &str) -> bool {
    words::is_an_activity(value) || by_word(value) == Stage::InProgress
}

/// `seen` has the values that jobs have now. A value is in progress if a script sets it and later another.
/// The result also has values that only a script names.
pub(super) fn with_scripts(
    scripts: &Scripts,
    field: &str,
    seen: &BTreeMap<String, Stage>,
) -> BTreeMap<String, Stage> {
    let mut stages = seen.clone();
    // Searching the scripts is slow, and most data with a status has no script that knows it.
    if !seen.keys().any(|value| scripts.mention(value)) {
        return stages;
    }
    let assigned: Vec<(&Script, Vec<&str>)> =
        scripts.code().map(|script| (script, scripts.values_of(script, field, false))).collect();
    let all_assigned: Vec<&str> = assigned.iter().flat_map(|(_, set)| set).copied().collect();
    for (script, set) in &assigned {
        let Some(claim) = set.iter().position(|value| is_claim(value)) else { continue };
        let tested = scripts.values_of(script, field, true);
        let knows = |value: &String| {
            script.mentions(value) || set.contains(&&**value) || tested.contains(&&**value)
        };
        let Some(end) = end_value(&set[claim..], &all_assigned).filter(|_| seen.keys().any(knows))
        else {
            continue;
        };
        let claims = set.iter().filter(|value| is_claim(value));
        stages.extend(claims.map(|value| ((*value).to_owned(), Stage::InProgress)));
        stages.insert(end.to_owned(), Stage::Done);
        let only_tested: BTreeSet<&str> = tested
            .into_iter()
            .filter(|value| {
                !set.contains(value) && matches!(by_word(value), Stage::Pending | Stage::Other)
            })
            .collect();
        if let Some(only) = only_tested.first()
            && only_tested.len() == 1
            && !stages.values().any(|stage| *stage == Stage::Pending)
        {
            stages.insert((*only).to_owned(), Stage::Pending);
        }
    }
    let known = seen.keys().find(|value| words::meaning(value).is_some());
    for stage in [Stage::Pending, Stage::InProgress, Stage::Done, Stage::Failed] {
        let known = known.filter(|_| !stages.values().any(|other| *other == stage));
        let word = known.and_then(|known| scripts.word_for(stage, known));
        stages.extend(word.map(|value| (value.to_owned(), stage)));
    }
    stages
}

/// The value that ends a job, from those that its script sets after the claim. One module may
/// claim a job and another end it, so the values of all scripts come next.
fn end_value<'s>(after_claim: &[&'s str], all_assigned: &[&'s str]) -> Option<&'s str> {
    let may_end =
        |value: &&str| !is_claim(value) && matches!(by_word(value), Stage::Done | Stage::Other);
    let is_done = |value: &&str| by_word(value) == Stage::Done;
    let elsewhere = || {
        let values = all_assigned.iter().copied().filter(may_end);
        values.filter(|value| is_done(value) || value.ends_with("ed")).max_by_key(is_done)
    };
    after_claim.iter().copied().filter(may_end).max_by_key(is_done).or_else(elsewhere)
}

/// Whether one step sets the value and the next one looks for it, as with `downloaded`.
pub(super) fn is_between_steps(scripts: &Scripts, field: &str, value: &str) -> bool {
    let leads_on = |script: &Script| {
        let set = scripts.values_of(script, field, false);
        let mut later = set.iter().skip_while(|other| **other != value);
        later.any(|other| by_word(other) == Stage::Done)
            && scripts.values_of(script, field, true).contains(&value)
    };
    words::is_a_participle(value)
        && !words::has_any(value, "skipped cancelled canceled ignored aborted expired")
        && scripts.code().any(leads_on)
}

/// Those that a script sets, and that are named after no stage.
pub(super) fn unknown_values<'s>(scripts: &'s Scripts, field: &str) -> BTreeSet<&'s str> {
    let set = scripts.code().flat_map(|script| scripts.values_of(script, field, false));
    set.filter(|value| by_word(value) == Stage::Other && words::is_step(value)).collect()
}
