//! Recognises claims in the lines of a text file that a script keeps: a checklist, a table, or a log of starts and ends.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use regex_lite::{Regex, escape};
use serde_json::json;

use super::script::Script;
use super::scripts::Scripts;
use super::sketch::{GuessedQueue, Rule, Sketch, named};
use super::survey::Survey;
use super::words;
use crate::base::{encoding, text};
use crate::layout::Stage;

const EXTENSIONS: [&str; 8] = ["md", "txt", "csv", "tsv", "log", "journal", "ledger", "list"];
const LARGEST_FILE: u64 = 8 << 20;
const MOST_ROWS: usize = 2000;
const MOST_COLUMNS: usize = 30;

pub(super) fn guess(survey: &Survey<'_>, only: Option<&Path>, sketch: &mut Sketch) {
    for (folder, name) in survey.files() {
        let path = folder.join(name);
        let is_text =
            name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
        let is_wanted =
            only.map_or_else(|| is_text && survey.scripts.mention(name), |only| only == path);
        let Some(bytes) = is_wanted.then(|| survey.read(&path, LARGEST_FILE)).flatten() else {
            continue;
        };
        let content = encoding::decode_lines(&bytes);
        let file = TextFile {
            survey,
            name,
            path: text::of_path(&path),
            rule: &|basis| {
                Rule::new(basis).with("path", text::of_path(&path)).with("records", "lines")
            },
        };
        let rule = file.as_checklist(&content, sketch).or_else(|| file.as_table(&content, sketch));
        sketch.claims.extend(rule);
    }
}

struct TextFile<'a> {
    survey: &'a Survey<'a>,
    name: &'a str,
    path: String,
    rule: &'a dyn Fn(String) -> Rule,
}

