//! Gauges in the Prometheus text format.

use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::base::json::word;
use crate::base::text::escaped;
use crate::base::time;
use crate::model::probe::ProbeResults;
use crate::model::{BROKEN_SUM_EXIT, CheckStatus, Report, RunState, WorkerRow, WorkerState, codes};

const RUN_STATES: [RunState; 6] = [
    RunState::Failed,
    RunState::Running,
    RunState::Waiting,
    RunState::Finished,
    RunState::Stalled,
    RunState::Unknown,
];

type Labels = Vec<(&'static str, String)>;

/// Where two samples have the same labels, the larger stands.
fn gauges(
    registry: &mut Registry,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (Labels, f64)>,
) {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    let mut is_used = false;
    for (mut labels, value) in samples {
        labels.iter_mut().for_each(|(_, text)| *text = escaped(text).into_owned());
        let gauge = family.get_or_create(&labels);
        gauge.set(value.max(gauge.get()));
        is_used = true;
    }
    if is_used {
        registry.register(format!("health_{name}"), help, family);
    }
}

fn labels(report: &Report, more: Option<(&'static str, &str)>) -> Labels {
    let pairs = [("run", report.run.as_str()), ("path", &report.path)].into_iter().chain(more);
    pairs.map(|(name, value)| (name, value.to_owned())).collect()
}

/// Whose values an output holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All that one server has. Prometheus tells servers apart by itself.
    #[cfg_attr(not(feature = "network"), allow(dead_code, reason = "only `serve` has it"))]
    Server,
    /// It may be one of several files in a collector's folder, so each series says what it is about.
    File,
}

pub(crate) fn metrics<'a>(
    reports: &[Report],
    workers: impl IntoIterator<Item = &'a WorkerRow>,
    probes: &ProbeResults,
    reach: Reach,
) -> String {
    let registry = &mut Registry::default();
    let in_file = |label: &'static str, value: &str| {
        (reach == Reach::File).then(|| (label, value.to_owned()))
    };
    let of_runs = |value: fn(&Report) -> Option<f64>| {
        reports.iter().filter_map(move |report| Some((labels(report, None), value(report)?)))
    };
    gauges(
        registry,
        "run_exit_code",
        "The exit code of health for the run",
        of_runs(|run| Some(run.exit_code.into())),
    );
    gauges(
        registry,
        "run_sum_broken",
        "1 if the run's counters do not add up",
        of_runs(|run| Some((run.exit_code == BROKEN_SUM_EXIT).into())),
    );
    let is_stalled = |run: &Report| Some((run.run_state? == RunState::Stalled).into());
    gauges(
        registry,
        "run_stalled",
        "1 if items are left and no worker is alive",
        of_runs(is_stalled),
    );
    let states =
        reports.iter().filter_map(|run| Some((run, run.run_state?))).flat_map(|(run, now)| {
            RUN_STATES
                .map(|state| (labels(run, Some(("state", &word(state)))), (state == now).into()))
        });
    gauges(registry, "run_state", "1 for the state that the run is in", states);
    let has_streak = |run: &Report| {
        let check = run
            .check(codes::FAILURE_STREAK.check)
            .filter(|check| check.status != CheckStatus::Skipped)?;
        Some(check.findings.iter().any(|finding| finding.code == codes::FAILURE_STREAK.name).into())
    };
    gauges(registry, "run_failure_streak", "1 if items keep failing", of_runs(has_streak));
    gauges(
        registry,
        "run_time_left_seconds",
        "By the rate of the last hour",
        of_runs(|run| Some(run.time_left?.as_secs_f64())),
    );
    gauges(
        registry,
        "run_workers",
        "The workers that are running",
        of_runs(|run| Some(run.workers? as f64)),
    );
    let items = reports.iter().filter_map(|run| Some((run, run.progress.as_ref()?))).flat_map(
        |(run, progress)| {
            let stages = [
                ("pending", progress.pending),
                ("in_progress", progress.in_progress),
                ("done", progress.done),
                ("failed", progress.failed),
            ];
            stages.map(|(stage, count)| (labels(run, Some(("stage", stage))), count as f64))
        },
    );
    gauges(registry, "run_items", "The items in each stage", items);
    let checks = reports
        .iter()
        .flat_map(|run| run.checks.iter().map(move |check| (run, check)))
        .filter_map(|(run, check)| {
            let value = match check.status {
                CheckStatus::Pass => 0.0,
                CheckStatus::Warn => 1.0,
                CheckStatus::Critical => 2.0,
                CheckStatus::Unknown => 5.0,
                CheckStatus::Skipped => return None,
            };
            Some((labels(run, Some(("check", &check.id))), value))
        });
    gauges(registry, "check_status", "0 pass, 1 warn, 2 critical, 5 unknown", checks);
    let workers: Vec<&WorkerRow> = workers.into_iter().collect();
    let run_of = |row: &WorkerRow| {
        let path = in_file("path", row.run_path.as_deref().unwrap_or_default());
        [("run", row.run.clone().unwrap_or_default())].into_iter().chain(path)
    };
    let of_worker =
        |row: &WorkerRow| [("worker", row.id.clone())].into_iter().chain(run_of(row)).collect();
    let running = workers.iter().filter(|row| row.state != WorkerState::Terminated);
    gauges(
        registry,
        "worker_stuck",
        "1 if the worker is stuck",
        running.map(|row| (of_worker(row), row.is_stuck.into())),
    );
    let crashed = workers.iter().map(|row| (of_worker(row), row.has_ended_badly().into()));
    gauges(registry, "worker_crashed", "1 if the worker has crashed or was given up", crashed);
    let mut totals = std::collections::BTreeMap::<Labels, f64>::new();
    for row in &workers {
        *totals
            .entry(run_of(row).chain([("state", super::workers::state_word(row))]).collect())
            .or_default() += 1.0;
    }
    gauges(registry, "workers", "The workers in each state", totals);
    let targets: Vec<(Labels, _)> = probes
        .results
        .iter()
        .flat_map(|result| result.flattened())
        .map(|(name, result)| {
            let endpoint = in_file("endpoint", &result.target.endpoint);
            (
                [("target", name), ("type", word(result.target.kind))]
                    .into_iter()
                    .chain(endpoint)
                    .collect(),
                result,
            )
        })
        .collect();
    let help = "0 healthy, 1 degraded, 2 unhealthy, 3 unreachable, 4 misconfigured, 5 unknown";
    gauges(
        registry,
        "target_status",
        help,
        targets.iter().map(|(labels, result)| (labels.clone(), (result.status as u8).into())),
    );
    let latencies = targets
        .iter()
        .filter_map(|(labels, result)| Some((labels.clone(), result.latency_ms? / 1000.0)));
    gauges(registry, "target_latency_seconds", "The time to the target's first answer", latencies);
    let now = time::epoch_seconds(SystemTime::now()) as i64;
    let help = "When these values were taken";
    let subjects: Vec<Labels> = reports
        .iter()
        .map(|report| labels(report, None))
        .chain(targets.into_iter().map(|(labels, _)| labels))
        .collect();
    if reach == Reach::Server || subjects.is_empty() {
        let taken = Gauge::<i64>::default();
        taken.set(now);
        registry.register("health_snapshot_timestamp_seconds", help, taken);
    } else {
        gauges(
            registry,
            "snapshot_timestamp_seconds",
            help,
            subjects.into_iter().map(|labels| (labels, now as f64)),
        );
    }
    let mut out = String::new();
    prometheus_client::encoding::text::encode(&mut out, registry)
        .expect("writing to a string cannot fail");
    out
}
