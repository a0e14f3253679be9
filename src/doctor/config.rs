//! The configuration file. It is read only from a path that the operator gives.

use std::path::Path;

use serde::Deserialize;

use crate::base::time::Period;
use crate::base::{Error, Invalid, spelling, text, yaml};
use crate::checks;
use crate::layout::List;
use crate::model::probe::Graph;
use crate::model::probe::target::Target;
use crate::model::{AgentMessage, ExternalCheck, Options, codes};
use crate::sys::{FileKind, named_file, real};

const VERSION: u32 = 1;

/// Thresholds, checks to skip, findings to ignore, and checks of your own.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// The version of this format: 1. A file of probes, with `v1`, is one too.
    version: serde_json::Value,
    #[serde(default)]
    thresholds: Thresholds,
    /// Whether a diagnosis runs the connector's paid smoke test, as with `--smoke`.
    #[serde(default)]
    smoke: bool,
    /// True is `--shared`, and false is `--no-shared`.
    shared: Option<bool>,
    /// The ids of checks to skip.
    #[serde(default)]
    skip: List<String>,
    /// The codes of findings to leave out, with their repairs.
    #[serde(default)]
    ignore: List<String>,
    #[serde(default)]
    checks: Vec<ExternalCheck>,
    /// More messages by which a keeper and the smoke test know why an agent failed.
    #[serde(default)]
    agent_messages: Vec<AgentMessage>,
    /// What the check `dependencies` probes.
    #[serde(default)]
    targets: Vec<Target>,
    /// How many targets are probed at once: 16.
    concurrency: Option<usize>,
}

/// Each is in place of the default, or of the layout's own. A flag wins over it.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Thresholds {
    orphan_after: Option<Period>,
    lock_stale_after: Option<Period>,
    lock_critical_after: Option<Period>,
    slow_after: Option<Period>,
    stuck_after: Option<Period>,
    smoke_timeout: Option<Period>,
    /// The share of the space and of the inodes that should be available.
    least_disk_percent: Option<f64>,
}

impl Options {
    /// The defaults, changed by a configuration file.
    pub fn from_config(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = std::path::absolute(path.as_ref()).unwrap_or_default();
        named_file(&path, |text| yaml::parse::<Config>(text)?.into_options(&path))
    }

    /// A warning for each unknown code in `ignore`.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let known = || codes::ALL.iter().map(|code| code.name);
        // External checks define their own codes, so if there are any, only a near miss counts as a
        // typo.
        let is_typo = move |given: &&String| {
            codes::named(given).is_none()
                && (self.external.is_empty()
                    || known().any(|name| strsim::damerau_levenshtein(given, name) <= 2))
        };
        self.ignore.iter().filter(is_typo).map(move |given| {
            let file = self.config.as_deref().unwrap_or_default();
            let nearest = spelling::nearest(given, known()).unwrap_or_default();
            format!("warning: {file}: ignore: no finding has the code `{given}`; did you mean `{nearest}`?")
        })
    }
}

impl Config {
    fn into_options(mut self, path: &Path) -> Result<Options, Invalid> {
        if self.version != VERSION && self.version != "v1" {
            return Err(Invalid::new("version", format!("this release reads version {VERSION}")));
        }
        let mut ids: Vec<String> = checks::registry(&Options::default())
            .iter()
            .map(|check| check.id().to_owned())
            .collect();
        // An external check may reuse a built-in id, so that adding a built-in check breaks no
        // existing configuration.
        let builtin_count = ids.len();
        for (index, check) in self.checks.iter_mut().enumerate() {
            if check.id.is_empty()
                || check.id.contains([',', ' '])
                || ids[builtin_count..].contains(&check.id)
            {
                return Err(Invalid::new(
                    format!("checks[{index}].id"),
                    format!(
                        "`{}` must be one word, which no other check in this file has",
                        check.id
                    ),
                ));
            }
            ids.push(check.id.clone());
            check.folder = path.parent().unwrap_or(path).to_owned();
            check.words = match &check.command[..] {
                [line] if !real().is(FileKind::File, &check.folder.join(line)) => {
                    shlex::split(line).unwrap_or_default()
                }
                words => words.to_vec(),
            };
            if check.words.is_empty() {
                return Err(Invalid::new(
                    format!("checks[{index}].command"),
                    "it is empty, or a quote is not closed",
                ));
            }
        }
        if let Some(id) = self.skip.iter().find(|id| !ids.contains(id)) {
            return Err(Invalid::new(
                "skip",
                format!(
                    "there is no check `{id}`{}",
                    spelling::suggestion(id, ids.iter().map(String::as_str))
                ),
            ));
        }
        if self.ignore.iter().any(|code| code == codes::BROKEN_SUM.name) {
            return Err(Invalid::new(
                "ignore",
                format!("`{}` is exit 12, and cannot be ignored", codes::BROKEN_SUM.name),
            ));
        }
        let limits = self.thresholds;
        let defaults = Options::default();
        if limits.least_disk_percent.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
            return Err(Invalid::new("thresholds.least_disk_percent", "it must be from 0 to 100"));
        }
        let targets =
            Graph::new(self.targets, self.concurrency, path.parent().unwrap_or(path).to_owned())?;
        Ok(Options {
            targets: Some(targets).filter(|graph| !graph.roots.is_empty()),
            skip: self.skip.to_vec(),
            smoke: self.smoke,
            is_smoke_configured: self.smoke,
            shared: self.shared == Some(true),
            no_shared: self.shared == Some(false),
            ignore: self.ignore.to_vec(),
            external: self.checks,
            agent_messages: self.agent_messages,
            orphan_after: limits.orphan_after.map(Into::into),
            lock_stale_after: limits.lock_stale_after.map(Into::into),
            lock_critical_after: limits.lock_critical_after.map(Into::into),
            slow_after: limits.slow_after.map_or(defaults.slow_after, Into::into),
            stuck_after: limits.stuck_after.map_or(defaults.stuck_after, Into::into),
            smoke_timeout: limits.smoke_timeout.map_or(defaults.smoke_timeout, Into::into),
            least_disk_percent: limits.least_disk_percent.unwrap_or(defaults.least_disk_percent),
            config: Some(text::of_path(path)),
            ..defaults
        })
    }
}
