//! Validates the rules for locks, claims and drafts.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{one_of, require};
use crate::base::records::RecordPath;
use crate::base::{Invalid, json, text};
use crate::layout::repair::FieldChanges;
use crate::layout::{
    Content, EntryType, Family, Layout, LeftoverRule, Mark, OWN_LAYOUT_FILE, RepairKind, Stage,
    WriteLock,
};

pub(super) fn validate(
    layout: &Layout,
    rule: &LeftoverRule,
    family: Family,
    place: &str,
) -> Result<(), Invalid> {
    require(!rule.path.is_empty(), place, "`path` is empty")?;
    let workers: Vec<String> = layout.workers.iter().map(|worker| worker.name.clone()).collect();
    for name in rule.owner.workers.iter() {
        one_of(name, &workers, &format!("{place}.owner.workers"), "the name of a worker")?;
    }
    validate_sources(rule, place)?;
    validate_records(rule, family, place)?;
    let only_advises = rule.repair.is_none();
    require(
        !rule.stays || (family == Family::Lock && only_advises),
        place,
        "`stays` is for a lock with no `repair`",
    )?;
    require(
        rule.undecided.is_none() || (family != Family::Draft && only_advises),
        place,
        "`undecided` is for a claim or a lock with no `repair`",
    )?;
    require(
        rule.command.is_none() || only_advises,
        place,
        "`command` goes with `advice`, and not with `repair`",
    )?;
    let has_pid = rule.pid_sources().next().is_some();
    require(
        !rule.owner.doubts_younger_pid || has_pid,
        place,
        "`doubts_younger_pid` needs a key that reads a pid",
    )?;
    let Some(repair) = &rule.repair else {
        return require(rule.advice.is_some(), place, "needs `repair` or `advice`");
    };
    let (fits, valid) = match family {
        _ if rule.records.as_ref().is_some_and(RecordPath::is_text) => (
            matches!(repair, RepairKind::Remove | RepairKind::Replace(_)),
            "`remove` or `{replace: …}`",
        ),
        _ if rule.records.is_some() => (
            matches!(repair, RepairKind::Remove | RepairKind::Change(_) | RepairKind::Requeue),
            "`remove`, `requeue` or `{set: …, unset: …}`",
        ),
        Family::Lock => (matches!(repair, RepairKind::Remove), "`remove`"),
        Family::Claim => (
            matches!(repair, RepairKind::Requeue | RepairKind::Change(_) | RepairKind::Rename(_)),
            "`requeue`, `{set: …, unset: …}` or `{rename: …}`; a marker that is removed belongs under `locks`",
        ),
        Family::Draft => {
            (matches!(repair, RepairKind::SetAside | RepairKind::Delete), "`set-aside` or `delete`")
        }
    };
    require(fits, place, &format!("the repair here can only be {valid}"))?;
    if rule.records.is_none() {
        require_pipeline_files_unmatched(layout, rule, place)?;
    }
    match repair {
        RepairKind::Remove if rule.records.is_some() => require(
            rule.when.is_some()
                || rule.with_content.is_some()
                || (family == Family::Lock && has_pid),
            place,
            "`remove` would take finished records too: add `where`",
        ),
        RepairKind::Rename(name) => require_new_name(rule, name, place),
        RepairKind::Replace(text) => require(
            rule.with_content.as_ref().is_some_and(|pattern| pattern.has_group("stage"))
                && !text.contains(['\n', '\r']),
            place,
            "`replace` needs one line of text, and `with_content` with a group (?<stage>…)",
        ),
        RepairKind::Requeue => require_pending_stage(layout, rule, family, place),
        RepairKind::Change(changes) => require_claim_released(rule, changes, place),
        RepairKind::Delete if rule.owner.is_empty() => {
            Err(Invalid::new(place, "`delete` cannot be undone, so it needs an `owner`"))
        }
        RepairKind::Remove | RepairKind::SetAside | RepairKind::Delete => {
            require_items_unmatched(layout, rule, place)
        }
    }
}

