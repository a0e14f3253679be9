//! The journal's entries, as `undo --list` shows them. Changes are streamed as they are read.

use std::io::{self, Write};

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::base::json;
use crate::base::text::{self, escaped};
use crate::doctor::{JournalEntry, NumberedEntry, Operation};
use crate::model::{Run, SCHEMA_VERSION};

type Journals<'a> = &'a [(&'a Run, Vec<NumberedEntry<'a>>)];

pub(crate) fn text(out: &mut dyn Write, entries: &[NumberedEntry<'_>]) -> io::Result<()> {
    if entries.is_empty() {
        return writeln!(out, "The journal is empty.");
    }
    for (number, entry) in entries {
        let entry = match entry {
            Ok(entry) => entry,
            Err(problem) => {
                writeln!(out, "{number}  {}", escaped(&problem.to_string()))?;
                continue;
            }
        };
        let remark = match (entry.is_undone, entry.is_finished) {
            (true, _) => " (undone)",
            (_, false) => " (unfinished: its last changes may not have been made)",
            _ => "",
        };
        let at = escaped(&entry.header.at);
        let operation = json::word(entry.header.occasion);
        writeln!(out, "{number}  {at}  {operation}{remark}")?;
        for line in entry.lines() {
            let line = line.map_err(|problem| io::Error::other(problem.to_string()))?;
            if let Some((change, evidence)) = line.change.described() {
                writeln!(out, "   {}\n      Evidence: {}", escaped(&change), escaped(evidence))?;
            }
        }
    }
    Ok(())
}

pub(crate) fn of_several(out: &mut dyn Write, journals: Journals<'_>) -> io::Result<()> {
    for (run, entries) in journals {
        let heading = format!("{}: {}", run.layout().name(), text::of_path(run.path()));
        writeln!(out, "{}", escaped(&heading))?;
        text(out, entries)?;
    }
    if journals.is_empty() { text(out, &[]) } else { Ok(()) }
}

#[derive(Serialize)]
struct Document<'a> {
    schema_version: u32,
    entries: Vec<Listed<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Listed<'a> {
    Unreadable {
        number: u64,
        error: String,
    },
    Entry {
        number: u64,
        folder: String,
        occasion: Operation,
        at: &'a str,
        undone: bool,
        finished: bool,
        #[serde(serialize_with = "each_change")]
        changes: &'a JournalEntry<'a>,
    },
}

fn each_change<S: Serializer>(entry: &JournalEntry<'_>, out: S) -> Result<S::Ok, S::Error> {
    let mut changes = out.serialize_seq(None)?;
    for line in entry.lines() {
        changes.serialize_element(&line.map_err(S::Error::custom)?.change)?;
    }
    changes.end()
}

pub(crate) fn document(out: &mut dyn Write, journals: Journals<'_>) -> io::Result<()> {
    let entries =
        journals.iter().flat_map(|(run, entries)| entries.iter().map(move |entry| (run, entry)));
    let entries = entries.map(|(run, (number, entry))| match entry {
        Err(problem) => Listed::Unreadable { number: *number, error: problem.to_string() },
        Ok(entry) => Listed::Entry {
            number: *number,
            folder: text::of_path(&run.place_of(&entry.folder)),
            occasion: entry.header.occasion,
            at: &entry.header.at,
            undone: entry.is_undone,
            finished: entry.is_finished,
            changes: entry,
        },
    });
    let document = Document { schema_version: SCHEMA_VERSION, entries: entries.collect() };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
