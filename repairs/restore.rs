//! Restores the state file from a checkpoint, backs up the damaged one, and rebuilds the counters.

use std::path::{Path, PathBuf};

use super::journal::{Backup, Change};
use super::outcome::{NotApplied, failure_at};
use super::pipeline_locks::PipelineLocks;
use super::state_file::{self, NewState};
use super::{Consent, Repairer, counters};
use crate::base::{Error, json, text};
use crate::layout;
use crate::model::Run;
use crate::observe::state::{self, LARGEST_STATE};
use crate::sys::{FileKind, Symlink, System, interrupt};

/// Returns a description of each change. There is none if the state file is valid and no checkpoint
/// was chosen.
pub(crate) fn restore(
    repairer: &mut Repairer<'_>,
    chosen: Option<&Path>,
    consent: Consent<'_>,
) -> Result<Vec<String>, Error> {
    let system = repairer.folder.system;
    let run = repairer.folder.run;
    let state_layout =
        state_file::layout_of(run).map_err(|error| Error::Usage(error.to_string()))?;
    let is_needless = || {
        chosen.is_none()
            && state::read_checkpoint(
                system,
                run,
                state_layout,
                &run.path().join(state_layout.file.path()),
            )
            .is_ok()
    };
    if is_needless() {
        return Ok(Vec::new());
    }
    let source = find_checkpoint(system, run, state_layout, chosen)?;
    let source_name = text::of_path(source.strip_prefix(run.path()).unwrap_or(&source));
    let checkpoint =
        state::read_checkpoint(system, run, state_layout, &source).map_err(|cause| {
            Error::Usage(format!("{source_name} is not a valid checkpoint: {cause}"))
        })?;
    let step = state_layout
        .step
        .as_ref()
        .and_then(|step| Some((step, json::field(&checkpoint.value, step)?)));
    let step =
        step.map_or_else(String::new, |(field, value)| format!(", whose {field} is {value}"));
    let file = &state_layout.file;
    let mut done = vec![match repairer.folder.has(file.path()) {
        true => {
            format!("replace {file} with {source_name}{step}, and keep the old file in the journal")
        }
        false => format!("create {file} from {source_name}{step}"),
    }];
    consent(&done)?;

    let _signal_guard = interrupt::SignalGuard::begin();
    repairer.remove_stale_locks()?;
    let locks = PipelineLocks::take(&repairer.folder)?;
    if is_needless() {
        return Ok(Vec::new());
    }
    replace(
        repairer,
        state_layout.file.path(),
        &source,
        &checkpoint.bytes,
        format!("the operator restored {source_name}"),
    )?;
    drop(locks);
    match counters::rebuild(repairer) {
        Ok(description) => done.extend(description),
        Err(NotApplied::NotNeeded) => {}
        Err(error) => {
            return Err(Error::Refused(format!(
                "{} is restored, but its counters are not rebuilt: {error}",
                state_layout.file
            )));
        }
    }
    Ok(done)
}

fn find_checkpoint(
    system: &dyn System,
    run: &Run,
    state_layout: &layout::State,
    chosen: Option<&Path>,
) -> Result<PathBuf, Error> {
    let Some(chosen) = chosen else {
        let newest = state::newest_valid_checkpoint(system, run, state_layout)
            .map(|path| run.place_of(&path));
        return newest.ok_or_else(|| {
            Error::Refused(
                "there is no valid checkpoint; name a copy with --checkpoint FILE".to_owned(),
            )
        });
    };
    let folder =
        state_layout.checkpoints.as_ref().and_then(layout::Pattern::folder).unwrap_or_default();
    let candidates =
        [chosen.to_owned(), run.path().join(chosen), run.path().join(folder).join(chosen)];
    Ok(candidates
        .into_iter()
        .find(|path| system.stat(path, Symlink::Follow).is_ok())
        .unwrap_or_else(|| chosen.to_owned()))
}

fn replace(
    repairer: &mut Repairer<'_>,
    file: &Path,
    source: &Path,
    bytes: &[u8],
    evidence: String,
) -> Result<(), NotApplied> {
    let folder = repairer.folder.clone();
    let system = folder.system;
    let path = folder.run.path().join(file);
    let is_file = folder.stamp(file).is_some_and(|stamp| stamp.kind == FileKind::File);
    let like = if is_file {
        None
    } else {
        Some(system.stat(source, Symlink::Follow).map_err(failure_at(source))?)
    };
    let old =
        is_file.then(|| system.bytes_and_stat(&path, LARGEST_STATE).required().ok()).flatten();
    let old = old.as_ref().map(|(bytes, stat)| (&bytes[..], stat.stamp));
    let new = NewState::prepare(repairer, file, old, bytes, like, evidence.clone())?;
    // If the old entry cannot be copied (a folder or a huge file), move it into the journal.
    if old.is_none() && folder.has(file) {
        let Backup { name, path: kept } =
            repairer.journal.reserve_backup(file.file_name().unwrap_or_default())?;
        let change = Change::SetAside { path: file.to_owned().into(), kept: name, evidence };
        repairer
            .journal
            .record(change, || folder.move_entry(file, &kept).map_err(failure_at(file)))?;
    }
    new.commit(repairer)?;
    state_file::sync(&folder)
}
