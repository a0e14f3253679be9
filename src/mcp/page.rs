//! Keeps each answer within its limit, and says how to get the rest.

use std::cmp::Reverse;
use std::collections::HashMap;

use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use crate::base::{Error, json, text};
use crate::model::{RepairOutcome, Report};

/// For the whole message, which holds the value twice: as JSON, and as a text.
const MOST_BYTES: usize = 64 << 10;
/// For the id and the frame around the result.
const FRAME_BYTES: usize = 1 << 10;
/// No page has room for more entries.
pub(super) const MOST_ENTRIES: usize = 1000;
pub(super) const LONGEST_TEXT: usize = 1000;
const MOST_PATHS: usize = 20;

fn fits(value: &Value) -> bool {
    serde_json::to_vec(&CallToolResult::structured(value.clone()))
        .is_ok_and(|bytes| bytes.len() + FRAME_BYTES <= MOST_BYTES)
}

/// Cuts long texts and lists of paths. Half a command would do harm, so that goes whole or not at all.
pub(super) fn shortened(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("command" | "next", Value::String(command)) => vec![(
            name.clone(),
            if command.len() > 4 * LONGEST_TEXT { Value::Null } else { value.clone() },
        )],
        ("paths", Value::Array(paths)) if paths.len() > MOST_PATHS => {
            vec![
                (name.clone(), shortened(&paths[..MOST_PATHS].into())),
                ("path_count".to_owned(), paths.len().into()),
            ]
        }
        _ => vec![(name.clone(), shortened(value))],
    };
    match value {
        Value::String(words) => text::shortened(words, LONGEST_TEXT).into(),
        Value::Array(entries) => entries.iter().map(shortened).collect(),
        Value::Object(fields) => Value::Object(fields.iter().flat_map(field).collect()),
        other => other.clone(),
    }
}

/// The answer with as many of `total` entries from `offset` on as fit. `build` gets that number.
pub(super) fn page(
    offset: usize,
    total: usize,
    build: impl Fn(usize) -> Value,
) -> Result<Value, Error> {
    let with = |count: usize| {
        let mut answer = build(count);
        let end = offset.saturating_add(count);
        answer["page"] = json!({"offset": offset, "returned": count, "total": total, "next_offset": (end < total).then_some(end)});
        answer
    };
    let most = total.saturating_sub(offset).min(MOST_ENTRIES);
    let whole = with(most);
    if fits(&whole) {
        return Ok(whole);
    }
    let counts: Vec<usize> = (most.min(1)..=most).collect();
    let fitting = counts.partition_point(|count| fits(&shortened(&with(*count))));
    let too_large = || {
        Error::Failed(format!(
            "the answer at offset {offset} is over {MOST_BYTES} bytes; the command line gives it whole"
        ))
    };
    counts[..fitting].last().map(|count| shortened(&with(*count))).ok_or_else(too_large)
}

/// `rest` with a page of the entries under `name`.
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

/// A page of its findings: a few of each kind first, the worst before the others. Each check counts all of its own.
pub(super) fn report(mut report: Report, offset: usize) -> Result<Value, Error> {
    let by_check: Vec<_> =
        report.checks.iter_mut().map(|check| std::mem::take(&mut check.findings)).collect();
    let mut order = Vec::new();
    let mut seen = HashMap::<&str, usize>::new();
    for (check, findings) in by_check.iter().enumerate() {
        for (place, finding) in findings.iter().enumerate() {
            let earlier = seen.entry(&finding.code).or_default();
            order.push((*earlier >= 3, Reverse(finding.severity), check, place));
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
    if repairs.len() > MOST_ENTRIES / 20 {
        repairs.sort_by_key(|repair| {
            !matches!(repair.outcome, RepairOutcome::Failed | RepairOutcome::Deferred)
        });
    }
    let rest = json!(report);
    let with_repairs = |most: usize| {
        page(offset, order.len(), |count| {
            let mut answer = rest.clone();
            let mut shown = order
                .iter()
                .skip(offset)
                .take(count)
                .map(|(.., check, place)| (*check, *place))
                .collect::<Vec<_>>();
            shown.sort_unstable();
            for (check, findings) in by_check.iter().enumerate() {
                let own = shown
                    .iter()
                    .filter(|(own, _)| *own == check)
                    .map(|(_, place)| json!(findings[*place]));
                (answer["checks"][check]["findings"], answer["checks"][check]["finding_count"]) =
                    (own.collect(), findings.len().into());
            }
            answer["repairs"] = json!(repairs[..most.min(repairs.len())]);
            answer["repair_counts"] = repair_counts.clone().into();
            answer
        })
    };
    // A repair cannot be asked for again, so the list of them is only cut. The journal has them all.
    let whole =
        with_repairs(MOST_ENTRIES).ok().filter(|answer| answer["page"]["next_offset"].is_null());
    whole.map_or_else(|| with_repairs(MOST_ENTRIES / 20).or_else(|_| with_repairs(3)), Ok)
}
