//! Decides which stages a number counts, from its name, its value and the scripts.

use regex_lite::Regex;
use serde_json::Value;

use super::counter_files::Numbers;
use super::sketch::GuessedQueue;
use super::survey::{Survey, is_plain};
use super::words;
use crate::base::document::Format;
use crate::base::json;
use crate::layout::Stage;

/// A kill leaves a counter about one step off for each worker. One that is further off may count something else.
pub(super) const LARGEST_DRIFT: usize = 3;

const TOTALS: &str =
    "total totaljobs totaltasks totalitems totalcount taskcount jobcount jobstotal taskstotal";

/// What pipelines count beside their items.
const OTHER_COUNTS: &str = "attempt attempts attempted try tries tried retry retries retried skip skipped cached \
    restart restarts restarted started run runs round rounds iteration step seq sequence next id version \
    worker workers byte bytes line lines row rows word words call calls request requests fail";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Certainty {
    /// The workers seem to keep it true, so it may be rebuilt.
    KeptUp,
    /// Its name is clear, but it is far off, or no script writes it.
    Named,
    /// It may count something else.
    Undecided,
}

pub(super) struct Counter<'a> {
    pub name: &'a str,
    /// The stages that it counts, as the layout names them.
    pub stages: Vec<&'a str>,
    pub certainty: Certainty,
}

/// What the other numbers of the same object show.
#[derive(Default, Clone, Copy)]
struct Siblings {
    /// Beside `total` or `failed`, and with no `done`, a word such as `ok` is that.
    lack_done: bool,
    /// The numbers are then about these items, however far off they are.
    have_true_total: bool,
}

pub(super) fn is_a_total(name: &str) -> bool {
    let joined = words::parts(name).concat();
    TOTALS.split(' ').any(|total| total == joined)
}

pub(super) fn counters_among<'a>(
    survey: &Survey<'_>,
    queue: &'a GuessedQueue,
    numbers: &'a Numbers,
) -> Vec<Counter<'a>> {
    let number = |(name, value): (&'a String, &Value)| {
        let recorded = usize::try_from(json::integer(value)?).ok().filter(|_| is_plain(name))?;
        Some((name.as_str(), (!numbers.is_from_a_script).then_some(recorded)))
    };
    let all = || numbers.fields.iter().filter_map(number);
    let clearly_named = || {
        all().filter_map(|(name, recorded)| {
            by_name(survey, queue, name, recorded, Siblings::default())
        })
    };
    let siblings = Siblings {
        lack_done: clearly_named().next().is_some()
            && !clearly_named().any(|counter| words::clearly_means(counter.name, Stage::Done)),
        have_true_total: all()
            .any(|(name, recorded)| is_a_total(name) && recorded == Some(queue.item_count())),
    };
    let counter = |(name, recorded)| {
        by_name(survey, queue, name, recorded, siblings)
            .or_else(|| by_use(survey, queue, name, recorded, numbers.format))
    };
    all().filter_map(counter).collect()
}

fn counting(
    queue: &GuessedQueue,
    is_counted: impl Fn(Stage, &str) -> bool,
) -> Option<(Vec<&str>, usize)> {
    let stages = || queue.stages.iter().filter(|(stage, folder, _)| is_counted(*stage, folder));
    stages().next()?;
    Some((
        stages().map(|(_, folder, _)| &**folder).collect(),
        stages().map(|(.., count)| count).sum(),
    ))
}

