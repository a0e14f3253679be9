//! The reports of gates that have passed.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::{ReadError, Unreadable, json};
use crate::model::{PassedGate, Run};
use crate::observe::walk::matches::matching;
use crate::sys::{FileKind, Symlink, System};

pub(crate) fn passed_gates(
    system: &dyn System,
    run: &Run,
    state: Option<&Value>,
) -> Vec<PassedGate> {
    let (Some(layout), Some(state)) = (&run.layout().gates, state) else {
        return Vec::new();
    };
    let gates = layout.reports.iter().filter_map(|(name, pattern)| {
        let gate = json::field(state, &layout.field)?.get(name)?;
        if !gate.get(&layout.verdict_field)?.as_str()?.trim().eq_ignore_ascii_case(&layout.pass) {
            return None;
        }
        let recorded = gate.get(&layout.report_field).and_then(Value::as_str).map(str::trim);
        let recorded = recorded.filter(|path| !path.is_empty());
        let has_report = match recorded {
            Some(path) => any_file(system, candidate_paths(run, state, path), None),
            None => {
                let found = matching(system, run.path(), pattern);
                any_file(
                    system,
                    found.paths.iter().map(|path| run.path().join(path)).collect(),
                    found.unsearched.into_iter().next(),
                )
            }
        };
        Some(PassedGate {
            name: name.clone(),
            recorded: recorded.map(str::to_owned),
            pattern: pattern.to_string(),
            has_report,
        })
    });
    gates.collect()
}

/// All the paths that a recorded report path may refer to.
fn candidate_paths(run: &Run, state: &Value, recorded: &str) -> Vec<PathBuf> {
    let mut paths = vec![run.path().join(recorded)];
    paths.extend(run.project().map(|project| project.join(recorded)));
    // A run that has moved still records its old folder.
    let recorded = recorded.replace('\\', "/");
    let under = run.layout().recognise.as_ref().and_then(|marks| marks.under.as_ref());
    let recorded_name =
        run.layout().state.as_ref().and_then(|layout| json::field(state, &layout.name));
    let old_name = recorded_name.and_then(Value::as_str).unwrap_or(run.name());
    for old_folder in Path::new(&recorded).ancestors() {
        let in_usual_place = old_folder
            .parent()
            .zip(under)
            .is_some_and(|(parent, under)| parent.ends_with(under.path()));
        if in_usual_place || old_folder.ends_with(old_name) {
            let rest = Path::new(&recorded).strip_prefix(old_folder);
            paths.extend(rest.map(|rest| run.path().join(rest)));
        }
    }
    paths
}

fn any_file(
    system: &dyn System,
    paths: Vec<PathBuf>,
    mut unsearched: Option<Unreadable>,
) -> Result<bool, Unreadable> {
    for path in paths {
        match system.stat(&path, Symlink::Follow) {
            Ok(stat) if stat.stamp.kind == FileKind::File => return Ok(true),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                unsearched = Some(ReadError::from(error).at(path))
            }
            _ => {}
        }
    }
    unsearched.map_or(Ok(false), Err)
}
