//! Validates a queue whose stages are values of a field.

use super::require;
use crate::base::Invalid;
use crate::base::records::RecordPath;
use crate::layout::Queue;

pub(super) fn validate(queue: &Queue, place: &str) -> Result<(), Invalid> {
    let Some(file) = &queue.file else {
        let needs_file = queue.records.is_some()
            || queue.id_field.is_some()
            || queue.stage_field.is_some()
            || queue.stage_in_line.is_some();
        return require(
            !needs_file,
            place,
            "`records`, `id_field`, `stage_field` and `stage_in_line` need `file`",
        );
    };
    if queue.stage_in_line.is_some() || queue.records.as_ref().is_some_and(RecordPath::is_text) {
        let is_complete =
            queue.stage_in_line.as_ref().is_some_and(|pattern| pattern.has_group("stage"))
                && queue.records.as_ref().is_some_and(RecordPath::is_text)
                && queue.stage_field.is_none()
                && queue.id_field.is_none();
        let cause = "a text needs `records: lines` and `stage_in_line` with a group (?<stage>…), and has no fields";
        require(is_complete, place, cause)?;
        return validate_without_folders(queue, place, "`file`");
    }
    require(queue.stage_field.is_some(), place, "`file` needs `stage_field`")?;
    if let Some(records) = &queue.records {
        require(file.literal().is_some(), place, "`records` needs one `file`, with no wildcard")?;
        require(
            !records.is_any_depth(),
            place,
            "`records` must name the list or map, as in `jobs.*`",
        )?;
    }
    validate_without_folders(queue, place, "`file`")
}

/// `key` is what gives the queue no folders.
pub(super) fn validate_without_folders(
    queue: &Queue,
    place: &str,
    key: &str,
) -> Result<(), Invalid> {
    let values: Vec<String> = queue.stages().map(|(_, value)| value.to_string()).collect();
    for (index, value) in values.iter().enumerate() {
        require(!values[..index].contains(value), place, &format!("`{value}` is named twice"))?;
    }
    let about_names = [
        ("items", !queue.items.is_any()),
        ("id_ends_at", !queue.id_ends_at.is_empty()),
        ("parked", !queue.parked.is_empty()),
        ("retry_tag", queue.retry_tag.is_some()),
        ("takes", queue.takes.is_some()),
        ("refuses", !queue.refuses.is_empty()),
        ("refuses_symlinks", queue.refuses_symlinks),
        ("longest_name", queue.longest_name.is_some()),
    ];
    about_names.into_iter().try_for_each(|(other, is_given)| {
        require(
            !is_given,
            place,
            &format!("`{other}` is for a queue of folders, and cannot go with {key}"),
        )
    })
}
