//! Layouts from their YAML text.

use std::sync::{Arc, LazyLock, OnceLock};

use super::Layout;
use super::validate::validate;
use crate::base::spelling::suggestion;
use crate::base::{Error, Invalid, yaml};

struct Builtin {
    yaml: &'static str,
    json: &'static str,
    /// The others are only for a sweep, or where they are named.
    finds_runs: bool,
}

/// Made by `build.rs`. A test validates each.
const BUILTIN: &[Builtin] = include!(concat!(env!("OUT_DIR"), "/layouts.rs"));

fn parsed(place: usize) -> Arc<Layout> {
    static PARSED: [OnceLock<Arc<Layout>>; BUILTIN.len()] =
        [const { OnceLock::new() }; BUILTIN.len()];
    let parse =
        || serde_json::from_str(BUILTIN[place].json).expect("the built-in layouts are valid");
    PARSED[place].get_or_init(|| Arc::new(parse())).clone()
}

pub(crate) fn builtin() -> &'static [Arc<Layout>] {
    static ALL: LazyLock<Vec<Arc<Layout>>> =
        LazyLock::new(|| (0..BUILTIN.len()).map(parsed).collect());
    &ALL
}

/// Parsing the others would be a fifth of a small diagnosis.
pub(crate) fn builtin_that_find_runs() -> Vec<Arc<Layout>> {
    (0..BUILTIN.len()).filter(|place| BUILTIN[*place].finds_runs).map(parsed).collect()
}

pub(crate) fn parse(text: &str) -> Result<Layout, Invalid> {
    let layout = yaml::parse(text)?;
    validate(&layout)?;
    Ok(layout)
}

pub(crate) fn unknown(name: &str) -> Error {
    let hint = suggestion(name, builtin().iter().map(|layout| layout.name.as_str()));
    Error::Usage(format!("there is no layout `{name}`{hint}"))
}

pub(crate) fn builtin_text(name: &str) -> Result<&'static str, Error> {
    let place = builtin().iter().position(|layout| layout.name == name);
    place.map(|place| BUILTIN[place].yaml).ok_or_else(|| unknown(name))
}
