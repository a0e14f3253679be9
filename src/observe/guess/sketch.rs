//! Collects the rules of a guess, and writes them as YAML with a comment on each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::markers::Marker;
use super::script::Script;
use super::survey::{Survey, is_plain};
use crate::base::text;
use crate::layout::Stage;

/// The worker that stands for any program that runs in the folder.
const OTHER_PROGRAM: &str = "other program";

/// Keeps the layout short. `OTHER_PROGRAM` covers the rest.
const MOST_SCRIPTS: usize = 8;

pub(super) const STAGE_KEYS: [(&str, Stage); 5] = [
    ("pending", Stage::Pending),
    ("in_progress", Stage::InProgress),
    ("done", Stage::Done),
    ("failed", Stage::Failed),
    ("other", Stage::Other),
];

/// One entry of a section.
pub(super) struct Rule {
    /// What it rests on.
    comment: String,
    keys: Map<String, Value>,
}

impl Rule {
    pub fn new(comment: impl Into<String>) -> Self {
        Self { comment: comment.into(), keys: Map::new() }
    }

    /// Leaves out a null.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.extend(
            Some(value.into())
                .filter(|value| !value.is_null())
                .map(|value| (key.to_owned(), value)),
        );
        self
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains_key(key)
    }

    /// Adds a comment with a key that the guess is not sure of.
    pub fn suggesting(mut self, condition: &str, key: &str, value: &Value) -> Self {
        self.comment += &format!(" {condition}, add `{key}: {}`.", flow(value));
        self
    }

    /// Lets a queue park an item that keeps killing its workers, if `failed` is one place.
    pub fn with_parking(self) -> Self {
        let failed = self.text("failed");
        let can_park = failed
            .is_some_and(|failed| !failed.replace("{id}", "").contains(['*', '{']))
            && !self.has("stays")
            && !self.has("stage_in_line");
        self.with("park_after", can_park.then_some(3))
    }

    /// Adds the repair if there is evidence of owners, and else advice that says what is missing.
    pub fn repaired_if(self, has_evidence: bool, repair: Value, by_hand: &str) -> Self {
        if has_evidence {
            return self.with("repair", repair);
        }
        let to_add = format!(
            "For a repair, add the workers' script to `workers` and `owner.workers` in health.yaml, and `repair: {}` here",
            flow(&repair)
        );
        self.with("advice", format!("if its worker is gone, {by_hand}. {to_add}"))
    }
}

/// A queue of the guess, for the rules that depend on it.
pub(super) struct GuessedQueue {
    pub rule: Rule,
    /// Each stage as the layout names it, with the number of its items.
    pub stages: Vec<(Stage, String, usize)>,
    /// The folder that holds its folders or its file.
    pub folder: PathBuf,
    /// Its one file of records.
    pub file: Option<PathBuf>,
}

impl GuessedQueue {
    /// For items that are lines of text. `stage_in_line` has `STAGE` in the place of the word, and `words` come with their counts.
    pub fn of_lines(
        file: &str,
        stage_in_line: &str,
        words: &[(Stage, &str, usize)],
    ) -> Option<Self> {
        let is_a_value = |word: &str| (is_plain(word) || word == "~") && !word.contains(['/', '.']);
        if !words.iter().all(|(_, word, _)| is_a_value(word)) {
            return None;
        }
        let all = text::joined(words.iter().map(|(_, word, _)| regex_lite::escape(word)), "|");
        let mut rule = Rule::new("A word in a line shows an item's stage.")
            .with("file", file)
            .with("records", "lines")
            .with("stage_in_line", stage_in_line.replace("STAGE", &format!("(?<stage>{all})")));
        let mut stages = Vec::new();
        for (key, stage) in STAGE_KEYS {
            let its_words = || words.iter().filter(|(other, ..)| *other == stage);
            let Some(value) = choice(its_words().map(|(_, word, _)| *word)) else { continue };
            rule = rule.with(key, &*value);
            stages.push((stage, value, its_words().map(|(.., count)| count).sum()));
        }
        let folder = Path::new(file).parent().unwrap_or(Path::new(""));
        let folder = folder.iter().take_while(|part| *part != "*").collect();
        Some(Self { rule, stages, folder, file: (!file.contains('*')).then(|| file.into()) })
    }

