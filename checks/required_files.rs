//! A file that the layout requires is missing.

use super::Check;
use crate::layout::Layout;
use crate::model::{Outcome, Snapshot, codes};

pub(super) struct RequiredFiles;

impl Check for RequiredFiles {
    fn id(&self) -> &str {
        "required-files"
    }

    fn title(&self) -> &str {
        "required files"
    }

    fn good_news(&self) -> &str {
        "no required file is missing"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether each path in the layout's `required` exists.\n\
         Why it matters: the layout's author says that the pipeline cannot work without it.\n\
         Repair: by hand, as the layout advises."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.required.is_empty()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let files = snapshot.layout().required.iter().zip(&snapshot.facts.files.required);
        let applicable =
            files.filter(|(file, _)| snapshot.facts.queue_state.applies(file.when.as_ref()));
        let findings = applicable.filter_map(|(file, found)| {
            let finding = codes::MISSING_FILE
                .finding(format!("{} is required, but cannot be found", file.path));
            let advice = snapshot
                .run
                .advice(file.advice.as_deref().unwrap_or("bring it back, or write it again"));
            Some(finding.path(file.path.path()).cause(found.cause()?).advice(advice))
        });
        findings.collect()
    }
}
