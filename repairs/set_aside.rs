//! Moves entries that no worker owns into the journal.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::cleanup::Cleared;
use super::journal::{Announced, Change, Journal};
use super::outcome::{NotApplied, failure_at};
use super::repairer::Repairer;

/// The journal's line for an entry, and the place that it gets there.
pub(super) fn plan(
    journal: &mut Journal<'_>,
    path: &Path,
    evidence: String,
) -> Result<(Change, PathBuf), NotApplied> {
    let kept = journal.reserve_backup(path.file_name().unwrap_or_default())?;
    Ok((Change::SetAside { path: path.to_owned().into(), kept: kept.name, evidence }, kept.path))
}

impl Repairer<'_> {
    pub(super) fn set_aside(&mut self, path: &Path, evidence: String) -> Cleared {
        self.set_aside_each(&[(vec![path.to_owned()], &evidence)])?.remove(0)
    }

    /// Each group is some paths with their evidence, and stops at the first that cannot be moved. All share one sync.
    pub(super) fn set_aside_each(
        &mut self,
        groups: &[(Vec<PathBuf>, &str)],
    ) -> Result<Vec<Cleared>, NotApplied> {
        let Self { folder, journal, .. } = self;
        let paths = || {
            groups
                .iter()
                .flat_map(|(paths, evidence)| paths.iter().map(move |path| (path, evidence)))
        };
        let parents: BTreeSet<&Path> = paths().filter_map(|(path, _)| path.parent()).collect();
        parents.iter().try_for_each(|parent| folder.stay_inside(parent))?;
        let planned = paths().map(|(path, evidence)| plan(journal, path, (*evidence).to_owned()));
        let (changes, places): (Vec<_>, Vec<_>) = planned.collect::<Result<_, _>>()?;
        let Announced(lines) =
            if changes.is_empty() { Announced(0..0) } else { journal.announce(changes)? };
        let mut announced = lines.zip(places);
        let mut move_group = |(paths, _): &(Vec<PathBuf>, &str)| {
            let mut result = if paths.is_empty() { Err(NotApplied::NotNeeded) } else { Ok(()) };
            for (path, (line, kept)) in paths.iter().zip(&mut announced) {
                result =
                    result.and_then(|()| folder.move_entry(path, &kept).map_err(failure_at(path)));
                if result.is_err() {
                    journal.retract(line..line + 1);
                }
            }
            result
        };
        let results = groups.iter().map(&mut move_group).collect();
        let mut unsynced = parents;
        let mut firsts =
            paths().filter(|(path, _)| path.parent().is_some_and(|parent| unsynced.remove(parent)));
        firsts.try_for_each(|(path, _)| folder.sync_change(path))?;
        Ok(results)
    }
}
