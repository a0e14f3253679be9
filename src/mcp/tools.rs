//! What each tool takes and gives.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use crate::base::Error;
use crate::doctor::{Doctor, RunSearch};
use crate::model::{SCHEMA_VERSION, WorkerRow};

const COMMON_STORE: &str = "Its rows come from the common store, whoever wrote them: a row may be of another host or process than yours.";

pub(crate) struct Tools {
    pub doctor: Doctor,
    pub search: RunSearch,
    pub allows_fix: bool,
}

fn tool(
    name: &'static str,
    description: String,
    argument: Option<(&str, &str)>,
    only_reads: bool,
) -> Tool {
    let properties: JsonObject = argument
        .iter()
        .map(|(name, about)| ((*name).to_owned(), json!({"type": "string", "description": about})))
        .collect();
    let schema = json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties});
    let annotations =
        ToolAnnotations::new().read_only(only_reads).destructive(false).idempotent(true);
    Tool::new(name, description, rmcp::model::object(schema)).annotate(annotations)
}

impl Tools {
    pub(super) fn listed(&self) -> Vec<Tool> {
        let run = Some(("run", "A run's name or path, as list_runs gives it"));
        let mut tools = vec![
            tool(
                "list_runs",
                "Lists the runs, each with its status, step, progress, workers and worst finding."
                    .into(),
                None,
                true,
            ),
            tool(
                "diagnose_run",
                "Examines one run and changes nothing. Each finding has its cause and its repair."
                    .into(),
                run,
                true,
            ),
            tool(
                "list_processes",
                format!(
                    "Lists the registered workers, newest first, each alive or stopped. {COMMON_STORE}"
                ),
                None,
                true,
            ),
            tool(
                "process_status",
                format!(
                    "Gives the newest registered worker of one kind, or found: false. {COMMON_STORE}"
                ),
                Some(("process_kind", "The kind that it registered with")),
                true,
            ),
        ];
        let fix = "Makes the safe repairs of one run, with a journal, and examines it again. It leaves what a live worker may own.";
        tools.extend(self.allows_fix.then(|| tool("fix_run", fix.into(), run, false)));
        tools
    }

    pub(super) fn call(&self, name: &str, arguments: &JsonObject) -> Result<Value, Error> {
        let argument = |name: &str| {
            arguments
                .get(name)
                .and_then(Value::as_str)
                .ok_or_else(|| Error::Usage(format!("`{name}` must be a text")))
        };
        let (doctor, search) = (&self.doctor, &self.search);
        Ok(match name {
            "list_runs" => {
                let reports = doctor.diagnose_all(search.all()?)?;
                let runs = reports.runs.iter().map(|report| {
                    json!({
                        "run": report.run, "path": report.path, "layout": report.layout, "status": report.status, "exit_code": report.exit_code,
                        "run_state": report.run_state, "next": report.next, "step": report.step, "progress": report.progress, "workers": report.workers, "worst_finding": report.worst_finding(),
                    })
                });
                json!({"schema_version": SCHEMA_VERSION, "runs": runs.collect::<Vec<_>>()})
            }
            "diagnose_run" => json!(doctor.diagnose(&search.one(argument("run")?)?)?),
            "fix_run" if self.allows_fix => json!(doctor.fix(&search.one(argument("run")?)?)?),
            "list_processes" => {
                json!({"processes": doctor.registered_workers(search)?.iter().map(process).collect::<Vec<_>>()})
            }
            _ => {
                let kind = argument("process_kind")?;
                doctor
                    .registered_workers(search)?
                    .iter()
                    .find(|row| row.kind == kind)
                    .map_or_else(|| json!({"process_kind": kind, "found": false}), process)
            }
        })
    }
}

/// A worker as a CKS liveness row.
fn process(row: &WorkerRow) -> Value {
    json!({
        "instance_id": row.id, "process_kind": row.kind, "hostname": row.host, "pid": row.pid, "liveness_interval_s": row.interval_s,
        "started_at": row.started_at, "last_heartbeat_at": row.last_heartbeat, "current_task_id": row.task,
        "current_task_type": row.phase, "status": row.liveness,
    })
}
