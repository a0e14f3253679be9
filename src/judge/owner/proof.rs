//! The proof that a repair needs before it touches an entry. Only the judge can construct it.

use super::context::OwnerJudge;
use crate::base::Error;
use crate::model::{Leftover, LeftoverVerdict, Owner};

/// Permission to repair an entry, with the evidence: it is abandoned, or the operator forced it.
/// Its owner is gone, or hidden and past the longest age.
#[derive(Debug, Clone)]
pub(crate) struct OwnerGone {
    found: Leftover,
    evidence: String,
}

impl OwnerGone {
    pub fn found(&self) -> &Leftover {
        &self.found
    }

    pub fn evidence(&self) -> String {
        self.evidence.clone()
    }

    fn of(verdict: LeftoverVerdict, prefix: &str) -> Self {
        let evidence = format!("{prefix}{}; it {}", verdict.evidence(), verdict.age_phrase());
        Self { found: verdict.found, evidence }
    }
}

impl OwnerJudge<'_> {
    /// Returns a proof for each of `leftovers` that is abandoned, and `None` for the others.
    pub fn prove_gone(&self, leftovers: &[Leftover], all: &[Leftover]) -> Vec<Option<OwnerGone>> {
        let verdicts = self.judge(leftovers, all).into_iter();
        verdicts.map(|verdict| verdict.is_abandoned().then(|| OwnerGone::of(verdict, ""))).collect()
    }

    /// Accepts the operator's decision in place of proof, unless the holder is alive and works on
    /// the run. A worker that may only be waiting for a lock past its `stale_after` does not count.
    pub fn accept_forced_break(&self, lock: &Leftover) -> Result<OwnerGone, Error> {
        let verdict = self.judge(std::slice::from_ref(lock), &[]).remove(0);
        match &verdict.owner {
            Owner::Live(evidence)
                if !verdict.may_only_be_awaited || verdict.age < verdict.stale_after =>
            {
                Err(Error::Refused(format!("refusing to break {}: {evidence}", lock.shown())))
            }
            _ => Ok(OwnerGone::of(verdict, "the operator decided to break it; ")),
        }
    }
}
