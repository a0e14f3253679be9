//! The journal in `<run>/.health/`: one folder per fix, with its changes and backups of what they
//! replaced.

mod chunks;
mod entries;
mod format;
mod retention;
mod writer;

pub(crate) use entries::{JournalEntry, numbered_folders};
pub(crate) use format::{Change, JournalLine, Operation};
pub(crate) use retention::{KEPT_FOR, drop_if_orphaned};

pub(super) use writer::{Announced, Backup, Journal, add_to, item_counts};
