//! A variable that the connector needs is unset or empty.

use super::Check;
use crate::layout::Layout;
use crate::model::{Finding, Outcome, Severity, Snapshot, VariableNeed};

pub(super) struct Env;

impl Check for Env {
    fn id(&self) -> &str {
        "env"
    }

    fn title(&self) -> &str {
        "environment variables"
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
            let (code, severity, why) = match need {
                VariableNeed::No => return None,
                VariableNeed::Unclear => (
                    "variable-unclear",
                    Severity::Info,
                    "only an example or a quotation in it uses that",
                ),
                VariableNeed::Yes if is_done => {
                    ("variable-unset", Severity::Info, "the run is done")
                }
                VariableNeed::Yes => ("variable-unset", Severity::Critical, ""),
            };
            let finding = Finding::new(code, severity, format!("${name} is unset or empty"))
                .path(layout.file.path());
            Some(match why {
                "" => finding
                    .cause(format!("{} uses it", layout.file))
                    .advice(format!("export {name}=… in the shell that starts the workers")),
                why => finding.cause(format!("{} names it, but {why}", layout.file)),
            })
        });
        findings.collect()
    }
}
