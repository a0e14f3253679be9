//! A variable that the connector needs is unset or empty.

use super::Check;
use crate::base::Severity;
use crate::layout::Layout;
use crate::model::{Finding, Outcome, Snapshot, VariableNeed, codes};

/// The maximum number of variables to report. With no limit, the report could take hundreds of
/// times the memory of the connector file.
const MOST_NAMED: usize = 1000;

pub(super) struct Env;

impl Check for Env {
    fn id(&self) -> &str {
        "env"
    }

    fn title(&self) -> &str {
        "environment variables"
    }

    fn good_news(&self) -> &str {
        "no missing variable stops the workers"
    }

    fn explanation(&self) -> &str {
        "Looks at: the `$NAME`s in the connector file, in the doctor's own environment. A name with a \
         default, or one that the file sets, is not needed; one that only an example uses is a note. \
         Values are never shown.\n\
         Why it matters: without it, each worker's queries fail.\n\
         Repair: by hand, `export NAME=…` in the shell that starts the workers."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        layout.connector.is_some()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let Some(layout) = &snapshot.layout().connector else {
            return Outcome::pass();
        };
        let Some(connector) = snapshot.facts.environment.connector.present() else {
            return Outcome::skipped(format!("there is no readable {}", layout.file));
        };
        let is_done = snapshot.holds(layout.unused_when.as_ref());
        let mut unset: Vec<_> =
            connector.unset.iter().filter(|(_, need)| *need != VariableNeed::No).collect();
        let unlisted = unset.len().saturating_sub(MOST_NAMED);
        if unlisted > 0 {
            unset.sort_by_key(|(_, need)| std::cmp::Reverse(*need));
            unset.truncate(MOST_NAMED);
        }
        let findings = unset.into_iter().filter_map(|(name, need)| {
            let file = &layout.file;
            let message = format!("${name} is unset or empty");
            let finding = match need {
                VariableNeed::No => return None,
                VariableNeed::Unclear => codes::VARIABLE_UNCLEAR
                    .finding(message)
                    .cause(format!("{file} uses it only in an example or a quotation")),
                VariableNeed::Yes if is_done => {
                    Finding { severity: Severity::Info, ..codes::VARIABLE_UNSET.finding(message) }
                        .cause(format!("{file} uses it, but the run is done"))
                }
                VariableNeed::Yes if snapshot.run_status.is_finishing_items => {
                    Finding { severity: Severity::Info, ..codes::VARIABLE_UNSET.finding(message) }
                        .cause(format!("{file} uses it, but workers are finishing items, so only this shell may lack it"))
                }
                VariableNeed::Yes => codes::VARIABLE_UNSET
                    .finding(message)
                    .cause(format!("{file} uses it"))
                    .advice(format!("export {name}=… in the shell that starts the workers")),
            };
            Some(finding.path(file.path()))
        });
        let mut findings: Vec<Finding> = findings.collect();
        if let Some(last) = findings.last_mut().filter(|_| unlisted > 0) {
            last.message += &format!(", and so are {unlisted} more");
        }
        findings.into_iter().collect()
    }
}
