//! Recognises jobs with a text file each, one line of which has the status: `status: in-progress`, or just that word.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Regex, escape};
use serde_json::json;

use super::script::Script;
use super::scripts::Scripts;
use super::sketch::{GuessedQueue, Rule, Sketch, named};
use super::survey::{Survey, inside};
use super::words;
use crate::base::encoding;
use crate::layout::Stage;

const EXTENSIONS: &str = "md txt yaml yml toml ini task job status state";
const LARGEST_FILE: u64 = 64 << 10;
const MOST_FILES_OF_A_PATTERN: usize = 500;

/// Files that one pattern matches.
#[derive(Default)]
struct Group<'a> {
    /// What a script must name to work on them.
    name: &'a str,
    is_known: bool,
    files: usize,
    /// Each status, with what stands before it in its line.
    lines: BTreeMap<String, String>,
    counts: BTreeMap<String, usize>,
}

pub(super) fn guess(survey: &Survey<'_>, sketch: &mut Sketch) {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?im)^([-*# ]*(?:status|state|stage)\**[:= ]*[:=][* ]*["']?)([\w-]+)["']?[ \t]*$|\A()([\w-]+)\s*\z"#).expect("it is valid")
    });
    let mut groups = BTreeMap::<String, Group<'_>>::new();
    for (folder, file) in survey.files() {
        let Some((pattern, name)) = pattern_of(folder, file) else { continue };
        let group = groups.entry(pattern).or_insert_with(|| Group {
            name,
            is_known: survey.scripts.mention(name),
            ..Group::default()
        });
        group.files += 1;
        let is_read = group.is_known
            && group.files <= MOST_FILES_OF_A_PATTERN
            && !sketch.item_folders.contains(folder);
        let Some(bytes) = is_read.then(|| survey.read(&folder.join(file), LARGEST_FILE)).flatten()
        else {
            continue;
        };
        let content = encoding::decode_lines(&bytes);
        let texts: Vec<String> = LINE
            .captures(&content)
            .iter()
            .flat_map(|groups| groups.iter().skip(1).flatten())
            .map(|text| text.as_str().to_owned())
            .collect();
        if let [before, status] = &texts[..]
            && (!before.is_empty() || words::has_any(name, "status state"))
        {
            group.lines.insert(status.clone(), before.clone());
            *group.counts.entry(status.clone()).or_default() += 1;
        }
    }
    for (pattern, group) in groups.iter().filter(|(_, group)| group.files > 1) {
        let rule = rule(survey, pattern, group, sketch);
        sketch.claims.extend(rule);
    }
}

/// The pattern for a file and its like, and the name by which a script knows them.
fn pattern_of<'a>(folder: &'a Path, file: &'a str) -> Option<(String, &'a str)> {
    let (stem, extension) = file.rsplit_once('.').unwrap_or((file, "txt"));
    EXTENSIONS.split(' ').find(|known| *known == extension || stem.is_empty())?;
    let is_status = |word: &str| ["status", "state"].contains(&&*word.to_lowercase());
    if is_status(stem) || (stem.is_empty() && is_status(extension)) {
        return Some((inside(folder.parent()?, &format!("*/{file}")), file));
    }
    let name =
        if is_status(extension) { &file[stem.len()..] } else { folder.file_name()?.to_str()? };
    (file.contains('.') && !stem.is_empty())
        .then(|| (inside(folder, &format!("*.{extension}")), name))
}

/// People keep such files by hand too, so it takes a script that writes the status.
fn rule(
    survey: &Survey<'_>,
    pattern: &str,
    group: &Group<'_>,
    sketch: &mut Sketch,
) -> Option<Rule> {
    let statuses = || group.lines.keys().map(String::as_str);
    let claimed = words::best(statuses(), Stage::InProgress)
        .or_else(|| statuses().find(|status| words::is_an_activity(status)))
        .or_else(|| {
            let before = group.lines.get(
                words::best(statuses(), Stage::Pending).or(words::best(statuses(), Stage::Done))?,
            )?;
            let scripts = survey.scripts.nearest().filter(|script| script.mentions(group.name));
            let written = scripts.flat_map(|script| {
                script.words().filter(move |word| {
                    words::clearly_means(word, Stage::InProgress)
                        && script.mentions(&format!("{before}{word}"))
                })
            });
            words::best(written, Stage::InProgress)
        })?;
    let before = group.lines.get(claimed).or(group.lines.values().next())?;
    let writes_it = |script: &Script| {
        script.mentions(claimed) && (before.is_empty() || script.rewrites_files())
    };
    let workers = Some(survey.scripts.working_on(group.name, writes_it))
        .filter(|workers| !workers.is_empty())?;
    let named_by_workers: BTreeSet<&str> = workers
        .iter()
        .flat_map(|script| script.words())
        .filter(|word| words::clearly_means(word, Stage::Pending) && !word.contains('_'))
        .collect();
    let pending = words::best(statuses(), Stage::Pending).or_else(|| {
        named_by_workers
            .iter()
            .copied()
            .find(|word| workers.iter().any(|script| script.mentions(&format!("{before}{word}"))))
            .filter(|_| named_by_workers.len() == 1)
    });
    let seen = group.counts.iter().map(|(status, count)| (status.as_str(), *count)).collect();
    let stage_words =
        pending.and_then(|pending| Scripts::stage_words(&workers, [pending, claimed], &seen));
    let stage_in_line = format!(r"^{}STAGE\W*$", escape(before.trim_start()));
    sketch.queues.extend(
        stage_words.and_then(|words| GuessedQueue::of_lines(pattern, &stage_in_line, &words)),
    );
    let rule =
        Rule::new(format!("A job's file says {claimed} while {} works on it.", named(&workers)))
            .with("path", pattern)
            .with("records", "lines")
            .with(
                "with_content",
                format!(r"^{}(?<stage>{})\W*$", escape(before.trim_start()), escape(claimed)),
            )
            .with("owner", json!({"workers": sketch.owners(&workers)}));
    Some(match pending {
        Some(pending) => rule.with("repair", json!({"replace": pending})),
        None => rule.with("advice", "if its worker is gone, give it the status of a job that waits. For a repair, add `repair: {replace: STATUS}` here in health.yaml"),
    })
}
