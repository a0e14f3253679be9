//! Finds the files beside a queue that hold numbers.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value};

use super::code::is_code;
use super::job_files::is_named_as_state;
use super::sketch::GuessedQueue;
use super::survey::{Survey, inside};
use super::words;
use crate::base::document::Format;
use crate::base::text_counters::LONE_COUNTER;
use crate::base::{Fields, json};
use crate::observe::queues::state::LARGEST_STATE;

const HOLDERS: [&str; 8] =
    ["counters", "counts", "stats", "progress", "totals", "summary", "metadata", "meta"];

/// A file of counters alone is no larger.
const LARGEST_SMALL_FILE: usize = 4 << 10;

/// One object of a file.
pub(super) struct Numbers {
    pub file: PathBuf,
    pub format: Format,
    /// Its field, or `.`.
    pub holder: &'static str,
    /// A lone number has the name of its file.
    pub fields: Map<String, Value>,
    pub is_the_whole_file: bool,
    /// Whether the file is torn, and these are the fields with which a script makes it.
    pub is_from_a_script: bool,
}

pub(super) fn in_json(survey: &Survey<'_>, file: &Path) -> Vec<Numbers> {
    let Some(bytes) = survey.read(file, LARGEST_STATE) else { return Vec::new() };
    // Of a large file, only the top level's small members.
    let Ok(value) = Fields::of(HOLDERS).parse(&bytes) else { return Vec::new() };
    let has_one_field = value.as_object().is_some_and(|top| top.len() == 1);
    let in_holder = |holder| {
        Some(Numbers {
            file: file.to_owned(),
            format: Format::Json,
            holder,
            fields: json::object(&value, holder)?.clone(),
            is_the_whole_file: bytes.len() <= LARGEST_SMALL_FILE
                && (holder == "." || has_one_field),
            is_from_a_script: false,
        })
    };
    HOLDERS.into_iter().chain(["."]).filter_map(in_holder).collect()
}

/// As in `json.dump({"total": len(jobs), "done": 0}, open("state.json", "w"))`.
pub(super) fn as_first_written(survey: &Survey<'_>, file: &Path) -> Option<Numbers> {
    static OBJECT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\{ *\\?["']?\w+\\?["']? *:(?:\$\{[^{}]*\}|[^{}\[\]])*\}"#)
            .expect("it is valid")
    });
    let name = file.file_name()?.to_str()?;
    let lines = survey.scripts.code().flat_map(|script| script.text.lines());
    let mut objects = lines.filter(|line| line.contains(name)).filter_map(|line| {
        // An object inside another is not the whole file.
        OBJECT.find(line).filter(|found| !line[..found.start()].trim_end().ends_with([':', '[']))
    });
    let object = objects.next()?.as_str();
    let field = |member: &str| {
        let (name, value) = member.split_once(':')?;
        let name = name.trim_matches([' ', '\\', '"', '\'']);
        let value = value.trim();
        let is_a_count =
            value.parse::<u32>().is_ok() || words::has_any(name, "total left remaining");
        words::is_step(name)
            .then(|| (name.to_owned(), if is_a_count { 0.into() } else { Value::Null }))
    };
    Some(Numbers {
        file: file.to_owned(),
        format: Format::Json,
        holder: ".",
        fields: object[1..object.len() - 1].split(',').map(field).collect::<Option<_>>()?,
        is_the_whole_file: true,
        is_from_a_script: true,
    })
}

/// Also returns the text files that seem to hold a count in a form that no layout can read, such as `4/8`.
pub(super) fn near(survey: &Survey<'_>, queue: &GuessedQueue) -> (Vec<Numbers>, Vec<PathBuf>) {
    let nearby = || survey.files().filter(|(folder, _)| queue.is_near(folder));
    let named = nearby().filter(|(_, name)| name.ends_with(".json") && is_named_as_state(name));
    let named = named.map(|(folder, name)| folder.join(name));
    let json_files =
        queue.file.iter().cloned().chain(named.filter(|file| Some(file) != queue.file.as_ref()));
    let mut found: Vec<Numbers> = json_files.flat_map(|file| in_json(survey, &file)).collect();

    let text_files = nearby().filter(|(folder, name)| {
        let is_named_so = is_named_as_state(name)
            || words::has_any(name, "count counts counter total")
            || words::meaning(stem(name)).is_some()
            || words::is_a_participle(stem(name));
        is_named_so
            && !name.ends_with(".json")
            && !queue.stages.iter().any(|(_, stage, _)| *stage == inside(folder, name))
            && !is_code(name)
            && survey.scripts.mention(name)
    });
    let mut unread = Vec::new();
    for (folder, name) in text_files {
        let file = folder.join(name);
        let Some(bytes) = survey.read(&file, LARGEST_SMALL_FILE as u64) else { continue };
        let (format, fields) = match (Format::Number.parse(&bytes), Format::KeyValue.parse(&bytes))
        {
            (Ok(lone), _) => (
                Format::Number,
                Map::from_iter([(stem(name).to_owned(), lone[LONE_COUNTER].clone())]),
            ),
            (_, Ok(Value::Object(fields))) => (Format::KeyValue, fields),
            _ => {
                let line = bytes.trim_ascii();
                let has_a_count = line.len() < 40
                    && !line.contains(&b'\n')
                    && line.iter().any(u8::is_ascii_digit);
                unread.extend(has_a_count.then_some(file));
                continue;
            }
        };
        found.push(Numbers {
            file,
            format,
            holder: ".",
            fields,
            is_the_whole_file: true,
            is_from_a_script: false,
        });
    }
    (found, unread)
}

fn stem(name: &str) -> &str {
    let name = name.trim_start_matches('.');
    name.strip_suffix(".txt").unwrap_or(name)
}
