//! Views of a report, a file for each format.

pub(crate) mod github;
pub(crate) mod journal;
pub(crate) mod junit;
pub(crate) mod probes;
pub(crate) mod prometheus;
pub(crate) mod suite;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod workers;
