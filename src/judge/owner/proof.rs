//! The values without which no repair takes an entry. Only the judge can make one.

use super::context::OwnerJudge;
use crate::base::{Error, text};
use crate::model::{Leftover, LeftoverVerdict, Owner};

/// That an entry's owner is gone, with the evidence for it.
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

    fn of(verdict: LeftoverVerdict, lead: &str) -> Self {
        let evidence = format!("{lead}{}; it {}", verdict.evidence(), verdict.dated());
        Self { found: verdict.found, evidence }
    }
}

impl OwnerJudge<'_> {
    /// For each of `leftovers`, the proof, if there is one.
    pub fn prove_gone(&self, leftovers: &[Leftover], all: &[Leftover]) -> Vec<Option<OwnerGone>> {
        let verdicts = self.judge(leftovers, all).into_iter();
        verdicts.map(|verdict| verdict.is_abandoned().then(|| OwnerGone::of(verdict, ""))).collect()
    }

    /// The operator's word stands in for proof, unless the holder is alive and tied to the run.
    pub fn accept_forced_break(&self, lock: &Leftover) -> Result<OwnerGone, Error> {
        let verdict = self.judge(std::slice::from_ref(lock), &[]).remove(0);
        match &verdict.owner {
            Owner::Live(evidence) => Err(Error::Refused(format!(
                "{} is not broken: {evidence}",
                text::of_path(&lock.path)
            ))),
            _ => Ok(OwnerGone::of(verdict, "the operator decided to break it; ")),
        }
    }
}
