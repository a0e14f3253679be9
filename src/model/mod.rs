//! Plain data types. They do no I/O, read no clock, and do not depend on the code that fills them.

mod agent_messages;
pub(crate) mod breaker;
pub(crate) mod codes;
mod command;
mod counters;
mod environment;
mod event;
mod external_check;
mod facts;
mod files;
mod finding;
mod keep;
mod keeper;
mod layout_check;
mod leftover;
mod log;
mod options;
mod pace;
mod pids;
pub(crate) mod probe;
mod processes;
mod queue_state;
mod record;
mod rehearsal;
mod release;
mod report;
mod reports;
mod run;
mod run_status;
mod skip_minimum_age;
mod snapshot;
mod span;
mod worker;
mod worker_facts;

pub(crate) use agent_messages::AgentMessage;
pub(crate) use command::{is_interpreter, program_name, shown_command};
pub(crate) use counters::{
    CounterReading, CounterStatus, CounterVerdict, CounterVerdicts, Recorded, SumVerdict,
};
pub(crate) use environment::{ConnectorFacts, Environment, SmokeTest, VariableNeed};
pub use event::{Event, EventSource};
pub(crate) use external_check::ExternalCheck;
pub(crate) use facts::{ChangeFacts, Facts, FileInUse, ManifestFacts, OpenFiles, OwnerFacts};
pub(crate) use files::{
    DamagedFile, FileFacts, PassedGate, Results, StrayItem, TornFile, UnpairedFile, Validations,
};
pub(crate) use finding::{Action, HealthCommand};
pub use finding::{Finding, Outcome, Repair};
pub use keep::KeepOptions;
pub use keeper::{Cause, KeeperReport, KeeperState};
pub(crate) use keeper::{KeepArguments, KeeperFacts, KeeperStatus, Trouble};
pub(crate) use layout_check::{
    CounterView, EntryView, FolderView, Initialised, LayoutCheck, RuleView,
};
pub(crate) use leftover::{
    Holder, HolderReading, Leftover, LeftoverVerdict, Owner, Record, TreeSize, Version,
};
pub(crate) use log::RecentLog;
pub use options::Options;
pub(crate) use pace::Pace;
pub(crate) use pids::{Candidate, CurrentPid, PidFacts, WorksOnRun};
pub(crate) use processes::{RunProcess, RunProcesses, UnplacedScript};
pub(crate) use queue_state::{Folder, Folders, ItemFiles, Matched, QueueState, StateFile};
pub(crate) use record::{
    Escalation, EventKind, HeartbeatUpdate, KEPT_KIND, ProcessId, Registration, WorkerEvent,
    WorkerRecord,
};
pub(crate) use rehearsal::{Rehearsal, RehearsalFailure, RehearsalOutcome, RehearsalReport};
pub(crate) use release::{FailedItem, ItemId, MoveReason, Release, ReleaseKind, Releases};
pub(crate) use report::{BROKEN_SUM_EXIT, SCHEMA_VERSION};
pub use report::{
    CheckReport, CheckStatus, Progress, RepairOutcome, RepairReport, Report, Status, Summary,
};
pub(crate) use reports::{Reports, Sweep, worst_exit_code};
pub use run::Run;
pub(crate) use run::{Origin, SweepOrigin};
pub use run_status::RunState;
pub(crate) use run_status::{Requirement, RunStatus, STREAK};
pub(crate) use skip_minimum_age::{Lifetime, SkipMinimumAge};
pub(crate) use snapshot::MissingItems;
pub use snapshot::Snapshot;
pub(crate) use span::Span;
pub(crate) use worker::{
    Activity, Liveness, WorkerAction, WorkerEnd, WorkerListing, WorkerRow, WorkerSource,
    WorkerState,
};
pub(crate) use worker_facts::{CpuUse, ObservedWorker, ProcessLiveness, WorkerFacts};
