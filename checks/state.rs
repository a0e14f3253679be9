//! The state file is missing, cannot be parsed, or lacks a required field.

use std::collections::BTreeSet;

use super::Check;
use crate::base::document::Format;
use crate::base::{Fact, ReadError, Severity, json, text};
use crate::layout::{self, Layout, Stage};
use crate::model::codes::{self, Code};
use crate::model::{Action, Finding, HealthCommand, Outcome, RunState, Snapshot};

pub(super) struct State;

impl Check for State {
    fn id(&self) -> &str {
        "state"
    }

    fn title(&self) -> &str {
        "{state} integrity"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether the state file exists, can be read in its format, and has its required \
         fields with their types. An unknown step or status is a note.\n\
         Why it matters: every counter step rewrites this file, so no worker gets past a broken one.\n\
         Repair: by hand, or `health restore`, which brings back the newest valid checkpoint. \
         `--fix` never does that, since a checkpoint may be hours behind. It only writes a torn \
         file anew if the layout says `only_counters`."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        layout.state.is_some()
    }

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let Some(layout) = &snapshot.layout().state else {
            return Outcome::pass();
        };
        let file = &layout.file;
        let damage = |code: &Code, message: String| {
            with_restore_advice(snapshot, layout, code.finding(message))
        };
        match &snapshot.facts.queue_state.state {
            Fact::Absent if layout.made_by_workers => not_made_yet(snapshot, layout),
            Fact::Unreadable(cause @ ReadError::BeingWritten(_)) => {
                Outcome::unknown(cause.clone().at(file.path()))
            }
            Fact::Absent => damage(codes::STATE_MISSING, format!("{file} is missing")).into(),
            Fact::Unreadable(cause) if layout.can_be_written_anew(cause) => {
                let finding = codes::STATE_UNREADABLE.finding(format!("{file} cannot be read"));
                let repair = format!("write {file} anew from the files, as it holds only counters");
                let finding = finding.path(file.path()).cause(cause);
                finding.repaired_by(Action::WriteCountersAnew, repair).into()
            }
            Fact::Unreadable(cause) => {
                damage(codes::STATE_UNREADABLE, format!("{file} cannot be read"))
                    .cause(cause)
                    .into()
            }
            Fact::Present(_) => {
                let faults = snapshot.facts.state_faults.iter();
                let faults = faults.map(|fault| {
                    damage(codes::STATE_INVALID, format!("{file} is invalid: {fault}"))
                });
                let notes = unknown_values(snapshot, layout).chain(other_field(snapshot, layout));
                faults.chain(notes).collect()
            }
        }
    }
}

/// Workers get past it, so it is not critical, and a keeper goes on.
fn not_made_yet(snapshot: &Snapshot, layout: &layout::State) -> Outcome {
    let has_done_items = snapshot.facts.queue_state.items_at(Stage::Done).next().is_some();
    if !has_done_items || snapshot.run_status.state == Some(RunState::Running) {
        return Outcome::skipped(format!("no worker has made {} yet", layout.file));
    }
    let finding = codes::STATE_MISSING.finding(format!("{} is missing", layout.file));
    with_restore_advice(snapshot, layout, Finding { severity: Severity::Warn, ..finding }).into()
}

/// An empty file will no longer show that it had this field.
fn other_field(snapshot: &Snapshot, layout: &layout::State) -> Option<Finding> {
    let queue_state = &snapshot.facts.queue_state;
    let top = queue_state.state_value().filter(|_| layout.only_counters)?.as_object()?;
    let fields = top.keys().chain(queue_state.counters(snapshot.layout())?.keys());
    let field =
        fields.into_iter().find(|field| layout.would_lose(field, &snapshot.layout().counters))?;
    let message = format!(
        "{} has `{}`, although the layout says `only_counters`",
        layout.file,
        text::shortened(field, 40)
    );
    let advice = "take `only_counters` out of the layout, or an emptied file is written anew without that field";
    Some(codes::UNKNOWN_VALUE.finding(message).path(layout.file.path()).advice(advice))
}

fn with_restore_advice(snapshot: &Snapshot, layout: &layout::State, finding: Finding) -> Finding {
    let finding = finding.path(layout.file.path());
    let holds_jobs =
        snapshot.layout().queues.iter().any(|queue| queue.has_file(layout.file.path()));
    let state = &snapshot.facts.queue_state.state;
    let counters = snapshot.layout().counters.iter().filter(|counter| counter.is_rebuilt());
    let rebuild = match text::joined(counters.map(|counter| &counter.name), ", ") {
        names if names.is_empty() => names,
        names => format!("; `--fix` then sets {names} from the files"),
    };
    match &snapshot.facts.checkpoint {
        Some(checkpoint) => finding.advice_to_use(
            format!(
                "mend it by hand, or restore the newest valid checkpoint, {}",
                text::of_path(checkpoint)
            ),
            Some(HealthCommand::Restore),
        ),
        None if !holds_jobs && (state.is_absent() || state.cause() == Some(&ReadError::Empty)) => {
            let fields = layout.required.keys().chain(&layout.step).chain([&layout.counters]);
            let fields: BTreeSet<_> = fields.filter(|field| *field != ".").collect();
            let content = match fields.is_empty() {
                true if layout.format == Format::Number => "as `0`".to_owned(),
                true if layout.only_counters && layout.format == Format::Json => {
                    "as `{}`".to_owned()
                }
                true => "with each field that the workers read".to_owned(),
                false => format!("with the fields {}", text::joined(fields, ", ")),
            };
            finding.advice(format!("there is no valid checkpoint, so take it from a backup or write it anew, {content}{rebuild}"))
        }
        None => finding.advice(format!(
            "mend it by hand or take it from a backup, as there is no valid checkpoint{rebuild}"
        )),
    }
}

fn unknown_values<'a>(
    snapshot: &'a Snapshot,
    layout: &'a layout::State,
) -> impl Iterator<Item = Finding> + 'a {
    layout.known.iter().filter_map(|(field, known)| {
        let value = json::plain_text(snapshot.named_field(field)?);
        let message = format!(
            "{field} is `{}`, which this layout does not know",
            text::shortened(&snapshot.shown_field(field)?, 60)
        );
        let note = codes::UNKNOWN_VALUE.finding(message).path(layout.file.path());
        (!known.contains(&value)).then_some(note)
    })
}
