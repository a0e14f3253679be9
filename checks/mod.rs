//! The `Check` trait and the registry. A check is a snapshot in and findings out: no I/O, no clock.

mod adapter_outputs;
mod connector;
mod counters;
mod dependencies;
mod disk;
mod env;
mod external;
mod gates;
mod invariant;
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

    /// What it looks for, in a few words. `{item}` stands for the layout's word for an item,
    /// and `{state}` for its state file.
    fn title(&self) -> &str;

    /// What the text report says of it when it has passed, with the same placeholders.
    fn good_news(&self) -> &str {
        self.title()
    }

    /// What it looks at, why that matters, and how it is repaired.
    fn explanation(&self) -> &str {
        self.title()
    }

    /// A check that does not apply is left out of the report.
    fn applies_to(&self, _layout: &Layout) -> bool {
        true
    }

    /// Whether it is made even if `only` or `skip` leave it out. Its findings are then reported all the same.
    fn always_runs(&self) -> bool {
        false
    }

    /// Whether it looks for what a dead program leaves, and so is made in a sweep.
    #[doc(hidden)]
    fn is_part_of_sweep(&self) -> bool {
        false
    }

    /// What has to be gathered for it, beyond the run's own files.
    #[doc(hidden)]
    fn needs(&self) -> Option<Need> {
        None
    }

    /// Decides from the snapshot alone.
    fn examine(&self, snapshot: &Snapshot) -> Outcome;
}

/// What costs too much to gather unless a selected check needs it, or what `heal` gathers alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The locks and nothing else. `heal` makes these checks.
    OnlyLocks,
    SmokeTest,
    Probes,
    Workers,
}

/// In the order of the report.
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

/// The outcome of a check that needs the counters, where there are none.
fn without_counters(snapshot: &Snapshot) -> Option<Outcome> {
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
