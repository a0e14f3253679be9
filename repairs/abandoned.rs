//! Tests leftovers again, and hands those that still have no owner to a repair.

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
    pub(super) fn each_abandoned(
        &mut self,
        targets: &[Leftover],
        scope: Scope,
        repair: fn(&mut Self, &[OwnerGone]) -> Vec<Cleared>,
    ) -> Vec<Applied> {
        let mut results: Vec<Cleared> = vec![Ok(()); targets.len()];
        let mut seen = HashSet::new();
        let mut places = Vec::new();
        let mut proofs = Vec::new();
        let mut linked = Vec::new();
        for (place, judged) in self.judge_again(targets, scope).into_iter().enumerate() {
            let id = targets[place].stamp.id;
            match judged {
                Err(stop) => results[place] = Err(stop),
                Ok(_) if id != FileId::default() && !seen.insert(id) => linked.push(place),
                Ok(proof) => {
                    places.push(place);
                    proofs.push(proof);
                }
            }
        }
        for (place, result) in places.into_iter().zip(repair(self, &proofs)) {
            results[place] = result;
        }
        // The repair of another name of the same file has changed its ctime.
        for place in linked {
            let now = look_again(self.observer.system, self.observer.run, &targets[place])
                .required()
                .ok();
            let now = now
                .filter(|now| now.stamp.id == targets[place].stamp.id)
                .ok_or(NotApplied::NotNeeded);
            let proof = now.and_then(|now| self.judge_again(&[now], scope).remove(0));
            results[place] = proof.and_then(|proof| repair(self, &[proof]).remove(0));
        }
        results.into_iter().map(|result| result.map(|()| None)).collect()
    }

    /// For `undo`, `restore` and `retry`, which need the pipeline's locks.
    pub(super) fn remove_stale_locks(&mut self) -> Result<(), NotApplied> {
        let layout = self.layout();
        let mut locks = self.observer.read(Scope::Locks).leftovers;
        locks.retain(|lock| {
            layout.write_locks().iter().any(|own| own.path() == lock.path)
                && lock.rule(layout).is_some_and(|rule| rule.repair.is_some())
        });
        let results = self.each_abandoned(&locks, Scope::Locks, clear::<Locks>).into_iter();
        results
            .filter_map(Result::err)
            .find(|stop| !matches!(stop, NotApplied::NotNeeded))
            .map_or(Ok(()), Err)
    }
}
