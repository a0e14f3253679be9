//! What is looked at once for each call: the connector, its variables, and the disk.

use std::cmp::Reverse;

use super::variables::{self, Need};
use super::{Smoke, smoke};
use crate::fact::Fact;
use crate::sys::disk::{self, Room};
use crate::sys::read::{self, MIB};
use crate::{Error, Options, Run, text};

const LARGEST_CONNECTOR: u64 = 4 * MIB;

pub(crate) struct Surroundings {
    pub connector: Fact<Connector>,
    pub secrets: Secrets,
    pub smoke: Smoke,
    pub room: Result<Room, String>,
    pub least_disk_percent: f64,
    /// Why workers may be out of sight, if they may.
    pub out_of_sight: Option<String>,
    pub plugin_root: Option<std::path::PathBuf>,
}

pub(crate) struct Connector {
    pub headings: Vec<String>,
    /// The variables that it mentions and that are unset or empty.
    pub unset: Vec<(String, Need)>,
}

impl Surroundings {
    /// Everything but the smoke test.
    pub fn read(run: &Run, options: &Options) -> Self {
        let mut secrets = Secrets::default();
        let network = || disk::network_kind(run.path()).map(|kind| format!("the run is on {kind}"));
        let other_host =
            || Some(format!("a worker on {} sends heartbeats", crate::workers::other_host(run)?));
        Self {
            connector: read_connector(run, &mut secrets),
            secrets,
            least_disk_percent: options.least_disk_percent,
            plugin_root: options.plugin_root.clone(),
            smoke: Smoke::NotRun("the smoke test was not asked for".to_owned()),
            room: disk::room(run.path()).map_err(|error| error.to_string()),
            out_of_sight: options
                .shared
                .then(|| "--shared".to_owned())
                .or_else(network)
                .or_else(other_host),
        }
    }

    pub fn with_smoke_test(mut self, run: &Run, options: &Options) -> Result<Self, Error> {
        if self.connector.present().is_some() {
            self.smoke = smoke::test(run, options, &self.secrets)?;
        }
        Ok(self)
    }
}

fn read_connector(run: &Run, secrets: &mut Secrets) -> Fact<Connector> {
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
        Connector { headings: document.headings, unset }
    })
}

/// Values that must appear in no output, each with the name that is shown in its place.
#[derive(Default)]
pub(crate) struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub fn add(&mut self, name: &str, value: &str) {
        // A program may print a URL's password, or one line of a key, without the rest.
        let authority = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let password = authority.and_then(|(user, _)| Some(user.split_once(':')?.1));
        let parts = value.lines().map(str::trim).chain(password);
        for part in parts.filter(|part| !part.is_empty()) {
            self.0.push((part.to_owned(), format!("${name}")));
        }
        self.0.sort_by_key(|(value, _)| Reverse(value.len()));
    }

    pub fn mask(&self, text: &str) -> String {
        let (mut masked, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let secret = self.0.iter().find(|(value, _)| rest.starts_with(value));
            let (length, shown) = match secret {
                Some((value, name)) => (value.len(), name.as_str()),
                None => (next.len_utf8(), &rest[..next.len_utf8()]),
            };
            masked.push_str(shown);
            rest = &rest[length..];
        }
        masked
    }
}
