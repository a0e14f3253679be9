//! The reports of many runs.

use serde::Serialize;

use super::Report;
use super::probe::ProbeResults;
use super::report::BROKEN_SUM_EXIT;

#[derive(Debug, Serialize)]
pub(crate) struct Reports {
    pub schema_version: u32,
    pub runs: Vec<Report>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "network"), allow(dead_code, reason = "only `serve` reads it"))]
    pub dependencies: ProbeResults,
}

/// The code of the worst run. 12 wins, and undecided is better than a warning.
pub(crate) fn worst_exit_code(reports: &[Report]) -> u8 {
    let failing = reports.iter().filter(|report| report.exit_code != 0);
    failing
        .max_by_key(|report| {
            (report.exit_code == BROKEN_SUM_EXIT, report.status, report.exit_code != 5)
        })
        .map_or(0, |report| report.exit_code)
}
