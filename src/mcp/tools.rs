//! What each tool gives.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::SystemTime;

use rmcp::model::{JsonObject, Tool};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::page;
use crate::base::time::Period;
use crate::base::{Error, spelling};
use crate::doctor::{Doctor, RetryChoice, RunSearch};
use crate::model::{Report, Run, SCHEMA_VERSION, WorkerRow};

pub(crate) struct Tools {
    pub doctor: Doctor,
    pub search: RunSearch,
    pub allows_fix: bool,
}

struct Arguments<'a>(&'a JsonObject);

impl Arguments<'_> {
    fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let value = self.0.get(name).cloned().unwrap_or_default();
        serde_json::from_value(value).map_err(|cause| Error::Usage(format!("`{name}`: {cause}")))
    }

    fn text(&self, name: &str) -> Result<String, Error> {
        self.optional(name)
            .ok()
            .flatten()
            .ok_or_else(|| Error::Usage(format!("`{name}` must be a text")))
    }

    /// A mistyped `ids` or `dry_run` would have a repair do more than was meant.
    fn refuse_unknown(&self, tool: &Tool) -> Result<(), Error> {
        let known = tool.input_schema["properties"].as_object().into_iter().flatten();
        let valid: Vec<&str> = known.map(|(name, _)| name.as_str()).collect();
        self.0.keys().find(|name| !valid.contains(&name.as_str())).map_or(Ok(()), |name| {
            Err(Error::Usage(format!(
                "there is no argument `{name}`{}",
                spelling::suggestion(name, valid.iter().copied())
            )))
        })
    }
}

impl Tools {
    pub(super) fn listed(&self) -> Vec<Tool> {
        super::listing::tools(self.allows_fix)
    }

    pub(super) fn call(&self, name: &str, arguments: &JsonObject) -> Result<Value, Error> {
        let (doctor, search, arguments) = (&self.doctor, &self.search, Arguments(arguments));
        let mut listed = self.listed().into_iter().filter(|tool| tool.name == name);
        listed.try_for_each(|tool| arguments.refuse_unknown(&tool))?;
        let (run, offset) =
            (|| search.one(&arguments.text("run")?), arguments.optional("offset")?.unwrap_or(0));
        let is_dry = || Ok::<_, Error>(arguments.optional("dry_run")? == Some(true));
        match name {
            "list_runs" => {
                let runs: Vec<Value> =
                    doctor.diagnose_all(search.all()?)?.runs.iter().map(summary).collect();
                page::list(json!({"schema_version": SCHEMA_VERSION}), "runs", &runs, offset)
            }
            "diagnose_run" => page::report(doctor.diagnose_or_unknown(&run()?)?, offset),
            "list_processes" => page::list(
                json!({}),
                "processes",
                &doctor.registered_workers(search)?.iter().map(process).collect::<Vec<_>>(),
                offset,
            ),
            "process_status" => {
                let (kind, rows) =
                    (arguments.text("process_kind")?, doctor.registered_workers(search)?);
                let row = rows.iter().find(|row| row.kind == kind);
                Ok(page::shortened(
                    &row.map_or_else(|| json!({"process_kind": kind, "found": false}), process),
                ))
            }
            "list_workers" => self
                .workers(arguments.optional::<String>("run")?.map(|_| run()).transpose()?, offset),
            "run_log" => self.log(&run()?, arguments.optional("since")?, offset),
            "fix_run" if self.allows_fix && !is_dry()? => page::report(doctor.fix(&run()?)?, 0),
            "fix_run" if self.allows_fix => {
                page::report(doctor.with_plan(doctor.diagnose(&run()?)?), 0)
            }
            "recover_run" if self.allows_fix => page::report(
                if is_dry()? {
                    doctor.plan_recovery(&run()?, 0)
                } else {
                    doctor.recover(&run()?, 0)
                }?,
                0,
            ),
            "retry_items" if self.allows_fix => {
                page::report(self.retry(&run()?, &arguments, is_dry()?)?, 0)
            }
            _ => Err(Error::Usage(format!("there is no tool `{name}`"))),
        }
    }

    fn workers(&self, run: Option<Run>, offset: usize) -> Result<Value, Error> {
        let listing = run.map_or_else(
            || self.doctor.all_workers(&self.search),
            |run| Ok(self.doctor.workers_of(&run)),
        )?;
        let with_end = |row: &WorkerRow| {
            let mut value = json!(row);
            value["end"] = json!(row.end());
            value
        };
        let unreadable = &listing.unreadable[..listing.unreadable.len().min(10)];
        let rest = json!({"schema_version": SCHEMA_VERSION, "unreadable": unreadable});
        page::list(
            rest,
            "workers",
            &listing.workers.iter().map(with_end).collect::<Vec<_>>(),
            offset,
        )
    }

    fn log(&self, run: &Run, since: Option<Period>, offset: usize) -> Result<Value, Error> {
        let (mut newest, mut total) = (VecDeque::new(), 0);
        let problems = self.doctor.log(
            run,
            since.and_then(|since| SystemTime::now().checked_sub(since.into())),
            |event| {
                newest.push_front(event);
                newest.truncate(offset.saturating_add(page::MOST_ENTRIES));
                total += 1;
                ControlFlow::Continue(())
            },
        );
        page::page(offset, total, |count| {
            let events: Vec<_> = newest.iter().skip(offset).take(count).collect();
            json!({"schema_version": SCHEMA_VERSION, "events": events, "unreadable": problems[..problems.len().min(10)]})
        })
    }

    fn retry(&self, run: &Run, arguments: &Arguments<'_>, is_dry: bool) -> Result<Report, Error> {
        let (ids, reason) =
            (arguments.optional::<Vec<String>>("ids")?, arguments.optional::<String>("reason")?);
        if ids.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::Usage(
                "`ids` is empty; leave it out to retry all failed items".to_owned(),
            ));
        }
        let ids: Vec<&str> = ids.iter().flatten().map(String::as_str).collect();
        match is_dry {
            true => self.doctor.retry_with(
                run,
                &RetryChoice { ids: &ids, reason: reason.as_deref() },
                None,
            ),
            false => self.doctor.retry(run, &ids, reason.as_deref()),
        }
    }
}

fn summary(report: &Report) -> Value {
    json!({
        "run": report.run, "path": report.path, "layout": report.layout, "status": report.status,
        "exit_code": report.exit_code, "run_state": report.run_state, "next": report.next, "step": report.step,
        "progress": report.progress, "workers": report.workers, "worst_finding": report.worst_finding(),
    })
}

/// A worker as a CKS liveness row.
fn process(row: &WorkerRow) -> Value {
    json!({
        "instance_id": row.id, "process_kind": row.kind, "hostname": row.host, "pid": row.pid, "liveness_interval_s": row.interval_s,
        "started_at": row.started_at, "last_heartbeat_at": row.last_heartbeat, "current_task_id": row.task,
        "current_task_type": row.phase, "status": row.liveness,
    })
}
