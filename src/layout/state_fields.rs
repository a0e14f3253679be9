//! The fields of the state file that a layout names.

use super::{Layout, When};
use crate::base::Fields;

impl Layout {
    /// The only state fields that checks and repairs read.
    pub(crate) fn state_fields(&self) -> Fields {
        let mut fields = Fields::of(self.conditions_on_state().flat_map(When::fields));
        if let Some(state) = &self.state {
            for path in state
                .step
                .iter()
                .chain(&state.updated)
                .chain([&state.name])
                .chain(state.known.keys())
            {
                fields.at(path);
            }
            for name in state.required.keys() {
                fields.member(name);
            }
            let counters = fields.at(&state.counters);
            let counted = self.counters.iter().map(|counter| &*counter.name);
            for name in counted.chain(self.sums.iter().flat_map(|sum| sum.names())) {
                counters.member(name);
            }
        }
        if let Some(gates) = &self.gates {
            for name in gates.reports.keys() {
                let gate = fields.at(&gates.field).member(name);
                gate.member(&gates.verdict_field);
                gate.member(&gates.report_field);
            }
        }
        fields
    }

    pub(super) fn conditions_on_state(&self) -> impl Iterator<Item = &When> {
        let state_conditions =
            self.state.iter().flat_map(|state| state.failed_when.iter().chain(&state.waiting_when));
        let section_conditions = (self.counters.iter().map(|counter| &counter.when))
            .chain(self.sums.iter().flat_map(|sum| [&sum.when, &sum.unless]))
            .chain(self.queues.iter().flat_map(|queue| [&queue.filled_when, &queue.worked_when]))
            .chain(self.required.iter().map(|file| &file.when))
            .chain(self.connector.iter().map(|connector| &connector.unused_when));
        state_conditions.chain(section_conditions.flatten())
    }
}
