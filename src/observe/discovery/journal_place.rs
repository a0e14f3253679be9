//! Whether a run's journal lies in it, or in the user's data folder.

use crate::layout::JOURNAL_FOLDER;
use crate::model::Run;
use crate::observe::records::store::Store;
use crate::sys::real;

/// With no home folder, it lies in the run.
pub(super) fn with_its_journal(mut run: Run) -> Run {
    let Ok(store) = Store::at(None) else { return run };
    let layout = run.layout();
    let outside = store.journal_of(run.path(), &run.layout().name);
    let modified =
        |journal: &std::path::Path| real().stamp(journal).present().map(|stamp| stamp.modified);
    let of_outside = modified(&outside);
    let of_inside = modified(&run.path().join(JOURNAL_FOLDER));
    let is_outside = layout.journal_outside
        || (run.swept.is_some() && (!layout.is_pipeline() || layout.is_upset_by_doctor_folder()))
        // The first release kept it in the run whatever a rule said.
        || (layout.has_repair_without_journal() && of_inside.is_none())
        // A sweep has made the last repair.
        || of_outside > of_inside;
    run.outside_journal = is_outside.then_some(outside);
    run
}
