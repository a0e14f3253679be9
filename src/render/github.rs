//! Annotations for GitHub Actions, one line each.

use super::suite::Suite;
use crate::base::Severity;
use crate::base::text::escaped;
use crate::model::CheckStatus;

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&escaped(text)).replace(':', "%3A").replace(',', "%2C")
}

pub(crate) fn annotations(suites: &[Suite]) -> String {
    let from_here = super::from_here();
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
            let file = remark
                .file
                .as_ref()
                .map_or_else(String::new, |file| format!("file={},", property(from_here(file))));
            out += &format!(
                "::{level} {file}title={}::{}\n",
                property(&format!("{}: {}", suite.name, case.name)),
                data(&remark.text)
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
            property(&suite.name),
            data(&crate::base::text::joined(lines, "\n"))
        );
    }
    out
}
