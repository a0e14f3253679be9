//! The messages by which an agent's output shows why it failed.

use std::sync::LazyLock;

use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;

use super::Cause;
use crate::base::time::Period;
use crate::base::yaml;

/// A line of an agent's output, and the cause that it stands for.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentMessage {
    pub cause: Cause,
    /// A regular expression, which is looked for in each line, in any case.
    pub pattern: LinePattern,
    /// A reset time that is further off than this is taken for a past one.
    pub resets_within: Option<Period>,
    /// Whether the line is too vague to pause a keeper. It still keeps the smoke test from blaming the connector.
    #[serde(default)]
    pub smoke_test_only: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct LinePattern(pub Regex);

impl TryFrom<String> for LinePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = RegexBuilder::new(&text)
            .case_insensitive(true)
            .build()
            .map_err(|error| error.to_string())?;
        if regex.is_match("") {
            Err(format!("`{text}` matches every line"))
        } else {
            Ok(Self(regex))
        }
    }
}

impl AgentMessage {
    pub fn builtin() -> &'static [Self] {
        #[derive(Deserialize)]
        struct File {
            messages: Vec<AgentMessage>,
        }
        static FILE: LazyLock<File> = LazyLock::new(|| {
            yaml::parse(include_str!("agent-messages.yaml"))
                .expect("the built-in messages are valid")
        });
        &FILE.messages
    }
}