fn validate_records(rule: &LeftoverRule, family: Family, place: &str) -> Result<(), Invalid> {
    require(
        rule.id_in_name.is_none() || (family == Family::Claim && rule.records.is_none()),
        place,
        "`id_in_name` is for a claim with no `records`",
    )?;
    let Some(records) = &rule.records else {
        return require(rule.last_of.is_none(), place, "`last_of` needs `records`");
    };
    require(
        !records.is_text()
            || (rule.when.is_none()
                && (rule.owner.fields().next().is_none() || rule.owner.file.is_some())),
        place,
        "a line of text has no fields: use `with_content` and `pid_in_content`",
    )?;
    require(family != Family::Draft, place, "`records` is for a lock or a claim")?;
    require(
        !records.is_any_depth() || rule.repair.is_none(),
        place,
        "a `repair` needs `records` that name the list or map, as in `jobs.*`",
    )
}

fn require_new_name(rule: &LeftoverRule, name: &str, place: &str) -> Result<(), Invalid> {
    require(
        name.contains("{id}") && !name.contains(['/', '\\', '\0', '*']),
        place,
        "`rename` needs a name with {id}, and with no folder or wildcard",
    )?;
    let mut samples = rule.path.iter().flat_map(|pattern| pattern.samples());
    let stays_claimed = samples.any(|sample| {
        let id = sample.file_stem().unwrap_or_default().to_string_lossy();
        rule.id_in_name.is_none() && rule.matches(&sample.with_file_name(name.replace("{id}", &id)))
    });
    require(!stays_claimed, place, "after `rename`, its `path` would still match the item")
}

fn validate_sources(rule: &LeftoverRule, place: &str) -> Result<(), Invalid> {
    let owner = &rule.owner;
    require(
        (owner.host_field.is_empty() && owner.start_ticks_field.is_none())
            || !owner.pid_field.is_empty(),
        place,
        "`host_field` needs `pid_field`, and so does `start_ticks_field`",
    )?;
    require(
        owner.file.is_none() || owner.fields().next().is_some() || owner.pid_in_content.is_some(),
        place,
        "`owner.file` needs `pid_field`, `pid_in_content` or `lease_field`",
    )?;
    require(
        rule.id_in_name.iter().chain(&rule.last_of).all(|pattern| pattern.has_group("id")),
        place,
        "`id_in_name` and `last_of` need a group (?<id>…)",
    )?;
    let is_folder = rule.entry_type == Some(EntryType::Folder);
    let read_the_content = [
        ("where", rule.when.is_some()),
        ("with_content", rule.with_content.is_some()),
        ("unless_content", rule.unless_content.is_some()),
        ("records", rule.records.is_some()),
        ("pid_field", !owner.pid_field.is_empty() && owner.file.is_none()),
        ("lease_field", owner.lease_field.is_some() && owner.file.is_none()),
        ("pid_in_content", owner.pid_in_content.is_some() && owner.file.is_none()),
        (
            "content: pid",
            rule.content == Some(Content::Pid) && owner.pid_sources().next().is_none(),
        ),
    ];
    for (key, _) in read_the_content.into_iter().filter(|(_, is_given)| *is_given) {
        require(
            !is_folder,
            place,
            &format!("`{key}` reads a file, and so cannot go with `type: folder`"),
        )?;
        require(
            rule.content != Some(Content::Empty),
            place,
            &format!("`{key}` cannot go with `content: empty`"),
        )?;
    }
    Ok(())
}

/// Rejects a pattern so loose that `--fix` would remove the pipeline's own data.
fn require_pipeline_files_unmatched(
    layout: &Layout,
    rule: &LeftoverRule,
    place: &str,
) -> Result<(), Invalid> {
    let is_taken = |path: &Path, entry_type: EntryType| {
        let fits_type = |kind| rule.entry_type.is_none_or(|wanted| wanted == kind);
        let matches_ancestor = fits_type(EntryType::Folder)
            && path.ancestors().skip(1).any(|above| rule.matches(above));
        matches_ancestor || (fits_type(entry_type) && rule.matches(path))
    };
    let refuse = |path: &Path| {
        Err(Invalid::new(place, format!("its repair would take `{}`", text::of_path(path))))
    };
    // If a kernel lock's file were removed, two processes could each lock a different file.
    let kernel_locks =
        layout.write_locks().into_iter().filter(|lock| matches!(lock, WriteLock::Kernel(_)));
    if let Some(lock) =
        kernel_locks.map(WriteLock::path).find(|lock| is_taken(lock, EntryType::File))
    {
        return refuse(lock);
    }
    let files = layout.own_files().into_iter().filter(|file| *file != Path::new(OWN_LAYOUT_FILE));
    let files = files.map(|file| (file.to_owned(), EntryType::File));
    let folders = layout
        .queues
        .iter()
        .flat_map(|queue| queue.folders())
        .flat_map(|(_, folder)| folder.samples());
    let mut pipeline_paths = files.chain(folders.map(|folder| (folder, EntryType::Folder)));
    match pipeline_paths.find(|(path, kind)| is_taken(path, *kind)) {
        Some((path, _))
            if rule.content.is_none() && rule.when.is_none() && rule.with_content.is_none() =>
        {
            refuse(&path)
        }
        _ => Ok(()),
    }
}

