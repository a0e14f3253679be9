//! Writes a line to the pipeline's log for each item that the doctor has moved.

use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use crate::base::time;
use crate::model::MoveReason;
use crate::sys::{Access, Durability};

/// `moved` has each item's name.
pub(super) fn append(
    folder: &RunFolder<'_>,
    moved: impl IntoIterator<Item = (String, MoveReason)>,
) -> Result<(), NotApplied> {
    let layout = folder.run.layout();
    let Some(log) = &layout.log else { return Ok(()) };
    let now = time::utc(folder.system.now());
    let field = log.item_field.as_deref().unwrap_or(layout.noun());
    let lines = moved.into_iter().map(|(name, reason)| {
        let (outcome, reason) = reason.in_log(log);
        let line = serde_json::json!({
            &log.time_field: now,
            field: name,
            &log.outcome_field: outcome,
            &log.reason_field: reason,
        });
        format!("{line}\n")
    });
    let lines: String = lines.collect();
    if lines.is_empty() {
        return Ok(());
    }
    folder.stay_inside(log.file.path())?;
    let appended = folder.writer.append_lines(
        log.file.path(),
        lines.as_bytes(),
        Access::Usual,
        Durability::Cached,
    );
    appended.map_err(failure_at(log.file.path()))
}
