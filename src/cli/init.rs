//! `health init [DIR]`

use std::path::PathBuf;

use super::output::Style;
use crate::base::Error;
use crate::{doctor, render};

#[derive(clap::Args)]
#[command(
    after_help = "It never overwrites a file.\nExit codes: 0 written or confirmed, 4 nothing is found there, or health.yaml is not valid"
)]
pub(super) struct Arguments {
    /// The pipeline's folder, or its file of jobs
    #[arg(value_name = "DIR", default_value = ".")]
    target: PathBuf,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let done = doctor::init(&arguments.target, super::is_command)?;
    arguments.style.print(&done, || render::layout_check::of_init(&done)).map(|()| 0)
}
