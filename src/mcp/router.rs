//! The tools' names and descriptions, and the function behind each.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::tool::{ToolCallContext, parse_json_object};
use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations,
};
use rmcp::schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::page::MAX_TEXT_LENGTH;
use super::tools::Tools;
use crate::base::{Error, text};

const COMMON_STORE: &str = "Its rows come from the common store, whoever wrote them: a row may be of another host or process than yours.";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Reads,
    Repairs,
    /// Not idempotent: a second call may move more items.
    Retries,
}

/// The doctor blocks, so `call` gets a thread of its own.
fn route<P>(
    name: &'static str,
    effect: Effect,
    call: fn(&Tools, P) -> Result<Value, Error>,
    description: &str,
) -> ToolRoute<Arc<Tools>>
where
    P: DeserializeOwned + JsonSchema + Send + 'static,
{
    let annotations = ToolAnnotations::new()
        .read_only(effect == Effect::Reads)
        .destructive(effect != Effect::Reads)
        .idempotent(effect != Effect::Retries);
    let tool = Tool::new(name, description.to_owned(), JsonObject::new())
        .with_input_schema::<P>()
        .annotate(annotations);
    ToolRoute::new_dyn(tool, move |context: ToolCallContext<'_, Arc<Tools>>| {
        Box::pin(async move {
            let arguments = parse_json_object(context.arguments.unwrap_or_default());
            let tools = context.service.clone();
            let called = tokio::task::spawn_blocking(move || {
                call(&tools, arguments.map_err(|error| Error::Usage(error.message.into()))?)
            });
            Ok(CallToolResponse::Complete(
                match called
                    .await
                    .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
                {
                    Ok(value) => CallToolResult::structured(value),
                    Err(error) => CallToolResult::error(vec![ContentBlock::text(text::shortened(
                        &error.to_string(),
                        2 * MAX_TEXT_LENGTH,
                    ))]),
                },
            ))
        })
    })
}

pub(super) fn router(allows_fix: bool) -> ToolRouter<Arc<Tools>> {
    use Effect::{Reads, Repairs, Retries};
    let reading = [
        route(
            "list_runs",
            Reads,
            Tools::list_runs,
            "Lists the runs, each with its status, step, progress, workers and worst finding.",
        ),
        route(
            "diagnose_run",
            Reads,
            Tools::diagnose_run,
            "Examines one run and changes nothing. Each finding has its cause and its repair. The first page has a few findings of each kind.",
        ),
        route(
            "list_processes",
            Reads,
            Tools::list_processes,
            &format!(
                "Lists the registered workers, newest first, each alive or stopped. {COMMON_STORE}"
            ),
        ),
        route(
            "process_status",
            Reads,
            Tools::process_status,
            &format!(
                "Gives the newest registered worker of one kind, or found: false. {COMMON_STORE}"
            ),
        ),
        route(
            "list_workers",
            Reads,
            Tools::list_workers,
            "Lists who is working, slow, stuck or has ended, with the evidence: the pipeline's own workers and the registered ones.",
        ),
        route(
            "run_log",
            Reads,
            Tools::run_log,
            "Tells what has happened to a run and who did it, newest first.",
        ),
    ];
    let repairing = [
        route(
            "fix_run",
            Repairs,
            Tools::fix_run,
            "Makes the safe repairs of one run, with a journal, and examines it again. It leaves what a live worker may own.",
        ),
        route(
            "recover_run",
            Repairs,
            Tools::recover_run,
            "After a crash: repairs as fix_run does, but skips the minimum age of what dead workers left. It requeues items, so ask the user first. It starts no worker.",
        ),
        route(
            "retry_items",
            Retries,
            Tools::retry_items,
            "Moves failed items back to pending: all, or those chosen. Each costs its work again, so ask the user first. It starts no worker.",
        ),
    ];
    reading
        .into_iter()
        .chain(repairing.into_iter().filter(|_| allows_fix))
        .fold(ToolRouter::new(), ToolRouter::with_route)
}
