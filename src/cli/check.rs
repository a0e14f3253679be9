//! `health [RUN] [--fix]`, for one run or for `--all`.

use std::path::PathBuf;
use std::time::Duration;

use super::countdown::Countdown;
use super::format::Formats;
use super::judging::JudgingFlags;
use super::{output, watch};
use crate::base::{Error, json, text};
use crate::doctor::{Doctor, FoundRuns, OTHER_WAYS};
use crate::model::{BROKEN_SUM_EXIT, Report, worst_exit_code};
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A folder, a file of jobs, or a run's name. Default: the run that you stand in, or the only one
    #[arg(value_name = "RUN")]
    paths: Vec<PathBuf>,
    /// Examine every run below the given folders, or below this one
    #[arg(long)]
    all: bool,
    /// Keep looking, and show each change
    #[arg(long, conflicts_with = "fix")]
    watch: bool,
    /// With --watch: the pause between looks [default: 5s]
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = super::interval)]
    interval: Option<Duration>,
    /// Repair what can be repaired safely, and examine the run again
    #[arg(long, help_heading = "Repairing")]
    fix: bool,
    /// With --fix: no countdown
    #[arg(long, short, help_heading = "Repairing")]
    yes: bool,
    /// With --fix: only show the plan
    #[arg(long, requires = "fix", help_heading = "Repairing")]
    dry_run: bool,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    formats: Formats,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    examine(arguments).map_err(|error| super::target::with_hint_for_yaml(error, &arguments.paths))
}

fn examine(arguments: &Arguments) -> Result<u8, Error> {
    let formats = &arguments.formats;
    let setup = &arguments.judging.setup;
    let doctor = Doctor::new(arguments.judging.options(!arguments.watch)?);
    doctor.validate_selection()?;
    let run = match &arguments.paths[..] {
        _ if arguments.all => None,
        [_, _, ..] => {
            return Err(Error::Usage(
                "give one run, or use --all; a repair is `health RUN --fix`".to_owned(),
            ));
        }
        paths => match setup.find_or_guess(paths.first().map(PathBuf::as_path)) {
            Err(ref error @ Error::Unresponsive(ref path)) => {
                let report = Report::unexamined(path, error);
                return conclude(formats.print_run(&report), &[report]);
            }
            found => Some(found?),
        },
    };
    let search = || setup.search(&arguments.paths)?.all();
    if arguments.watch {
        return watch::run(formats, arguments.interval, || match &run {
            Some(run) => Ok(vec![doctor.diagnose(run)?]),
            None => Ok(doctor.diagnose_all(search()?)?.runs),
        });
    }
    let Some(run) = run else {
        return examine_all(arguments, &doctor, search()?);
    };
    let report = match (arguments.fix, arguments.dry_run) {
        (false, _) => doctor.diagnose(&run)?,
        (true, true) => doctor.with_plan(doctor.diagnose(&run)?),
        (true, false) => doctor.fix_with(&run, &mut Countdown::unless(arguments.yes))?,
    };
    let printed = formats.print_run(&report);
    if arguments.fix {
        output::note_if_untrusted(&run);
    }
    conclude(printed, &[report])
}

fn examine_all(arguments: &Arguments, doctor: &Doctor, found: FoundRuns) -> Result<u8, Error> {
    if found.is_empty() {
        return Err(Error::Usage(format!(
            "no run of a known layout was found there. {OTHER_WAYS}"
        )));
    }
    let reports = if arguments.fix && !arguments.dry_run {
        doctor.fix_all(found, &mut Countdown::unless(arguments.yes))?
    } else {
        let mut reports = doctor.diagnose_all(found)?;
        if arguments.dry_run {
            reports.runs =
                reports.runs.into_iter().map(|report| doctor.with_plan(report)).collect();
        }
        reports
    };
    conclude(arguments.formats.print_reports(&reports), &reports.runs)
}

/// Prints any broken counter sum to stderr and returns the exit code. Exit 12 takes precedence over
/// a failure to print the report.
pub(super) fn conclude(printed: Result<(), Error>, reports: &[Report]) -> Result<u8, Error> {
    for (report, counters) in
        reports.iter().filter_map(|report| Some((report, report.broken_counters.as_ref()?)))
    {
        if reports.len() > 1 {
            output::note(&format!("in {}:", report.path));
        }
        output::note("CRITICAL: counter-sum invariant broken");
        output::to_stderr(
            &json::pretty(counters)
                .lines()
                .map(|line| format!("{}\n", text::escaped(line)))
                .collect::<String>(),
        );
    }
    interrupt::check()?;
    match worst_exit_code(reports) {
        BROKEN_SUM_EXIT => Ok(BROKEN_SUM_EXIT),
        code => printed.map(|()| code),
    }
}
