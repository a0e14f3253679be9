//! Decides whether a lock, a claimed item or a draft still has an owner.
//!
//! `evidence` asks each source, such as a recorded pid or the log. `verdict` combines their answers, and works out
//! how old the entry must be before a repair may take it. `proof` turns that verdict into the value that repairs need.

mod children;
mod context;
mod evidence;
mod proof;
mod verdict;
mod without_item;

pub(crate) use context::OwnerJudge;
pub(crate) use proof::OwnerGone;
pub(crate) use verdict::stale_after;
