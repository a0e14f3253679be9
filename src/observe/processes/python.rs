//! The ways in which Python runs a worker's script without naming its file.

use std::ffi::OsString;
use std::path::Path;

use super::locator::Locator;
use crate::layout::Worker;
use crate::model::program_name;
use crate::sys::read::MIB;
use crate::sys::{Process, ProcessTable};

fn is_python(process: &Process) -> bool {
    let program = process.arguments.first().map(|first| program_name(first).to_lowercase());
    program.is_some_and(|program| program.starts_with("python"))
}

/// The arguments after the module, if the process runs the script as in `python -m ingest.worker`.
pub(super) fn module_arguments<'a>(
    worker: &Worker,
    process: &'a Process,
) -> Option<&'a [OsString]> {
    let script = worker.script.as_deref()?.strip_suffix(".py")?;
    let at =
        process.arguments.iter().position(|word| word == "-m").filter(|_| is_python(process))?;
    let module = process.arguments.get(at + 1)?.to_str()?.replace('.', "/");
    let script = Path::new(script.trim_end_matches("/__main__"));
    let is_it = match worker.is_script_of_the_run() {
        true => script.ends_with(&module),
        false => Path::new(&module).ends_with(script),
    };
    is_it.then(|| &process.arguments[at + 2..])
}

fn is_in_a_pool(process: &Process) -> bool {
    let starts = ["from multiprocessing.spawn ", "from multiprocessing.forkserver "];
    let code = process.arguments.iter().filter_map(|word| word.to_str());
    is_python(process)
        && code.into_iter().any(|code| starts.iter().any(|start| code.contains(start)))
}

/// Whether the process has outlived the parent of its pool, which may have been this worker. Nothing else shows whose it is.
pub(super) fn may_be_left_by(
    locator: &Locator<'_>,
    table: &ProcessTable,
    worker: &Worker,
    process: &Process,
) -> bool {
    let has_its_parent = || {
        let mut above = table.ancestors(process).skip_while(|parent| is_in_a_pool(parent));
        above.next().is_some_and(|parent| parent.pid != 1 && is_python(parent))
    };
    let starts_a_pool = |script: &String| {
        let code = locator.system.bytes(&locator.run.path().join(script), MIB);
        let code = code.present().map(|bytes| String::from_utf8_lossy(bytes)).unwrap_or_default();
        code.contains("multiprocessing") || code.contains("ProcessPoolExecutor")
    };
    is_in_a_pool(process)
        && !has_its_parent()
        && worker
            .script
            .as_ref()
            .filter(|_| worker.is_script_of_the_run())
            .is_some_and(starts_a_pool)
        && locator.can_reach_run(process)
}
