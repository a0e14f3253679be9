//! Paginates answers, to keep each within the size limit.

use std::cmp::Reverse;
use std::collections::HashMap;

use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use crate::base::{Error, json, text};
use crate::model::{RepairOutcome, Report};

/// The limit for a whole message, which holds the value twice: as JSON and as text.
const MAX_BYTES: usize = 64 << 10;
/// Reserved for the JSON-RPC id and envelope.
const FRAME_BYTES: usize = 1 << 10;
/// No page has room for more entries.
pub(super) const MAX_ENTRIES: usize = 1000;
pub(super) const MAX_TEXT_LENGTH: usize = 1000;
const MAX_PATHS: usize = 20;

fn fits(value: &Value) -> bool {
    serde_json::to_vec(&CallToolResult::structured(value.clone()))
        .is_ok_and(|bytes| bytes.len() + FRAME_BYTES <= MAX_BYTES)
}

/// Truncates long strings and lists of paths. A truncated command could do harm, so one that is too
/// long is dropped.
pub(super) fn shortened(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("command" | "next", Value::String(command)) => vec![(
            name.clone(),
            if command.len() > 4 * MAX_TEXT_LENGTH { Value::Null } else { value.clone() },
        )],
        ("paths", Value::Array(paths)) if paths.len() > MAX_PATHS => {
            vec![
                (name.clone(), shortened(&paths[..MAX_PATHS].into())),
                ("path_count".to_owned(), paths.len().into()),
            ]
        }
        _ => vec![(name.clone(), shortened(value))],
    };
    match value {
        Value::String(string) => text::shortened(string, MAX_TEXT_LENGTH).into(),
        Value::Array(entries) => entries.iter().map(shortened).collect(),
        Value::Object(fields) => Value::Object(fields.iter().flat_map(field).collect()),
        other => other.clone(),
    }
}

/// Builds an answer with as many of the `total` entries as fit, starting at `offset`. `build` is
/// given the number of entries to include.
pub(super) fn page(
    offset: usize,
    total: usize,
    build: impl Fn(usize) -> Value,
) -> Result<Value, Error> {
    let answer_with = |count: usize| {
        let mut answer = build(count);
        let end = offset.saturating_add(count);
        answer["page"] = json!({"offset": offset, "returned": count, "total": total, "next_offset": (end < total).then_some(end)});
        answer
    };
    let limit = total.saturating_sub(offset).min(MAX_ENTRIES);
    let whole = answer_with(limit);
    if fits(&whole) {
        return Ok(whole);
    }
    let counts: Vec<usize> = (limit.min(1)..=limit).collect();
    let fitting = counts.partition_point(|count| fits(&shortened(&answer_with(*count))));
    let too_large = || {
        Error::Failed(format!(
            "the answer at offset {offset} is over {MAX_BYTES} bytes; the command line gives it whole"
        ))
    };
    counts[..fitting].last().map(|count| shortened(&answer_with(*count))).ok_or_else(too_large)
}

/// Returns `rest` with one page of `entries` added under the key `name`.
pub(super) fn list(
    rest: Value,
    name: &str,
    entries: &[impl serde::Serialize],
    offset: usize,
) -> Result<Value, Error> {
    page(offset, entries.len(), |count| {
        let mut answer = rest.clone();
        answer[name] = json!(entries.iter().skip(offset).take(count).collect::<Vec<_>>());
        answer
    })
}

/// The report with one page of its findings. The first three of each code come first, worst first.
/// Each check also gets its total `finding_count`.
pub(super) fn report(mut report: Report, offset: usize) -> Result<Value, Error> {
    let by_check: Vec<_> =
        report.checks.iter_mut().map(|check| std::mem::take(&mut check.findings)).collect();
    let mut order = Vec::new();
    let mut seen = HashMap::<&str, usize>::new();
    for (check, findings) in by_check.iter().enumerate() {
        for (index, finding) in findings.iter().enumerate() {
            let earlier = seen.entry(&finding.code).or_default();
            order.push((*earlier >= 3, Reverse(finding.severity), check, index));
            *earlier += 1;
        }
    }
    order.sort_unstable();
    let mut repair_counts = serde_json::Map::new();
    for repair in &report.repairs {
        let count = repair_counts.entry(json::word(repair.outcome)).or_insert(0.into());
        *count = (count.as_u64().unwrap_or_default() + 1).into();
    }
    let mut repairs = std::mem::take(&mut report.repairs);
    if repairs.len() > MAX_ENTRIES / 20 {
        repairs.sort_by_key(|repair| {
            !matches!(repair.outcome, RepairOutcome::Failed | RepairOutcome::Deferred)
        });
    }
    let rest = json!(report);
    let with_repairs = |limit: usize| {
        page(offset, order.len(), |count| {
            let mut answer = rest.clone();
            let mut shown = order
                .iter()
                .skip(offset)
                .take(count)
                .map(|(.., check, index)| (*check, *index))
                .collect::<Vec<_>>();
            shown.sort_unstable();
            for (check, findings) in by_check.iter().enumerate() {
                let on_page = shown
                    .iter()
                    .filter(|(shown_check, _)| *shown_check == check)
                    .map(|(_, index)| json!(findings[*index]));
                answer["checks"][check]["findings"] = on_page.collect();
                answer["checks"][check]["finding_count"] = findings.len().into();
            }
            answer["repairs"] = json!(repairs[..limit.min(repairs.len())]);
            answer["repair_counts"] = repair_counts.clone().into();
            answer
        })
    };
    // The repairs are truncated, not paginated, because asking for another page would repair again.
    // The journal has them all.
    let whole =
        with_repairs(MAX_ENTRIES).ok().filter(|answer| answer["page"]["next_offset"].is_null());
    whole.map_or_else(|| with_repairs(MAX_ENTRIES / 20).or_else(|_| with_repairs(3)), Ok)
}
