//! Stands in for `proc` on the systems that have no `/proc`.

use super::processes::{Init, ProcessIdentity, Work};

pub(super) fn has_live_threads(_: u32) -> bool {
    false
}

pub(super) fn identity(_: u32) -> ProcessIdentity {
    ProcessIdentity::default()
}

pub fn work_done(_: u32) -> Work {
    Work::default()
}

pub(super) fn init() -> Option<Init> {
    None
}

pub(super) fn boot_id() -> Option<String> {
    None
}

pub(super) fn highest_pid() -> Option<u32> {
    None
}
