//! A condition on the fields of the state file, or of an entry.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::base::json;

/// Holds while each of these fields has one of its values. `a.b` is `b` in `a`, and a missing field is `null`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "BTreeMap<String, Value>"))]
#[serde(transparent)]
pub(crate) struct When(BTreeMap<String, Values>);

/// One value or a list of them, each as its text.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
struct Values(Vec<String>);

impl TryFrom<Value> for Values {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        let values = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
        if values.iter().any(|value| value.is_object() || value.is_array()) {
            return Err(
                "it must be a value or a list of values; write a field inside another as `a.b`",
            );
        }
        Ok(Self(values.iter().map(json::plain_text).collect()))
    }
}

impl When {
    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Whether the condition is false when `field` has `value`.
    pub fn rules_out(&self, field: &str, value: &Value) -> bool {
        let text = json::plain_text(value);
        self.0.get(field).is_some_and(|wanted| !wanted.0.contains(&text))
    }

    /// Like `holds`, for the source text of valid JSON.
    pub fn holds_in(&self, text: &str) -> bool {
        self.0.iter().all(|(field, wanted)| {
            let value = json::plain_field(text, field);
            wanted.0.iter().any(|wanted| *wanted == value)
        })
    }

    pub fn holds(&self, document: Option<&Value>) -> bool {
        self.fields().all(|field| {
            document.is_some_and(|document| {
                !self.rules_out(field, json::field(document, field).unwrap_or(&Value::Null))
            })
        })
    }
}
