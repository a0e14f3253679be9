//! Sweep records in the user's data folder, and their expiry.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Doctor;
use crate::base::time;
use crate::layout;
use crate::model::Run;
use crate::observe::{Store, Stored};
use crate::repairs::journal::{KEPT_FOR, drop_if_orphaned};
use crate::sys::Removal;

/// The folders that the last `sweep --fix` may have repaired, so that `undo` can find their
/// journals.
#[derive(Serialize, Deserialize)]
pub(super) struct SweepRecord {
    pub at: String,
    /// Each folder, with the name or path of its layout.
    pub places: Vec<(String, String)>,
}

impl Stored for SweepRecord {
    const FOLDER: &str = "sweeps";
    const EXPIRES: bool = false;
}

impl Doctor {
    /// Deletes the records of folders that no longer exist, once they are 30 days old. Errors are
    /// ignored, since the next call tries again.
    pub(super) fn tidy_data_folder(&self) {
        let system = &*self.system;
        let Ok(store) = Store::at(None) else { return };
        let is_old = |at: SystemTime| time::age(at, system.now()) > KEPT_FOR;
        // Any layout will do for reading a journal.
        let drop_journal = |folder: &Path, journal: PathBuf| {
            let mut run = Run::new(folder.to_owned(), layout::builtin()[0].clone(), None);
            run.outside_journal = Some(journal);
            drop_if_orphaned(system, &run);
        };
        for (top, record) in store.all::<SweepRecord>(system) {
            let Some(record) =
                record.ok().filter(|record| time::first_in(&record.at).is_some_and(is_old))
            else {
                continue;
            };
            for (folder, layout) in &record.places {
                drop_journal(folder.as_ref(), store.journal_of(folder.as_ref(), layout));
            }
            if system.stamp(top.as_ref()).is_absent() {
                let _ = store.change::<SweepRecord>(&top, |_| Ok(None));
            }
        }
        store
            .outside_journals(system)
            .into_iter()
            .for_each(|journal| drop_journal(Path::new(""), journal));
        for external_store in store.stores_outside_runs(system) {
            // Worker records expire after a week, so nothing in a store this old is in use.
            if external_store.last_written(system).is_some_and(is_old) {
                let root = external_store.root();
                let parent_and_name = root.parent().zip(root.file_name());
                let _ = parent_and_name.map(|(parent, name)| {
                    system.writer(parent, None)?.remove(name.as_ref(), Removal::Tree)
                });
            }
        }
    }
}
