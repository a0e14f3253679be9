//! The processes that have called the doctor, and so are no workers of the run.

use std::collections::HashSet;

use crate::base::text;
use crate::sys::{Process, ProcessTable, Scan, System};

/// A detached keeper has lost its parents, so they are passed to it in this variable.
const VARIABLE: &str = "HEALTH_CALLERS";

fn identity(process: &Process) -> String {
    format!("{}:{}", process.pid, process.birth)
}

pub(super) fn callers<'a>(system: &dyn System, table: &'a ProcessTable) -> Vec<&'a Process> {
    let passed = std::env::var(VARIABLE).unwrap_or_default();
    let passed: HashSet<&str> = passed.split_terminator(',').collect();
    let earlier =
        table.iter().filter(|process| !passed.is_empty() && passed.contains(&*identity(process)));
    let doctor = table.get(system.host().doctor_pid).into_iter();
    doctor.flat_map(|doctor| table.ancestors(doctor).chain([doctor])).chain(earlier).collect()
}

/// The name and value of the variable for a detached keeper.
pub(crate) fn callers_variable(system: &dyn System) -> (&'static str, String) {
    let table = system.processes(Scan::All);
    (VARIABLE, text::joined(callers(system, &table).into_iter().map(identity), ","))
}
