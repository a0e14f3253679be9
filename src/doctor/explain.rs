//! What the checks look at, and what the codes of their findings mean.

use crate::base::{Error, spelling};
use crate::checks::{self, Check};
use crate::layout;
use crate::model::Options;
use crate::model::codes::{self, Code};

pub(crate) struct CheckInfo {
    pub id: String,
    pub title: String,
    /// One paragraph a line.
    pub explanation: String,
}

pub(crate) enum Explanation {
    Check(CheckInfo),
    Code(&'static Code),
}

/// The built-in checks. Their titles use the nouns of the first built-in layout.
pub(crate) fn checks() -> Vec<CheckInfo> {
    let info = |check: Box<dyn Check>| CheckInfo {
        id: check.id().to_owned(),
        title: checks::worded(check.title(), &layout::builtin()[0]),
        explanation: check.explanation().to_owned(),
    };
    checks::registry(&Options::default()).into_iter().map(info).collect()
}

/// `word` is a check's id or a finding's code.
pub(crate) fn explain(word: &str) -> Result<Explanation, Error> {
    let check = checks().into_iter().find(|check| check.id == word).map(Explanation::Check);
    check.or_else(|| codes::named(word).map(Explanation::Code)).ok_or_else(|| {
        let checks = checks();
        let words =
            checks.iter().map(|check| &*check.id).chain(codes::ALL.iter().map(|code| code.name));
        Error::Usage(format!(
            "there is no check or code `{word}`{}",
            spelling::suggestion(word, words)
        ))
    })
}
