//! The records of swept folders in the user's data folder, and how long they stay.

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

/// Where the last fix of a sweep may have made repairs, so that `undo` finds their journals.
#[derive(Serialize, Deserialize)]
pub(super) struct SweepRecord {
    pub at: String,
    /// Each with the word for its layout.
    pub places: Vec<(String, String)>,
}

impl Stored for SweepRecord {
    const FOLDER: &str = "sweeps";
    const EXPIRES: bool = false;
}

impl Doctor {
    /// Drops what is kept about folders that are gone, once it is 30 days old. A failure only leaves it for next time.
    pub(super) fn tidy_data_folder(&self) {
        let (system, Ok(store)) = (&*self.system, Store::at(None)) else { return };
        let is_old = |at: SystemTime| time::age(at, system.now()) > KEPT_FOR;
        // Reading a journal needs no particular layout.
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
        for outside in store.stores_outside_runs(system) {
            // Its records expire after a week, so nothing in a store this old is in use.
            if outside.last_written(system).is_some_and(is_old) {
                let root = outside.root();
                let removed = root.parent().zip(root.file_name());
                let _ = removed.map(|(above, name)| {
                    system.writer(above, None)?.remove(name.as_ref(), Removal::Tree)
                });
            }
        }
    }
}
