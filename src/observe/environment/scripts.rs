//! Finds the folder of the pipeline's scripts, so that a printed start command needs no variable.

use std::path::{Path, PathBuf};

use crate::base::json;
use crate::model::Run;
use crate::observe::walk::matches::matching;
use crate::sys::System;
use crate::sys::read::MIB;

/// The folder with the scripts of the layout's `start`.
pub(super) fn find(system: &dyn System, run: &Run, given: Option<&Path>) -> Option<PathBuf> {
    let layout = run.layout();
    let starts = layout.queues.iter().filter_map(|queue| queue.start.as_ref());
    let scripts = starts.flat_map(|start| start.split("{plugin}/").skip(1));
    let scripts: Vec<&str> = scripts
        .filter_map(|rest| {
            rest.split(|next: char| next.is_whitespace() || "\"';|&(){$*".contains(next)).next()
        })
        .collect();
    folder_with(system, run, given, &scripts)
}

/// `given` comes from `--plugin-root` or the layout's variable. Inside another plugin that variable
/// names the wrong folder, so a folder is accepted only if it contains the scripts.
pub(super) fn folder_with(
    system: &dyn System,
    run: &Run,
    given: Option<&Path>,
    scripts: &[impl AsRef<Path>],
) -> Option<PathBuf> {
    let has_scripts =
        |folder: &PathBuf| scripts.iter().all(|script| system.exists(&folder.join(script)));
    let installed = || {
        let home = std::env::home_dir()?;
        let matches = matching(system, &home, run.layout().plugin_folder.as_ref()?).paths;
        let mut folders = matches.into_iter().map(|folder| home.join(folder)).filter(has_scripts);
        folders.next().filter(|_| folders.next().is_none())
    };
    given
        .and_then(|folder| std::path::absolute(folder).ok())
        .filter(has_scripts)
        .or_else(|| active_versions(system, run)?.into_iter().find(has_scripts))
        .or_else(installed)
}

/// The folders that Claude Code lists for the layout's plugin: those of the run's own project first.
fn active_versions(system: &dyn System, run: &Run) -> Option<Vec<PathBuf>> {
    let name = run.layout().claude_plugin.as_ref()?;
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let config =
        variable("CLAUDE_CONFIG_DIR").or_else(|| Some(std::env::home_dir()?.join(".claude")));
    let mut folders = variable("CLAUDE_CODE_PLUGIN_CACHE_DIR")
        .into_iter()
        .chain(config.map(|config| config.join("plugins")));
    let list = folders.find_map(|folder| {
        system
            .bytes(&folder.join("installed_plugins.json"), MIB)
            .and_then(|bytes| json::parse(&bytes))
            .required()
            .ok()
    })?;
    let plugins =
        list["plugins"].as_object()?.iter().filter(|(key, _)| key.split('@').next() == Some(name));
    let mut installs: Vec<_> =
        plugins.filter_map(|(_, installs)| installs.as_array()).flatten().collect();
    installs.retain(|install| {
        install["projectPath"].as_str().is_none_or(|project| run.path().starts_with(project))
    });
    installs.sort_by_key(|install| install["scope"] == "user");
    Some(
        installs
            .iter()
            .filter_map(|install| install["installPath"].as_str())
            .map(PathBuf::from)
            .collect(),
    )
}