fn require_items_unmatched(
    layout: &Layout,
    rule: &LeftoverRule,
    place: &str,
) -> Result<(), Invalid> {
    let samples = rule.path.iter().flat_map(|pattern| pattern.samples()).collect::<Vec<_>>();
    let mut marks = samples.iter().filter_map(|sample| layout.mark_at(sample));
    // An id such as `1.lock` shows a lock that only lies among the items.
    let is_an_item =
        |(_, mark): &(usize, Mark<'_>)| mark.stage != Stage::InProgress && mark.id == b"1";
    if let Some((_, mark)) = marks.find(is_an_item) {
        return Err(Invalid::new(place, format!("its repair would take `{}`", mark.named)));
    }
    if rule.content == Some(Content::Pid) || rule.entry_type == Some(EntryType::Folder) {
        return Ok(());
    }
    for queue in &layout.queues {
        for (_, folder) in queue.folders() {
            let items = |folder: PathBuf| queue.items.samples().map(move |name| folder.join(name));
            let cause = format!(
                "its repair would take the {}s in `{folder}`; narrow its `path`, or the queue's `items`",
                queue.noun
            );
            require(
                !folder.samples().into_iter().flat_map(items).any(|item| rule.matches(&item)),
                place,
                &cause,
            )?;
        }
    }
    Ok(())
}

fn require_pending_stage(
    layout: &Layout,
    rule: &LeftoverRule,
    family: Family,
    place: &str,
) -> Result<(), Invalid> {
    let mut samples = rule.path.iter().flat_map(|pattern| pattern.samples());
    let leads_back = family == Family::Claim && samples.all(|item| {
        if let Some(queue) = layout.field_queue_of(rule, &item) {
            return rule.when.is_some() && layout.queues[queue].can_move_to(Stage::Pending);
        }
        if rule.records.is_some() {
            return false;
        }
        let queue = item.parent().and_then(|folder| layout.queue_of(folder));
        matches!(queue, Some((index, Stage::InProgress)) if layout.queues[index].target(Stage::Pending).is_some())
    });
    require(
        leads_back,
        place,
        "`requeue` needs a path in the `in_progress` of a queue that has one folder `pending`; in a queue with `file`, it needs the same `records`, and `where`",
    )
}

/// The repair must end the claim, or it would change finished items too, or the same item on every
/// `--fix`.
fn require_claim_released(
    rule: &LeftoverRule,
    changes: &FieldChanges,
    place: &str,
) -> Result<(), Invalid> {
    let unset = changes.unset.iter().map(|field| (field, &Value::Null));
    let changed = || changes.set.iter().chain(unset.clone());
    require(changed().next().is_some(), place, "its repair sets no field")?;
    require(
        changed().all(|(field, _)| json::is_inside(field)),
        place,
        "its repair has an empty field path",
    )?;
    let Some(when) = &rule.when else {
        let is_selected = rule.unless_content.is_some() || !rule.unless_beside.is_empty();
        return require(
            is_selected,
            place,
            "a repair by fields needs `where`, to tell claimed items from the rest",
        );
    };
    let ends = |(field, value): (&String, &Value)| {
        when.rules_out(field, value)
            || when.fields().any(|tested| tested.starts_with(&format!("{field}.")))
    };
    require(
        changed().any(ends),
        place,
        "its repair must change a field of `where`, or the item stays claimed",
    )
}
