//! Re-checks leftovers, and repairs the ones that still have no owner.

use std::collections::HashSet;

use super::cleanup::{Cleared, clear};
use super::locks::Locks;
use super::outcome::{Applied, NotApplied};
use super::repairer::Repairer;
use crate::judge::OwnerGone;
use crate::model::Leftover;
use crate::observe::{Scope, look_again};
use crate::sys::FileId;

impl Repairer<'_> {
    pub(super) fn repair_abandoned(
        &mut self,
        targets: &[Leftover],
        scope: Scope,
        repair: fn(&mut Self, &[OwnerGone]) -> Vec<Cleared>,
    ) -> Vec<Applied> {
        let mut results: Vec<Cleared> = vec![Ok(()); targets.len()];
        let mut seen = HashSet::new();
        let mut indices = Vec::new();
        let mut proofs = Vec::new();
        let mut hard_links = Vec::new();
        for (index, judged) in self.judge_again(targets, scope).into_iter().enumerate() {
            let id = targets[index].stamp.id;
            match judged {
                Err(error) => results[index] = Err(error),
                Ok(_) if id != FileId::default() && !seen.insert(id) => hard_links.push(index),
                Ok(proof) => {
                    indices.push(index);
                    proofs.push(proof);
                }
            }
        }
        for (index, result) in indices.into_iter().zip(repair(self, &proofs)) {
            results[index] = result;
        }
        // Repairing one hard link changes the ctime of the others, so read and judge them again.
        for index in hard_links {
            let current = look_again(self.observer.system, self.observer.run, &targets[index])
                .required()
                .ok();
            let current = current
                .filter(|current| current.stamp.id == targets[index].stamp.id)
                .ok_or(NotApplied::NotNeeded);
            let proof = current.and_then(|current| self.judge_again(&[current], scope).remove(0));
            results[index] = proof.and_then(|proof| repair(self, &[proof]).remove(0));
        }
        results.into_iter().map(|result| result.map(|()| None)).collect()
    }

    /// For `undo`, `restore` and `retry`, which need the pipeline's locks.
    pub(super) fn remove_stale_locks(&mut self) -> Result<(), NotApplied> {
        let layout = self.layout();
        let mut locks = self.observer.read(Scope::Locks).leftovers;
        locks.retain(|lock| {
            lock.record.is_none()
                && layout.write_locks().iter().any(|write_lock| write_lock.path() == lock.path)
                && lock.rule(layout).is_some_and(|rule| rule.repair.is_some())
        });
        let results = self.repair_abandoned(&locks, Scope::Locks, clear::<Locks>).into_iter();
        results
            .filter_map(Result::err)
            .find(|error| !matches!(error, NotApplied::NotNeeded))
            .map_or(Ok(()), Err)
    }
}
