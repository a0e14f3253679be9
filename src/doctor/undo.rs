//! Reverses the last fix, and reads the journal.

use std::path::PathBuf;

use super::Doctor;
use crate::base::{Error, Unreadable, text};
use crate::model::Run;
use crate::repairs::journal::{self, JournalEntry, Operation};
use crate::repairs::{self, Consent, Repairer};

/// An entry's number, and its content.
pub(crate) type NumberedEntry<'a> = (u64, Result<JournalEntry<'a>, Unreadable>);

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
        repairs::undo(
            &mut Repairer::begin(self.observer_without_probes(run), Operation::Undo)?,
            &mut consent,
        )
    }

    /// Undoes several runs, asking `consent` once. A run that has changed since does not block the
    /// others.
    pub(crate) fn undo_each(
        &self,
        runs: &[Run],
        consent: Consent<'_>,
    ) -> (Vec<String>, Result<(), Error>) {
        let with_run_path = |run: &Run, steps: &[String]| {
            steps
                .iter()
                .map(|step| format!("{step}, in {}", text::of_path(run.path())))
                .collect::<Vec<_>>()
        };
        let mut plan = Vec::new();
        for run in runs {
            // Collect the plan and refuse it, so that nothing changes yet.
            let _ = self.undo_with(run, &mut |steps| {
                plan.extend(with_run_path(run, steps));
                Err(Error::Refused(String::new()))
            });
        }
        if let Some(Err(error)) = (!plan.is_empty()).then(|| consent(&plan)) {
            return (Vec::new(), Err(error));
        }
        let mut done = Vec::new();
        let mut result = Ok(());
        for run in runs {
            result =
                result.and(self.undo(run).map(|steps| done.extend(with_run_path(run, &steps))));
        }
        (done, result)
    }

    /// The journal's entries, oldest first. They are read lazily.
    pub(crate) fn journal(
        &self,
        run: &Run,
    ) -> Result<impl DoubleEndedIterator<Item = NumberedEntry<'_>>, Error> {
        let folders = journal::numbered_folders(&*self.system, run)
            .map_err(|cause| Error::Refused(cause.into()))?;
        let read = |(number, folder): (u64, PathBuf)| {
            Some((number, JournalEntry::read(&*self.system, run, &folder).transpose()?))
        };
        Ok(folders.into_iter().filter_map(read))
    }
}
