//! From findings to steps.

use std::collections::HashSet;

use super::memory::ago;
use crate::base::{Severity, text};
use crate::layout::Family;
use crate::model::{Action, CheckReport, Finding, Leftover};
use crate::sys::{FileId, FileKind, Stamp};

fn leftover(family: Family, path: &str) -> Leftover {
    let stamp =
        Stamp { kind: FileKind::File, id: FileId::default(), modified: ago(0), changed: ago(0) };
    Leftover {
        family,
        record: None,
        claimed_item: None,
        lease: None,
        is_own_name_taken: false,
        unfinished_result: None,
        holds_item: None,
        rule: Some(0),
        path: path.into(),
        stamp,
        user: None,
        born: None,
        dated: ago(0),
        holders: Vec::new(),
        doubt: None,
        tree_size: None,
        own_name: None,
        made_by_doctor: false,
        is_outside: false,
    }
}

/// `name` is a kind of finding and its subject, such as `lock:a`.
fn finding(name: &str) -> Finding {
    let (finding, (kind, subject)) =
        (Finding::new("code", Severity::Warn, ""), name.split_once(':').unwrap());
    let action = match kind {
        "lock" => Action::RemoveLock(leftover(Family::Lock, subject)),
        "orphan" => {
            Action::Requeue(leftover(Family::Claim, subject), crate::model::MoveReason::Orphaned)
        }
        "draft" => Action::SetAside(leftover(Family::Draft, subject)),
        "counter" => Action::RebuildCounters,
        "command" => Action::Command { check: String::new(), line: subject.to_owned() },
        _ => return finding.advice(name),
    };
    finding.repaired_by(action, name)
}

#[test]
fn steps_go_by_phase_and_each_subject_has_one() {
    for (earlier, findings, expected) in [
        (
            "",
            "command:x counter:a draft:d orphan:o lock:l",
            "lock:l | orphan:o | draft:d | counter:a | command:x",
        ),
        ("", "lock:b lock:a", "lock:b lock:a"),
        ("", "counter:a counter:b", "counter:a"),
        ("", "draft:same orphan:same", "orphan:same"),
        ("", "command:x command:x command:y lock:x", "lock:x | command:x command:y"),
        ("", "advice:a", ""),
        ("lock:a counter:a", "lock:a lock:b counter:b", "lock:b"),
    ] {
        let mut planned = HashSet::new();
        let mut plan = |names: &str| {
            let check = CheckReport::new(
                "id",
                String::new(),
                names.split_whitespace().map(finding).collect(),
            );
            crate::repairs::plan([&check].into_iter(), &mut planned)
        };
        plan(earlier);
        let phases = plan(findings)
            .into_values()
            .map(|steps| text::joined(steps.iter().map(|step| &step.description), " "));
        assert_eq!(text::joined(phases, " | "), expected, "{findings}");
    }
}
