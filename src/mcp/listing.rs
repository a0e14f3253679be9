//! What each tool takes, and what an agent is told of it.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

const COMMON_STORE: &str = "Its rows come from the common store, whoever wrote them: a row may be of another host or process than yours.";

struct Argument {
    name: &'static str,
    schema: Value,
    is_required: bool,
}

fn optional(name: &'static str, kind: &str, about: &str) -> Argument {
    Argument { name, schema: json!({"type": kind, "description": about}), is_required: false }
}

fn required(name: &'static str, about: &str) -> Argument {
    Argument { is_required: true, ..optional(name, "string", about) }
}

fn tool(name: &'static str, description: &str, arguments: Vec<Argument>) -> Tool {
    let required: Vec<&str> = arguments
        .iter()
        .filter(|argument| argument.is_required)
        .map(|argument| argument.name)
        .collect();
    let properties: JsonObject =
        arguments.into_iter().map(|argument| (argument.name.to_owned(), argument.schema)).collect();
    Tool::new(
        name,
        description.to_owned(),
        rmcp::model::object(
            json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false}),
        ),
    )
}

pub(super) fn tools(allows_fix: bool) -> Vec<Tool> {
    let run = || required("run", "A run's name or path, as list_runs gives it");
    let offset = || {
        optional("offset", "integer", "For the next page: the page.next_offset of the last answer")
    };
    let dry_run = || optional("dry_run", "boolean", "Only give the plan");
    let mut ids = optional("ids", "array", "Only these items, by id or file name");
    ids.schema["items"] = json!({"type": "string"});
    let reading = [
        tool(
            "list_runs",
            "Lists the runs, each with its status, step, progress, workers and worst finding.",
            vec![offset()],
        ),
        tool(
            "diagnose_run",
            "Examines one run and changes nothing. Each finding has its cause and its repair. The first page has a few findings of each kind.",
            vec![run(), offset()],
        ),
        tool(
            "list_processes",
            &format!(
                "Lists the registered workers, newest first, each alive or stopped. {COMMON_STORE}"
            ),
            vec![offset()],
        ),
        tool(
            "process_status",
            &format!(
                "Gives the newest registered worker of one kind, or found: false. {COMMON_STORE}"
            ),
            vec![required("process_kind", "The kind that it registered with")],
        ),
        tool(
            "list_workers",
            "Lists who is working, slow, stuck or has ended, with the evidence: the pipeline's own workers and the registered ones.",
            vec![optional("run", "string", "Only those of this run"), offset()],
        ),
        tool(
            "run_log",
            "Tells what has happened to a run and who did it, newest first.",
            vec![run(), optional("since", "string", "Only this far back, such as 12h"), offset()],
        ),
    ];
    let repairing = [
        tool(
            "fix_run",
            "Makes the safe repairs of one run, with a journal, and examines it again. It leaves what a live worker may own.",
            vec![run(), dry_run()],
        ),
        tool(
            "recover_run",
            "After a crash: repairs as fix_run does, with no waiting for the age of what dead workers left. It requeues items, so ask the user first. It starts no worker.",
            vec![run(), dry_run()],
        ),
        tool(
            "retry_items",
            "Moves failed items back to pending: all, or those chosen. Each costs its work again, so ask the user first. It starts no worker.",
            vec![
                run(),
                ids,
                optional("reason", "string", "Only those that failed with this reason"),
                dry_run(),
            ],
        ),
    ];
    let annotated = |tool: Tool, only_reads: bool| {
        let is_idempotent = tool.name != "retry_items";
        tool.annotate(
            ToolAnnotations::new()
                .read_only(only_reads)
                .destructive(!only_reads)
                .idempotent(is_idempotent),
        )
    };
    let repairing = repairing.into_iter().filter(|_| allows_fix).map(|tool| annotated(tool, false));
    reading.into_iter().map(|tool| annotated(tool, true)).chain(repairing).collect()
}
