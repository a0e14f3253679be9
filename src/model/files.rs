//! Facts about the files that lie outside the queues.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::{Fact, ReadError, Unreadable};
use crate::sys::Listing;

#[derive(Debug, Clone, Default)]
pub(crate) struct FileFacts {
    /// For each of the layout's `prepared`, whether it can be opened.
    pub prepared: Vec<Fact<()>>,
    /// For each of the layout's `required`, whether it exists.
    pub required: Vec<Fact<()>>,
    pub unpaired: Vec<UnpairedFile>,
    /// A place where pairs could not be looked for.
    pub unsearched: Option<Unreadable>,
}

/// A file without its partner.
#[derive(Debug, Clone)]
pub(crate) struct UnpairedFile {
    /// Its place among the layout's `paired`.
    pub pair: usize,
    pub path: PathBuf,
    pub partner: PathBuf,
    pub is_fresh: bool,
}

/// A gate that has passed.
#[derive(Debug, Clone)]
pub(crate) struct PassedGate {
    pub name: String,
    pub recorded: Option<String>,
    /// Where a report is looked for when none is recorded.
    pub pattern: String,
    /// An error if none was found, and a place could not be looked at.
    pub has_report: Result<bool, Unreadable>,
}

#[derive(Debug, Clone)]
pub(crate) struct Results {
    pub findings_folder: PathBuf,
    pub verdicts_folder: PathBuf,
    pub findings: Result<Arc<Listing>, Unreadable>,
    pub verdicts: Result<Arc<Validations>, Unreadable>,
}

#[derive(Debug)]
pub(crate) struct Validations {
    pub files: Arc<Listing>,
    /// For each of those. The error says why the file is no verdict.
    pub passed: Vec<Result<bool, Box<ReadError>>>,
}