impl TextFile<'_> {
    /// As in `- [~] a task`.
    fn as_checklist(&self, content: &str, sketch: &mut Sketch) -> Option<Rule> {
        let boxes = Regex::new(r"(?m)^\s*(?:[-*+]|\d+\.) \[([^\]]{1,12})\] ").ok()?;
        let marks: BTreeSet<&str> = boxes
            .captures_iter(content)
            .take(MOST_ROWS)
            .filter_map(|groups| Some(groups.get(1)?.as_str()))
            .collect();
        let sets = |script: &Script, mark: &str| {
            let is_quoted = || {
                [format!("'{mark}'"), format!("\"{mark}\"")]
                    .iter()
                    .any(|quoted| script.mentions(quoted))
            };
            script.mentions(&format!("[{mark}]"))
                || script.mentions(&format!("[{mark}\\]"))
                || (marks.contains(mark) && is_quoted())
        };
        let by_word = marks.iter().copied().filter(|mark| words::means(mark, Stage::InProgress));
        let mut claimed =
            ["~", ">", "/", "*"].into_iter().chain(by_word).filter(|_| !marks.is_empty());
        let (mark, workers) = claimed.find_map(|mark| {
            Some((mark, self.survey.scripts.working_on(self.name, |script| sets(script, mark))))
                .filter(|(_, workers)| !workers.is_empty())
        })?;
        let open = words::best(marks.iter().copied(), Stage::Pending).unwrap_or(" ");
        let count = |mark: &str| content.matches(&format!(" [{mark}] ")).count();
        let stage_of = |other: &str| match other {
            _ if other == open => Some(Stage::Pending),
            _ if other == mark => Some(Stage::InProgress),
            "x" | "X" => Some(Stage::Done),
            "!" => Some(Stage::Failed),
            _ => words::meaning(other).map(|meaning| meaning.stage),
        };
        let all: BTreeSet<&str> = marks.iter().copied().chain([open, mark, "x", "!"]).collect();
        let stage_words = all.into_iter().map(|mark| Some((stage_of(mark)?, mark, count(mark))));
        sketch.queues.extend(stage_words.collect::<Option<Vec<_>>>().and_then(|words| {
            GuessedQueue::of_lines(&self.path, r"^(?:[-*+]|\d+\.) \[STAGE\]", &words)
        }));
        let rule = (self.rule)(format!(
            "A box is marked [{mark}] while {} works on its task.",
            named(&workers)
        ))
        .with("with_content", format!(r"^(?:[-*+]|\d+\.) \[(?<stage>{})\]", escape(mark)))
        .with("owner", json!({"workers": sketch.owners(&workers)}));
        Some(rule.with("repair", json!({"replace": open})))
    }

    /// Rows with a column of stages. If an id has several rows, they are events.
    fn as_table(&self, content: &str, sketch: &mut Sketch) -> Option<Rule> {
        let lines = || content.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut sample: Vec<&str> = lines().rev().take(MOST_ROWS).collect();
        sample.reverse();
        let separator = ['\t', ',', '|', ';', ' ']
            .into_iter()
            .find(|separator| sample.iter().all(|line| line.contains(*separator)))?;
        let cell = if separator == ',' {
            r#"(?:"[^"]*"|[^,"]*)"#.to_owned()
        } else {
            format!("[^{separator}]*")
        };
        let cells = Regex::new(&format!("(?:^|[{separator}])({cell})")).ok()?;
        let split = |line: &str| -> Vec<String> {
            cells
                .captures_iter(line)
                .take(MOST_COLUMNS)
                .map(|groups| groups[1].trim().to_owned())
                .collect()
        };
        let rows: Vec<Vec<String>> = sample.into_iter().map(split).collect();
        let values =
            |column: usize| rows.iter().filter_map(move |row| row.get(column)).map(String::as_str);
        let at = |column: usize, inside: &str| {
            format!("^(?:{cell}[{separator}]){{{column}}} *{inside} *(?:[{separator}]|$)")
        };

        let (column, word) = (0..MOST_COLUMNS).find_map(|column| {
            let distinct: BTreeSet<&str> = values(column).collect();
            // Prose has such words too, but not at one place in most of its lines.
            let stages = values(column).filter(|value| {
                (value.is_empty() && separator != ' ') || words::meaning(value).is_some()
            });
            let is_of_stages = distinct.len() <= 8 && stages.count() * 2 >= rows.len();
            Some((column, words::best(distinct, Stage::InProgress).filter(|_| is_of_stages)?))
        })?;
        let workers = self.survey.scripts.working_on(self.name, |script| script.mentions(word));
        let owner = |sketch: &mut Sketch| json!({"workers": sketch.owners(&workers)});
        let is_claim = |row: &&Vec<String>| row.get(column).is_some_and(|value| value == word);
        let ids_of_claims = |id: usize| {
            rows.iter().filter(is_claim).filter_map(|row| row.get(id)).collect::<HashSet<_>>()
        };
        let ended = |id: usize| {
            let ids = ids_of_claims(id);
            let ends = rows
                .iter()
                .filter(|row| !is_claim(row))
                .filter_map(|row| row.get(id))
                .filter(|id| ids.contains(id));
            (ids.len(), ends.collect::<HashSet<_>>().len())
        };
        let header = split(lines().next()?);
        let has_header =
            header.get(column).is_some_and(|name| words::has_any(name, "status state stage"));
        let has_one_row_each = has_header
            && (0..MOST_COLUMNS.min(2)).any(|id| {
                values(id).collect::<HashSet<_>>().len() == rows.len()
                    && !values(id).any(|value| value.contains(':'))
            });
        let id = (0..MOST_COLUMNS)
            .filter(|id| *id != column && !has_one_row_each && ended(*id).1 > 0)
            .max_by_key(|id| (ended(*id), !values(*id).any(|value| value.contains(':'))));
        // A pid or a date is also shared by a start and an end, but by several starts too.
        if let Some(id) =
            id.filter(|id| ended(*id).0 * 10 >= rows.iter().filter(is_claim).count() * 8)
        {
            let rule = (self.rule)(format!("An item is claimed while its last line says {word}."))
                .with("last_of", at(id, &format!("(?<id>{cell})")))
                .with("with_content", at(column, &escape(word)))
                .with("owner", owner(sketch));
            return Some(rule.repaired_if(
                !workers.is_empty(),
                json!("remove"),
                "remove that line",
            ));
        }
        let pending = words::best(values(column), Stage::Pending)
            .or_else(|| self.survey.scripts.word_for(Stage::Pending, word))
            .or_else(|| values(column).find(|value| value.is_empty()))?;
        let mut seen = BTreeMap::new();
        let statuses = lines().skip(usize::from(has_header)).take(MOST_ROWS).map(split);
        let statuses: Vec<String> =
            statuses.filter_map(|row| row.into_iter().nth(column)).collect();
        statuses.iter().for_each(|status| *seen.entry(status.as_str()).or_default() += 1);
        let stage_words =
            Scripts::stage_words(&workers, [pending, word], &seen).filter(|_| !pending.is_empty());
        sketch
            .queues
            .extend(stage_words.and_then(|words| {
                GuessedQueue::of_lines(&self.path, &at(column, "STAGE"), &words)
            }));
        let rule = (self.rule)(format!("A row is claimed while it says {word}."))
            .with("with_content", at(column, &format!("(?<stage>{})", escape(word))))
            .with("owner", owner(sketch));
        Some(rule.repaired_if(
            !workers.is_empty(),
            json!({"replace": pending}),
            &format!("set it back to `{pending}`"),
        ))
    }
}
