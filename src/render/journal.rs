//! The journal's entries, as `undo --list` shows them.

use serde_json::{Value, json};

use crate::base::json;
use crate::base::text::escaped;
use crate::doctor::NumberedEntry;
use crate::model::{Run, SCHEMA_VERSION};

pub(crate) fn text(entries: &[NumberedEntry]) -> String {
    if entries.is_empty() {
        return "The journal is empty.\n".to_owned();
    }
    let mut out = String::new();
    for (number, entry) in entries {
        let entry = match entry {
            Ok(entry) => entry,
            Err(problem) => {
                out += &format!("{number}  {}\n", escaped(&problem.to_string()));
                continue;
            }
        };
        let (header, remark) = (
            &entry.header,
            match (entry.is_undone(), entry.is_finished()) {
                (true, _) => " (undone)",
                (_, false) => " (unfinished: its last changes may not have been made)",
                _ => "",
            },
        );
        out += &format!(
            "{number}  {}  {}{remark}\n",
            escaped(&header.at),
            json::word(header.occasion)
        );
        for (change, evidence) in entry.changes.iter().filter_map(|change| change.described()) {
            out += &format!("   {}\n      Evidence: {}\n", escaped(&change), escaped(evidence));
        }
    }
    out
}

pub(crate) fn of_several(journals: &[(&Run, Vec<NumberedEntry>)]) -> String {
    let with_heading = |(run, entries): &(&Run, Vec<NumberedEntry>)| {
        format!(
            "{}\n{}",
            escaped(&format!(
                "{}: {}",
                run.layout().name(),
                crate::base::text::of_path(run.path())
            )),
            text(entries)
        )
    };
    if journals.is_empty() { text(&[]) } else { journals.iter().map(with_heading).collect() }
}

pub(crate) fn document(journals: &[(&Run, Vec<NumberedEntry>)]) -> Value {
    let entries =
        journals.iter().flat_map(|(run, entries)| entries.iter().map(move |entry| (run, entry)));
    let entries = entries.map(|(run, (number, entry))| match entry {
        Err(problem) => json!({"number": number, "error": problem.to_string()}),
        Ok(entry) => json!({
            "number": number,
            "folder": crate::base::text::of_path(&run.place_of(&entry.folder)),
            "occasion": entry.header.occasion,
            "at": entry.header.at,
            "undone": entry.is_undone(),
            "finished": entry.is_finished(),
            "changes": entry.changes,
        }),
    });
    json!({"schema_version": SCHEMA_VERSION, "entries": entries.collect::<Vec<_>>()})
}
