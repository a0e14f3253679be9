//! Probe results for people: a tree, with a cause and advice for each failure.

use super::text::{BOLD, DIM, GREEN, RED, YELLOW};
use crate::base::json::word;
use crate::base::text::{self, escaped};
use crate::model::probe::{Health, ProbeResult, ProbeResults};

pub(crate) fn tree(probes: &ProbeResults) -> String {
    probes.results.iter().map(|result| branch(result, "", "")).collect()
}

/// Renders a result and its dependencies. `lead` prefixes the first line, and `margin` the others.
fn branch(result: &ProbeResult, lead: &str, margin: &str) -> String {
    let style = match result.status {
        Health::Healthy => GREEN,
        Health::Degraded | Health::Unknown => YELLOW,
        _ => RED,
    };
    let target = &result.target;
    let details = [
        Some(word(target.kind)),
        Some(target.endpoint.clone())
            .filter(|endpoint| !endpoint.is_empty() && *endpoint != target.name),
        result.relationship.map(word),
        (result.critical == Some(false)).then(|| "optional".to_owned()),
        result.latency_ms.map(|latency| format!("{latency:.0} ms")),
    ];
    let details = text::joined(details.into_iter().flatten(), ", ");
    let mut out = format!(
        "{lead}{style}{}{style:#} {BOLD}{}{BOLD:#} {DIM}({}){DIM:#}\n",
        word(result.status),
        escaped(&target.name),
        escaped(&details)
    );
    let inner = format!("{margin}{}", if result.dependencies.is_empty() { "   " } else { "│  " });
    for (dimension, check) in result.faults() {
        out += &format!(
            "{inner}Cause: {}: {}\n{inner}Advice: {}\n",
            word(dimension),
            escaped(&check.message),
            check.advice()
        );
    }
    for (index, dependency) in result.dependencies.iter().enumerate() {
        let (lead, indent) = if index + 1 == result.dependencies.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        out += &branch(dependency, &format!("{margin}{lead}"), &format!("{margin}{indent}"));
    }
    out
}
