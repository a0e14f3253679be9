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
use crate::model::{
    BROKEN_SUM_EXIT, CheckStatus, KeeperState, Report, RunState, WorkerRow, WorkerState, codes,
};

const RUN_STATES: [RunState; 6] = [
    RunState::Failed,
    RunState::Running,
    RunState::Waiting,
    RunState::Finished,
    RunState::Stalled,
    RunState::Unknown,
];

const KEEPER_STATES: [KeeperState; 6] = [
    KeeperState::Running,
    KeeperState::Paused,
    KeeperState::GaveUp,
    KeeperState::Finished,
    KeeperState::Stopped,
    KeeperState::Gone,
];

type Labels = Vec<(&'static str, String)>;

/// Registers a family of gauges. If two samples have the same labels, the larger value is kept.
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

fn labels(report: &Report, extra: Option<(&'static str, &str)>) -> Labels {
    let pairs = [("run", report.run.as_str()), ("path", &report.path)].into_iter().chain(extra);
    pairs.map(|(name, value)| (name, value.to_owned())).collect()
}

/// Where the metrics go, which decides their labels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination {
    /// Scraped from `serve`. Prometheus adds its own label for each server.
    #[cfg_attr(not(feature = "network"), allow(dead_code, reason = "only `serve` has it"))]
    Server,
    /// One of possibly several files in a textfile collector's folder, so each series needs labels
    /// that make it unique.
    File,
}

pub(crate) fn metrics<'a>(
    reports: &[Report],
    workers: impl IntoIterator<Item = &'a WorkerRow>,
    probes: &ProbeResults,
    destination: Destination,
) -> String {
    let registry = &mut Registry::default();
    let file_only_label = |label: &'static str, value: &str| {
        (destination == Destination::File).then(|| (label, value.to_owned()))
    };
    let run_samples = |value: fn(&Report) -> Option<f64>| {
        reports.iter().filter_map(move |report| Some((labels(report, None), value(report)?)))
    };
    gauges(
        registry,
        "run_exit_code",
        "The exit code of health for the run",
        run_samples(|run| Some(run.exit_code.into())),
    );
    gauges(
        registry,
        "run_sum_broken",
        "1 if the run's counters do not add up",
        run_samples(|run| Some((run.exit_code == BROKEN_SUM_EXIT).into())),
    );
    let is_stalled = |run: &Report| Some((run.run_state? == RunState::Stalled).into());
    gauges(
        registry,
        "run_stalled",
        "1 if items are left and no worker is alive",
        run_samples(is_stalled),
    );
    let states =
        reports.iter().filter_map(|run| Some((run, run.run_state?))).flat_map(|(run, current)| {
            RUN_STATES.map(|state| {
                (labels(run, Some(("state", &word(state)))), (state == current).into())
            })
        });
    gauges(registry, "run_state", "1 for the state that the run is in", states);
    let keepers = || reports.iter().filter_map(|run| Some((run, run.keeper.as_ref()?)));
    let states = keepers().flat_map(|(run, keeper)| {
        KEEPER_STATES.map(|state| {
            (labels(run, Some(("state", &word(state)))), (state == keeper.state).into())
        })
    });
    gauges(registry, "keeper_state", "1 for the state that the run's keeper is in", states);
    let causes = keepers().filter_map(|(run, keeper)| {
        Some((labels(run, Some(("cause", &word(keeper.cause?)))), 1.0))
    });
    gauges(registry, "keeper_cause", "1 for why the keeper has paused or given up", causes);
    let needs_operator = keepers().map(|(run, _)| {
        let is_needed =
            run.has_any(&codes::KEEPER_LOST) || run.has_any(&[codes::KEEPER_NEEDS_HELP]);
        (labels(run, None), is_needed.into())
    });
    gauges(
        registry,
        "keeper_needs_operator",
        "1 if the keeper waits for a person, or has left work undone",
        needs_operator,
    );
    let has_streak = |run: &Report| {
        let check = run
            .check(codes::FAILURE_STREAK.check)
            .filter(|check| check.status != CheckStatus::Skipped)?;
        Some(check.findings.iter().any(|finding| finding.code == codes::FAILURE_STREAK.name).into())
    };
    gauges(registry, "run_failure_streak", "1 if items keep failing", run_samples(has_streak));
    gauges(
        registry,
        "run_time_left_seconds",
        "The estimated time left, at the rate of the last hour",
        run_samples(|run| Some(run.time_left?.as_secs_f64())),
    );
    gauges(
        registry,
        "run_workers",
        "The workers that are running",
        run_samples(|run| Some(run.workers? as f64)),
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
    let run_labels = |row: &WorkerRow| {
        let path = file_only_label("path", row.run_path.as_deref().unwrap_or_default());
        [("run", row.run.clone().unwrap_or_default())].into_iter().chain(path)
    };
    let worker_labels =
        |row: &WorkerRow| [("worker", row.id.clone())].into_iter().chain(run_labels(row)).collect();
    let running = workers.iter().filter(|row| row.state != WorkerState::Terminated);
    gauges(
        registry,
        "worker_stuck",
        "1 if the worker is stuck",
        running.map(|row| (worker_labels(row), row.is_stuck.into())),
    );
    let crashed = workers.iter().map(|row| (worker_labels(row), row.has_ended_badly().into()));
    gauges(registry, "worker_crashed", "1 if the worker has crashed or was given up", crashed);
    let mut totals = std::collections::BTreeMap::<Labels, f64>::new();
    for row in &workers {
        *totals
            .entry(run_labels(row).chain([("state", super::workers::state_word(row))]).collect())
            .or_default() += 1.0;
    }
    gauges(registry, "workers", "The workers in each state", totals);
    let targets: Vec<(Labels, _)> = probes
        .results
        .iter()
        .flat_map(|result| result.flattened())
        .map(|(name, result)| {
            let endpoint = file_only_label("endpoint", &result.target.endpoint);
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
    if destination == Destination::Server || subjects.is_empty() {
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
