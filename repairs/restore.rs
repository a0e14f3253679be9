//! Restores the state file, the file of jobs or the list of done ids from a checkpoint, backs up the damaged one, and rebuilds the counters.

use std::path::{Path, PathBuf};

use super::outcome::{NotApplied, failure_at};
use super::pipeline_locks::PipelineLocks;
use super::run_folder::RunFolder;
use super::state_file::NewState;
use super::{Consent, Repairer, counters, torn_counters};
use crate::base::{Error, ReadError, json, text, time};
use crate::layout::{Pattern, RunPath};
use crate::model::Run;
use crate::observe::{Checkpoint, LARGEST_RECORD_FILE, Restorable, state};
use crate::sys::{FileKind, Symlink, System, interrupt};

/// Returns a description of each change. There is none if the files are valid and no checkpoint was chosen.
pub(crate) fn restore(
    repairer: &mut Repairer<'_>,
    chosen: Option<&Path>,
    consent: Consent<'_>,
) -> Result<Vec<String>, Error> {
    let RunFolder { system, run, .. } = repairer.folder;
    let is_damaged = |file: &Restorable<'_>| {
        file.read(system, run, &run.path().join(&file.file)).is_err()
            || file.lost_entries(system, run).is_some()
    };
    let files = targets(&repairer.folder, chosen, is_damaged)?;
    for Restorable { file, .. } in &files {
        if let Some(pid) = state::writer_of(system, run, file) {
            return Err(Error::Refused(ReadError::BeingWritten(pid).at(file).into()));
        }
    }
    if let Some(state) = chosen.is_none().then(|| only_counters(&repairer.folder, &files)).flatten()
    {
        consent(&[format!("write {state} anew from the files, as there is no copy of it")])?;
        let _signal_guard = interrupt::SignalGuard::begin();
        repairer.remove_stale_locks()?;
        return match torn_counters::write_anew(repairer) {
            Err(NotApplied::NotNeeded) => Ok(Vec::new()),
            written => Ok(written?.into_iter().collect()),
        };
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

/// The damaged files, or the one that `chosen` is meant for.
fn targets<'a>(
    folder: &RunFolder<'a>,
    chosen: Option<&Path>,
    is_damaged: impl Fn(&Restorable<'_>) -> bool,
) -> Result<Vec<Restorable<'a>>, Error> {
    let RunFolder { system, run, .. } = *folder;
    // No worker may have made the list yet, so that is no damage.
    let is_unmade = |file: &Restorable<'_>| {
        file.state.is_none()
            && file.done_list().is_some()
            && !folder.has(&file.file)
            && file.lost_entries(system, run).is_none()
    };
    let (mut damaged, sound): (Vec<_>, Vec<_>) =
        Restorable::kept_of(run.layout()).partition(|file| !is_unmade(file) && is_damaged(file));
    if damaged.is_empty() {
        let others = Restorable::others_of(run.layout()).filter(|other| folder.has(&other.file));
        damaged.extend(others.filter(is_damaged));
        // Any JSON fits such a file, so it must be the only one that a copy can be meant for.
        if damaged.len() > 1 {
            let cause = "several files are not whole: copy sound ones over them";
            return Err(Error::Refused(cause.to_owned()));
        }
    }
    if damaged.is_empty() && sound.is_empty() {
        let cause = "this layout has no state file, file of jobs or list of done items, and no file of `parses` is torn";
        return Err(Error::Usage(cause.to_owned()));
    }
    let Some(chosen) = chosen else {
        // The operator may have come for a deleted list, and must hear that there is no copy.
        let unmade = sound.into_iter().filter(is_unmade);
        return Ok(if damaged.is_empty() { unmade.collect() } else { damaged });
    };
    let damaged_count = damaged.len();
    let mut files: Vec<_> = damaged.into_iter().chain(sound).collect();
    let fits =
        |file: &Restorable<'_>| file.read(system, run, &locate(system, run, file, chosen)).is_ok();
    // Any JSON object may pass for a state file, and any text for a list of lines, so the strictest form is tried first.
    let holds_jobs = |file: &Restorable<'_>| file.queue.is_some() && file.done_list().is_none();
    let index = files.iter().rposition(|file| holds_jobs(file) && fits(file));
    // A copy that does not fit a damaged file must not replace a sound one.
    let candidates = if damaged_count > 0 { &files[..damaged_count] } else { &files };
    let is_a_json_list = |file: &Restorable<'_>| {
        file.done_list().is_some_and(|list| list.field.is_some()) && fits(file)
    };
    let index = index.or_else(|| candidates.iter().position(is_a_json_list));
    let index = index.or_else(|| candidates.iter().position(fits));
    Ok(vec![files.swap_remove(index.unwrap_or(0))])
}

/// The state file, if only it is damaged, and the files can give all that it held. A copy is better, since it has the total.
fn only_counters<'a>(folder: &RunFolder<'a>, damaged: &[Restorable<'a>]) -> Option<&'a RunPath> {
    let RunFolder { system, run, .. } = *folder;
    let [file] = damaged else { return None };
    let state = file.state.filter(|state| state.only_counters)?;
    let cause = file.read(system, run, &run.path().join(&file.file)).err()?;
    (state.can_be_written_anew(&cause) && file.newest_valid_copy(system, run).is_none())
        .then_some(&state.file)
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
        description.extend(work_done_again(folder, &target, &checkpoint));
        Ok(Self { target, source, bytes: checkpoint.bytes, description })
    }
}

/// The exact number is known only if the file that is replaced can still be read.
fn work_done_again(
    folder: &RunFolder<'_>,
    target: &Restorable<'_>,
    checkpoint: &Checkpoint,
) -> Option<String> {
    let RunFolder { system, run, .. } = *folder;
    let noun = &target.queue?.noun;
    let age = time::rounded(time::age(checkpoint.modified, system.now()));
    let then = target.ended_items(checkpoint.bytes.clone())?;
    let present = target.read(system, run, &run.path().join(&target.file)).ok();
    let now = present.filter(|file| !file.bytes.is_empty());
    let ended = then.ids.len();
    let cost = match (now.and_then(|file| target.ended_items(file.bytes)), then.total) {
        (Some(now), _) => {
            let again = text::counted(now.ids.difference(&then.ids).count(), noun);
            format!("{again} that ended since will be done again")
        }
        (None, Some(total)) => format!(
            "{ended} of {} had ended then, so up to {} will be done again",
            text::counted(total, noun),
            total - ended
        ),
        (None, None) => {
            format!("lists {}: any that ended since will be done again", text::counted(ended, noun))
        }
    };
    Some(format!("; the copy is {age} old, and {cost}"))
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
