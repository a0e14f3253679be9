//! Turns facts into verdicts on owners, counters and workers. Does no I/O and reads no clock.

mod counter_tracker;
mod failures;
mod history;
mod loss;
mod moves;
mod outage;
mod output;
mod owner;
mod pid;
mod reading;
mod registered;
mod restart;
mod run_status;
mod stuck;
mod worker;

pub(crate) use counter_tracker::CounterTracker;
pub(crate) use failures::{Failures, Mode, Reaction};
pub(crate) use history::History;
pub(crate) use loss::counted_without_file;
pub(crate) use moves::MovesUnderWay;
pub(crate) use outage::{Now, Outage};
pub(crate) use output::{is_a_scripts_remark, trouble_in, trouble_in_smoke_test};
pub(crate) use owner::{OwnerGone, OwnerJudge, stale_after};
pub(crate) use pid::{PidRecord, PidVerdict, judge_pid};
pub(crate) use reading::{
    readings, readings_of, why_no_rebuild, why_not_written_off, why_queues_are_incomplete,
};
pub(crate) use registered::ProcessView;
pub(crate) use restart::{NextStart, RESTART_PAUSE, RestartPolicy};

#[cfg(test)]
pub(crate) use stuck::Spared;
pub(crate) use stuck::{ProvenStuck, TreeSample, Watch};
pub(crate) use worker::{WorkerVerdict, judge_worker};
