//! Verdicts that checks and repairs share. Pure: facts in, verdicts out.

mod ledger;
mod moves;
mod owner;
mod reading;
mod span;

pub(crate) use ledger::{CounterStatus, CounterVerdicts, Ledger, SumVerdict};
pub(crate) use moves::MovesUnderWay;
pub(crate) use owner::{LeftoverVerdict, Owner, OwnerFacts, stale_after};
pub(crate) use reading::{CounterReading, Recorded, readings, why_no_rebuild};
