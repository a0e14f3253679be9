//! A gate has passed, but its report is missing.

use super::Check;
use crate::base::text;
use crate::layout::Layout;
use crate::model::{Outcome, Snapshot, codes};

pub(super) struct Gates;

impl Check for Gates {
    fn id(&self) -> &str {
        "gates"
    }

    fn title(&self) -> &str {
        "gate reports"
    }

    fn good_news(&self) -> &str {
        "each passed gate has its report"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether each gate that has passed has its report. A recorded path is tried as it is, \
         from the project, from the run, and from the run's old folder; with none recorded, the report \
         is found by its name.\n\
         Why it matters: without the report, nothing shows that the review took place.\n\
         Repair: by hand, find the report or run the gate again."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        layout.gates.is_some()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        if snapshot.facts.queue_state.state_value().is_none() {
            return super::skip_if_no_counters(snapshot).unwrap_or_default();
        }
        let pass = snapshot.layout().gates.as_ref().map_or("", |gates| &gates.pass);
        let without_report =
            snapshot.facts.gates.iter().filter(|gate| gate.has_report == Ok(false));
        let findings = without_report.map(|gate| {
            let cause = match &gate.recorded {
                Some(path) => {
                    format!(
                        "the recorded report, {}, is not there",
                        text::shortened(&snapshot.facts.environment.secrets.mask(path), 300)
                    )
                }
                None => format!("none is recorded, and nothing matches {}", gate.pattern),
            };
            let message = format!("gate {} is {pass}, but has no report", gate.name);
            let finding = codes::GATE_WITHOUT_REPORT.finding(message);
            finding.cause(cause).advice("find the report, or run the gate again")
        });
        let mut outcome: Outcome = findings.collect();
        if let Some(problem) =
            snapshot.facts.gates.iter().find_map(|gate| gate.has_report.as_ref().err())
        {
            outcome.leave_undecided(problem);
        }
        outcome
    }
}
