//! Finds the list in which a script records the items that it has done.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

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
        let is_json = name.ends_with(".json") && (is_named_as_state(name) || says_done(name));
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
    let not_yet_made = script.file_names().filter(|name| {
        is_text(name) && script.has_bare_path(name) && !survey.has(Path::new(""), name)
    });
    existing.chain(not_yet_made.map(|name| (name.to_owned(), BTreeSet::new()))).next()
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
