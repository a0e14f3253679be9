//! Verdicts that checks and repairs share. Pure: facts in, verdicts out.

mod ledger;
mod moves;
mod owner;
mod reading;
mod worker;

pub(crate) use ledger::Ledger;
pub(crate) use moves::MovesUnderWay;
pub(crate) use owner::{OwnerFacts, stale_after};
pub(crate) use reading::{readings, why_no_rebuild};
pub(crate) use worker::judge_worker;
