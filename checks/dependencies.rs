//! A service that the run needs does not answer as it should.

use super::{Check, Need};
use crate::base::json::word;
use crate::base::text;
use crate::layout::Layout;
use crate::model::codes::{self, Code};
use crate::model::probe::{Health, ProbeResult};
use crate::model::{Finding, Outcome, Snapshot};

pub(super) struct Dependencies {
    pub are_configured: bool,
}

impl Check for Dependencies {
    fn id(&self) -> &str {
        "dependencies"
    }

    fn title(&self) -> &str {
        "dependencies"
    }

    fn good_news(&self) -> &str {
        "the dependencies answer"
    }

    fn explanation(&self) -> &str {
        "Looks at: the `targets` of the configuration, as `health probe` does. A critical one that fails \
         is critical; an optional or a degraded one is a warning.\n\
         Why it matters: a run with sound state still fails when the service behind its connector is down.\n\
         Repair: by hand, as the finding advises."
    }

    fn applies_to(&self, _: &Layout) -> bool {
        self.are_configured
    }

    fn needs(&self) -> Option<Need> {
        Some(Need::Probes)
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let batch = match &*snapshot.facts.environment.probed {
            Ok(batch) => batch,
            Err(cause) => return Outcome::unknown(cause.to_string()),
        };
        let mut outcome = Outcome::pass();
        for result in &batch.results {
            let message = format!("{} is {}", result.target.name, word(result.status));
            match result.contribution() {
                Health::Healthy => {}
                Health::Unknown => {
                    outcome.leave_undecided(format!("{message}: {}", causes(result)))
                }
                Health::Degraded => {
                    outcome.add(finding(result, codes::DEPENDENCY_DEGRADED, message))
                }
                _ => outcome.add(finding(result, codes::DEPENDENCY_DOWN, message)),
            }
        }
        outcome
    }
}

fn causes(result: &ProbeResult) -> String {
    let all = result.flattened().into_iter();
    let causes: Vec<String> = all
        .flat_map(|(path, result)| {
            result.faults().map(move |(_, check)| format!("{path}: {}", check.message))
        })
        .collect();
    if causes.is_empty() { "no check ran".to_owned() } else { text::listed(&causes) }
}

fn finding(result: &ProbeResult, code: &Code, message: String) -> Finding {
    let worst = result
        .flattened()
        .into_iter()
        .flat_map(|(_, result)| result.faults())
        .max_by_key(|(_, check)| check.status);
    code.finding(message)
        .cause(causes(result))
        .advice(worst.map_or("give it a check to run", |(_, check)| check.advice()))
}
