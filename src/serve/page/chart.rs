//! A bar chart of the items that ended over time.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::base::time;

const BARS: usize = 24;

#[derive(Serialize)]
pub(super) struct Chart {
    /// Oldest first: how many were done, and how many failed.
    bars: Vec<[usize; 2]>,
    highest: usize,
    done: usize,
    failed: usize,
    from: String,
    to: String,
    each: String,
}

/// `ends` has each item's end time, and whether it failed. The chart extends to `until`, or else to
/// the last end.
pub(super) fn chart(ends: &[(SystemTime, bool)], until: Option<SystemTime>) -> Option<Chart> {
    let times = || ends.iter().map(|(at, _)| *at);
    let first = times().min()?;
    let last = times().chain(until).max()?;
    let seconds = time::age(first, last).as_secs() / BARS as u64 + 1;
    // Round widths keep the bars in place from one snapshot to the next.
    let round = [1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86_400]
        .into_iter()
        .find(|width| *width >= seconds);
    let each = round.unwrap_or(seconds.next_multiple_of(86_400));
    let mut bars = vec![[0; 2]; BARS];
    for (at, has_failed) in ends {
        bars[(time::age(first, *at).as_secs() / each) as usize][usize::from(*has_failed)] += 1;
    }
    bars.truncate((time::age(first, last).as_secs() / each) as usize + 1);
    let sum = |kind: usize| bars.iter().map(|bar| bar[kind]).sum();
    Some(Chart {
        highest: bars.iter().map(|[done, failed]| done + failed).max()?,
        done: sum(0),
        failed: sum(1),
        from: time::utc(first),
        to: time::utc(last),
        each: time::exact(Duration::from_secs(each)),
        bars,
    })
}

#[test]
fn each_end_is_in_the_bar_of_its_time() {
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    let chart = chart(&[(at(0), false), (at(59), true), (at(120), false)], Some(at(1439))).unwrap();
    assert_eq!(
        (&chart.bars[..4], chart.bars.len(), chart.each.as_str(), chart.highest),
        (&[[1, 1], [0, 0], [1, 0], [0, 0]][..], 24, "1m", 2)
    );
}
