//! `health layouts`

use std::path::PathBuf;

use serde_json::json;

use super::output::{self, Style};
use crate::base::{Error, text};
use crate::model::SCHEMA_VERSION;
use crate::render::{self, table::table};
use crate::{doctor, layout};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    style: Style,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a built-in layout, to start from
    Show {
        /// Its name
        name: String,
    },
    /// Validate a layout file, and show what each of its rules sees in a run
    #[command(after_help = "Exit codes: 0 valid, 1 it does not fit the run, 4 invalid")]
    Check {
        /// The YAML file
        file: PathBuf,
        /// A run of the pipeline, best while its workers are at work. Nothing in it is changed
        run: Option<PathBuf>,
        #[command(flatten)]
        style: Style,
    },
    /// Prove a layout: kill your pipeline in a scratch folder again and again, and repair it
    Rehearse(super::rehearse::Arguments),
}

fn is_recognised(layout: &layout::Layout) -> bool {
    layout.used().is_some_and(|used| used != layout::Used::InSweep)
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    match &arguments.command {
        None => {
            let layouts = || layout::builtin().iter();
            let listed: Vec<_> = layouts().map(|layout| json!({"name": layout.name, "description": layout.description, "recognised": is_recognised(layout)})).collect();
            arguments.style.print(
                &json!({"schema_version": SCHEMA_VERSION, "layouts": listed}),
                || {
                    let used = |recognised| {
                        if recognised { "automatically" } else { "by name, and in a sweep" }
                            .to_owned()
                    };
                    table(
                        ["LAYOUT", "USED", "FOR"],
                        layouts().map(|layout| {
                            [
                                layout.name.clone(),
                                used(is_recognised(layout)),
                                layout.description.clone(),
                            ]
                        }),
                    )
                },
            )
        }
        Some(Command::Show { name }) => output::print_plain(layout::builtin_text(name)?),
        Some(Command::Check { file, run, style }) => {
            let check = doctor::check_layout(file, run.as_deref())?;
            style.print(&check, || render::layout_check::text(&text::of_path(file), &check))?;
            return Ok((!check.problems.is_empty()).into());
        }
        Some(Command::Rehearse(arguments)) => return super::rehearse::run(arguments),
    }?;
    Ok(0)
}
