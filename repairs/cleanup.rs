//! Clears many leftovers with one write to the journal, whose sync costs more than all else.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::journal::{Announced, Change, Journal};
use super::outcome::NotApplied;
use super::repairer::Repairer;
use super::run_folder::RunFolder;
use crate::judge::OwnerGone;
use crate::sys::interrupt;

/// A kill leaves at most this many lines of changes that were not made.
pub(super) const BATCH: usize = 500;

pub(super) type Cleared = Result<(), NotApplied>;

/// How one family of leftovers is cleared.
pub(super) trait Cleanup {
    /// Its line and the path that the entry gets. None if it goes with no line.
    fn plan(
        journal: &mut Journal<'_>,
        folder: &RunFolder<'_>,
        proof: &OwnerGone,
    ) -> Result<Option<(Change, PathBuf)>, NotApplied>;

    /// It tests first that the entry is still the one that was judged.
    fn make(folder: &RunFolder<'_>, proof: &OwnerGone, target: &Path) -> Cleared;

    /// None if it must not go without a line.
    fn make_unjournalled(folder: &RunFolder<'_>, proof: &OwnerGone) -> Option<Cleared>;
}

pub(super) fn clear<C: Cleanup>(repairer: &mut Repairer<'_>, proofs: &[OwnerGone]) -> Vec<Cleared> {
    proofs
        .chunks(BATCH)
        .flat_map(|batch| announce::<C>(repairer, batch).carry_out::<C>(repairer, batch))
        .collect()
}

/// Changes that are in the journal, and have yet to be made.
pub(super) struct Pending {
    /// For each leftover, where it goes. None if it gets no line.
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
    /// For lines that could not be made durable.
    pub fn abandon(&mut self, journal: &mut Journal<'_>, why: NotApplied) {
        if let Ok(lines) = std::mem::replace(&mut self.lines, Err(why)) {
            journal.retract(lines);
        }
    }

    /// A signal does not stop it, since a batch takes milliseconds.
    pub fn carry_out<C: Cleanup>(
        self,
        repairer: &mut Repairer<'_>,
        batch: &[OwnerGone],
    ) -> Vec<Cleared> {
        let Repairer { journal, folder, .. } = repairer;
        let Self { targets, mut lines } = self;
        let clear = |(proof, target): (&OwnerGone, Result<Option<PathBuf>, NotApplied>)| {
            let made = target.and_then(|target| {
                let Some(target) = target else {
                    return C::make_unjournalled(folder, proof)
                        .unwrap_or(Err(NotApplied::NotNeeded));
                };
                let line = lines
                    .as_mut()
                    .map_err(|stop| stop.clone())?
                    .next()
                    .expect("each change has a line");
                C::make(folder, proof, &target).inspect_err(|_| journal.retract(line..line + 1))
            });
            match made {
                // A full disk has no room for a journal, and is when a leftover hurts most.
                Err(NotApplied::DiskFull(_)) => C::make_unjournalled(folder, proof).unwrap_or(made),
                other => other,
            }
        };
        batch.iter().zip(targets).map(clear).collect()
    }
}
