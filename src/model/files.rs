//! Facts about the files that lie outside the queues.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::{Fact, ReadError, Unreadable, text};
use crate::sys::Listing;

#[derive(Debug, Clone, Default)]
pub(crate) struct FileFacts {
    /// For each of the layout's `prepared`, whether it can be opened.
    pub prepared: Vec<Fact<()>>,
    /// For each of the layout's `required`, whether it exists.
    pub required: Vec<Fact<()>>,
    pub unpaired: Vec<UnpairedFile>,
    /// A folder that could not be searched for pairs.
    pub unsearched: Option<Unreadable>,
    /// The files of the layout's `parses` that are not whole.
    pub torn: Vec<TornFile>,
    /// One of those that could not be read or found.
    pub unparsed: Option<Unreadable>,
    pub stray_item: Option<StrayItem>,
}

/// A file that looks like an item, and lies in no stage.
#[derive(Debug, Clone)]
pub(crate) struct StrayItem {
    pub path: PathBuf,
    pub advice: String,
    /// Whether a live worker may keep its item so for a while.
    pub may_be_in_hand: bool,
}

impl FileFacts {
    pub fn advice_on_stray_item(&self) -> Option<String> {
        let StrayItem { path, advice, .. } = self.stray_item.as_ref()?;
        Some(format!("{} looks like an item, but lies in no stage. {advice}", text::of_path(path)))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TornFile {
    /// The index into the layout's `parses`.
    pub rule: usize,
    pub problem: Unreadable,
    pub is_fresh: bool,
}

/// A file without its partner.
#[derive(Debug, Clone)]
pub(crate) struct UnpairedFile {
    /// The index into the layout's `paired`.
    pub pair: usize,
    pub path: PathBuf,
    /// The id of a done record, if `path` is a queue's file of records.
    pub record: Option<String>,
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
    /// An error if no report was found and a possible location could not be read.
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
    /// Whether each of `files` passed. The error says why the file is not a valid verdict.
    pub passed: Vec<Result<bool, Box<ReadError>>>,
}

/// A file of jobs, of one job or of ids that is torn or lost.
#[derive(Debug, Clone)]
pub(crate) struct DamagedFile {
    pub path: PathBuf,
    /// Whether `restore` takes such a file.
    pub can_be_restored: bool,
    /// The newest valid copy.
    pub copy: Option<PathBuf>,
    /// For a list of done ids that is missing or empty: how many the keeper's copy has.
    pub lost_entries: Option<usize>,
}
