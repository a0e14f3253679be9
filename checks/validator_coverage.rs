//! A finding has no readable verdict.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};

use super::Check;
use crate::base::{Severity, text};
use crate::layout::{Layout, Stage};
use crate::model::{Outcome, Snapshot, codes};

pub(super) struct ValidatorCoverage;

impl Check for ValidatorCoverage {
    fn id(&self) -> &str {
        "validator-coverage"
    }

    fn title(&self) -> &str {
        "validator coverage"
    }

    fn good_news(&self) -> &str {
        "no finished {item} lacks its verdict"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether each finding has a verdict that can be read and says whether it passed. While \
         its item is pending or in progress, a missing one is only a note.\n\
         Why it matters: a finding that nobody validated can reach the final report.\n\
         Repair: by hand, run the validator on those findings."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        layout.verdicts.is_some()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let (Some(results), Some(layout), Some((queue, folders))) =
            (&snapshot.facts.results, &snapshot.layout().verdicts, snapshot.main_queue())
        else {
            return Outcome::pass();
        };
        let (findings, verdicts) = match (&results.findings, &results.verdicts) {
            (Ok(findings), Ok(verdicts)) => (findings, verdicts),
            (Err(problem), _) | (_, Err(problem)) => {
                let finding = codes::UNREADABLE_RESULTS.finding(problem);
                return finding.advice("make it a readable folder").into();
            }
        };
        // If two files have the same id, the first one counts, as it does for the counter.
        let index_by_id = LazyCell::new(|| -> HashMap<&[u8], usize> {
            let files = verdicts.files.iter().enumerate().rev();
            files.map(|(index, file)| (queue.id(file.name), index)).collect()
        });
        // Fast path: while both listings have the same ids in the same order, the map is never
        // built.
        let all_are_readable = verdicts.passed.iter().all(Result::is_ok);
        let mut remaining_verdicts = verdicts.files.iter().peekable();
        let unfinished = folders
            .items()
            .filter(|(folder, _)| matches!(folder.stage, Stage::Pending | Stage::InProgress));
        let unfinished: HashSet<&[u8]> = unfinished.map(|(_, item)| queue.id(item.name)).collect();
        let mut outcome = Outcome::pass();
        for file in findings.iter() {
            let id = queue.id(file.name);
            if all_are_readable
                && remaining_verdicts.next_if(|next| queue.id(next.name) == id).is_some()
            {
                continue;
            }
            let verdict = index_by_id
                .get(id)
                .map(|index| (verdicts.files.at(*index), &verdicts.passed[*index]));
            if verdict.is_some_and(|(_, passed)| passed.is_ok()) {
                continue;
            }
            let path = results.findings_folder.join(file.name);
            let message = format!("{} has no readable verdict", text::of_path(&path));
            let mut finding = codes::NO_VERDICT.finding(message).path(&path);
            if let Some((verdict, Err(cause))) = verdict {
                let path = results.verdicts_folder.join(verdict.name);
                let cause = snapshot.facts.environment.secrets.mask(&cause.to_string());
                finding = finding.cause(format!("{}: {cause}", text::of_path(&path))).path(path);
            }
            if unfinished.contains(id) {
                finding.severity = Severity::Info;
                finding.message += &format!(" yet, as its {} is not finished", queue.noun);
                outcome.add(finding);
            } else if let Some(problem) = folders.unreadable() {
                outcome.leave_undecided(problem);
            } else {
                outcome.add_if_stable(
                    snapshot.facts.is_stable,
                    finding.advice(snapshot.run.advice(&layout.advice)),
                );
            }
        }
        outcome
    }
}
