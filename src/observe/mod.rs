//! Gathers facts about a run. Everything here only reads, apart from the programs that the
//! operator asks for: the smoke test's agent, and external checks.

pub(crate) mod command_line;
mod container;
mod doctor_lock;
mod environment;
pub(crate) mod external;
mod files;
mod finder;
mod gates;
mod holdings;
mod journal_place;
mod keeper;
mod layouts;
mod leftovers;
mod locator;
mod log;
mod marks;
mod matches;
mod name_filter;
mod observer;
mod owners;
mod pids;
mod processes;
mod queue_state;
mod releases;
mod relisting;
mod results;
mod scripts;
mod search;
mod smoke;
mod sources;
pub(crate) mod state;
mod store;
mod sweep;
pub(crate) mod tail;
mod tree;
mod variables;

pub(crate) use doctor_lock::DOCTOR_LOCK_FILE;
pub(crate) use environment::secrets_of;
pub(crate) use finder::{Finder, OTHER_WAYS, named_folder};
pub(crate) use holdings::OwnHoldings;
use journal_place::with_its_journal;
pub(crate) use keeper::{
    KEEPER_EVENT_FILES, KEEPER_LOCK_FILE, KeeperEvent, KeeperRecord, keeper_events,
};
pub(crate) use leftovers::{DOCTOR_MARK, look_again};
pub(crate) use marks::mismatch;
pub(crate) use matches::matching;
pub(crate) use observer::{CommonScan, Observer, ScanIf, Scope};
pub(crate) use queue_state::read_queue_state;
pub(crate) use releases::releases_from;
pub(crate) use search::{FoundRuns, search_runs};
pub(crate) use sources::LARGEST_CONTENT;
pub(crate) use store::{STORE_VERSION, Store, Stored, StoredFile};
pub(crate) use sweep::{SweptRuns, sweep};
