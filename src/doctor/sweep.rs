//! Finds what dead programs have left below some folders, using all layouts at once.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::data_folder::SweepRecord;
use super::sharing::dedup_sharing_note;
use super::{Doctor, Finder, RunSearch};
use crate::base::{Error, Severity, text, time};
use crate::layout::{DOCTOR_FOLDER, OWN_LAYOUT_FILE};
use crate::model::{Action, Options, Origin, Owner, Report, Run, Snapshot, Sweep, SweepOrigin};
use crate::observe::{self, Store, Suspects, SweptRuns, looks_like_a_lock, named_folder};
use crate::repairs::Consent;
use crate::repairs::journal::Operation;
use crate::sys::progress;

/// What a sweep does about its findings.
pub(crate) enum SweepMode<'a> {
    Look,
    Plan,
    Fix(Consent<'a>),
}

pub(crate) fn sweep(
    options: Options,
    search: &RunSearch,
    mode: SweepMode<'_>,
) -> Result<Sweep, Error> {
    Doctor::new(options.clone()).validate_selection()?;
    let mut doctor = Doctor::new(Options { external: Vec::new(), targets: None, ..options });
    doctor.checks.retain(|check| check.is_part_of_sweep());
    let is_sweep_check = |id: &String| doctor.checks.iter().any(|check| check.id() == id);
    if let Some(id) = doctor.options.only.iter().find(|id| !is_sweep_check(id)) {
        return Err(Error::Usage(format!("a sweep does not run the check `{id}`")));
    }
    doctor.options.skip =
        doctor.options.skip.iter().filter(|id| is_sweep_check(id)).cloned().collect();
    let (found, suspects) = progress::during("walking the folders", || walk(search))?;
    let mut reports = match mode {
        SweepMode::Look => doctor.examine_all(&found, None)?,
        SweepMode::Plan => {
            let mut reports = doctor.examine_all(&found, None)?;
            reports.runs =
                reports.runs.into_iter().map(|report| doctor.with_plan(report)).collect();
            reports
        }
        SweepMode::Fix(consent) => {
            doctor.tidy_data_folder();
            let at = time::utc(doctor.system.now());
            doctor.examine_all(
                &found,
                Some(&mut |plan| consent(plan).map(|()| record_sweep(&search.finder, &found, &at))),
            )?
        }
    };
    dedup_sharing_note(&mut reports.runs);
    let judged: HashSet<&Path> = reports
        .runs
        .iter()
        .flat_map(|report| &report.judged)
        .flat_map(|path| path.ancestors().take(2))
        .collect();
    let data_folder =
        Store::at(None).ok().and_then(|store| doctor.system.resolve(store.root()).ok());
    let is_ours = |path: &Path| {
        data_folder.as_ref().is_some_and(|folder| path.starts_with(folder))
            || path.iter().any(|name| name == DOCTOR_FOLDER)
    };
    let is_unjudged = |path: &PathBuf| {
        !judged.contains(path.as_path())
            && !is_ours(path)
            && looks_like_a_lock(&*doctor.system, path)
    };
    let unjudged: BTreeSet<PathBuf> = suspects.locks.into_iter().filter(is_unjudged).collect();
    Ok(Sweep {
        looked_for: search.finder.layouts().iter().map(|layout| layout.name.clone()).collect(),
        unjudged: unjudged.iter().map(|path| text::of_path(path)).collect(),
        without_layout: without_layout(&search.finder, &found, suspects.pipelines),
        ..reports.into()
    })
}

/// The folders among `candidates` in which a guess finds items.
fn without_layout(finder: &Finder, found: &SweptRuns, mut candidates: Vec<PathBuf>) -> Vec<String> {
    /// A guess reads files, so only those nearest to the top get one.
    const MOST_GUESSES: usize = 40;
    let runs = found.iter().filter_map(|(_, run)| run.as_ref().ok());
    let runs = runs.filter(|run| run.layout().is_pipeline() || run.origin != Origin::Given);
    let runs: HashSet<&Path> = runs.map(Run::path).collect();
    // An editor keeps its build commands in a `tasks.json`.
    candidates.retain(|folder| {
        finder.chosen().is_none()
            && !folder.ends_with(".vscode")
            && !folder.ancestors().any(|above| runs.contains(above))
    });
    candidates.sort_by_cached_key(|folder| (folder.components().count(), folder.clone()));
    candidates.dedup();
    candidates.truncate(MOST_GUESSES);
    let mut pipelines = BTreeSet::<&Path>::new();
    for candidate in &candidates {
        if candidate.ancestors().take(2).any(|folder| pipelines.contains(folder)) {
            continue;
        }
        let has_scripts = |folder: &Path| {
            let layout = finder.guess(folder, None).ok()??.layout;
            layout.has_items.then_some(layout.has_scripts)
        };
        // The scripts often lie one folder above the data.
        let own = has_scripts(candidate);
        let parent = candidate.parent().filter(|_| own != Some(true));
        let parent = parent.filter(|parent| has_scripts(parent) == Some(true));
        pipelines.extend(parent.or(own.map(|_| &**candidate)));
    }
    pipelines.into_iter().map(text::of_path).collect()
}

