//! Validates the rules for locks, claims and drafts.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{one_of, require};
use crate::base::{Invalid, json, text};
use crate::layout::repair::FieldChanges;
use crate::layout::{
    Content, EntryType, Family, Layout, LeftoverRule, RepairKind, Stage, WriteLock,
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
    let only_advises = rule.repair.is_none();
    require(
        !rule.stays || (family == Family::Lock && only_advises),
        place,
        "`stays` is for a lock with no `repair`",
    )?;
    require(
        rule.undecided.is_none() || (family == Family::Claim && only_advises),
        place,
        "`undecided` is for a claim with no `repair`",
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
        Family::Lock => (matches!(repair, RepairKind::Remove), "`remove`"),
        Family::Claim => (
            matches!(repair, RepairKind::Requeue | RepairKind::Change(_)),
            "`requeue` or `{set: …, unset: …}`; a marker that is removed belongs under `locks`",
        ),
        Family::Draft => {
            (matches!(repair, RepairKind::SetAside | RepairKind::Delete), "`set-aside` or `delete`")
        }
    };
    require(fits, place, &format!("the repair here can only be {valid}"))?;
    require_pipeline_files_unmatched(layout, rule, place)?;
    match repair {
        RepairKind::Requeue => require_pending_folder(layout, rule, place),
        RepairKind::Change(changes) => require_claim_released(rule, changes, place),
        RepairKind::Delete if rule.owner.is_empty() => {
            Err(Invalid::new(place, "`delete` cannot be undone, so it needs an `owner`"))
        }
        RepairKind::Remove | RepairKind::SetAside | RepairKind::Delete => {
            require_items_unmatched(layout, rule, place)
        }
    }
}

fn validate_sources(rule: &LeftoverRule, place: &str) -> Result<(), Invalid> {
    let owner = &rule.owner;
    require(
        owner.host_field.is_none() || owner.pid_field.is_some(),
        place,
        "`host_field` needs `pid_field`",
    )?;
    let is_folder = rule.entry_type == Some(EntryType::Folder);
    let read_the_content = [
        ("where", rule.when.is_some()),
        ("with_content", rule.with_content.is_some()),
        ("unless_content", rule.unless_content.is_some()),
        ("pid_field", owner.pid_field.is_some()),
        ("pid_in_content", owner.pid_in_content.is_some()),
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

fn rule_matches(rule: &LeftoverRule, path: &Path) -> bool {
    rule.path.iter().any(|pattern| pattern.matches(path))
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
            && path.ancestors().skip(1).any(|above| rule_matches(rule, above));
        matches_ancestor || (fits_type(entry_type) && rule_matches(rule, path))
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
    let files =
        layout.state.iter().map(|state| &state.file).chain(layout.log.iter().map(|log| &log.file));
    let files = files.map(|file| (file.path().to_owned(), EntryType::File));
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
                !folder.samples().into_iter().flat_map(items).any(|item| rule_matches(rule, &item)),
                place,
                &cause,
            )?;
        }
    }
    Ok(())
}

fn require_pending_folder(
    layout: &Layout,
    rule: &LeftoverRule,
    place: &str,
) -> Result<(), Invalid> {
    let mut samples = rule.path.iter().flat_map(|pattern| pattern.samples());
    let leads_back = samples.all(|item| {
        let queue = item.parent().and_then(|folder| layout.queue_of(folder));
        matches!(queue, Some((index, Stage::InProgress)) if layout.queues[index].target(Stage::Pending).is_some())
    });
    require(
        leads_back,
        place,
        "`requeue` needs a path in the `in_progress` of a queue that has one folder `pending`",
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
