//! Finds the scripts that lie outside a folder, and work on it at this moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::script::Script;
use super::survey::{Survey, is_plain};
use crate::model::{is_interpreter, program_name};
use crate::sys::Scan;

/// Each with whether its process stands in the folder. The others lie and run beside the folder.
pub(super) fn running_in(survey: &Survey<'_>) -> BTreeMap<PathBuf, bool> {
    let table = survey.system.processes(Scan::All);
    let paths = table.iter().filter_map(|process| {
        let cwd = process
            .cwd
            .as_ref()
            .filter(|cwd| cwd.starts_with(survey.root) || Some(&***cwd) == survey.root.parent())?;
        let (program, rest) = process.arguments.split_first()?;
        let script = rest
            .iter()
            .find(|word| !word.as_encoded_bytes().starts_with(b"-"))
            .filter(|_| is_interpreter(&program_name(program)))?;
        let path = survey.system.resolve(&cwd.join(script)).ok()?;
        let stands_inside = cwd.starts_with(survey.root);
        (!path.starts_with(survey.root)
            && is_plain(Path::file_name(&path)?.to_str()?)
            && (stands_inside || path.parent() == survey.root.parent()))
        .then_some((path, stands_inside))
    });
    let mut found = BTreeMap::new();
    for (path, stands_inside) in paths {
        *found.entry(path).or_default() |= stands_inside;
    }
    found
}

/// Whether a script that runs beside the folder works on it.
pub(super) fn names_the_folder(survey: &Survey<'_>, script: &Script) -> bool {
    let name = survey.root.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| script.mentions(name) && script.quotes(name)) && script.moves_files()
}
