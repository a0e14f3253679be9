//! Items exist, but a file that their workers need does not.
//!
//! The step that makes the items writes that file first, so the step did not finish cleanly.

use super::Check;
use crate::layout::{Layout, Stage};
use crate::model::{Outcome, Snapshot, codes};

pub(super) struct AdapterOutputs;

impl Check for AdapterOutputs {
    fn id(&self) -> &str {
        "adapter-outputs"
    }

    fn title(&self) -> &str {
        "adapter outputs"
    }

    fn good_news(&self) -> &str {
        "no adapter output is missing"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether the files that come before the items, such as the sampled schemas, exist \
         once there are items.\n\
         Why it matters: the validator reads them for every item.\n\
         Repair: by hand. Discover can run again on an emptied queue only if no item was ever claimed; \
         later, sample the schemas anew."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.prepared.is_empty()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let has_items = snapshot
            .facts
            .queue_state
            .queues
            .iter()
            .any(|folders| folders.items().next().is_some());
        let mut outcome = Outcome::pass();
        for (file, found) in snapshot.layout().prepared.iter().zip(&snapshot.facts.files.prepared) {
            let Some(cause) = found.cause() else { continue };
            if has_items {
                let advice =
                    file.advice_once_claimed.as_ref().filter(|_| any_was_claimed(snapshot));
                let message = format!(
                    "{}s exist, but {} cannot be read",
                    snapshot.layout().noun(),
                    file.path
                );
                let finding = codes::MISSING_OUTPUT.finding(message);
                outcome.add(
                    finding
                        .path(file.path.path())
                        .cause(cause)
                        .advice(snapshot.run.advice(advice.unwrap_or(&file.advice))),
                );
            } else if let Some(problem) =
                snapshot.facts.queue_state.queues.iter().find_map(|folders| folders.unreadable())
            {
                outcome.leave_undecided(problem);
            }
        }
        outcome
    }
}

fn any_was_claimed(snapshot: &Snapshot) -> bool {
    let has_findings = snapshot.facts.results.as_ref().is_some_and(|results| {
        !results.findings.as_ref().is_ok_and(|findings| findings.is_empty())
    });
    has_findings
        || snapshot.queues().any(|(queue, folders)| {
            let tag = queue.retry_tag.as_deref().and_then(|tag| tag.split('{').next());
            let is_retry = |name: &std::ffi::OsStr| {
                tag.is_some_and(|tag| name.to_string_lossy().contains(tag))
            };
            let mut items = folders.items();
            folders.unreadable().is_some()
                || items.any(|(folder, item)| folder.stage != Stage::Pending || is_retry(item.name))
        })
}
