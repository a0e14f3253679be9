//! Steps the counters for items that the doctor moves. Unlike a rebuild, a relative update stays correct while other
//! moves are in progress.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::outcome::NotApplied;
use super::run_folder::RunFolder;
use crate::base::{Fact, ReadError, json};
use crate::layout::{Counter, Layout};
use crate::model::StateFile;
use crate::observe::state;

/// The state file, and the new values of its counters.
pub(super) struct Shift<'a> {
    layout: &'a Layout,
    pub state: Arc<StateFile>,
    numbers: BTreeMap<&'a str, i64>,
}

impl<'a> Shift<'a> {
    /// None for a missing or damaged state file: `restore` rebuilds its counters.
    pub fn begin(folder: &RunFolder<'a>) -> Result<Option<Self>, NotApplied> {
        let layout = folder.run.layout();
        let Some(state_layout) = &layout.state else { return Ok(None) };
        match state::read_state(folder.system, folder.run, state_layout, None) {
            Fact::Unreadable(cause @ ReadError::System(..)) => {
                Err(NotApplied::Failed(cause.at(state_layout.file.path()).into()))
            }
            state => Ok(state.required().ok().map(|state| Self {
                layout,
                state,
                numbers: BTreeMap::new(),
            })),
        }
    }

    /// `direction` is by how much one move changes a counter. `was_claimed` says that the items were in progress.
    pub fn add(&mut self, moved: usize, was_claimed: bool, direction: impl Fn(&Counter) -> i64) {
        let counters = self
            .layout
            .state
            .as_ref()
            .and_then(|layout| json::object(&self.state.value, &layout.counters));
        // No rebuild would correct a count that began at 0 here.
        let may_change = |counter: &Counter| {
            let is_recorded = counters.is_some_and(|counters| counters.contains_key(&counter.name));
            counter.undecided.is_none() && (counter.is_rebuilt() || is_recorded)
        };
        let changed = self
            .layout
            .counters
            .iter()
            .filter(|counter| may_change(counter) && direction(counter) != 0);
        let step = |counter: &'a Counter| {
            let recorded = counters?.get(&counter.name).map_or(Some(0), json::integer)?;
            Some((
                &*counter.name,
                *self.numbers.get(&*counter.name).unwrap_or(&recorded),
                direction(counter),
            ))
        };
        let steps: Vec<(&str, i64, i64)> =
            changed.map(step).collect::<Option<_>>().unwrap_or_default();
        // Never decrement below zero: a claim killed before it updated the counters left nothing to
        // subtract. A script releasing an item as failed may still be running, and will apply its own
        // update.
        let lowered = steps.iter().filter(|(.., direction)| was_claimed && *direction < 0);
        let shift = lowered.map(|(_, value, _)| *value).fold(moved as i64, i64::min);
        if shift > 0 {
            self.numbers.extend(
                steps.into_iter().map(|(name, value, direction)| (name, value + direction * shift)),
            );
        }
    }

    /// In the layout's order. Empty if no counter changes.
    pub fn numbers(&self) -> Vec<(&'a str, i64)> {
        self.layout
            .counters
            .iter()
            .filter_map(|counter| Some((&*counter.name, *self.numbers.get(&*counter.name)?)))
            .collect()
    }

    pub fn is_in(&self, file: &Path) -> bool {
        self.layout.state.as_ref().is_some_and(|state| state.file.path() == file)
    }
}
