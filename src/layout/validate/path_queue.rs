//! Validates a queue whose stages are paths with `{id}`.

use super::{field_queue, require};
use crate::base::Invalid;
use crate::layout::{Queue, Stage};

pub(super) fn validate(queue: &Queue, place: &str) -> Result<(), Invalid> {
    require(
        !queue.done_is_atomic || queue.stays(Stage::Pending),
        place,
        "`done_is_atomic` is for items that stay in `pending`",
    )?;
    if !queue.is_by_path() {
        return require(queue.stays.is_empty(), place, "`stays` cannot go with `file`");
    }
    for (stage, named) in queue.stages() {
        // A bare word is more likely a folder that lacks its `{id}`.
        let is_a_list = stage != Stage::InProgress
            && named.pattern.is_none()
            && named.to_string().contains(['.', '#']);
        let cause = format!("`{named}` needs {{id}} in it, or else the extension of a list of ids");
        require(named.item_path.is_some() || is_a_list, place, &cause)?;
    }
    require(queue.pending.is_some(), place, "stages with {id} need `pending`")?;
    require(
        queue.stays.iter().all(|stage| matches!(stage, Stage::Pending | Stage::InProgress)),
        place,
        "`stays` takes `pending` and `in_progress`",
    )?;
    require(
        !queue.stays(Stage::Pending) || queue.done.is_some(),
        place,
        "items that stay in `pending` need `done`, or none could ever end",
    )?;
    require(
        !queue.stays(Stage::InProgress)
            || (queue.done.is_some() && queue.end_marks().all(|path| !path.has_wildcard())),
        place,
        "if `in_progress` stays, only `done` and `failed` show which claims have ended, so it needs `done`, and they can have no wildcard",
    )?;
    require(
        !queue.stays(Stage::Pending) || queue.park_after.is_none(),
        place,
        "`park_after` cannot move an item that stays in `pending`",
    )?;
    field_queue::validate_without_folders(queue, place, "{id}")
}
