//! Decides whether a run's journal is stored in the run or in the user's data folder.

use std::path::Path;

use crate::layout::JOURNAL_FOLDER;
use crate::model::Run;
use crate::observe::records::store::Store;
use crate::sys::real;

/// Without a home folder, the journal stays in the run.
pub(super) fn with_journal_location(mut run: Run) -> Run {
    let Ok(store) = Store::at(None) else { return run };
    let layout = run.layout();
    let outside = store.journal_of(run.path(), &run.layout().name);
    let modified = |journal: &Path| real().stamp(journal).present().map(|stamp| stamp.modified);
    let outside_modified = modified(&outside);
    let inside_modified = modified(&run.path().join(JOURNAL_FOLDER));
    let is_outside = layout.journal_outside
        || (run.swept.is_some() && (!layout.is_pipeline() || layout.is_upset_by_doctor_folder()))
        // Keep using an existing journal in the run: older versions put it there regardless of the
        // rules.
        || (layout.has_repair_without_journal() && inside_modified.is_none())
        // The outside journal is newer, so a sweep made the last repair.
        || outside_modified > inside_modified;
    run.outside_journal = is_outside.then_some(outside);
    run
}
