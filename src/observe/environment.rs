//! What is looked at once for each call: the connector, its variables, the disk, and the probes.

use std::sync::Arc;

use super::{smoke, variables};
use crate::base::secrets::Secrets;
use crate::base::{Error, Fact, text};
use crate::model::probe::ProbeResults;
use crate::model::{ConnectorFacts, Environment, Options, Run, SmokeTest};
use crate::sys::disk;
use crate::sys::read::{self, MIB};

const LARGEST_CONNECTOR: u64 = 4 * MIB;

impl Environment {
    /// Everything but the smoke test and the probes.
    pub fn read(run: &Run, options: &Options) -> Self {
        let mut secrets = Secrets::default();
        let network = || disk::network_kind(run.path()).map(|kind| format!("the run is on {kind}"));
        let other_host =
            || Some(format!("a worker on {} sends heartbeats", crate::workers::other_host(run)?));
        Self {
            connector: read_connector(run, &mut secrets),
            secrets,
            probed: Arc::new(Ok(ProbeResults::default())),
            least_disk_percent: options.least_disk_percent,
            plugin_root: options.plugin_root.clone(),
            smoke: SmokeTest::NotRun("the smoke test was not asked for, with --smoke".to_owned()),
            disk_space: disk::disk_space(run.path()),
            out_of_sight: options
                .shared
                .then(|| "--shared".to_owned())
                .or_else(network)
                .or_else(other_host),
        }
    }

    pub fn with_smoke_test(mut self, run: &Run, options: &Options) -> Result<Self, Error> {
        if options.runs_smoke_test && self.connector.present().is_some() {
            self.smoke = smoke::test(run, options, &self.secrets)?;
        }
        Ok(self)
    }
}

fn read_connector(run: &Run, secrets: &mut Secrets) -> Fact<ConnectorFacts> {
    let Some(layout) = &run.layout().connector else {
        return Fact::Absent;
    };
    read::bytes(&run.path().join(layout.file.path()), LARGEST_CONNECTOR).map(|bytes| {
        let document = variables::parse(&text::decode(&bytes));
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
