//! Reads the layout that the operator names.

use std::path::Path;
use std::sync::Arc;

use crate::base::{Error, text};
use crate::layout::{self, Layout, OWN_LAYOUT_FILE};
use crate::sys::{FileKind, named_file, real};

pub(crate) fn read_layout(path: &Path) -> Result<Layout, Error> {
    named_file(path, layout::parse)
}

/// Loads a built-in layout by name, or else a layout file. Also returns a `--layout` argument that
/// selects it from any folder.
pub(crate) fn named_layout(argument: &Path) -> Result<(Arc<Layout>, String), Error> {
    if let Some(layout) = argument.to_str().and_then(layout::builtin_named) {
        return Ok((layout.clone(), layout.name.clone()));
    }
    if !real().exists(argument)
        && argument.extension().is_none()
        && argument.components().count() == 1
    {
        return Err(layout::unknown(&text::of_path(argument)));
    }
    let own = argument.join(OWN_LAYOUT_FILE);
    let argument = if real().is(FileKind::Folder, argument) { &own } else { argument };
    let absolute = std::path::absolute(argument).unwrap_or_else(|_| argument.to_owned());
    Ok((Arc::new(read_layout(argument)?), text::of_path(&absolute)))
}
