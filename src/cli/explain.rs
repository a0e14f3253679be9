//! `health explain [CHECK|CODE]`

use super::output;
use crate::base::{Error, json};
use crate::doctor::{self, Explanation};
use crate::model::codes::{self, Code};
use crate::render::text::BOLD;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A check's id, or a finding's code
    #[arg(value_name = "CHECK|CODE")]
    word: Option<String>,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let text: String = match arguments.word.as_deref().map(doctor::explain).transpose()? {
        None => doctor::checks()
            .iter()
            .map(|check| format!("{BOLD}{:20}{BOLD:#}{}\n", check.id, check.title))
            .collect(),
        Some(Explanation::Check(check)) => {
            let codes: String =
                codes::of_check(&check.id).map(|code| format!("\n{}", describe(code))).collect();
            format!(
                "{BOLD}{}{BOLD:#}: {}\n\n{}\n{codes}",
                check.id,
                check.title,
                check.explanation.replace('\n', "\n\n")
            )
        }
        Some(Explanation::Code(code)) => {
            format!(
                "{}\n`health explain {}` describes its check and the repair.\n",
                describe(code),
                code.check
            )
        }
    };
    output::print(&text)?;
    Ok(0)
}

fn describe(code: &Code) -> String {
    format!("{BOLD}{}{BOLD:#} ({}): {}\n", code.name, json::word(code.severity), code.meaning)
}
