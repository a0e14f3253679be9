//! The text output of `health layouts check`.

use crate::base::text::{MOST_LISTED, escaped, joined};
use crate::model::{Initialised, LayoutCheck, RuleView};

pub(crate) fn text(file: &str, check: &LayoutCheck) -> String {
    let mut lines = vec![format!("{file} is valid. Its checks: {}", check.checks.join(", "))];
    lines.extend(check.remarks.iter().map(|remark| format!("[NOTE] {remark}")));
    let or_unknown = |number: Option<String>| number.unwrap_or_else(|| "unknown".to_owned());
    let folders = check.folders.iter().map(|folder| {
        format!("{} {}", folder.path, or_unknown(folder.items.map(|items| items.to_string())))
    });
    let counters = check.counters.iter().map(|counter| {
        format!(
            "{} is {} (counted from the files: {})",
            counter.name,
            counter.recorded,
            or_unknown(counter.counted.map(|count| count.to_string()))
        )
    });
    let running = check.workers.iter().filter(|(_, pids)| !pids.is_empty());
    let running = running.map(|(name, pids)| format!("{name} (pid {})", joined(pids, ", ")));
    for (label, list) in [
        ("Items", joined(folders, ", ")),
        ("Counters", joined(counters, ", ")),
        ("Running workers", joined(running, ", ")),
    ] {
        lines.extend((!list.is_empty()).then(|| format!("{label}: {list}")));
    }
    for (name, _) in check.workers.iter().filter(|(_, pids)| pids.is_empty()) {
        lines.push(format!("No running process matches the worker `{name}`"));
    }
    lines.extend(check.rules.iter().flat_map(rule));
    lines.extend((!check.problems.is_empty()).then(String::new));
    lines.extend(check.problems.iter().map(|problem| format!("[WARN] {problem}")));
    lines.iter().map(|line| format!("{}\n", escaped(line))).collect()
}

pub(crate) fn of_init(done: &Initialised) -> String {
    let file = super::relative_path()(&done.file);
    let mut lines = vec![String::new()];
    lines.extend(
        done.advice_only
            .iter()
            .map(|(rule, advice)| format!("{rule} has no repair, and advises: {advice}")),
    );
    lines.extend(done.commands.iter().map(|command| format!("It may run or suggest: {command}")));
    lines.extend(done.doubts.iter().map(|doubt| format!("[WARN] {doubt}")));
    lines.extend(done.was_written.then(|| {
        "A guess can miss a lock or a temporary file. `health layouts rehearse` finds those."
            .to_owned()
    }));
    lines.push(match done.was_written {
        true => format!(
            "Wrote {file}. It is now this folder's layout; after a change, run `health init` again."
        ),
        false => format!("Confirmed {file}, as it is now, as this folder's layout."),
    });
    lines.extend(done.next.iter().map(|command| format!("Next: {command}")));
    lines.iter().fold(text(file, &done.check), |out, line| out + &escaped(line) + "\n")
}

fn rule(view: &RuleView) -> Vec<String> {
    let count = view.entries.len();
    let repairable = view.entries.iter().filter(|entry| entry.repair.is_some()).count();
    let summary = match count {
        0 => "no entry matches now".to_owned(),
        1 => format!("1 entry matches; if every worker died, --fix would repair {repairable}"),
        _ => {
            format!("{count} entries match; if every worker died, --fix would repair {repairable}")
        }
    };
    let mut lines =
        vec![String::new(), format!("{} {}: {summary}", view.rule, view.path.join(", "))];
    for entry in view.entries.iter().take(MOST_LISTED) {
        let pids: String = entry.pids.iter().map(|(key, pid)| format!(" ({key}: {pid})")).collect();
        lines.push(format!("  {}{pids}", entry.path));
        lines.push(format!("    Now: {}", entry.evidence));
        lines.extend(entry.repair.iter().map(|repair| format!("    Then: {repair}")));
    }
    lines.extend(
        (count > MOST_LISTED)
            .then(|| format!("  … and {} more; --json lists them all", count - MOST_LISTED)),
    );
    lines
}
