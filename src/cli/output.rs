//! Writes to stdout and stderr. A broken pipe does not change the exit code.

use std::io::{self, BufWriter, ErrorKind, Write};

use crate::base::{Error, json, text};
use crate::model::{Run, SCHEMA_VERSION};

// How a command gives its result.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Style {
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    /// Print no report
    #[arg(long, short)]
    pub quiet: bool,
}

impl Style {
    pub fn print(
        &self,
        document: &impl serde::Serialize,
        as_text: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        match (self.quiet, self.json) {
            (true, _) => Ok(()),
            (_, true) => print_plain(&json::pretty(document)),
            _ => print(&as_text()),
        }
    }
}

fn write_and_flush(mut stream: impl Write, text: &str) -> Result<(), Error> {
    ignore_broken_pipe(stream.write_all(text.as_bytes()).and_then(|()| stream.flush()))
}

fn ignore_broken_pipe(written: io::Result<()>) -> Result<(), Error> {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the report: {error}")))
        }
        _ => Ok(()),
    }
}

/// Strips colour unless stdout is a terminal that supports it.
pub(super) fn print(text: &str) -> Result<(), Error> {
    write_and_flush(anstream::stdout().lock(), text)
}

pub(super) fn print_plain(text: &str) -> Result<(), Error> {
    write_and_flush(io::stdout().lock(), text)
}

/// Streams plain text that may be too large for memory.
pub(super) fn print_in_parts(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    ignore_broken_pipe(write(&mut out).and_then(|()| out.flush()))
}

pub(super) fn to_stderr(text: &str) {
    let _ = write_and_flush(io::stderr().lock(), text);
}

/// Prints one line to stderr.
pub(super) fn note(line: &str) {
    to_stderr(&format!("[health] {}\n", text::escaped(line)));
}

/// After the report of a repair, which for such a layout is only a diagnosis.
pub(super) fn note_if_untrusted(run: &Run) {
    if let Err(refusal) = run.require_trust() {
        note(&format!("nothing was repaired: {refusal}"));
    }
}

/// Prints the changes that a command made, or `if_nothing` if it made none.
pub(super) fn print_done(style: &Style, done: &[String], if_nothing: &str) -> Result<(), Error> {
    let document = serde_json::json!({"schema_version": SCHEMA_VERSION, "done": done});
    style.print(&document, || match done {
        [] => format!("{if_nothing}\n"),
        _ => done.iter().map(|line| format!("[applied] {}\n", text::escaped(line))).collect(),
    })
}
