//! Changes or removes records, and items whose stage is a field. Each file is rewritten once.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value};

use super::item_log;
use super::moves::evidence_for;
use super::outcome::{Applied, NotApplied};
use super::pipeline_locks::{LOCK_WAIT_TIMEOUT, PipelineLocks};
use super::plan::Step;
use super::repairer::Repairer;
use super::shift::Shift;
use super::state_file::{self, NewState};
use crate::base::records::{Edit, RecordPath, Records};
use crate::base::{ReadError, json, text};
use crate::judge::OwnerGone;
use crate::layout::{Counter, Layout, RepairKind, Stage};
use crate::model::{Action, ItemId, Leftover, MoveReason};
use crate::observe::{RecordFile, Scope, unchanged};
use crate::sys::interrupt;

const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(20);

pub(super) enum Subject {
    Abandoned(Box<OwnerGone>),
    /// No worker owns an item that has failed or is done.
    Failed {
        file: PathBuf,
        item: ItemId,
        stage: Stage,
        evidence: String,
    },
}

pub(super) struct Target {
    pub subject: Subject,
    pub reason: MoveReason,
}

impl Target {
    fn place<'a>(&'a self, layout: &'a Layout) -> (&'a Path, Option<&'a RecordPath>) {
        match &self.subject {
            Subject::Abandoned(proof) => (
                &proof.found().path,
                proof.found().rule(layout).and_then(|rule| rule.records.as_ref()),
            ),
            Subject::Failed { file, item, .. } => {
                (file, layout.queues[item.queue].records.as_ref())
            }
        }
    }

    fn found(&self) -> Option<&Leftover> {
        match &self.subject {
            Subject::Abandoned(proof) => Some(proof.found()),
            Subject::Failed { .. } => None,
        }
    }

    fn item(&self) -> Option<&ItemId> {
        match &self.subject {
            Subject::Abandoned(proof) => proof.found().claimed_item.as_ref(),
            Subject::Failed { item, .. } => Some(item),
        }
    }

    fn evidence(&self) -> String {
        match &self.subject {
            Subject::Abandoned(proof) => {
                let record = proof.found().record.iter();
                let name: String =
                    record.map(|record| format!("record {}: ", record.name)).collect();
                name + &evidence_for(proof, self.reason)
            }
            Subject::Failed { item, evidence, .. } => format!("{}: {evidence}", item.id),
        }
    }

    /// `record` is the text that it has now.
    fn edit(&self, layout: &Layout, record: &str) -> Edit {
        let rule = self.found().and_then(|found| found.rule(layout));
        let repair = rule.and_then(|rule| rule.repair.as_ref());
        let (mut set, unset) = match repair {
            Some(RepairKind::Remove) => return Edit::Remove,
            Some(RepairKind::Replace(new)) => {
                let stage =
                    rule.and_then(|rule| rule.with_content.as_ref()?.group("stage", record));
                return stage.map_or(Edit::Splice(0..0, String::new()), |stage| {
                    Edit::Splice(stage.range(), new.clone())
                });
            }
            Some(RepairKind::Change(changes)) => (changes.set.clone(), changes.unset.to_vec()),
            _ => (Map::new(), Vec::new()),
        };
        let stage = match repair {
            _ if self.reason.moves_to_failed() => Some(Stage::Failed),
            Some(RepairKind::Change(_)) => None,
            _ => Some(Stage::Pending),
        };
        let new_stage = self.item().zip(stage).and_then(|(item, stage)| {
            let queue = &layout.queues[item.queue];
            let field = queue.stage_field.clone()?;
            let value = queue.value_for(stage)?;
            // A stage that is a number or a boolean stays one.
            let is_text = json::written_field(record, &field)
                .ok()
                .flatten()
                .is_some_and(|old| old.starts_with('"'));
            Some((
                field,
                serde_json::from_str(&value)
                    .ok()
                    .filter(|_| !is_text)
                    .unwrap_or(Value::String(value)),
            ))
        });
        set.extend(new_stage);
        Edit::Fields { set, unset }
    }
}

