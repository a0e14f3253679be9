//! Strict YAML within fixed limits.

use serde::de::DeserializeOwned;
use serde_saphyr::Error;

use super::error::Invalid;
use super::spelling::suggestion;

const DEEPEST_NESTING: usize = 200;
const MOST_ALIAS_EVENTS: usize = 100_000;

/// The error gives the line, the column and the cause.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Invalid> {
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST_NESTING,
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = MOST_ALIAS_EVENTS;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| describe(&error))
}

fn describe(error: &Error) -> Invalid {
    let unknown = |what: &str, given: &str, valid: &[&str]| {
        let place = error
            .location()
            .map_or_else(String::new, |at| format!("line {}, column {}", at.line(), at.column()));
        let hint = suggestion(given, valid.iter().copied());
        Invalid::new(place, format!("unknown {what} `{given}`{hint}"))
    };
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => unknown("key", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        _ => Invalid::new("", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
    }
}
