//! Layouts from their YAML text.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::Layout;
use super::validate::validate;
use crate::Error;
use crate::base::spelling::suggestion;
use crate::base::{text, yaml};
use crate::sys::read;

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

fn parse(text: &str) -> Result<Layout, String> {
    let layout = yaml::parse(text)?;
    validate(&layout)?;
    Ok(layout)
}

fn unknown(name: &str) -> Error {
    let hint = suggestion(name, builtin().iter().map(|layout| layout.name.as_str()));
    Error::Usage(format!("there is no layout `{name}`{hint}"))
}

pub(crate) fn builtin_text(name: &str) -> Result<&'static str, Error> {
    let place = builtin().iter().position(|layout| layout.name == name);
    place.map(|place| BUILTIN[place].yaml).ok_or_else(|| unknown(name))
}

pub(crate) fn from_file(path: &Path) -> Result<Layout, Error> {
    read::named_file(path, parse)
}

/// A built-in layout by its name, or else a file. With it comes the word that finds it again.
pub(crate) fn named(word: &Path) -> Result<(Arc<Layout>, String), Error> {
    if let Some(layout) = builtin().iter().find(|layout| word == Path::new(&layout.name)) {
        return Ok((layout.clone(), layout.name.clone()));
    }
    if !word.exists() && word.extension().is_none() && word.components().count() == 1 {
        return Err(unknown(&text::of_path(word)));
    }
    let absolute = std::path::absolute(word).unwrap_or_else(|_| word.to_owned());
    Ok((Arc::new(from_file(word)?), text::of_path(&absolute)))
}
