//! Verdicts that checks and repairs share. Pure: facts in, verdicts out.

mod ledger;
mod motion;
mod owner;
mod reading;
mod span;

pub(crate) use ledger::{Balance, Books, Ledger, Standing};
pub(crate) use motion::Motion;
pub(crate) use owner::{Evidence, Judged, Owner, stale_after};
pub(crate) use reading::{Reading, Recorded, readings, why_no_rebuild};
