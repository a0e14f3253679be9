//! The tools' arguments. Unknown ones are rejected, because a mistyped `ids` or `dry_run` would
//! repair more than was meant.

use rmcp::schemars::JsonSchema;
use serde::Deserialize;

use crate::base::time::Period;

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    /// For the next page: the page.next_offset of the last answer
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Diagnose {
    /// A run's name or path, as list_runs gives it
    pub run: String,
    /// For the next page: the page.next_offset of the last answer
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct ProcessStatus {
    /// The kind that it registered with
    pub process_kind: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct ListWorkers {
    /// Only those of this run
    pub run: Option<String>,
    /// For the next page: the page.next_offset of the last answer
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Log {
    /// A run's name or path, as list_runs gives it
    pub run: String,
    /// Only this far back, such as 12h
    #[schemars(with = "Option<String>")]
    pub since: Option<Period>,
    /// For the next page: the page.next_offset of the last answer
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Repair {
    /// A run's name or path, as list_runs gives it
    pub run: String,
    /// Only give the plan
    pub dry_run: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {
    /// A run's name or path, as list_runs gives it
    pub run: String,
    /// Only these items, by id or file name
    pub ids: Option<Vec<String>>,
    /// Only those that failed with this reason
    pub reason: Option<String>,
    /// Only give the plan
    pub dry_run: Option<bool>,
}
