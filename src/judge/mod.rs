//! Facts in, verdicts out: on owners, counters and workers. No I/O, and no clock.

mod failures;
mod history;
mod ledger;
mod loss;
mod moves;
mod owner;
mod proof;
mod reading;
mod registered;
mod signs;
mod standing;
mod stuck;
mod unnamed;
mod worker;

pub(crate) use failures::{Failures, MOST_PAUSES, Mode, Reaction};
pub(crate) use history::History;
pub(crate) use ledger::Ledger;
pub(crate) use loss::counted_without_file;
pub(crate) use moves::MovesUnderWay;
pub(crate) use owner::{OwnerJudge, stale_after};
pub(crate) use proof::OwnerGone;
pub(crate) use reading::{readings, why_no_rebuild};
pub(crate) use registered::Sight;
pub(crate) use standing::standing;
#[cfg(test)]
pub(crate) use stuck::Spared;
pub(crate) use stuck::{ProvenStuck, TreeSample, Watch};
pub(crate) use worker::judge_worker;