/// Walks each folder once, even if it lies inside another of the given folders.
fn walk(search: &RunSearch) -> Result<(SweptRuns, Suspects), Error> {
    let mut tops = BTreeSet::new();
    let mut found = SweptRuns::new();
    for folder in search
        .folders
        .iter()
        .map(PathBuf::as_path)
        .chain(search.folders.is_empty().then_some(Path::new(".")))
    {
        match named_folder(folder) {
            Ok(top) => drop(tops.insert(top)),
            Err(Error::Unresponsive(path)) => {
                found.push((path.clone(), Err(Error::Unresponsive(path))))
            }
            Err(error) => return Err(error),
        }
    }
    let outermost =
        tops.iter().filter(|top| !top.ancestors().skip(1).any(|ancestor| tops.contains(ancestor)));
    let mut suspects = Suspects::default();
    for (runs, more) in outermost.map(|top| observe::sweep(&search.finder, top)) {
        found.extend(runs);
        suspects.locks.extend(more.locks);
        suspects.pipelines.extend(more.pipelines);
    }
    Ok((found, suspects))
}

/// Records the swept folders for `undo`. Errors are ignored, so that a full disk does not stop the
/// repairs: each journal can still be found by its folder and layout.
fn record_sweep(finder: &Finder, found: &SweptRuns, at: &str) {
    let runs = || {
        found.iter().filter_map(|(_, run)| {
            Some((run.as_ref().ok()?, &run.as_ref().ok()?.swept.as_ref()?.top))
        })
    };
    for top in runs().map(|(_, top)| top).collect::<BTreeSet<_>>() {
        let swept_runs = runs().filter(|(run, run_top)| {
            *run_top == top
                && run.swept.as_ref().is_some_and(|swept| {
                    swept.entries.as_ref().is_none_or(|entries| !entries.is_empty())
                })
        });
        let places = swept_runs.map(|(run, _)| {
            let builtin =
                if run.origin == Origin::Given { &run.layout().name } else { OWN_LAYOUT_FILE };
            (text::of_path(run.path()), finder.chosen().unwrap_or(builtin).to_owned())
        });
        let record = SweepRecord { at: at.to_owned(), places: places.collect() };
        let _ = Store::at(None)
            .and_then(|store| store.change(&text::of_path(top), |_| Ok(Some(record))));
    }
}

impl Doctor {
    /// Limits the report's repairs to those that a sweep makes, and gives them the sweep's command.
    /// Other repairs keep the run's own command.
    pub(super) fn restrict_to_sweep(
        &self,
        report: &mut Report,
        snapshot: &Snapshot,
        swept: &SweepOrigin,
    ) {
        report.judged = snapshot
            .leftovers
            .iter()
            // Only its age could show that such a lock is stale.
            .filter(|verdict| verdict.is_stale() || !matches!(verdict.owner, Owner::Unrecorded))
            .map(|verdict| snapshot.run.path().join(&verdict.found.path))
            .collect();
        let command = self.sweep_command_line(&snapshot.run, &swept.top);
        let mut repairs_some = false;
        let mut leaves_some = false;
        for finding in report.checks.iter_mut().flat_map(|check| &mut check.findings) {
            let Some((action, repair)) = finding.action.as_deref().zip(finding.repair.as_mut())
            else {
                continue;
            };
            let bytes_to_delete =
                action.target().and_then(|found| found.tree_size).map(|tree_size| tree_size.bytes);
            report.freeable_bytes += bytes_to_delete.unwrap_or(0);
            if bytes_to_delete.is_some() && !self.options.frees_space {
                // Give no command for a deletion, because agents would paste it without checking.
                repair.description =
                    format!("with --free-space, a fix would {}", repair.description);
                repair.auto = false;
                repair.command = None;
                finding.action = None;
            } else if Action::is_part_of_sweep(action) {
                repair.command.clone_from(&command);
                repairs_some |= finding.severity > Severity::Info;
            } else {
                repair.auto = false;
                finding.action = None;
                leaves_some = true;
            }
        }
        if repairs_some && !leaves_some {
            report.next = command;
        } else if !snapshot.layout().is_pipeline() && snapshot.run.is_trusted() {
            report.next = None;
        }
    }

    /// The runs that the last `sweep --fix` of `folder` changed. Returns `None` if there was no
    /// such sweep, or if `run_in_folder` has been repaired since.
    pub(crate) fn swept_runs(
        &self,
        folder: &Path,
        run_in_folder: Option<&Run>,
    ) -> Option<Vec<Run>> {
        let id = text::of_path(&named_folder(folder).ok()?);
        let record =
            Store::at(None).ok()?.get::<SweepRecord>(&*self.system, &id).required().ok()?;
        let last_header = |run: &Run| {
            self.journal(run)
                .ok()?
                .next_back()?
                .1
                .ok()
                .map(|entry| entry.header)
                .filter(|header| header.at >= record.at)
        };
        if run_in_folder
            .and_then(last_header)
            .is_some_and(|header| header.occasion != Operation::Sweep)
        {
            return None;
        }
        let runs = record.places.iter().filter_map(|(path, layout)| {
            if layout == OWN_LAYOUT_FILE { Run::open(path) } else { Run::open_as(path, layout) }
                .ok()
        });
        Some(
            runs.filter(|run| {
                last_header(run).is_some_and(|header| header.occasion == Operation::Sweep)
            })
            .collect(),
        )
    }
}
