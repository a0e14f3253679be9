//! Reads what a lock shows of its holder.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};

use super::code::is_code;
use super::job_owners::{owner_by_pid, pid_field};
use super::script::Script;
use super::survey::Survey;
use super::words;
use crate::base::{encoding, text};
use crate::observe::discovery::lock_names::LARGEST_LOCK;
use crate::sys::FileKind;

#[derive(PartialEq)]
pub(super) enum Shape {
    /// With the name of a file in it that holds a pid.
    Folder(Option<String>),
    PidFile,
    /// A file with more than a pid, and its `owner`.
    Described(Value),
    OtherFile,
    /// Only a script shows it, so it may be a file or a symlink.
    Unseen {
        has_pid: bool,
    },
}

/// Whether the file starts with a number that may be a pid.
pub(super) fn pid_in_file(survey: &Survey<'_>, file: &Path) -> bool {
    content_of(survey, file).is_some_and(|content| starts_with_pid(&content))
}

fn content_of(survey: &Survey<'_>, file: &Path) -> Option<String> {
    match survey.system.read_link(&survey.root.join(file)) {
        Ok(target) => Some(text::of_path(&target)),
        Err(_) => Some(encoding::decode_lines(&survey.read(file, LARGEST_LOCK)?)),
    }
}

fn starts_with_pid(content: &str) -> bool {
    let pid = content.split_whitespace().next().and_then(|word| word.parse::<u32>().ok());
    pid.is_some_and(|pid| (1..=4_194_304).contains(&pid))
}

/// The pattern for a holder that is written with its host, if the file has one.
fn host_and_pid(survey: &Survey<'_>, content: &str) -> Option<&'static str> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"\A\s*(?<host>[A-Za-z][\w.-]*):(?<pid>\d+)\b",
            r"\A\s*(?<pid>\d+)[\s:@]+(?<host>[A-Za-z][\w.-]*)",
        ]
        .map(|form| Regex::new(form).expect("it is valid"))
    });
    let is_a_host = |name: &str| {
        survey.system.host().is_called(name)
            || (name != "pid" && survey.scripts.code().any(Script::knows_its_host))
    };
    FORMS
        .iter()
        .find(|form| form.captures(content).is_some_and(|groups| is_a_host(&groups["host"])))
        .map(Regex::as_str)
}

pub(super) fn shape(survey: &Survey<'_>, path: &Path, kind: FileKind) -> Option<Shape> {
    if kind == FileKind::Folder {
        let names: Vec<&str> = survey.names(path, FileKind::File).collect();
        let pid_file = names.iter().find(|name| {
            let names_holder = |content: String| {
                starts_with_pid(&content)
                    || host_and_pid(survey, &content)
                        .is_some_and(|form| form.find("host") < form.find("pid"))
            };
            words::has_any(name, "pid owner holder")
                && content_of(survey, &path.join(name)).is_some_and(names_holder)
        });
        let describes_the_holder = |name: &&str| {
            words::has_any(
                name,
                "pid owner holder host hostname info worker started since time lock",
            ) && !is_code(name)
        };
        let is_lock = names.len() == survey.folders.get(path)?.len()
            && names.iter().all(describes_the_holder);
        return is_lock.then(|| Shape::Folder(pid_file.map(|name| (*name).to_owned())));
    }
    let content = content_of(survey, path)?;
    let by_json = serde_json::from_str::<Value>(&content).ok().and_then(|content| {
        Some(Shape::Described(owner_by_pid(survey, &content, &pid_field(&content)?).into()))
    });
    let with_host = || {
        Some(Shape::Described(
            json!({"pid_in_content": host_and_pid(survey, &content)?, "has_it_open": true}),
        ))
    };
    Some(by_json.or_else(with_host).unwrap_or_else(|| {
        if starts_with_pid(&content) { Shape::PidFile } else { Shape::OtherFile }
    }))
}
