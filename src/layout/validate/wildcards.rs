//! Refuses a `*` in a key that takes none. It would match nothing, and the run would seem healthy.

use crate::base::Invalid;
use crate::layout::{Layout, LeftoverRule, RepairKind, RunPath, When};

const USE_RECORDS: &str = "name the list or map with `records`, as in `records: \"jobs.*\"`, and each field from its record";

fn refuse<'a>(
    texts: impl IntoIterator<Item = &'a str>,
    place: &str,
    remedy: &str,
) -> Result<(), Invalid> {
    match texts.into_iter().find(|text| text.contains('*') || text.contains("[]")) {
        Some(text) => Err(Invalid::new(
            place,
            format!("`{text}` has a wildcard, which matches nothing here; {remedy}"),
        )),
        None => Ok(()),
    }
}

fn fields<'a>(paths: impl IntoIterator<Item = &'a String>, place: &str) -> Result<(), Invalid> {
    refuse(paths.into_iter().map(String::as_str), place, USE_RECORDS)
}

fn files<'a>(
    paths: impl IntoIterator<Item = &'a RunPath>,
    place: &str,
    remedy: &str,
) -> Result<(), Invalid> {
    refuse(paths.into_iter().map(RunPath::as_str), place, remedy)
}

pub(super) fn validate(layout: &Layout) -> Result<(), Invalid> {
    for (family, index, rule) in layout.all_rules() {
        validate_rule(rule, &family.place(index))?;
    }
    for (index, queue) in layout.queues.iter().enumerate() {
        fields(queue.id_field.iter().chain(&queue.stage_field), &format!("queues[{index}]"))?;
    }
    fields(layout.conditions_on_state().flat_map(When::fields), "a condition on the state file")?;
    if let Some(state) = &layout.state {
        files(
            [&state.file],
            "state.file",
            "for many files, use `parses`, or a queue with a pattern as `file`",
        )?;
        fields(
            [&state.counters].into_iter().chain(&state.step).chain(state.known.keys()),
            "state",
        )?;
    }
    files(layout.log.iter().map(|log| &log.file), "log.file", "name one file")?;
    files(
        layout.required.iter().map(|file| &file.path),
        "required",
        "use `paired`, with a pattern as `each`",
    )?;
    files(layout.paired.iter().map(|pair| &pair.needs), "paired", "`needs` takes `{id}`")?;
    let locks = layout.write_locks().into_iter().filter_map(|lock| lock.path().to_str());
    refuse(locks, "lock", "name one path; a rule under `locks` takes a pattern")?;
    let scripts = layout.workers.iter().filter_map(|worker| worker.script.as_deref());
    refuse(scripts, "workers", "list each `script`, or use `any_script: true`")
}

fn validate_rule(rule: &LeftoverRule, place: &str) -> Result<(), Invalid> {
    let owner = &rule.owner;
    fields(rule.when.iter().flat_map(When::fields), &format!("{place}.where"))?;
    fields(owner.fields(), &format!("{place}.owner"))?;
    if let Some(RepairKind::Change(changes)) = &rule.repair {
        fields(changes.set.keys().chain(changes.unset.iter()), &format!("{place}.repair"))?;
    }
    files(
        owner.pid_file.iter().chain(&owner.file),
        &format!("{place}.owner"),
        "use `owner.file` with `{id}` or `{field.NAME}`",
    )?;
    files(rule.unless_beside.iter(), &format!("{place}.unless_beside"), "use `{id}`")
}
