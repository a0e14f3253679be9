//! Finds the list in which a script records the items that it has done.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::item_sets::ItemSet;
use super::job_files::is_named_as_state;
use super::script::Script;
use super::survey::{Survey, inside};
use super::words;
use crate::base::json;
use crate::layout::Stage;
use crate::observe::queues::id_lists::{as_lines, entries};
use crate::sys::read::MIB;

const LARGEST: u64 = 4 * MIB;

pub(super) fn says_done(name: &str) -> bool {
    words::parts(name).iter().any(|word| words::clearly_means(word, Stage::Done) || word == "seen")
}

/// A quick test of whether the script may have such a list.
pub(super) fn may_keep_one(script: &Script) -> bool {
    script.file_names().any(|name| name.contains('.') && says_done(name))
        || (script.file_names().any(is_json) && script.words().any(says_done))
}

/// The stage as a layout has it, and the items in it.
pub(super) fn done_list<'a>(
    survey: &Survey<'_>,
    script: &Script,
    items: &'a ItemSet<'_>,
) -> Option<(String, BTreeSet<&'a str>)> {
    let is_text = |name: &str| {
        let stem =
            [".txt", ".list", ".lst"].iter().find_map(|extension| name.strip_suffix(extension));
        stem.is_some_and(says_done) && !words::has_any(name, "count counter")
    };
    let files = survey
        .files()
        .filter(|(folder, name)| inside(folder, name) != items.pending && script.mentions(name));
    let existing = files.filter_map(|(folder, name)| {
        let is_json = is_json(name);
        let bytes =
            (is_json || is_text(name)).then(|| survey.read(&folder.join(name), LARGEST))??;
        let field =
            if is_json { Some(list_field(name, &json::parse(&bytes).ok()?)?) } else { None };
        let content = as_lines(bytes, field.as_deref()).ok()?;
        let ids: Vec<Option<&str>> =
            entries(&content).map(|entry| items.id_of_entry(entry)).collect();
        let path =
            inside(folder, name) + &field.map(|field| format!("#{field}")).unwrap_or_default();
        // An input may have been deleted since, but a list of other things matches none.
        (ids.iter().flatten().count() * 2 >= ids.len())
            .then(|| (path, ids.into_iter().flatten().collect()))
    });
    let unmade = script
        .file_names()
        .filter(|name| is_text(name) || is_json(name))
        .filter(|name| script.has_bare_path(name) && !survey.has(Path::new(""), name));
    let unmade = unmade.filter_map(|name| match is_json(name) {
        true => Some(format!("{name}#{}", first_list_field(script, name)?)),
        false => Some(name.to_owned()),
    });
    existing.chain(unmade.map(|path| (path, BTreeSet::new()))).next()
}

fn is_json(name: &str) -> bool {
    name.ends_with(".json") && (is_named_as_state(name) || says_done(name))
}

/// By the value with which the script begins when there is no file, such as `{"processed": []}`.
fn first_list_field(script: &Script, file: &str) -> Option<String> {
    static EMPTY_FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[{,]\s*\\?["']?(\w+)\\?["']?\s*(?::|=>)\s*(?:\[\]|\{\})"#)
            .expect("it is valid")
    });
    let fields = EMPTY_FIELD.captures_iter(&script.text).map(|found| found[1].to_owned());
    let first: Map<String, Value> = fields.map(|field| (field, json!([]))).collect();
    list_field(file, &first.into()).or_else(|| list_field(file, &json!([])))
}

fn list_field(file: &str, content: &Value) -> Option<String> {
    match content {
        Value::Array(_) => says_done(file).then(|| ".".to_owned()),
        _ => {
            let mut fields = content.as_object()?.iter();
            let is_the_list = |(key, value): &(&String, &Value)| {
                words::is_step(key) && says_done(key) && (value.is_array() || value.is_object())
            };
            fields.find(is_the_list).map(|(key, _)| key.clone())
        }
    }
}
