//! Deadlines, retries, concurrency and latency. An adapter knows none of these.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::adapters::{self, Adapter, Setting};
use super::net::{self, Fault, Net};
use crate::base::Error;
use crate::model::probe::target::Target;
use crate::model::probe::{
    Dimension, DimensionResult, Graph, Health, Node, OwnChecks, ProbeResults,
};
use crate::sys::progress;

const WHOLE_RUN: Duration = Duration::from_secs(60);
const USUAL_TIMEOUT_MS: u64 = 5000;
const USUAL_RETRY_DELAY_MS: u64 = 100;

/// Probes each target once, however many others depend on it.
pub(crate) fn probe(graph: &Graph, shows_stderr: bool) -> Result<ProbeResults, Error> {
    // Use a new thread, since tokio cannot start a runtime inside the caller's runtime.
    let probed = std::thread::scope(|scope| {
        scope.spawn(|| probe_on_this_thread(graph, shows_stderr)).join()
    });
    probed.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn probe_on_this_thread(graph: &Graph, shows_stderr: bool) -> Result<ProbeResults, Error> {
    let work = async {
        let mut net = Net::new(graph.folder.clone());
        net.shows_stderr = shows_stderr;
        let net = &net;
        let deadline = Instant::now() + WHOLE_RUN;
        let probes = graph.nodes.iter().enumerate().map(|(index, node)| async move {
            (index, probe_one(graph, node, net, deadline).await)
        });
        let mut results: Vec<(usize, OwnChecks)> =
            stream::iter(probes).buffer_unordered(graph.concurrency).collect().await;
        results.sort_by_key(|(index, _)| *index);
        // Mask only now that all secrets are known, so that none leaks through another target's
        // message.
        let masked = results.into_iter().map(|(_, mut checked)| {
            checked
                .checks
                .values_mut()
                .for_each(|check| check.message = net.masked(&check.message));
            checked
        });
        ProbeResults::of(graph, &masked.collect::<Vec<_>>())
    };
    progress::during("probing", || net::block_on(work))
}

fn limit(target: &Target, dimension: Dimension) -> Duration {
    Duration::from_millis(
        target
            .check_timeouts_ms
            .get(&dimension)
            .copied()
            .or(target.timeout_ms)
            .unwrap_or(USUAL_TIMEOUT_MS),
    )
}

async fn probe_one(graph: &Graph, node: &Node, net: &Net, deadline: Instant) -> OwnChecks {
    let target = &node.target;
    net.keep_secrets_of(&target.endpoint);
    let name = if target.name.contains("://") {
        net::masked_url(&target.name)
    } else {
        target.name.clone()
    };
    let mut checked =
        OwnChecks { name, endpoint: net::masked_url(&target.endpoint), ..OwnChecks::default() };
    let dependencies =
        node.edges.iter().map(|edge| graph.nodes[edge.to].target.name.as_str()).collect();
    let setting = Setting {
        target,
        net,
        dependencies,
        first_answer_timeout: limit(target, Dimension::Reachability),
    };
    match adapters::for_target(setting) {
        Err(fault) => record_result(&mut checked, target, Dimension::Configuration, Err(fault)),
        Ok(mut adapter) => {
            record_result(&mut checked, target, Dimension::Configuration, Ok(()));
            let deadline = target.budget_ms.map_or(deadline, |budget| {
                deadline.min(Instant::now() + Duration::from_millis(budget))
            });
            run_checks(&mut checked, target, &mut *adapter, deadline).await;
            adapter.close().await;
        }
    }
    checked
}

/// Records a result. A check that ran only as a prerequisite is recorded only if it failed.
fn record_result(
    checked: &mut OwnChecks,
    target: &Target,
    dimension: Dimension,
    result: Result<(), Fault>,
) {
    if result.is_err() || target.wants(dimension) {
        checked
            .checks
            .insert(dimension, result.err().unwrap_or(DimensionResult::plain(Health::Healthy)));
    }
}

async fn run_checks(
    checked: &mut OwnChecks,
    target: &Target,
    adapter: &mut dyn Adapter,
    deadline: Instant,
) {
    use crate::model::probe::Dimension::{
        Authentication, Capability, Functional, Latency, Protocol, Reachability,
    };
    const ORDER: [Dimension; 5] = [Reachability, Authentication, Protocol, Capability, Functional];
    let last_wanted = ORDER.into_iter().rfind(|dimension| target.wants(*dimension));
    let Some(last) = last_wanted.or(target.wants(Latency).then_some(Reachability)) else {
        return;
    };
    for dimension in ORDER.into_iter().filter(|dimension| *dimension <= last) {
        if dimension > Authentication && !target.wants(dimension) {
            continue;
        }
        let (mut result, took) = with_retries(target, adapter, dimension, deadline).await;
        if let Err(fault) = &mut result {
            adapter.explain(fault).await;
        }
        let has_failed = result.as_ref().is_err_and(|fault| fault.status > Health::Degraded);
        record_result(checked, target, dimension, result);
        if dimension == Reachability && !has_failed {
            checked.latency_ms = Some((took.as_secs_f64() * 1e6).round() / 1e3);
        }
        if has_failed {
            break;
        }
    }
    if let Some(latency) = checked.latency_ms.filter(|_| target.wants(Latency)) {
        let exceeded = target.thresholds.latency_ms.filter(|threshold| latency > *threshold);
        let fault = exceeded.map(|threshold| {
            Fault::new(
                Health::Degraded,
                "",
                format!("it took {latency:.0} ms, and the threshold is {threshold} ms"),
            )
        });
        record_result(checked, target, Latency, fault.map_or(Ok(()), Err));
    }
}

/// Also returns the duration of the last attempt. A functional test is never retried.
async fn with_retries(
    target: &Target,
    adapter: &mut dyn Adapter,
    dimension: Dimension,
    deadline: Instant,
) -> (Result<(), Fault>, Duration) {
    let mut tries_left = if dimension == Dimension::Functional { 0 } else { target.retries };
    let limit = limit(target, dimension);
    loop {
        let started = Instant::now();
        let out_of_time = Fault::new(
            Health::Unknown,
            "",
            "the time budget for this target or for all probes ran out",
        );
        if started >= deadline {
            return (Err(out_of_time), Duration::ZERO);
        }
        let result = timeout_at(deadline.min(started + limit), adapter.check(dimension))
            .await
            .unwrap_or_else(|_| {
                Err(match adapter.has_begun_to_answer() {
                    _ if started + limit > deadline => out_of_time,
                    true => Fault::new(
                        Health::Unknown,
                        "",
                        format!("its answer was not complete in {} ms", limit.as_millis()),
                    ),
                    false => Fault::new(
                        Health::Unreachable,
                        "",
                        format!("no answer in {} ms", limit.as_millis()),
                    ),
                })
            });
        let next_try = Instant::now()
            + Duration::from_millis(target.retry_delay_ms.unwrap_or(USUAL_RETRY_DELAY_MS));
        if tries_left == 0
            || next_try >= deadline
            || !result.as_ref().is_err_and(|fault| fault.status == Health::Unreachable)
        {
            return (result, started.elapsed());
        }
        tries_left -= 1;
        tokio::time::sleep_until(next_try).await;
    }
}
