//! A variable that the connector needs is unset or empty.

use super::Check;
use crate::base::Severity;
use crate::layout::Layout;
use crate::model::{Finding, Outcome, Snapshot, VariableNeed, codes};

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
        let findings = connector.unset.iter().filter_map(|(name, need)| {
            let (file, message) = (&layout.file, format!("${name} is unset or empty"));
            let finding = match need {
                VariableNeed::No => return None,
                VariableNeed::Unclear => codes::VARIABLE_UNCLEAR
                    .finding(message)
                    .cause(format!("{file} uses it only in an example or a quotation")),
                VariableNeed::Yes if is_done => {
                    Finding { severity: Severity::Info, ..codes::VARIABLE_UNSET.finding(message) }
                        .cause(format!("{file} uses it, but the run is done"))
                }
                VariableNeed::Yes if snapshot.standing.is_finishing_items => {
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
        findings.collect()
    }
}
