//! Clears many leftovers with a single journal write, because syncing the journal dominates the
//! cost.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::journal::{Announced, Change, Journal};
use super::outcome::NotApplied;
use super::repairer::Repairer;
use super::run_folder::RunFolder;
use crate::judge::OwnerGone;
use crate::sys::interrupt;

/// Bounds how many journal lines can describe unapplied changes if the doctor is killed.
pub(super) const BATCH: usize = 500;

pub(super) type Cleared = Result<(), NotApplied>;

/// How one family of leftovers is cleared.
pub(super) trait Cleanup {
    /// Returns the journal line and the leftover's destination, or `None` if it needs no journal
    /// line.
    fn plan(
        journal: &mut Journal<'_>,
        folder: &RunFolder<'_>,
        proof: &OwnerGone,
    ) -> Result<Option<(Change, PathBuf)>, NotApplied>;

    /// Applies the change, after checking that the leftover is unchanged since it was judged.
    fn apply(folder: &RunFolder<'_>, proof: &OwnerGone, target: &Path) -> Cleared;

    /// Applies the change without a journal line. Returns `None` if that is not allowed.
    fn apply_unjournalled(folder: &RunFolder<'_>, proof: &OwnerGone) -> Option<Cleared>;
}

pub(super) fn clear<C: Cleanup>(repairer: &mut Repairer<'_>, proofs: &[OwnerGone]) -> Vec<Cleared> {
    proofs
        .chunks(BATCH)
        .flat_map(|batch| announce::<C>(repairer, batch).carry_out::<C>(repairer, batch))
        .collect()
}

/// Changes that are journalled but not yet applied.
pub(super) struct Pending {
    /// The destination of each leftover, or `None` if it has no journal line.
    targets: Vec<Result<Option<PathBuf>, NotApplied>>,
    lines: Result<Range<usize>, NotApplied>,
}

pub(super) fn announce<C: Cleanup>(repairer: &mut Repairer<'_>, batch: &[OwnerGone]) -> Pending {
    let Repairer { journal, folder, .. } = repairer;
    let mut changes = Vec::new();
    let mut plan = |proof| {
        interrupt::check()?;
        let (change, target) = C::plan(journal, folder, proof)?.unzip();
        changes.extend(change);
        Ok(target)
    };
    let targets = batch.iter().map(&mut plan).collect();
    let lines = if changes.is_empty() {
        Ok(0..0)
    } else {
        journal.announce(changes).map(|Announced(lines)| lines)
    };
    Pending { targets, lines }
}

impl Pending {
    /// Retracts the journal lines after a failure to sync them.
    pub fn abandon(&mut self, journal: &mut Journal<'_>, error: NotApplied) {
        if let Ok(lines) = std::mem::replace(&mut self.lines, Err(error)) {
            journal.retract(lines);
        }
    }

    /// Applies the changes. Ignores signals, since a batch takes milliseconds.
    pub fn carry_out<C: Cleanup>(
        self,
        repairer: &mut Repairer<'_>,
        batch: &[OwnerGone],
    ) -> Vec<Cleared> {
        let Repairer { journal, folder, .. } = repairer;
        let Self { targets, mut lines } = self;
        let clear = |(proof, target): (&OwnerGone, Result<Option<PathBuf>, NotApplied>)| {
            let result = target.and_then(|target| {
                let Some(target) = target else {
                    return C::apply_unjournalled(folder, proof)
                        .unwrap_or(Err(NotApplied::NotNeeded));
                };
                let line = lines
                    .as_mut()
                    .map_err(|error| error.clone())?
                    .next()
                    .expect("each change has a line");
                C::apply(folder, proof, &target).inspect_err(|_| journal.retract(line..line + 1))
            });
            match result {
                // A full disk has no room for the journal, yet that is when cleanup matters most.
                Err(NotApplied::DiskFull(_)) => {
                    C::apply_unjournalled(folder, proof).unwrap_or(result)
                }
                other => other,
            }
        };
        batch.iter().zip(targets).map(clear).collect()
    }
}
