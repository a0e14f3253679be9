//! Strict YAML within fixed limits.

use serde::de::DeserializeOwned;
use serde_saphyr::Error;

use super::error::Invalid;
use super::spelling::suggestion;
use super::text;

const DEEPEST_NESTING: usize = 200;
const MOST_ALIAS_EVENTS: usize = 100_000;

/// The error gives the key, the line, the column and the cause.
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
    let mut track = serde_path_to_error::Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |input| {
        T::deserialize(serde_path_to_error::Deserializer::new(input, &mut track))
    });
    parsed.map_err(|error| describe(&error, &track.path().to_string()))
}

fn describe(error: &Error, key: &str) -> Invalid {
    let place = error
        .location()
        .map_or_else(String::new, |at| format!("line {}, column {}", at.line(), at.column()));
    let unknown = |what: &str, given: &str, valid: &[&str]| {
        let hint = suggestion(given, valid.iter().copied());
        Invalid::new(&place, format!("unknown {what} `{given}`{hint}"))
    };
    let key = if key == "." { String::new() } else { text::shortened(key, 200) };
    let expected = match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => return unknown("key", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            return unknown("value", variant, expected);
        }
        Error::InvalidScalar { ty, .. } if ty.starts_with('u') => {
            "a whole number that is not below 0, and not too large"
        }
        Error::InvalidScalar { ty, .. } if ty.starts_with('i') => "a whole number",
        Error::InvalidScalar { ty, .. } if ty.starts_with('f') => "a number",
        Error::InvalidScalar { ty, .. } if ty.starts_with("bool") => "true or false",
        Error::InvalidBooleanStrict { .. } => "true or false",
        Error::Unexpected { expected, .. } if expected.starts_with("sequence") => "a list",
        Error::Unexpected { expected, .. } if expected.starts_with("mapping") => {
            "keys with their values"
        }
        Error::Unexpected { expected, .. } if expected.contains("scalar") => "one value",
        _ => {
            return Invalid::new(
                key,
                error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
            );
        }
    };
    Invalid::new(
        place,
        format!(
            "{} must be {expected}",
            if key.is_empty() { "it".to_owned() } else { format!("`{key}`") }
        ),
    )
}
