//! Reverses the last fix, and reads the journal.

use std::path::PathBuf;

use super::Doctor;
use crate::base::{Error, Unreadable};
use crate::model::Run;
use crate::repairs::journal::{JournalEntry, Occasion};
use crate::repairs::{self, Consent, Repairer};

use crate::repairs::journal;

/// An entry's number, and its content.
pub(crate) type NumberedEntry = (u64, Result<JournalEntry, Unreadable>);

impl Doctor {
    /// Reverses the moves and counters of the last fix or restore. Returns what it did, which may
    /// be nothing. If the run has moved on since, it changes nothing and gives [`Error::Refused`].
    pub fn undo(&self, run: &Run) -> Result<Vec<String>, Error> {
        self.undo_with(run, &mut |_| Ok(()))
    }

    pub(crate) fn undo_with(&self, run: &Run, consent: Consent<'_>) -> Result<Vec<String>, Error> {
        let mut consent = |plan: &[String]| {
            consent(&super::fix::first_few(plan.iter().cloned()).collect::<Vec<_>>())
        };
        repairs::undo(&mut Repairer::begin(self.plain_observer(run), Occasion::Undo)?, &mut consent)
    }

    /// Oldest first.
    pub(crate) fn journal(&self, run: &Run) -> Result<Vec<NumberedEntry>, Error> {
        let folders = journal::numbered_folders(&*self.system, run)
            .map_err(|cause| Error::Refused(cause.into()))?;
        let read = |(number, folder): (u64, PathBuf)| {
            Some((number, JournalEntry::read(&*self.system, run, &folder).transpose()?))
        };
        Ok(folders.into_iter().filter_map(read).collect())
    }
}
