//! Reads the layout that the operator names.

use std::path::Path;
use std::sync::Arc;

use crate::base::{Error, text};
use crate::layout::{self, Layout};
use crate::sys::{named_file, real};

pub(crate) fn read_layout(path: &Path) -> Result<Layout, Error> {
    named_file(path, layout::parse)
}

/// A built-in layout by its name, or else a file. With it comes the word that finds it again.
pub(crate) fn named_layout(word: &Path) -> Result<(Arc<Layout>, String), Error> {
    if let Some(layout) = layout::builtin().iter().find(|layout| word == Path::new(&layout.name)) {
        return Ok((layout.clone(), layout.name.clone()));
    }
    if !real().exists(word) && word.extension().is_none() && word.components().count() == 1 {
        return Err(layout::unknown(&text::of_path(word)));
    }
    let absolute = std::path::absolute(word).unwrap_or_else(|_| word.to_owned());
    Ok((Arc::new(read_layout(word)?), text::of_path(&absolute)))
}
