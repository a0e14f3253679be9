//! The formats in which runs and probes are printed.

use super::output::{self, Style};
use crate::base::{Error, json};
use crate::model::probe::ProbeResults;
use crate::model::{Report, Reports, Sweep};
use crate::render;
use crate::render::suite::Suite;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Junit,
    Github,
    Prometheus,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Formats {
    /// The form of the report [default: text]
    #[arg(long, value_enum, conflicts_with = "json")]
    format: Option<Format>,
    #[command(flatten)]
    style: Style,
}

impl Formats {
    pub fn chosen(&self) -> Format {
        self.format.unwrap_or(if self.style.json { Format::Json } else { Format::Text })
    }

    pub fn style(&self) -> Style {
        Style { json: self.chosen() == Format::Json, quiet: self.style.quiet }
    }

    pub fn is_quiet(&self) -> bool {
        self.style.quiet
    }

    pub fn print_run(&self, report: &Report) -> Result<(), Error> {
        self.print(
            report,
            || render::text::report(report),
            std::slice::from_ref(report),
            &ProbeResults::default(),
        )
    }

    pub fn print_reports(&self, reports: &Reports) -> Result<(), Error> {
        self.print(
            reports,
            || render::summary::all(&reports.runs),
            &reports.runs,
            &ProbeResults::default(),
        )
    }

    pub fn print_sweep(&self, sweep: &Sweep) -> Result<(), Error> {
        self.print(
            sweep,
            || render::sweep::text(sweep),
            &sweep.reports.runs,
            &ProbeResults::default(),
        )
    }

    pub fn print_probes(&self, results: &ProbeResults) -> Result<(), Error> {
        self.print(results, || render::probes::tree(results), &[], results)
    }

    fn print(
        &self,
        document: &impl serde::Serialize,
        as_text: impl FnOnce() -> String,
        runs: &[Report],
        probes: &ProbeResults,
    ) -> Result<(), Error> {
        let suites = || {
            runs.iter()
                .map(Suite::of_run)
                .chain((!probes.results.is_empty()).then(|| Suite::of_probes(probes)))
                .collect::<Vec<_>>()
        };
        match self.chosen() {
            _ if self.style.quiet => Ok(()),
            Format::Text => output::print(&as_text()),
            Format::Json => output::print_plain(&json::pretty(document)),
            Format::Junit => output::print_plain(&render::junit::document(&suites())),
            Format::Github => output::print_plain(&render::github::annotations(&suites())),
            Format::Prometheus => output::print_plain(&render::prometheus::metrics(
                runs,
                runs.iter().flat_map(|run| &*run.worker_rows),
                probes,
                render::prometheus::Destination::File,
            )),
        }
    }
}
