//! A JSON file is empty or cut off, and nobody is writing it.

use super::Check;
use crate::base::text;
use crate::layout::Layout;
use crate::model::{Outcome, Snapshot, TornFile, codes};

pub(super) struct JsonFiles;

impl Check for JsonFiles {
    fn id(&self) -> &str {
        "json-files"
    }

    fn title(&self) -> &str {
        "torn JSON files"
    }

    fn good_news(&self) -> &str {
        "no JSON file is torn"
    }

    fn explanation(&self) -> &str {
        "Looks at: each file of the layout's `parses`. One that a process has open for writing does not count.\n\
         Why it matters: a kill during a write leaves an empty or half file, on which the next start fails.\n\
         Repair: by hand. Take it from a backup, or remove it if the pipeline writes it again."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.parses.is_empty()
    }

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let files = &snapshot.facts.files;
        let mut outcome = files.unparsed.as_ref().map_or_else(Outcome::pass, Outcome::unknown);
        for TornFile { rule, problem, is_fresh } in &files.torn {
            if let Some(why) =
                snapshot.facts.environment.out_of_sight.as_ref().filter(|_| *is_fresh)
            {
                outcome.leave_undecided(format!(
                    "{problem}, but its writer may be out of sight ({why})"
                ));
                continue;
            }
            let advice = snapshot.layout().parses[*rule].advice.as_deref();
            let advice = advice
                .unwrap_or("mend it by hand, or take it from a backup; remove it only if the pipeline can write it again");
            let finding =
                codes::TORN_FILE.finding(format!("{} is not whole", text::of_path(&problem.path)));
            outcome.add(
                finding
                    .path(&problem.path)
                    .cause(&problem.cause)
                    .advice(snapshot.run.advice(advice)),
            );
        }
        outcome
    }
}