/// Judges the entries again, and rewrites those that still have no owner. `targets[i]` is the entry of `steps[i]`.
pub(super) fn repair(
    repairer: &mut Repairer<'_>,
    steps: &[Step],
    targets: &[Leftover],
) -> Vec<Applied> {
    let target = |(step, proof): (&Step, Result<OwnerGone, NotApplied>)| {
        let reason = if let Action::ChangeFields(_, reason) = step.action {
            reason
        } else {
            MoveReason::Orphaned
        };
        Ok(Target { subject: Subject::Abandoned(Box::new(proof?)), reason })
    };
    let targets: Vec<_> =
        steps.iter().zip(repairer.judge_again(targets, Scope::Everything)).map(target).collect();
    apply(repairer, &targets)
}

/// Returns one result for each target. Errors in `targets` are passed through.
pub(super) fn apply(
    repairer: &mut Repairer<'_>,
    targets: &[Result<Target, NotApplied>],
) -> Vec<Applied> {
    let layout = repairer.layout();
    let mut results: Vec<Applied> = targets
        .iter()
        .map(|target| Err(target.as_ref().err().cloned().unwrap_or(NotApplied::NotNeeded)))
        .collect();
    let mut by_place = BTreeMap::<_, (Vec<usize>, Vec<&Target>)>::new();
    for (index, target) in targets.iter().enumerate() {
        if let Ok(target) = target {
            let (indices, targets) = by_place.entry(target.place(layout)).or_default();
            indices.push(index);
            targets.push(target);
        }
    }
    for ((file, path), (indices, targets)) in by_place {
        match rewrite_at_a_quiet_moment(repairer, file, path, &targets) {
            Ok(rewritten) => rewritten
                .into_iter()
                .for_each(|(position, result)| results[indices[position]] = result),
            Err(error) => indices.into_iter().for_each(|index| results[index] = Err(error.clone())),
        }
    }
    results
}

/// The results of the targets that were still there, by their positions.
type Rewritten = Result<Vec<(usize, Applied)>, NotApplied>;

fn rewrite_at_a_quiet_moment(
    repairer: &mut Repairer<'_>,
    file: &Path,
    path: Option<&RecordPath>,
    targets: &[&Target],
) -> Rewritten {
    let system = repairer.folder.system;
    let deadline = system.monotonic() + LOCK_WAIT_TIMEOUT;
    loop {
        interrupt::check()?;
        match rewrite(repairer, file, path, targets) {
            Err(NotApplied::Deferred(_)) if system.monotonic() < deadline => {
                system.sleep(PAUSE_BETWEEN_ATTEMPTS)?
            }
            result => return result,
        }
    }
}

fn rewrite(
    repairer: &mut Repairer<'_>,
    file: &Path,
    path: Option<&RecordPath>,
    targets: &[&Target],
) -> Rewritten {
    let folder = repairer.folder.clone();
    let layout = repairer.layout();
    let failed = |cause: ReadError| NotApplied::Failed(cause.at(file).into());
    let locks = PipelineLocks::take(&folder)?;
    let read = repairer
        .observer
        .record_files()
        .read(folder.system, &folder.run.path().join(file), path)
        .optional();
    let read = read.map_err(|cause| {
        if cause.may_be_torn() {
            NotApplied::Deferred(cause.at(file).into())
        } else {
            failed(cause)
        }
    })?;
    let Some(RecordFile { records, stat, .. }) = read else { return Ok(Vec::new()) };
    let located = locate(repairer, file, &records, targets)?;
    if located.is_empty() {
        return Ok(Vec::new());
    }
    let edits = located
        .iter()
        .map(|(&index, &position)| (index, targets[position].edit(layout, records.text(index))))
        .collect();
    let mut new = records.edited(&edits).map_err(failed)?;
    let evidence = text::listed(
        &located.values().map(|position| targets[*position].evidence()).collect::<Vec<_>>(),
    );

    let moves = stage_changes(layout, &records, &edits, |index| targets[located[&index]]);
    let mut shift = if moves.is_empty() { None } else { Shift::begin(&folder)? };
    for ((from, to, was_claimed), moved) in moves {
        let counts = |counter: &Counter, value: &str| i64::from(counter.counts_in(value.as_ref()));
        shift.iter_mut().for_each(|shift| {
            shift.add(moved, was_claimed, |counter| counts(counter, &to) - counts(counter, &from))
        });
    }
    let mut shift = shift.filter(|shift| !shift.numbers().is_empty());
    if let Some(shift) = shift.take_if(|shift| shift.is_in(file)) {
        let state = state_file::layout_of(folder.run)?;
        new = state.format.with_numbers(&new, &state.counters, &shift.numbers()).map_err(failed)?;
    }
    let counters = shift
        .map(|shift| {
            NewState::with_counters(
                repairer,
                &shift.state,
                &shift.numbers(),
                format!("items moved in {}", text::of_path(file)),
            )
        })
        .transpose()?;
    NewState::prepare(repairer, file, Some((records.bytes(), stat.stamp)), &new, None, evidence)?
        .for_item(located.values().find_map(|position| Some(targets[*position].item()?.id.clone())))
        .commit(repairer)?;
    let counted = counters.map_or(Ok(()), |counters| {
        counters.for_move().commit(repairer).and_then(|()| state_file::sync(&folder))
    });
    let synced = folder.sync_change(file);
    drop(locks);

    let moved = located
        .values()
        .map(|position| targets[*position])
        .filter_map(|target| Some((target.item()?.id.clone(), target.reason)));
    let result = counted
        .map_err(|error| {
            NotApplied::Failed(format!(
                "it was changed, but the counters were not corrected: {error}"
            ))
        })
        .and(synced)
        .and(item_log::append(&folder, moved).map_err(|error| {
            NotApplied::Failed(format!("it was changed, but the log has no line: {error}"))
        }));
    Ok(located.into_values().map(|position| (position, result.clone().map(|()| None))).collect())
}

