//! Brings back the state file from a checkpoint.

use std::path::Path;

use super::Doctor;
use crate::base::Error;
use crate::model::Run;
use crate::repairs::journal::Operation;
use crate::repairs::{self, Consent, Repairer};

impl Doctor {
    /// Replaces a damaged state file with the newest valid checkpoint, or any state file with
    /// `checkpoint`, and rebuilds the counters. Returns what it did, which may be nothing.
    pub fn restore(&self, run: &Run, checkpoint: Option<&Path>) -> Result<Vec<String>, Error> {
        self.restore_with(run, checkpoint, &mut |_| Ok(()))
    }

    pub(crate) fn restore_with(
        &self,
        run: &Run,
        checkpoint: Option<&Path>,
        consent: Consent<'_>,
    ) -> Result<Vec<String>, Error> {
        let mut repairer = Repairer::begin(self.observer_without_probes(run), Operation::Restore)?;
        repairs::restore(&mut repairer, checkpoint, consent)
    }
}
