//! Watches a worker to prove that it does nothing. A worker is killed only with that proof.

use std::time::Duration;

use super::worker::WORKING_CPU_SHARE;
use crate::base::time;
use crate::model::{Activity, Options, WorkerRow, WorkerSource};
use crate::sys::{Process, Work};

/// Long enough to catch an agent that works in bursts.
const LONGEST_WATCH: Duration = Duration::from_secs(60);

/// The most CPU that an idle agent uses, as a share of one core.
const IDLE_CPU_SHARE: f64 = 0.01;

/// The processes of a worker's tree at one moment, root first.
pub(crate) type TreeSample = Vec<(Process, Work)>;

/// Proof that a worker is stuck, with the evidence. Only the judge can construct one.
pub(crate) struct ProvenStuck {
    top: Process,
    evidence: String,
}

impl ProvenStuck {
    pub fn top(&self) -> &Process {
        &self.top
    }

    pub fn evidence(&self) -> &str {
        &self.evidence
    }
}

/// Why a worker is not killed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Spared {
    #[error("it has ended by itself")]
    Ended,
    #[error("it is suspended")]
    Suspended,
    #[error("it started a child while it was watched")]
    NewChild,
    #[error("it used CPU while it was watched")]
    UsedCpu,
    #[error("it read or wrote while it was watched")]
    InputOrOutput,
    #[error("it is no longer stuck")]
    NoLongerStuck,
}

/// The watch of one worker, from its first sample on.
pub(crate) struct Watch {
    pub row: WorkerRow,
    first: TreeSample,
    spared: Option<Spared>,
}

impl Watch {
    pub fn length(options: &Options) -> Duration {
        LONGEST_WATCH.min(options.stuck_after)
    }

    pub fn begin(row: WorkerRow, first: TreeSample) -> Self {
        Self { row, first, spared: None }
    }

    pub fn is_open(&self) -> bool {
        self.spared.is_none()
    }

    /// Checks a sample for signs of life. `length` is the duration of the whole watch.
    pub fn note(&mut self, sample: &TreeSample, length: Duration) {
        self.spared = self.spared.or_else(|| self.sign_of_life(sample, length));
    }

    fn sign_of_life(&self, sample: &TreeSample, length: Duration) -> Option<Spared> {
        if sample.is_empty() {
            return Some(Spared::Ended);
        }
        // A squad watch's helpers use some CPU and write logs even when idle.
        let is_noisy = self.row.source == WorkerSource::Squad;
        let mut cpu = Duration::ZERO;
        for (process, work) in sample {
            let Some((before, work_before)) =
                self.first.iter().find(|(before, _)| process.is_same_as(before))
            else {
                return Some(Spared::NewChild);
            };
            cpu += process.cpu_time.saturating_sub(before.cpu_time);
            if process.is_suspended {
                return Some(Spared::Suspended);
            }
            if work.of_ended_children != work_before.of_ended_children {
                return Some(Spared::NewChild);
            }
            if work.bytes != work_before.bytes && !is_noisy {
                return Some(Spared::InputOrOutput);
            }
        }
        let allowed_share = match (is_noisy, self.row.agent_is_gone) {
            (false, _) => 0.0,
            (true, false) => IDLE_CPU_SHARE,
            (true, true) => WORKING_CPU_SHARE,
        };
        (cpu > length.mul_f64(allowed_share)).then_some(Spared::UsedCpu)
    }

    /// `now` is the worker's row in a listing made after the watch.
    pub fn verdict(
        &self,
        watched: Duration,
        options: &Options,
        now: Option<&WorkerRow>,
    ) -> Result<ProvenStuck, Spared> {
        self.spared.map_or(Ok(()), Err)?;
        let still_stuck =
            now.filter(|row| row.activity == Activity::Stuck && watched >= Self::length(options));
        let (row, (top, _)) = still_stuck.zip(self.first.first()).ok_or(Spared::NoLongerStuck)?;
        let evidence =
            format!("{}; it did nothing in a watch of {}", row.evidence, time::rounded(watched));
        Ok(ProvenStuck { top: top.clone(), evidence })
    }
}
