//! Clears many leftovers with one write to the journal, whose sync costs more than all else.

use std::path::{Path, PathBuf};

use super::Repairer;
use super::journal::{Announced, Change, Journal};
use super::outcome::NotApplied;
use super::run_folder::RunFolder;
use crate::judge::OwnerGone;
use crate::sys::interrupt;

/// A kill leaves at most this many lines of changes that were not made.
const BATCH: usize = 500;

pub(super) type Cleared = Result<(), NotApplied>;

/// How one family of leftovers is cleared.
pub(super) trait Clearing {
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

pub(super) fn clear<C: Clearing>(
    repairer: &mut Repairer<'_>,
    proofs: &[OwnerGone],
) -> Vec<Cleared> {
    proofs
        .chunks(BATCH)
        .flat_map(|batch| clear_batch::<C>(&mut repairer.journal, &repairer.folder, batch))
        .collect()
}

fn clear_batch<C: Clearing>(
    journal: &mut Journal<'_>,
    folder: &RunFolder<'_>,
    batch: &[OwnerGone],
) -> Vec<Cleared> {
    let (mut changes, mut targets) = (Vec::new(), Vec::new());
    for proof in batch {
        let planned = interrupt::check()
            .map_err(NotApplied::from)
            .and_then(|()| C::plan(journal, folder, proof));
        targets.push(planned.map(|planned| {
            planned.map(|(change, target)| {
                changes.push(change);
                target
            })
        }));
    }
    let mut lines = if changes.is_empty() {
        Ok(0..0)
    } else {
        journal.announce(changes).map(|Announced(lines)| lines)
    };
    let clear = |(proof, target): (&OwnerGone, Result<Option<PathBuf>, NotApplied>)| {
        let made = target.and_then(|target| {
            let Some(target) = target else {
                return C::make_unjournalled(folder, proof).unwrap_or(Err(NotApplied::NotNeeded));
            };
            let line = lines
                .as_mut()
                .map_err(|stop| stop.clone())?
                .next()
                .expect("each change has a line");
            // What has been announced is made, also after a signal: a batch takes milliseconds.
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
