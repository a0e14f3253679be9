//! A file lacks the one that belongs with it.

use super::Check;
use crate::base::text;
use crate::{Finding, Layout, Outcome, Severity, Snapshot};

pub(super) struct PairedFiles;

impl Check for PairedFiles {
    fn id(&self) -> &str {
        "paired-files"
    }

    fn title(&self) -> &str {
        "paired files"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether each file of a pair in the layout's `paired` has its partner. While workers \
         run, a file that changed in the last minute may still be waiting for it.\n\
         Why it matters: an item that is done and has no result was lost on the way.\n\
         Repair: by hand, as the layout advises."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.paired.is_empty()
    }

    fn examine(&self, run: &Snapshot) -> Outcome {
        let mut outcome = run.files.unsearched.clone().map_or_else(Outcome::pass, Outcome::unknown);
        let may_be_at_work =
            !run.crew.members.is_empty() || run.surroundings.out_of_sight.is_some();
        for single in run.files.singles.iter().filter(|single| !(single.is_fresh && may_be_at_work))
        {
            let message = format!(
                "{} has no {}",
                text::of_path(&single.path),
                text::of_path(&single.partner)
            );
            let advice = run.layout().paired[single.pair]
                .advice
                .as_deref()
                .unwrap_or("make it again, or requeue its item");
            let finding = Finding::new("unpaired-file", Severity::Warn, message)
                .paths([&single.path, &single.partner]);
            outcome.add_if_steady(run.steady, finding.advice(run.run.advice(advice)));
        }
        outcome
    }
}
