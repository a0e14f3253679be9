//! Brings back the state file from a checkpoint.

use std::path::Path;

use super::Doctor;
use crate::base::{Error, text};
use crate::judge::History;
use crate::layout::Stage;
use crate::model::{Run, Snapshot};
use crate::observe::{ScanIf, Scope};
use crate::repairs::journal::Operation;
use crate::repairs::{self, Consent, Repairer};

impl Doctor {
    /// Replaces a damaged state file, file of jobs or list of done ids with its newest valid copy, or any with
    /// `checkpoint`, and rebuilds the counters. Returns what it did, which may be nothing.
    pub fn restore(&self, run: &Run, checkpoint: Option<&Path>) -> Result<Vec<String>, Error> {
        self.restore_with(run, checkpoint, &mut |_| Ok(()))
    }

    pub(crate) fn restore_with(
        &self,
        run: &Run,
        checkpoint: Option<&Path>,
        consent: Consent<'_>,
    ) -> Result<Vec<String>, Error> {
        let mut repairer = Repairer::begin(self.observer_without_probes(run), Operation::Restore)?;
        let mut done = repairs::restore(&mut repairer, checkpoint, consent)?;
        if !done.is_empty() {
            let facts = repairer.observer.look(Scope::Everything, ScanIf::Leftovers);
            let snapshot = History::new(self.system.monotonic()).judge(run, &self.options, facts);
            done.extend(step_is_behind(&snapshot).into_iter().chain(left_as_copied(&snapshot)));
        }
        Ok(done)
    }
}

/// What no rebuild has corrected.
fn left_as_copied(snapshot: &Snapshot) -> Option<String> {
    let layout = snapshot.layout();
    let file = layout.state.as_ref()?.file.as_str();
    let readings = snapshot.counter_verdicts.counters.iter().map(|verdict| &verdict.reading);
    let wrong = readings
        .filter(|reading| !layout.counters[reading.counter].is_rebuilt() && !reading.agrees());
    let wrong = wrong.filter_map(|reading| {
        Some(format!(
            "{} ({}, where the files give {})",
            reading.name,
            reading.recorded,
            reading.truth()?
        ))
    });
    let unchecked = layout.not_checked.iter().filter(|what| what.ends_with(file)).cloned();
    let all: Vec<String> = wrong.chain(unchecked).collect();
    (!all.is_empty())
        .then(|| format!("note: not rebuilt, and so as old as the copy: {}", all.join("; ")))
}

/// Items are done only in the step for workers, so an earlier step cannot be the true one.
fn step_is_behind(snapshot: &Snapshot) -> Option<String> {
    let state = snapshot.layout().state.as_ref()?;
    let field = state.step.as_ref()?;
    let (queue, folders) = snapshot.main_queue()?;
    let done = folders.items().filter(|(folder, _)| folder.stage == Stage::Done).count();
    let worked_when = queue
        .worked_when
        .as_ref()
        .filter(|when| done > 0 && when.fields().any(|named| named == field))?;
    let restored = snapshot.step()?;
    let steps = state.known.get(field)?;
    let worked =
        steps.iter().position(|step| !worked_when.rules_out(field, &step.as_str().into()))?;
    steps.iter().position(|step| *step == restored).filter(|index| *index < worked)?;
    let step = &steps[worked];
    let command = state.set_step.as_ref().and_then(|template| {
        snapshot.fill_command(template, &serde_json::Value::from(step.as_str()).to_string()).ok()
    });
    let advice = command.map_or_else(
        || format!("set {field} by hand"),
        |command| format!("set it with: {command}"),
    );
    Some(format!(
        "note: the restored {field} `{restored}` is behind. With {} done, the run had reached `{step}` at least; {advice}",
        text::counted(done, &queue.noun)
    ))
}
