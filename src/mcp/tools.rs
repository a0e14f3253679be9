//! The tools' implementations.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{arguments, page};
use crate::base::Error;
use crate::doctor::{Doctor, RetryChoice, RunSearch};
use crate::model::{Report, SCHEMA_VERSION, WorkerRow};

pub(crate) struct Tools {
    pub doctor: Doctor,
    pub search: RunSearch,
}

type Answer = Result<Value, Error>;

impl Tools {
    pub(super) fn list_runs(&self, arguments: arguments::List) -> Answer {
        let runs: Vec<Value> =
            self.doctor.diagnose_all(self.search.all()?)?.runs.iter().map(summary).collect();
        page::list(
            json!({"schema_version": SCHEMA_VERSION}),
            "runs",
            &runs,
            arguments.offset.unwrap_or(0),
        )
    }

    pub(super) fn diagnose_run(&self, arguments: arguments::Diagnose) -> Answer {
        page::report(
            self.doctor.diagnose_or_unknown(&self.search.one(&arguments.run)?)?,
            arguments.offset.unwrap_or(0),
        )
    }

    pub(super) fn list_processes(&self, arguments: arguments::List) -> Answer {
        let rows: Vec<Value> =
            self.doctor.registered_workers(&self.search)?.iter().map(process).collect();
        page::list(json!({}), "processes", &rows, arguments.offset.unwrap_or(0))
    }

    pub(super) fn process_status(&self, arguments: arguments::ProcessStatus) -> Answer {
        let kind = arguments.process_kind;
        let rows = self.doctor.registered_workers(&self.search)?;
        let row = rows.iter().find(|row| row.kind == kind);
        Ok(page::shortened(
            &row.map_or_else(|| json!({"process_kind": kind, "found": false}), process),
        ))
    }

    pub(super) fn fix_run(&self, arguments: arguments::Repair) -> Answer {
        let run = self.search.one(&arguments.run)?;
        let report = match arguments.dry_run {
            Some(true) => self.doctor.with_plan(self.doctor.diagnose(&run)?),
            _ => self.doctor.fix(&run)?,
        };
        page::report(report, 0)
    }

    pub(super) fn recover_run(&self, arguments: arguments::Repair) -> Answer {
        let run = self.search.one(&arguments.run)?;
        let report = match arguments.dry_run {
            Some(true) => self.doctor.plan_recovery(&run, 0)?,
            _ => self.doctor.recover(&run, 0)?,
        };
        page::report(report, 0)
    }

    pub(super) fn list_workers(&self, arguments: arguments::ListWorkers) -> Answer {
        let offset = arguments.offset.unwrap_or(0);
        let listing = match arguments.run {
            Some(run) => self.doctor.workers_of(&self.search.one(&run)?),
            None => self.doctor.all_workers(&self.search)?,
        };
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

    pub(super) fn run_log(&self, arguments: arguments::Log) -> Answer {
        let offset = arguments.offset.unwrap_or(0);
        let mut newest = VecDeque::new();
        let mut total = 0;
        let problems = self.doctor.log(
            &self.search.one(&arguments.run)?,
            arguments.since.and_then(|since| SystemTime::now().checked_sub(since.into())),
            |event| {
                newest.push_front(event);
                newest.truncate(offset.saturating_add(page::MAX_ENTRIES));
                total += 1;
                ControlFlow::Continue(())
            },
        );
        page::page(offset, total, |count| {
            let events: Vec<_> = newest.iter().skip(offset).take(count).collect();
            json!({"schema_version": SCHEMA_VERSION, "events": events, "unreadable": problems[..problems.len().min(10)]})
        })
    }

    pub(super) fn retry_items(&self, arguments: arguments::Retry) -> Answer {
        let arguments::Retry { run, ids, reason, dry_run } = arguments;
        let run = &self.search.one(&run)?;
        if ids.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::Usage(
                "`ids` is empty; leave it out to retry all failed items".to_owned(),
            ));
        }
        let ids: Vec<&str> = ids.iter().flatten().map(String::as_str).collect();
        let report = match dry_run {
            Some(true) => self.doctor.retry_with(
                run,
                &RetryChoice { ids: &ids, reason: reason.as_deref() },
                None,
            )?,
            _ => self.doctor.retry(run, &ids, reason.as_deref())?,
        };
        page::report(report, 0)
    }
}

fn summary(report: &Report) -> Value {
    json!({
        "run": report.run, "path": report.path, "layout": report.layout, "status": report.status,
        "exit_code": report.exit_code, "run_state": report.run_state, "next": report.next, "step": report.step,
        "progress": report.progress, "workers": report.workers, "keeper": report.keeper, "worst_finding": report.worst_finding(),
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
