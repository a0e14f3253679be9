//! Facts that are read once per call: the connector, its variables, the disk, and the probes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{scripts, smoke, variables};
use crate::base::secrets::Secrets;
use crate::base::{Error, Fact, Unreadable, encoding, text};
use crate::model::probe::ProbeResults;
use crate::model::{ConnectorFacts, Environment, Options, Run, SmokeTest, WorkerRecord};
use crate::observe::processes::container;
use crate::observe::records::store::Store;
use crate::sys::read::MIB;
use crate::sys::{Symlink, System};

const LARGEST_CONNECTOR: u64 = 4 * MIB;

impl Environment {
    /// Everything but the smoke test and the probes.
    pub fn read(system: &dyn System, run: &Run, options: &Options) -> Self {
        let variable = options
            .reads_plugin_root
            .then(|| std::env::var_os(&run.layout().plugin_root_variable))
            .flatten();
        let plugin_root = options
            .plugin_root
            .clone()
            .or_else(|| variable.filter(|value| !value.is_empty()).map(PathBuf::from));
        let mut secrets = Secrets::in_variables(std::env::vars_os());
        let container = || {
            container::hides_workers_of(system, run.path()).then(|| {
                "the doctor has a pid namespace of its own, as in a container or a sandbox"
                    .to_owned()
            })
        };
        let store = Store::in_run(system, run.path());
        let records = store.all::<WorkerRecord>(system);
        let mut problems = records.iter().filter_map(|(_, record)| record.as_ref().err());
        let unlisted = problems.find(|problem| {
            problem.path == store.folder::<WorkerRecord>() && !problem.is_below_a_file()
        });
        let unlisted_workers = unlisted.cloned();
        let known_shared = options
            .shared
            .then(|| "--shared".to_owned())
            .or_else(|| worker_elsewhere(system, records));
        let assumed_shared = (known_shared.is_none() && !options.no_shared)
            .then(|| shared_part(system, run).or_else(container))
            .flatten();
        Self {
            connector: read_connector(system, run, &mut secrets),
            secrets,
            probed: Arc::new(Ok(ProbeResults::default())),
            hides_owners_commands: hides_owners_commands(system, run),
            least_disk_percent: options.least_disk_percent,
            scripts: scripts::find(system, run, plugin_root.as_deref()),
            plugin_root,
            smoke: SmokeTest::NotRun(
                "it starts the pipeline's paid agent, so it runs only with --smoke".to_owned(),
            ),
            disk_space: system.disk_space(run.path()),
            is_sharing_assumed: assumed_shared.is_some(),
            out_of_sight: known_shared.or(assumed_shared),
            unlisted_workers,
            accepts_loss: options.accept_loss,
        }
    }

    pub fn with_smoke_test(
        mut self,
        system: &dyn System,
        run: &Run,
        options: &Options,
    ) -> Result<Self, Error> {
        if options.smoke && self.connector.present().is_some() {
            self.smoke = smoke::test(system, run, options, &self)?;
        }
        Ok(self)
    }
}

/// The secrets to mask in all output about the run.
pub(crate) fn secrets_of(system: &dyn System, run: Option<&Run>) -> Secrets {
    let mut secrets = Secrets::in_variables(std::env::vars_os());
    if let Some(run) = run {
        read_connector(system, run, &mut secrets);
    }
    secrets
}

fn read_connector(system: &dyn System, run: &Run, secrets: &mut Secrets) -> Fact<ConnectorFacts> {
    let Some(layout) = &run.layout().connector else {
        return Fact::Absent;
    };
    system.bytes(&run.path().join(layout.file.path()), LARGEST_CONNECTOR).map(|bytes| {
        let document = variables::parse(&encoding::decode_lines(&bytes));
        let mut unset = Vec::new();
        for (name, need) in document.variables {
            match std::env::var_os(&name).filter(|value| !value.is_empty()) {
                _ if layout.supplied.contains(&name) => {}
                Some(value) => secrets.add(&name, &value.to_string_lossy()),
                None => unset.push((name, need)),
            }
        }
        ConnectorFacts { headings: document.headings, unset }
    })
}

/// Says which is on a shared filesystem, if any: the run's folder, its state file or a queue's folder.
pub(crate) fn shared_part(system: &dyn System, run: &Run) -> Option<String> {
    let whole = system.shared_filesystem(run.path()).map(|kind| format!("the run is on {kind}"));
    whole.or_else(|| {
        run.layout().own_paths().iter().find_map(|path| {
            let kind = system.shared_filesystem(&run.path().join(path))?;
            Some(format!("{} is on {kind}", text::of_path(path)))
        })
    })
}

/// Returns a reason if the run's store suggests a worker on another host or in another container.
fn worker_elsewhere(
    system: &dyn System,
    records: Vec<(String, Result<WorkerRecord, Unreadable>)>,
) -> Option<String> {
    records.into_iter().find_map(|(id, record)| match record.map(|record| record.registration) {
        Err(problem) => (!problem.is_below_a_file())
            .then(|| format!("the record of worker {id} cannot be read")),
        Ok(worker) => {
            let worker = worker.filter(|worker| {
                !worker.is_on(&system.host()) && worker.is_beating(system.now())
            })?;
            Some(format!("a worker on {} sends heartbeats", worker.host))
        }
    })
}

fn hides_owners_commands(system: &dyn System, run: &Run) -> bool {
    let host = system.host();
    let state = run.layout().state.iter().map(|state| state.file.path());
    let belongs_to_other_user = |path: &Path| {
        system
            .stat(&run.path().join(path), Symlink::Follow)
            .is_ok_and(|file| host.is_other_user(file.user()))
    };
    !host.shows_all_commands && state.chain([Path::new("")]).any(belongs_to_other_user)
}
