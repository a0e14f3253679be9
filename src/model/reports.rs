//! The reports of many runs.

use serde::Serialize;

use super::probe::ProbeResults;
use super::report::BROKEN_SUM_EXIT;
use super::{RepairOutcome, Report};

#[derive(Debug, Serialize)]
pub(crate) struct Reports {
    pub schema_version: u32,
    pub runs: Vec<Report>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "network"), allow(dead_code, reason = "only `serve` reads it"))]
    pub dependencies: ProbeResults,
}

/// The result of a sweep.
#[derive(Debug, Serialize)]
pub(crate) struct Sweep {
    #[serde(flatten)]
    pub reports: Reports,
    /// The bytes that a fix with `--free-space` would delete now.
    pub freeable_bytes: u64,
    /// The bytes that this fix has deleted.
    pub freed_bytes: u64,
    /// The names of the layouts that it has used.
    pub looked_for: Vec<String>,
    /// The absolute paths of the entries that look like locks, and that no layout has a rule for.
    pub unjudged: Vec<String>,
    /// The absolute paths of the folders that look like pipelines, and whose items no layout describes.
    pub without_layout: Vec<String>,
}

impl From<Reports> for Sweep {
    fn from(reports: Reports) -> Self {
        let applied = reports
            .runs
            .iter()
            .flat_map(|report| &report.repairs)
            .filter(|repair| repair.outcome == RepairOutcome::Applied);
        let deleted = applied.filter_map(|repair| repair.target.as_ref()?.tree_size);
        Self {
            freeable_bytes: reports.runs.iter().map(|report| report.freeable_bytes).sum(),
            freed_bytes: deleted.map(|tree_size| tree_size.bytes).sum(),
            looked_for: Vec::new(),
            unjudged: Vec::new(),
            without_layout: Vec::new(),
            reports,
        }
    }
}

/// The exit code of the worst run. A broken sum (12) outranks all others, and a warning outranks
/// undecided (5).
pub(crate) fn worst_exit_code(reports: &[Report]) -> u8 {
    let failing = reports.iter().filter(|report| report.exit_code != 0);
    failing
        .max_by_key(|report| {
            (report.exit_code == BROKEN_SUM_EXIT, report.status, report.exit_code != 5)
        })
        .map_or(0, |report| report.exit_code)
}
