//! Gathers facts about a run. This module only reads, except that it runs the programs the operator
//! asks for: the smoke test's agent and external checks.

mod claims;
mod discovery;
mod environment;
mod guess;
mod log;
mod observer;
mod owners;
mod processes;
mod queues;
mod records;
mod walk;

pub(crate) use claims::ClaimWatch;
pub(crate) use discovery::finder::{Finder, OTHER_WAYS, folder_and_file, named_folder};
pub(crate) use discovery::lock_names::looks_like_a_lock;
pub(crate) use discovery::own_layout::read as read_own_layout;
pub(crate) use discovery::recognise::mismatch;
pub(crate) use discovery::search::{FoundRuns, search_runs};
pub(crate) use discovery::sweep::{Suspects, SweptRuns, sweep};
pub(crate) use environment::external;
pub(crate) use environment::facts::{secrets_of, shared_part};
pub(crate) use log::releases::releases_from;
pub(crate) use log::tail;
pub(crate) use observer::{CommonScan, Observer, ScanIf, Scope};
pub(crate) use owners::doctor_lock::DOCTOR_LOCK_FILE;
pub(crate) use owners::entry::DOCTOR_MARK;
pub(crate) use owners::holdings::OwnHoldings;
pub(crate) use owners::leftovers::{look_again, unchanged};
pub(crate) use owners::unknown_locks::unknown_lock;
pub(crate) use processes::callers::callers_variable;
pub(crate) use processes::command_line;
pub(crate) use processes::users::users_of;
pub(crate) use queues::checkpoints::{Checkpoint, Restorable};
pub(crate) use queues::queue_state::read_queue_state;
pub(crate) use queues::record_files::{LARGEST_RECORD_FILE, RecordFile};
pub(crate) use queues::untaken::items_untaken_since;
pub(crate) use queues::{manifest, state};
pub(crate) use records::keeper::{
    KEEPER_EVENT_FILES, KEEPER_LOCK_FILE, KEEPER_RECORD_ID, KeeperEvent, KeeperRecord, KeptRun,
    PRIVATE_STATUS_ID, PrivateStatus, STATUS_ID, keeper_events, keeper_facts,
};
pub(crate) use records::store::{STORE_VERSION, Store, Stored, StoredFile};
