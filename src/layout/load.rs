//! Layouts from their YAML text.

use std::sync::{Arc, LazyLock};

use super::Layout;
use super::validate::validate;
use crate::base::spelling::suggestion;
use crate::base::{Error, Invalid, yaml};

struct Builtin {
    yaml: &'static str,
    json: &'static str,
}

/// Made by `build.rs`. A test validates each.
const BUILTIN: &[Builtin] = include!(concat!(env!("OUT_DIR"), "/layouts.rs"));

pub(crate) fn builtin() -> &'static [Arc<Layout>] {
    static PARSED: LazyLock<Vec<Arc<Layout>>> = LazyLock::new(|| {
        let parsed = BUILTIN.iter().map(|builtin| serde_json::from_str(builtin.json).map(Arc::new));
        let layouts: Result<_, _> = parsed.collect();
        layouts.expect("the built-in layouts are valid")
    });
    &PARSED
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
