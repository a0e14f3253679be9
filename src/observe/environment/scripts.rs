//! Finds the folder of the pipeline's scripts, so that a printed start command needs no variable.

use std::path::{Path, PathBuf};

use crate::layout::Layout;
use crate::observe::walk::matches::matching;
use crate::sys::System;

/// The folder with the scripts of the layout's `start`.
pub(super) fn find(system: &dyn System, layout: &Layout, given: Option<&Path>) -> Option<PathBuf> {
    let starts = layout.queues.iter().filter_map(|queue| queue.start.as_ref());
    let scripts = starts.flat_map(|start| start.split("{plugin}/").skip(1));
    let scripts: Vec<&str> = scripts
        .filter_map(|rest| {
            rest.split(|next: char| next.is_whitespace() || "\"';|&(){$*".contains(next)).next()
        })
        .collect();
    folder_with(system, layout, given, &scripts)
}

/// `given` comes from `--plugin-root` or the layout's variable. Inside another plugin that variable
/// names the wrong folder, so a folder is accepted only if it contains the scripts.
pub(super) fn folder_with(
    system: &dyn System,
    layout: &Layout,
    given: Option<&Path>,
    scripts: &[impl AsRef<Path>],
) -> Option<PathBuf> {
    let has_scripts =
        |folder: &PathBuf| scripts.iter().all(|script| system.exists(&folder.join(script)));
    let installed = || {
        let home = std::env::home_dir()?;
        let matches = matching(system, &home, layout.plugin_folder.as_ref()?).paths;
        let mut folders = matches.into_iter().map(|folder| home.join(folder)).filter(has_scripts);
        folders.next().filter(|_| folders.next().is_none())
    };
    given.and_then(|folder| std::path::absolute(folder).ok()).filter(has_scripts).or_else(installed)
}
