//! Warnings about layout keys that have no effect. They are harmless, so the layout still loads.

use crate::base::Invalid;
use crate::layout::{Layout, Role, Stage};

pub(crate) fn remarks(layout: &Layout) -> Vec<Invalid> {
    let mut remarks = Vec::new();
    let mut remark = |applies: bool, place: String, cause: &str| {
        remarks.extend(applies.then(|| Invalid::new(place, cause)))
    };
    for (family, index, rule) in layout.all_rules() {
        let place = family.place(index);
        let repairs = rule.repair.is_some();
        remark(
            repairs && rule.advice.is_some(),
            format!("{place}.advice"),
            "has no effect beside `repair`",
        );
        remark(
            !repairs && rule.journal.is_some(),
            format!("{place}.journal"),
            "has no effect without `repair`",
        );
    }
    for (index, queue) in layout.queues.iter().enumerate() {
        let mut claims =
            queue.item_path(Stage::InProgress).into_iter().flat_map(|path| path.pattern.samples());
        let lacks_a_rule = queue.is_by_path()
            && queue.in_progress.is_some()
            && !claims.any(|claim| layout.all_rules().any(|(.., rule)| rule.matches(&claim)));
        remark(
            lacks_a_rule,
            format!("queues[{index}].in_progress"),
            "no rule under `locks` or `claims` matches it, so a dead worker's item stays in progress",
        );
        for (key, when) in
            [("filled_when", &queue.filled_when), ("worked_when", &queue.worked_when)]
        {
            remark(
                when.is_some() && layout.state.is_none(),
                format!("queues[{index}].{key}"),
                "never holds without `state`",
            );
        }
    }
    let counters = layout.counters.iter().map(|counter| counter.name.as_str());
    let counters: Vec<&str> =
        counters.chain(layout.sums.iter().flat_map(|sum| sum.names())).collect();
    for (index, worker) in layout.workers.iter().enumerate() {
        let has_space = worker.script.as_ref().is_some_and(|script| script.contains(' '));
        remark(
            has_space,
            format!("workers[{index}].script"),
            "is one file name: leave out the interpreter and the arguments",
        );
        let steps_counters =
            matches!(worker.role, Role::Worker | Role::Agent | Role::Claimer | Role::Mover);
        for (key, names) in [("raises", &worker.raises), ("lowers", &worker.lowers)] {
            let place = || format!("workers[{index}].{key}");
            remark(!steps_counters && !names.is_empty(), place(), "has no effect with this role");
            for name in names.iter() {
                remark(
                    !counters.contains(&name.as_str()),
                    place(),
                    &format!("`{name}` is in neither `counters` nor `sums`"),
                );
            }
        }
    }
    remarks
}