/// For the index of each record that is as it was judged, the position of its target.
fn locate(
    repairer: &Repairer<'_>,
    file: &Path,
    records: &Records,
    targets: &[&Target],
) -> Result<BTreeMap<usize, usize>, NotApplied> {
    let folder = &repairer.folder;
    let mut wanted = HashMap::<String, Vec<usize>>::new();
    let key_of: &dyn Fn(usize) -> Option<String> = match &targets[0].subject {
        Subject::Failed { item, .. } => {
            let queue = &repairer.layout().queues[item.queue];
            for (position, target) in targets.iter().enumerate() {
                if let Subject::Failed { item, stage, .. } = &target.subject {
                    wanted.insert(format!("{stage:?} {}", item.id), vec![position]);
                }
            }
            &move |index| {
                let (value, id) =
                    queue.value_and_id_in(records.text(index), file, || records.label(index));
                Some(format!("{:?} {id}", queue.stage_of(&value)?.1))
            }
        }
        Subject::Abandoned(proof) if proof.found().record.is_none() => {
            return folder.confirm_unchanged(proof.found()).map(|()| BTreeMap::from([(0, 0)]));
        }
        Subject::Abandoned(_) => {
            let found: Vec<Leftover> =
                targets.iter().filter_map(|target| target.found().cloned()).collect();
            let are_unchanged =
                unchanged(folder.system, folder.run, &repairer.observer.record_files(), &found);
            for (position, found) in
                found.iter().enumerate().filter(|(position, _)| are_unchanged[*position])
            {
                found.record.iter().for_each(|record| {
                    wanted.entry(record.identity.to_string()).or_default().push(position)
                });
            }
            &|index| Some(records.identity(index))
        }
    };
    // Of two events with the same text, the later one is meant.
    Ok((0..records.len())
        .rev()
        .filter_map(|index| Some((index, wanted.get_mut(&key_of(index)?)?.pop()?)))
        .collect())
}

/// How many items go from one value of their stage to another, and whether they were claimed. A removed one goes to "".
fn stage_changes<'t>(
    layout: &Layout,
    records: &Records,
    edits: &BTreeMap<usize, Edit>,
    target_of: impl Fn(usize) -> &'t Target,
) -> BTreeMap<(String, String, bool), usize> {
    let mut moves = BTreeMap::new();
    for (&index, edit) in edits {
        let target = target_of(index);
        let Some(queue) = target.item().map(|item| &layout.queues[item.queue]) else { continue };
        let to = match edit {
            Edit::Remove => Some(String::new()),
            Edit::Splice(..) => None,
            Edit::Fields { set, .. } => {
                queue.stage_field.as_ref().and_then(|field| set.get(field)).map(json::plain_text)
            }
        };
        if let Some(to) = to {
            let from = queue.value_in(records.text(index)).into_owned();
            *moves.entry((from, to, target.found().is_some())).or_default() += 1;
        }
    }
    moves
}
