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
        // Of two files with one id the first counts, as it does for the counter.
        let places = LazyCell::new(|| -> HashMap<&[u8], usize> {
            let files = verdicts.files.iter().enumerate().rev();
            files.map(|(place, file)| (queue.id(file.name), place)).collect()
        });
        // While both listings have the same ids in the same order, no table is needed.
        let all_are_readable = verdicts.passed.iter().all(Result::is_ok);
        let mut unpaired = verdicts.files.iter().peekable();
        let open = folders
            .items()
            .filter(|(folder, _)| matches!(folder.stage, Stage::Pending | Stage::InProgress));
        let open: HashSet<&[u8]> = open.map(|(_, item)| queue.id(item.name)).collect();
        let mut outcome = Outcome::pass();
        for file in findings.iter() {
            let id = queue.id(file.name);
            if all_are_readable && unpaired.next_if(|next| queue.id(next.name) == id).is_some() {
                continue;
            }
            let verdict =
                places.get(id).map(|place| (verdicts.files.at(*place), &verdicts.passed[*place]));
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
            if open.contains(id) {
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
