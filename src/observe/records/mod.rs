//! Reads the doctor's own records of workers and keepers.

pub(super) mod keeper;
pub(super) mod store;
