//! `health layouts`

use std::path::PathBuf;

use serde_json::json;

use super::output::{self, Style};
use crate::base::{Error, text};
use crate::model::SCHEMA_VERSION;
use crate::render::table::table;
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
    /// Validate a layout file, and name the checks that it gives
    Check {
        /// The YAML file
        file: PathBuf,
        #[command(flatten)]
        style: Style,
    },
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    match &arguments.command {
        None => {
            let layouts = || layout::builtin().iter();
            let listed: Vec<_> = layouts().map(|layout| json!({"name": layout.name, "description": layout.description, "recognised": layout.recognise.is_some()})).collect();
            arguments.style.print(
                &json!({"schema_version": SCHEMA_VERSION, "layouts": listed}),
                || {
                    let used =
                        |recognised| if recognised { "by itself" } else { "by name" }.to_owned();
                    table(
                        ["LAYOUT", "USED", "FOR"],
                        layouts().map(|layout| {
                            [
                                layout.name.clone(),
                                used(layout.recognise.is_some()),
                                layout.description.clone(),
                            ]
                        }),
                    )
                },
            )
        }
        Some(Command::Show { name }) => output::print_plain(layout::builtin_text(name)?),
        Some(Command::Check { file, style }) => {
            let (layout, ids) = doctor::check_layout(file)?;
            style.print(
                &json!({"schema_version": SCHEMA_VERSION, "name": layout.name, "checks": ids}),
                || {
                    format!(
                        "{} is valid. Its checks: {}\n",
                        text::escaped(&text::of_path(file)),
                        ids.join(", ")
                    )
                },
            )
        }
    }?;
    Ok(0)
}
