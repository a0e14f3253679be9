//! One file of a pair is missing.

use super::Check;
use crate::base::text;
use crate::layout::{Layout, Stage};
use crate::model::{HealthCommand, Outcome, Snapshot, codes};

pub(super) struct PairedFiles;

impl Check for PairedFiles {
    fn id(&self) -> &str {
        "paired-files"
    }

    fn title(&self) -> &str {
        "paired files"
    }

    fn good_news(&self) -> &str {
        "no file lacks its partner"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether each file of a pair in the layout's `paired` has its partner. While workers \
         may run, a file that changed in the last minute may still be waiting for it.\n\
         Why it matters: an item that is done and has no result was lost on the way.\n\
         Repair: by hand, as the layout advises."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.paired.is_empty()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome =
            snapshot.facts.files.unsearched.clone().map_or_else(Outcome::pass, Outcome::unknown);
        for unpaired in snapshot.unpaired_files() {
            let record = unpaired.record.iter().map(|id| format!("#{id}")).collect::<String>();
            let message = format!(
                "{}{record} has no {}",
                text::of_path(&unpaired.path),
                text::of_path(&unpaired.partner)
            );
            let item = snapshot.done_item_at(&unpaired.path, unpaired.record.clone());
            let retry = item
                .filter(|item| snapshot.layout().queues[item.queue].can_move_to(Stage::Pending))
                .filter(|_| snapshot.layout().paired[unpaired.pair].advice.is_none())
                .map(|item| HealthCommand::RetryIds(vec![item.id]));
            let advice = snapshot.layout().paired[unpaired.pair]
                .advice
                .as_deref()
                .unwrap_or("make it again, or requeue its item");
            let finding =
                codes::UNPAIRED_FILE.finding(message).paths([&unpaired.path, &unpaired.partner]);
            outcome.add_if_stable(
                snapshot.facts.is_stable,
                finding.advice_to_use(snapshot.run.advice(advice), retry),
            );
        }
        outcome
    }
}