    /// False if its stages are values in files.
    pub fn has_paths(&self) -> bool {
        !self.rule.has("file")
    }

    pub fn item_count(&self) -> usize {
        self.stages.iter().map(|(.., count)| count).sum()
    }

    pub fn count_at(&self, stage: Stage) -> usize {
        self.stages.iter().filter(|(other, ..)| *other == stage).map(|(.., count)| count).sum()
    }

    /// The stage's folder, unless another stage has its paths there too.
    pub fn own_folder<'a>(&self, stage: &'a str) -> Option<&'a Path> {
        fn folder(stage: &str) -> &str {
            stage.split("{id}").next().unwrap_or(stage)
        }
        let sharing = self.stages.iter().filter(|(_, other, _)| folder(other) == folder(stage));
        (sharing.count() == 1).then(|| folder(stage).as_ref())
    }

    /// Whether a state file in this folder may be its own.
    pub fn is_near(&self, folder: &Path) -> bool {
        self.folder.starts_with(folder) || folder.ends_with("state")
    }
}

#[derive(Default)]
pub(super) struct Sketch {
    pub queues: Vec<GuessedQueue>,
    /// With its file.
    pub state: Option<(PathBuf, Rule)>,
    pub counters: Vec<Rule>,
    pub claims: Vec<Rule>,
    pub locks: Vec<Rule>,
    pub drafts: Vec<Rule>,
    /// Each field that says that the whole run is running, with its rule.
    pub run_status: Vec<(String, Rule)>,
    pub marker: Option<Marker>,
    /// Files of state that are torn now, which is a sign of a pipeline, and those that are whole.
    pub parses: Vec<String>,
    pub whole_files: Vec<PathBuf>,
    /// What the layout may lack.
    pub doubts: Vec<String>,
    /// What is there and has no rule.
    pub not_checked: Vec<String>,
    /// Why the layout cannot show that the run is healthy.
    pub incomplete: Option<String>,
    /// The folders of stages, whose files are items and no state.
    pub item_folders: BTreeSet<PathBuf>,
    scripts: BTreeSet<PathBuf>,
    /// They may lead a worker's children to the run.
    variables: BTreeSet<String>,
}

fn worker_name(script: &Path) -> String {
    text::of_path(if script.is_absolute() {
        script.file_name().unwrap_or_default().as_ref()
    } else {
        script
    })
}

/// The scripts' names, for a comment.
pub(super) fn named(scripts: &[&Script]) -> String {
    text::listed(&scripts.iter().map(|script| worker_name(&script.path)).collect::<Vec<_>>())
}

/// One text, or a pattern for any of several.
pub(super) fn choice<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<String> {
    match texts.into_iter().collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(only.to_owned()),
        ref several => Some(format!("{{{}}}", several.join(","))),
    }
}

