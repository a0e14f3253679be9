//! `health explain [CHECK]`

use super::output;
use crate::base::Error;
use crate::base::spelling::suggestion;
use crate::checks::{self, Check};
use crate::layout;
use crate::model::Options;
use crate::render::text::BOLD;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A check's id
    check: Option<String>,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let checks = checks::registry(&Options::default());
    let title = |check: &dyn Check| checks::title_for(check, &layout::builtin()[0]);
    let text: String = match &arguments.check {
        None => checks
            .iter()
            .map(|check| format!("{BOLD}{:20}{BOLD:#}{}\n", check.id(), title(&**check)))
            .collect(),
        Some(id) => {
            let check = checks.iter().find(|check| check.id() == id).ok_or_else(|| {
                let hint = suggestion(id, checks.iter().map(|check| check.id()));
                Error::Usage(format!("there is no check `{id}`{hint}"))
            })?;
            format!(
                "{BOLD}{id}{BOLD:#}: {}\n\n{}\n",
                title(&**check),
                check.explanation().replace('\n', "\n\n")
            )
        }
    };
    output::print(&text)?;
    Ok(0)
}
