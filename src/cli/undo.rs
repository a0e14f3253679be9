//! `health undo [RUN]`

use serde_json::json;

use super::countdown::Countdown;
use super::output::{self, Style};
use super::target::RunArguments;
use crate::base::text::{self, escaped};
use crate::base::{Error, json};
use crate::model::SCHEMA_VERSION;
use crate::repairs::journal::{self, JournalEntry, Occasion};
use crate::repairs::undo::undo;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// No countdown
    #[arg(long, short)]
    yes: bool,
    /// Show the journal, and change nothing
    #[arg(long, conflicts_with = "yes")]
    list: bool,
    #[command(flatten)]
    target: RunArguments,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    if arguments.list {
        return list(arguments);
    }
    let mut consent = Countdown::unless(arguments.yes);
    let done = arguments.target.operate(Occasion::Undo, |repairer| undo(repairer, &mut consent))?;
    output::print_done(
        &arguments.style,
        &done,
        "There is nothing to undo: the last fix left no move or counter to reverse.",
    )?;
    Ok(0)
}

fn list(arguments: &Arguments) -> Result<u8, Error> {
    let folders = journal::numbered_folders(&arguments.target.find()?)
        .map_err(|cause| Error::Refused(cause.into()))?;
    let (mut documents, mut shown) = (Vec::new(), String::new());
    for (number, folder) in folders {
        let entry = match JournalEntry::read(&folder) {
            Ok(Some(entry)) => entry,
            Ok(None) => continue,
            Err(problem) => {
                let problem = problem.to_string();
                shown += &format!("{number}  {}\n", escaped(&problem));
                documents.push(json!({"number": number, "error": problem}));
                continue;
            }
        };
        let (header, undone) = (&entry.header, if entry.is_undone() { " (undone)" } else { "" });
        shown += &format!(
            "{number}  {}  {}{undone}\n",
            escaped(&header.at),
            json::word(header.occasion)
        );
        for (change, evidence) in entry.changes.iter().filter_map(journal::Change::described) {
            shown += &format!("   {}\n      Evidence: {}\n", escaped(&change), escaped(evidence));
        }
        documents.push(json!({
            "number": number, "folder": text::of_path(&folder), "occasion": header.occasion, "at": header.at,
            "undone": entry.is_undone(), "changes": entry.changes,
        }));
    }
    let document = json!({"schema_version": SCHEMA_VERSION, "entries": documents});
    arguments.style.print(&document, || {
        if shown.is_empty() { "The journal is empty.\n".to_owned() } else { shown }
    })?;
    Ok(0)
}
