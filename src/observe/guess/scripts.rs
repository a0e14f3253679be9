//! Reads the scripts of a folder, and says what they show together.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use regex_lite::Regex;

use super::code::{is_code, tokens};
use super::script::Script;
use super::survey::Survey;
use super::{outside_scripts, words};
use crate::layout::Stage;

const LARGEST_SCRIPT: u64 = 128 << 10;
const MOST_SCRIPTS: usize = 200;
const MOST_BYTES: usize = 2 << 20;
const MOST_BYTES_READ_CLOSELY: usize = 128 << 10;
const MOST_ASSIGNMENTS: usize = 50;
const MOST_TRIED_WITHOUT_EXTENSION: usize = 100;

const SETTINGS: &str = "env conf cfg ini toml";

#[derive(Default)]
pub(super) struct Scripts {
    all: Vec<Script>,
    /// Of all scripts together, which rules out most names at once.
    words: HashSet<String>,
}

impl Scripts {
    pub fn of(survey: &Survey<'_>) -> Self {
        let mut scripts = Vec::new();
        let mut bytes_read = 0;
        let mut tried_without_extension = 0;
        let files = survey.files().map(|(folder, name)| (folder.join(name), true));
        for (path, belongs_here) in outside_scripts::running_in(survey).into_iter().chain(files) {
            let extension = path
                .to_str()
                .and_then(|path| path.rsplit('/').next()?.rsplit_once('.'))
                .map(|(_, extension)| extension);
            let is_among = |list: &str| list.split(' ').any(|known| Some(known) == extension);
            let is_source = path.to_str().is_some_and(is_code);
            tried_without_extension += usize::from(extension.is_none());
            let may_have_shebang =
                extension.is_none() && tried_without_extension <= MOST_TRIED_WITHOUT_EXTENSION;
            let is_settings = is_among(SETTINGS)
                || path.file_stem().is_some_and(|stem| stem == "config" || stem == "settings");
            if scripts.len() >= MOST_SCRIPTS || bytes_read >= MOST_BYTES {
                break;
            }
            let Some(bytes) = (is_source || is_settings || may_have_shebang)
                .then(|| survey.read(&path, LARGEST_SCRIPT))
                .flatten()
            else {
                continue;
            };
            let is_code = is_source || bytes.starts_with(b"#!");
            if is_code || is_settings {
                bytes_read += bytes.len();
                let script = Script::new(path, &bytes, is_code);
                if belongs_here || outside_scripts::names_the_folder(survey, &script) {
                    scripts.push(script);
                }
            }
        }
        Self {
            words: scripts.iter().flat_map(|script| script.words().map(String::from)).collect(),
            all: scripts,
        }
    }

    /// Whether any of them does, or a file of settings.
    pub fn mention(&self, name: &str) -> bool {
        tokens(name).all(|word| self.words.contains(word))
            && self.all.iter().any(|script| script.mentions(name))
    }

    pub fn code(&self) -> impl Iterator<Item = &Script> {
        self.all.iter().filter(|script| script.is_code)
    }

    /// Those nearest to the root, as many as can be read closely in a moment.
    pub fn nearest(&self) -> impl Iterator<Item = &Script> {
        let mut bytes = 0;
        self.code().filter(|script| script.text.len() <= MOST_BYTES_READ_CLOSELY / 2).take_while(
            move |script| {
                bytes += script.text.len();
                bytes <= MOST_BYTES_READ_CLOSELY
            },
        )
    }

    /// The scripts that know `name`, by themselves or from a file that they name, and for which `is_at_work` holds.
    /// A program that imports one of them counts too.
    pub fn working_on(&self, name: &str, is_at_work: impl Fn(&Script) -> bool) -> Vec<&Script> {
        let sources: Vec<&Script> =
            self.all.iter().filter(|script| script.mentions(name)).collect();
        let uses_any = |script: &Script, others: &[&Script]| {
            others.iter().any(|other| other.path == script.path || script.mentions(other.stem()))
        };
        let workers: Vec<&Script> =
            self.code().filter(|script| uses_any(script, &sources) && is_at_work(script)).collect();
        let imports_one = |script: &&Script| {
            let modules: Vec<&Script> = workers
                .iter()
                .copied()
                .filter(|worker| worker.path.extension() == script.path.extension())
                .collect();
            workers.iter().any(|worker| worker.path == script.path)
                || (!script.is_shell() && uses_any(script, &modules))
        };
        let mut found: Vec<&Script> = self.code().filter(imports_one).collect();
        let only_prepares = |script: &&Script| {
            words::has_any(script.stem(), "setup seed reset prepare bootstrap generate")
        };
        if !found.iter().all(only_prepares) {
            found.retain(|script| !only_prepares(script));
        }
        found
    }

