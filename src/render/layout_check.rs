//! What `health layouts check` shows.

use crate::base::text::{MOST_LISTED, escaped, joined};
use crate::model::{LayoutCheck, RuleView};

pub(crate) fn text(file: &str, check: &LayoutCheck) -> String {
    let mut lines = vec![format!("{file} is valid. Its checks: {}", check.checks.join(", "))];
    lines.extend(check.remarks.iter().map(|remark| format!("[NOTE] {remark}")));
    let or_unknown = |number: Option<String>| number.unwrap_or_else(|| "unknown".to_owned());
    let folders = check.folders.iter().map(|folder| {
        format!("{} {}", folder.path, or_unknown(folder.items.map(|items| items.to_string())))
    });
    let counters = check.counters.iter().map(|counter| {
        format!(
            "{} is {} (by the files {})",
            counter.name,
            counter.recorded,
            or_unknown(counter.counted.map(|count| count.to_string()))
        )
    });
    let workers = check.workers.iter().map(|(name, pids)| match &pids[..] {
        [] => format!("no {name}"),
        _ => format!("{name} (pid {})", joined(pids, ", ")),
    });
    for (label, list) in [
        ("Items", joined(folders, ", ")),
        ("Counters", joined(counters, ", ")),
        ("At work now", joined(workers, ", ")),
    ] {
        lines.extend((!list.is_empty()).then(|| format!("{label}: {list}")));
    }
    lines.extend(check.rules.iter().flat_map(rule));
    lines.extend((!check.problems.is_empty()).then(String::new));
    lines.extend(check.problems.iter().map(|problem| format!("[WARN] {problem}")));
    lines.iter().map(|line| format!("{}\n", escaped(line))).collect()
}

fn rule(sight: &RuleView) -> Vec<String> {
    let count = sight.entries.len();
    let taken = sight.entries.iter().filter(|entry| entry.repair.is_some()).count();
    let summary = match count {
        0 => "no entry matches now".to_owned(),
        1 => format!("1 entry matches; if every worker died, --fix would take {taken}"),
        _ => format!("{count} entries match; if every worker died, --fix would take {taken}"),
    };
    let mut lines =
        vec![String::new(), format!("{} {}: {summary}", sight.rule, sight.path.join(", "))];
    for entry in sight.entries.iter().take(MOST_LISTED) {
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
