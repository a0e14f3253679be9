//! The `Check` trait and the registry. A check turns a snapshot into findings, with no I/O and no
//! clock.

mod adapter_outputs;
mod connector;
mod counters;
mod dependencies;
mod disk;
mod env;
mod external;
mod gates;
mod invariant;
mod json_files;
mod keeper;
mod leftover;
mod locks;
mod orphans;
mod paired_files;
mod progress;
mod queue;
mod required_files;
mod state;
mod validator_coverage;
mod workers;

use crate::layout::Layout;
use crate::model::{Options, Outcome, Snapshot};

/// One question about a run. [`Doctor::register`](crate::Doctor::register) shows an example.
pub trait Check: Send + Sync {
    /// The name that `--only`, `--skip` and reports use.
    fn id(&self) -> &str;

    /// What the check looks for, in a few words. `{item}` is replaced with the layout's word for an
    /// item, and `{state}` with its state file.
    fn title(&self) -> &str;

    /// The line that the text report shows when the check passes. Takes the same placeholders as
    /// `title`.
    fn good_news(&self) -> &str {
        self.title()
    }

    /// What the check looks at, why that matters, and how a finding is repaired.
    fn explanation(&self) -> &str {
        self.title()
    }

    /// A check that does not apply is left out of the report.
    fn applies_to(&self, _layout: &Layout) -> bool {
        true
    }

    /// Whether the check runs and reports its findings even if `only` or `skip` exclude it.
    fn always_runs(&self) -> bool {
        false
    }

    /// Whether a sweep runs the check. True for checks that find what a crashed program leaves
    /// behind.
    #[doc(hidden)]
    fn is_part_of_sweep(&self) -> bool {
        false
    }

    /// The facts that the check needs beyond the run's own files.
    #[doc(hidden)]
    fn needs(&self) -> Option<Need> {
        None
    }

    /// Runs the check, using only the snapshot.
    fn examine(&self, snapshot: &Snapshot) -> Outcome;
}

/// Facts that are too expensive to gather unless a selected check needs them, or the subset that
/// `heal` gathers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Only the locks. `heal` runs these checks.
    OnlyLocks,
    SmokeTest,
    Probes,
    Workers,
}

/// The built-in and external checks, in report order.
pub(crate) fn registry(options: &Options) -> Vec<Box<dyn Check>> {
    let mut checks: Vec<Box<dyn Check>> = vec![
        Box::new(state::State),
        Box::new(locks::Locks),
        Box::new(orphans::Orphans),
        Box::new(counters::Counters),
        Box::new(invariant::Invariant),
        Box::new(adapter_outputs::AdapterOutputs),
        Box::new(validator_coverage::ValidatorCoverage),
        Box::new(gates::Gates),
        Box::new(connector::Connector),
        Box::new(env::Env),
        Box::new(disk::Disk),
        Box::new(queue::Queue),
        Box::new(workers::Workers),
        Box::new(progress::Progress::new(options)),
        Box::new(required_files::RequiredFiles),
        Box::new(paired_files::PairedFiles),
        Box::new(json_files::JsonFiles),
        Box::new(dependencies::Dependencies { are_configured: options.targets.is_some() }),
    ];
    checks.extend(options.external.iter().map(|check| Box::new(check.clone()) as Box<dyn Check>));
    checks
}

/// Fills the placeholders of a title.
pub(crate) fn worded(title: &str, layout: &Layout) -> String {
    let state =
        layout.state.as_ref().map_or_else(|| "state".to_owned(), |state| state.file.to_string());
    title.replace("{item}", layout.noun()).replace("{state}", &state)
}

/// Returns a skipped outcome if the state file has no readable counters.
fn skip_if_no_counters(snapshot: &Snapshot) -> Option<Outcome> {
    let state = snapshot.layout().state.as_ref()?;
    let reason = match snapshot.facts.queue_state.state_value() {
        None => format!("{} cannot be read", state.file),
        Some(_) => format!("{} has no object `{}`", state.file, state.counters),
    };
    snapshot
        .facts
        .queue_state
        .counters(snapshot.layout())
        .is_none()
        .then(|| Outcome::skipped(reason))
}
