//! Restores the state file or the file of jobs from a checkpoint, backs up the damaged one, and rebuilds the counters.

use std::path::{Path, PathBuf};

use super::outcome::{NotApplied, failure_at};
use super::pipeline_locks::PipelineLocks;
use super::run_folder::RunFolder;
use super::state_file::NewState;
use super::{Consent, Repairer, counters};
use crate::base::{Error, json, text, time};
use crate::layout::Pattern;
use crate::model::Run;
use crate::observe::{LARGEST_RECORD_FILE, Restorable};
use crate::sys::{FileKind, Symlink, System, interrupt};

/// Returns a description of each change. There is none if the files are valid and no checkpoint was chosen.
pub(crate) fn restore(
    repairer: &mut Repairer<'_>,
    chosen: Option<&Path>,
    consent: Consent<'_>,
) -> Result<Vec<String>, Error> {
    let RunFolder { system, run, .. } = repairer.folder;
    let files = [Restorable::state_of(run.layout()), Restorable::jobs_of(run.layout())];
    let mut files: Vec<Restorable<'_>> = files.into_iter().flatten().collect();
    let is_damaged =
        |file: &Restorable<'_>| file.read(system, run, &run.path().join(&file.file)).is_err();
    let mut others =
        Restorable::others_of(run.layout()).filter(|other| repairer.folder.has(&other.file));
    // Any JSON fits such a file, so it must be the only one that a copy can be meant for.
    if !files.iter().any(is_damaged)
        && let Some(other) = others.find(is_damaged)
    {
        if others.any(|other| is_damaged(&other)) {
            return Err(Error::Refused(
                "several files are not whole: copy sound ones over them".to_owned(),
            ));
        }
        files.insert(0, other);
    }
    if files.is_empty() {
        let cause = "this layout has neither a state file nor one file of jobs, and no file of `parses` is torn";
        return Err(Error::Usage(cause.to_owned()));
    }
    match chosen {
        None => files.retain(is_damaged),
        // Any JSON object may pass for a state file, so try it as the file of jobs first.
        Some(chosen) => {
            let fits = |file: &Restorable<'_>| {
                file.read(system, run, &locate(system, run, file, chosen)).is_ok()
            };
            let index = files
                .iter()
                .rposition(|file| fits(file) && (is_damaged(file) || file.queue.is_some()));
            let index = index.or_else(|| files.iter().position(is_damaged));
            files = vec![files.swap_remove(index.unwrap_or(0))];
        }
    }
    let plans = files.into_iter().map(|file| Plan::new(&repairer.folder, file, chosen));
    let mut plans = plans.collect::<Result<Vec<_>, _>>()?;
    if plans.is_empty() {
        return Ok(Vec::new());
    }
    consent(&plans.iter().map(|plan| plan.description.clone()).collect::<Vec<_>>())?;

    let _signal_guard = interrupt::SignalGuard::begin();
    repairer.remove_stale_locks()?;
    let locks = PipelineLocks::take(&repairer.folder)?;
    plans.retain(|plan| chosen.is_some() || is_damaged(&plan.target));
    let Some(first) = plans.first().map(|plan| text::of_path(&plan.target.file)) else {
        return Ok(Vec::new());
    };
    let mut done = Vec::new();
    for Plan { target, source, bytes, description } in plans {
        let evidence = format!("the operator restored {}", shown(run, &source));
        replace(repairer, &target.file, &source, &bytes, evidence)?;
        done.push(description);
    }
    drop(locks);
    match counters::rebuild(repairer) {
        Ok(description) => done.extend(description),
        Err(NotApplied::NotNeeded) => {}
        Err(error) => {
            return Err(Error::Refused(format!(
                "{first} is restored, but its counters are not rebuilt: {error}"
            )));
        }
    }
    Ok(done)
}

struct Plan<'a> {
    target: Restorable<'a>,
    source: PathBuf,
    bytes: Vec<u8>,
    description: String,
}

impl<'a> Plan<'a> {
    fn new(
        folder: &RunFolder<'_>,
        target: Restorable<'a>,
        chosen: Option<&Path>,
    ) -> Result<Self, Error> {
        let RunFolder { system, run, .. } = *folder;
        let file = text::of_path(&target.file);
        let source = match chosen {
            Some(chosen) => locate(system, run, &target, chosen),
            None => run.place_of(&target.newest_valid_copy(system, run).ok_or_else(|| {
                Error::Refused(format!(
                    "there is no valid checkpoint of {file}; name a copy with --checkpoint FILE, or mend it as `health` advises"
                ))
            })?),
        };
        let source_name = shown(run, &source);
        let checkpoint = target.read(system, run, &source).map_err(|cause| {
            Error::Usage(format!("{source_name} is not a valid checkpoint: {cause}"))
        })?;
        let step = target.state.and_then(|state| state.step.as_ref()).and_then(|field| {
            Some(format!(", whose {field} is {}", json::field(&checkpoint.value, field)?))
        });
        let step = step.unwrap_or_default();
        let mut description = match folder.has(&target.file) {
            true => format!(
                "replace {file} with {source_name}{step}, and keep the old file in the journal"
            ),
            false => format!("create {file} from {source_name}{step}"),
        };
        if let Some(queue) = target.queue {
            description += &format!(
                "; the copy is {} old, and each {} that has ended since will be done again",
                time::rounded(time::age(checkpoint.modified, system.now())),
                queue.noun
            );
        }
        Ok(Self { target, source, bytes: checkpoint.bytes, description })
    }
}

fn shown(run: &Run, source: &Path) -> String {
    text::of_path(source.strip_prefix(run.path()).unwrap_or(source))
}

/// The operator may give its path from the current folder, the run, or the folder of checkpoints.
fn locate(system: &dyn System, run: &Run, target: &Restorable<'_>, chosen: &Path) -> PathBuf {
    let folder = target.checkpoints().and_then(Pattern::folder).unwrap_or_default();
    let candidates =
        [chosen.to_owned(), run.path().join(chosen), run.path().join(folder).join(chosen)];
    candidates
        .into_iter()
        .find(|path| system.stat(path, Symlink::Follow).is_ok())
        .unwrap_or_else(|| chosen.to_owned())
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
    let old = is_file
        .then(|| system.bytes_and_stat(&path, LARGEST_RECORD_FILE).required().ok())
        .flatten();
    let old = old.as_ref().map(|(bytes, stat)| (&bytes[..], stat.stamp));
    let new = NewState::prepare(repairer, file, old, bytes, like, evidence.clone())?;
    // If the old entry cannot be copied (a folder or a huge file), move it into the journal.
    if old.is_none() && folder.has(file) {
        repairer.set_aside(file, evidence)?;
    }
    new.commit(repairer)?;
    folder.sync_change(file)
}
