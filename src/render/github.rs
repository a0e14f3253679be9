//! Annotations for GitHub Actions, one line each.

use super::suite::Suite;
use crate::base::Severity;
use crate::base::text::escaped;
use crate::model::CheckStatus;

fn escape_data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(&escaped(text)).replace(':', "%3A").replace(',', "%2C")
}

pub(crate) fn annotations(suites: &[Suite]) -> String {
    let relative_path = super::relative_path();
    let mut out = String::new();
    for (suite, case) in
        suites.iter().flat_map(|suite| suite.cases.iter().map(move |case| (suite, case)))
    {
        for remark in case.remarks.iter().filter(|_| case.status != CheckStatus::Skipped) {
            let level = match remark.severity {
                Severity::Critical => "error",
                Severity::Warn => "warning",
                Severity::Info => "notice",
            };
            let file = remark.file.as_ref().map_or_else(String::new, |file| {
                format!("file={},", escape_property(relative_path(file)))
            });
            out += &format!(
                "::{level} {file}title={}::{}\n",
                escape_property(&format!("{}: {}", suite.name, case.name)),
                escape_data(&remark.text)
            );
        }
    }
    // A run that is running or finished, with no next command, needs no annotation.
    for suite in suites.iter().filter(|suite| {
        suite.properties.iter().any(|(_, value)| !["finished", "running"].contains(&value.as_str()))
    }) {
        let lines =
            suite.properties.iter().map(|(name, value)| format!("{name}: {}", escaped(value)));
        out += &format!(
            "::notice title={}::{}\n",
            escape_property(&suite.name),
            escape_data(&crate::base::text::joined(lines, "\n"))
        );
    }
    out
}
