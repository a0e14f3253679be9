//! Views of a report, a file for each format.

pub(crate) mod github;
pub(crate) mod junit;
pub(crate) mod probes;
pub(crate) mod prometheus;
pub(crate) mod suite;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod workers;

use serde::Serialize;

pub(crate) fn json(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("a report has only plain data") + "\n"
}

/// The word that JSON has for a status or an outcome.
pub(crate) fn word(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .map_or_else(|_| String::new(), |value| crate::json::plain_text(&value))
}