    /// The texts that `script` assigns to a field, in order, also by a constant such as `Status.RUNNING`.
    /// With `is_test`, those that it compares the field with.
    pub fn values_of<'s>(&'s self, script: &'s Script, field: &str, is_test: bool) -> Vec<&'s str> {
        let operator = if is_test { "===?|eq" } else { "=>|[=:]" };
        let pattern = || {
            let field = regex_lite::escape(field);
            let constant = r#"["$\{]*(?:\w+(?:\.|::))?([A-Z][A-Z_]+)\b"#;
            Regex::new(&format!(r#"(?i:\b{field})["'\]}})]*\s*(?:{operator})\s*(?:\\?["']([\w -]+)\\?["']|{constant})"#)).ok()
        };
        let Some(pattern) = script.mentions(field).then(pattern).flatten() else {
            return Vec::new();
        };
        let value = |groups: regex_lite::Captures<'s>| {
            groups
                .get(1)
                .map(|text| text.as_str())
                .or_else(|| self.constant(groups.get(2)?.as_str()))
        };
        pattern.captures_iter(&script.text).take(MOST_ASSIGNMENTS).filter_map(value).collect()
    }

    /// The text that some script gives to this name.
    fn constant(&self, name: &str) -> Option<&str> {
        let definition =
            Regex::new(&format!(r#"\b{name}\s*(?:=>|[=:])\s*["']([\w -]+)["']"#)).ok()?;
        let mut scripts = self.all.iter().filter(|script| script.mentions(name));
        scripts.find_map(|script| Some(definition.captures(&script.text)?.get(1)?.as_str()))
    }

    /// Whether the folder is the value of a setting such as `LOCK_DIR` or `claims_folder`.
    pub fn keep_locks_in(&self, folder: &str) -> bool {
        let is_such_a_setting = |line: &str| {
            line.contains(folder)
                && line.split_once('=').is_some_and(|(setting, value)| {
                    tokens(value).last() == Some(folder)
                        && words::has_any(setting, "lock locks claim claims lease leases")
                        && words::has_any(setting, "dir folder directory root")
                })
        };
        self.all
            .iter()
            .filter(|script| script.mentions(folder))
            .any(|script| script.text.lines().any(is_such_a_setting))
    }

    /// `pending`, `claimed`, the other statuses with a known meaning, and the workers' own words for an end.
    /// None if a status has no known meaning, since the run could then seem finished.
    pub fn stage_words<'w>(
        workers: &[&'w Script],
        [pending, claimed]: [&'w str; 2],
        seen: &BTreeMap<&'w str, usize>,
    ) -> Option<Vec<(Stage, &'w str, usize)>> {
        let is_an_end = |word: &&str| {
            let is_written = |script: &&Script| script.writes_word(word);
            [Stage::Done, Stage::Failed].into_iter().any(|stage| words::clearly_means(word, stage))
                && word.chars().all(char::is_alphabetic)
                && workers.iter().any(is_written)
        };
        let ends = workers.iter().flat_map(|script| script.words()).filter(is_an_end);
        let all: BTreeSet<&str> =
            seen.keys().copied().chain([pending, claimed]).chain(ends).collect();
        let with_stage = |word: &'w str| {
            let stage = match word {
                _ if word == pending => Stage::Pending,
                _ if word == claimed => Stage::InProgress,
                _ => words::meaning(word)?.stage,
            };
            Some((stage, word, seen.get(word).copied().unwrap_or(0)))
        };
        all.into_iter().map(with_stage).collect()
    }

    /// The best word for a stage that stands in quotes, or after a dot, in a script that knows `name`.
    pub fn word_for(&self, stage: Stage, name: &str) -> Option<&str> {
        let texts = self
            .code()
            .filter(|script| script.mentions(name))
            .flat_map(|script| script.text.split(['"', '\'', '\\']));
        let literals = texts
            .filter(|literal| literal.len() < 20)
            .map(|literal| literal.trim_start_matches("*.").trim_start_matches('.'));
        words::best(
            literals.filter(|literal| {
                tokens(literal).eq([*literal]) && words::clearly_means(literal, stage)
            }),
            stage,
        )
    }
}
