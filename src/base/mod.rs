//! Text, time, JSON, YAML and errors. Nothing here touches the system.

pub(crate) mod document;
pub(crate) mod encoding;
mod error;
mod fact;
pub(crate) mod json;
mod json_edit;
mod json_fields;
mod json_members;
mod json_tokens;
pub(crate) mod records;
pub(crate) mod reset_time;
pub(crate) mod secrets;
mod severity;
pub(crate) mod spelling;
pub(crate) mod text;
pub(crate) mod text_counters;
pub(crate) mod time;
pub(crate) mod yaml;
mod yaml_edit;

pub use error::Error;
pub(crate) use error::{Invalid, ReadError, Unreadable};
pub(crate) use fact::Fact;
pub(crate) use json_fields::Fields;
pub use severity::Severity;