/// `recorded` is None if the file is torn.
fn by_name<'a>(
    survey: &Survey<'_>,
    queue: &'a GuessedQueue,
    name: &'a str,
    recorded: Option<usize>,
    siblings: Siblings,
) -> Option<Counter<'a>> {
    let is_vaguely_done = siblings.lack_done
        && words::means(name, Stage::Done)
        && (words::has_any(name, "ok sent") || words::is_a_participle(name));
    let is_total = is_a_total(name);
    let (stages, counted) = counting(queue, |stage, folder| {
        // A number that is named after a pending folder such as `jobs` may be their total.
        let is_its_name = stage != Stage::Pending
            && queue.own_folder(folder).is_some_and(|folder| folder.ends_with(name));
        is_total
            || is_its_name
            || (is_vaguely_done && stage == Stage::Done)
            || words::clearly_means(name, stage)
    })?;
    let claimed = queue.count_at(Stage::InProgress);
    // A total is set once, often by a program that lies elsewhere.
    let is_kept_up = (survey.scripts.mention(name) || (is_total && recorded != Some(0)))
        && (siblings.have_true_total
            || recorded
                .is_none_or(|recorded| recorded.abs_diff(counted) <= LARGEST_DRIFT + claimed));
    let certainty = if is_kept_up { Certainty::KeptUp } else { Certainty::Named };
    Some(Counter { name, stages, certainty })
}

/// For a name such as `fetched`, `count` or `left`, which may or may not stand for a stage.
fn by_use<'a>(
    survey: &Survey<'_>,
    queue: &'a GuessedQueue,
    name: &'a str,
    recorded: Option<usize>,
    format: Format,
) -> Option<Counter<'a>> {
    let is_of_another_stage =
        words::meaning(name).is_some_and(|meaning| meaning.stage != Stage::Done);
    let has_failure = words::parts(name).iter().any(|word| words::means(word, Stage::Failed));
    if !survey.scripts.mention(name)
        || words::has_any(name, OTHER_COUNTS)
        || is_of_another_stage
        || has_failure
        || recorded > Some(queue.item_count() + LARGEST_DRIFT)
    {
        return None;
    }
    let is_what_is_left = words::has_any(name, "left remaining outstanding");
    let (stages, counted) = counting(queue, |stage, _| match is_what_is_left {
        true => matches!(stage, Stage::Pending | Stage::InProgress),
        false => stage == Stage::Done,
    })?;
    // A file of one number is raised through a variable of any name.
    let is_raised = survey.scripts.code().filter(|script| script.mentions(name)).any(|script| {
        raises_by_one(&script.text, if format == Format::Number { "" } else { name })
    });
    // Where items can fail, it may count those too.
    let can_fail = queue.stages.iter().any(|(stage, ..)| *stage == Stage::Failed);
    let says_what_was_done = words::parts(name)
        .iter()
        .any(|word| words::is_a_participle(word) || words::means(word, Stage::Done));
    let is_borne_out = recorded.is_some_and(|recorded| match is_what_is_left {
        // It may be lowered at the claim.
        true => recorded > 1 && (queue.count_at(Stage::Pending)..=counted).contains(&recorded),
        // A bare `count` may be a serial number that happens to agree.
        false => {
            recorded > 1 && recorded == counted && is_raised && !can_fail && says_what_was_done
        }
    });
    let certainty = match is_what_is_left || is_raised || format == Format::Number {
        true if is_borne_out => Certainty::KeptUp,
        true => Certainty::Undecided,
        false => return None,
    };
    Some(Counter { name, stages, certainty })
}

/// As in `.name += 1`, `name++`, `$((name + 1))` or `get("name", 0) + 1`.
fn raises_by_one(code: &str, name: &str) -> bool {
    let name = regex_lite::escape(name);
    let pattern = format!(
        r#"\b{name}\b["'\]}})]*(?:(?:,| *(?://|\|\||\?\?|or)) *0\)?)? *(?:\+=? *1\b|\+\+)"#
    );
    Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(code))
}

#[test]
fn only_a_step_of_one_counts_items() {
    for code in
        [".n += 1", "s['n']+=1", "s.n++", "$((n + 1))", "s.get('n', 0) + 1", "(.n // 0) + 1"]
    {
        assert!(raises_by_one(code, "n"), "{code}");
    }
    for code in ["n += len(rows)", "n += 10", "fun += 1", "n = 1; i += 1"] {
        assert!(!raises_by_one(code, "n"), "{code}");
    }
}
