//! A check by a program from the operator's configuration. The program has already run when the
//! snapshot is made.

use super::Check;
use crate::model::{ExternalCheck, Outcome, Snapshot};

impl Check for ExternalCheck {
    fn id(&self) -> &str {
        &self.id
    }

    fn title(&self) -> &str {
        self.title.as_ref().unwrap_or(&self.id)
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        snapshot
            .external
            .get(&self.id)
            .cloned()
            .unwrap_or_else(|| Outcome::unknown("it was not run"))
    }
}