impl Sketch {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
            && self.claims.is_empty()
            && self.locks.is_empty()
            && self.parses.is_empty()
    }

    /// Whether a worker's script lies at the top, or in a folder for scripts.
    pub fn has_scripts(&self) -> bool {
        let mut folders = self.scripts.iter().filter_map(|script| script.parent());
        folders.any(|folder| {
            ["", "bin", "scripts", "src"].iter().any(|usual| folder == Path::new(usual))
        })
    }

    pub fn worker_scripts<'s>(&self, survey: &'s Survey<'_>) -> Vec<&'s Script> {
        survey.scripts.code().filter(|script| self.scripts.contains(&script.path)).collect()
    }

    /// The state file and the files of jobs.
    fn checked_files(&self) -> impl Iterator<Item = &PathBuf> {
        let state = self.state.iter().map(|(file, _)| file);
        state.chain(self.queues.iter().flat_map(|queue| &queue.file))
    }

    pub fn files_of_state(&self) -> impl Iterator<Item = &Path> {
        self.checked_files().chain(&self.whole_files).map(PathBuf::as_path)
    }

    /// Whether any file in the folder would count as an item.
    pub fn may_take_for_items(&self, folder: &Path) -> bool {
        let takes_any = |queue: &GuessedQueue| {
            let mut stages = queue.stages.iter().map(|(_, stage, _)| Path::new(stage));
            !queue.rule.has("items") && stages.any(|stage| stage == folder)
        };
        self.queues.iter().any(takes_any)
    }

    /// Adds the scripts to the layout's workers, and returns the names of those that it has room for.
    pub fn add_workers(&mut self, scripts: &[&Script]) -> Vec<String> {
        for script in scripts {
            if self.scripts.len() < MOST_SCRIPTS {
                self.scripts.insert(script.path.clone());
                self.variables.extend(script.path_variables().take(MOST_SCRIPTS).map(String::from));
            }
        }
        scripts
            .iter()
            .filter(|script| self.scripts.contains(&script.path))
            .map(|script| worker_name(&script.path))
            .collect()
    }

    /// The value for `owner.workers`: these scripts, and any other program in the folder. One process may hold many items.
    pub fn owners(&mut self, scripts: &[&Script]) -> Value {
        self.add_workers(scripts).into_iter().chain([OTHER_PROGRAM.to_owned()]).collect()
    }

    fn workers(&self) -> Vec<Rule> {
        let scripts = self.scripts.iter().map(|script| {
            let name = worker_name(script);
            let path = if script.is_absolute() || name.contains('/') {
                name.clone()
            } else {
                format!("./{name}")
            };
            Rule::new("").with("name", name).with("script", path)
        });
        let other = Rule::new("Any other script that runs here may hold something too.");
        scripts
            .chain([other
                .with("name", OTHER_PROGRAM)
                .with("role", "helper")
                .with("any_script", true)
                .with(
                    "run_variables",
                    (!self.variables.is_empty()).then(|| json!(self.variables)),
                )])
            .collect()
    }

    pub fn into_yaml(self, name: &str) -> String {
        let mut out = format!(
            "# Written by `health init`. After a change, run `health init` again.\nversion: 1\nname: {}\n",
            flow(&json!(name))
        );
        if let Some(why) = &self.incomplete {
            out += &format!("incomplete: {}\n", flow(&json!(why)));
        }
        if !self.not_checked.is_empty() {
            out += &format!("not_checked: {}\n", flow(&json!(self.not_checked)));
        }
        out.extend(self.doubts.iter().map(|doubt| format!("# Check: {doubt}\n")));
        if let Some((_, state)) = &self.state {
            out += &format!("\n# {}\nstate: {}\n", state.comment, flow(&state.keys.clone().into()));
        }
        let workers = self.workers();
        let checked: Vec<&PathBuf> = self.checked_files().collect();
        let unchecked = self.whole_files.iter().filter(|file| !checked.contains(file));
        let parses: Vec<String> =
            unchecked.map(|file| text::of_path(file)).chain(self.parses.clone()).collect();
        let queues = self.queues.into_iter().map(|queue| queue.rule.with_parking()).collect();
        for (section, rules) in [
            ("queues", queues),
            ("counters", self.counters),
            ("claims", self.claims),
            ("locks", self.locks),
            ("drafts", self.drafts),
            ("workers", workers),
        ] {
            if !rules.is_empty() {
                out += &format!("\n{section}:\n{}", rules.iter().map(entry).collect::<String>());
            }
        }
        if !parses.is_empty() {
            out += &format!(
                "\n# By their names they hold state, so they must stay whole.\nparses: {}\n",
                flow(&json!(parses))
            );
        }
        out
    }
}

fn entry(rule: &Rule) -> String {
    const LONGEST_LINE: usize = 90;
    let comment = rule.comment.lines().map(|line| format!("  # {line}\n")).collect::<String>();
    let one_line = flow(&rule.keys.clone().into());
    if one_line.len() <= LONGEST_LINE {
        return format!("{comment}  - {one_line}\n");
    }
    let keys = rule.keys.iter().map(|(key, value)| format!("{key}: {}", flow(value)));
    format!("{comment}  - {}\n", text::joined(keys, "\n    "))
}

/// A value in YAML's flow style. JSON is valid there, so only plain words go without quotes.
pub(super) fn flow(value: &Value) -> String {
    let is_plain = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./".contains(letter))
            && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"]
                .contains(&&*text.to_lowercase())
    };
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::Array(values) => format!("[{}]", text::joined(values.iter().map(flow), ", ")),
        Value::Object(keys) => {
            let keys =
                keys.iter().map(|(key, value)| format!("{}: {}", flow(&json!(key)), flow(value)));
            format!("{{{}}}", text::joined(keys, ", "))
        }
        other => other.to_string(),
    }
}
