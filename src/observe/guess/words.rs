//! The words by which people name the stages of their work.

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::layout::Stage;

/// For each stage, the words that mean little else, and those that also occur outside pipelines. The best come first.
const WORDS: [(Stage, &str, &str); 4] = [
    (
        Stage::Pending,
        "pending todo queued queue inbox incoming waiting unprocessed notstarted toprocess unclaimed",
        "new ready backlog available open in input inputs spool jobs tasks idle created submitted",
    ),
    (
        Stage::InProgress,
        "inprogress running processing doing working claimed wip inflight executing inprocess leased",
        "active work busy started taken assigned current cur progress locked reserved picked begin start claim take",
    ),
    (
        Stage::Done,
        "done completed complete finished processed succeeded success",
        "archive archived outbox out output outputs results ok sent closed passed merged published delivered end finish",
    ),
    (
        Stage::Failed,
        "failed error errors failure failures errored deadletter dlq rejected",
        "dead bad fail quarantine crashed",
    ),
];

/// The words for a file that is still being written.
pub(super) const TEMPORARY: &str = "tmp temp part partial";

#[derive(Debug, Clone, Copy)]
pub(super) struct Meaning {
    pub stage: Stage,
    /// Whether the word alone is a sign of a pipeline.
    pub is_clear: bool,
    /// Among the words of one stage, lower is better.
    pub rank: usize,
}

pub(super) fn meaning_of_word(word: &str) -> Option<Meaning> {
    static MEANINGS: LazyLock<HashMap<&str, Meaning>> = LazyLock::new(|| {
        let of_each_stage = WORDS.iter().flat_map(|&(stage, clear, vague)| {
            let clear_words = clear.split(' ').count();
            let words = clear.split(' ').chain(vague.split(' ')).enumerate();
            words.map(move |(rank, word)| {
                (word, Meaning { stage, is_clear: rank < clear_words, rank })
            })
        });
        of_each_stage.collect()
    });
    MEANINGS.get(word).copied()
}

/// The lower-case words of a name such as `02_jobs-inProgress`.
pub(super) fn parts(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// A word for the items, as in `pending_jobs`, does not count.
pub(super) fn meaning(name: &str) -> Option<Meaning> {
    let words = parts(name);
    let is_filler = |word: &&String| {
        "job jobs task tasks item items file files queue dir count num n"
            .split(' ')
            .any(|filler| filler == *word)
    };
    let without_fillers =
        || words.iter().filter(|word| !is_filler(word)).cloned().collect::<String>();
    meaning_of_word(&words.concat()).or_else(|| meaning_of_word(&without_fillers()))
}

pub(super) fn means(name: &str, stage: Stage) -> bool {
    meaning(name).is_some_and(|meaning| meaning.stage == stage)
}

pub(super) fn clearly_means(name: &str, stage: Stage) -> bool {
    meaning(name).is_some_and(|meaning| meaning.stage == stage && meaning.is_clear)
}

/// The name that says `stage` best.
pub(super) fn best<'a>(names: impl IntoIterator<Item = &'a str>, stage: Stage) -> Option<&'a str> {
    let ranked = names.into_iter().filter_map(|name| {
        Some((meaning(name).filter(|meaning| meaning.stage == stage)?.rank, name))
    });
    ranked.min().map(|(_, name)| name)
}

/// Whether one of the name's words is among these, which are parted by spaces.
pub(super) fn has_any(name: &str, wanted: &str) -> bool {
    parts(name).iter().any(|word| wanted.split(' ').any(|wanted| wanted == word))
}

/// Whether a key can be a step of a dotted path.
pub(super) fn is_step(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
}

/// Whether a name such as `fetched` says that something has been done.
pub(super) fn is_a_participle(name: &str) -> bool {
    parts(name).last().is_some_and(|word| word.len() > 4 && word.ends_with("ed"))
}

/// Whether a word such as `encoding` says that work is being done, and not that it is waited for.
pub(super) fn is_an_activity(name: &str) -> bool {
    let is_waiting = has_any(
        name,
        "waiting awaiting pending reviewing missing blocking retrying failing passing warning incoming outgoing upcoming remaining staging",
    );
    meaning(name).is_none()
        && !is_waiting
        && parts(name).first().is_some_and(|word| word.ends_with("ing"))
}

#[test]
fn a_stage_is_known_in_any_spelling() {
    for name in ["in-progress", "IN_PROGRESS", "02_inProgress", "running_jobs", ".wip"] {
        assert!(clearly_means(name, Stage::InProgress), "{name}");
    }
    assert!(meaning("image_processing").is_none() && !clearly_means("work", Stage::InProgress));
    assert_eq!(best(["jobs", "inbox", "todo", "done"], Stage::Pending), Some("todo"));
}
