//! The journal in `<run>/.health/`: a folder for each fix, with its changes and what they replaced.

mod entries;
mod format;
mod pieces;
mod retention;
mod writer;

pub(crate) use entries::{JournalEntry, numbered_folders};
pub(crate) use format::{Change, JournalLine, Operation};
pub(crate) use retention::{KEPT_FOR, drop_if_orphaned};

pub(super) use writer::{Announced, Journal, Kept, add_to, item_counts};
