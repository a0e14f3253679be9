//! The connector is missing, or its smoke test fails.

use super::{Check, Need};
use crate::base::{ReadError, text};
use crate::layout::Layout;
use crate::model::{Finding, Outcome, SmokeTest, Snapshot, VariableNeed, codes};

pub(super) struct Connector;

impl Check for Connector {
    fn id(&self) -> &str {
        "connector"
    }

    fn title(&self) -> &str {
        "connector smoke test"
    }

    fn good_news(&self) -> &str {
        "the connector answers"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether the connector file exists and has its sections, and whether its `enumerate` \
         gives a list that is not empty. That test hands the file to the pipeline's own agent, which \
         takes time and costs money. So it runs only with `--smoke`.\n\
         Why it matters: every item is worked through the connector.\n\
         Repair: by hand, set the missing variable, or write the connector from a template."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        layout.connector.is_some()
    }

    fn needs(&self) -> Option<Need> {
        Some(Need::SmokeTest)
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let Some(layout) = &snapshot.layout().connector else {
            return Outcome::pass();
        };
        let file = &layout.file;
        let advice = snapshot.run.advice(&layout.advice);
        let Some(connector) = snapshot.facts.environment.connector.present() else {
            let finding = codes::CONNECTOR_MISSING.finding(format!("there is no readable {file}"));
            let cause = snapshot.facts.environment.connector.cause().unwrap_or(&ReadError::Missing);
            return finding.path(file.path()).cause(cause).advice(advice).into();
        };
        let mut outcome = match &snapshot.facts.environment.smoke {
            SmokeTest::NotRun(reason) => Outcome::skipped(reason),
            SmokeTest::Passed => Outcome::pass(),
            SmokeTest::AgentUnavailable(trouble) => Outcome::unknown(format!(
                "the agent could not run the test ({}): {}",
                crate::base::json::word(trouble.cause),
                trouble.line.as_deref().unwrap_or_default()
            )),
            SmokeTest::Failed { what, last_words } => {
                let unset = connector.unset.iter().filter(|(_, need)| *need == VariableNeed::Yes);
                let unset: Vec<&String> = unset.map(|(name, _)| name).collect();
                if unset.is_empty() || !snapshot.run_status.is_finishing_items {
                    failure(what, last_words, &unset, &advice).path(file.path()).into()
                } else {
                    Outcome::skipped(format!(
                        "it fails in this shell, which lacks {}, but workers are finishing items",
                        text::listed(&unset)
                    ))
                }
            }
        };
        let has_section = |section: &str| {
            let mut words =
                connector.headings.iter().flat_map(|heading| heading.split([' ', '(', ':']));
            words.any(|word| word.eq_ignore_ascii_case(section))
        };
        for section in layout.sections.iter().filter(|section| !has_section(section)) {
            let message = format!("{file} has no section `## {section}`");
            outcome.add(codes::CONNECTOR_SECTION_MISSING.finding(message).path(file.path()));
        }
        outcome
    }
}

fn failure(what: &str, last_words: &str, unset: &[&String], advice: &str) -> Finding {
    let mut causes: Vec<String> = unset.iter().map(|name| format!("${name} is not set")).collect();
    if !last_words.is_empty() {
        causes.push(format!("the adapter said: {last_words}"));
    }
    let mut finding = codes::CONNECTOR_FAILED.finding(what).advice(match unset {
        [] => format!("check the data source, or {advice}"),
        names => format!(
            "set {} in the shell that starts the workers; if that is not it, {advice}",
            text::listed(names)
        ),
    });
    finding.cause = (!causes.is_empty()).then(|| causes.join("; "));
    finding
}
