//! `health heal [RUN]`

use super::output::Style;
use super::target::RunArguments;
use crate::base::Error;
use crate::render;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: RunArguments,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let (doctor, run) = arguments.target.doctor_and_run()?;
    let report = doctor.heal(&run)?;
    arguments.style.print(&report, || {
        Some(render::text::brief(&report))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| "No stale locks.\n".to_owned())
    })?;
    Ok(report.exit_code)
}
