//! Finds items that should be in a queue but have no file.

use foldhash::HashSet;

use crate::base::Fact;
use crate::layout::{Layout, Manifest, Queue, Role, Sum};
use crate::model::{
    CounterReading, CounterStatus, CounterVerdict, Facts, Folders, ManifestFacts, MissingItems,
    Recorded,
};

/// The maximum number of missing ids to list.
const MOST_IDS: usize = 100_000;

/// The number of items that both a total and its parts count, but that have no file.
///
/// A kill leaves the total and its parts a few updates apart. If they differ by as much as the
/// loss, they do not confirm each other, and the result is 0. A total that is in no sum is the only
/// record of the items, so it needs no confirmation.
pub(crate) fn counted_without_file(layout: &Layout, readings: &[&CounterReading]) -> usize {
    let reading = |name: &str| readings.iter().find(|reading| reading.name == name);
    let losses = readings.iter().filter(|reading| reading.is_total).filter_map(|total| {
        let &Recorded::Number(recorded) = &total.recorded else { return None };
        let mut sums = layout.sums.iter().filter(|sum| sum.total == total.name).peekable();
        if sums.peek().is_none() {
            return usize::try_from(recorded - total.truth()?).ok();
        }
        let files = total.rebuilt(layout)?;
        let confirmed = |sum: &Sum| {
            let parts: i64 =
                sum.parts.iter().map(|name| reading(name)?.recorded.number()).sum::<Option<_>>()?;
            let lost = recorded.min(parts) - files;
            (lost > (recorded - parts).abs()).then_some(lost as usize)
        };
        sums.filter_map(confirmed).max()
    });
    losses.max().unwrap_or(0)
}

/// Like `counted_without_file`, but only for totals that no move under way can explain.
pub(super) fn lost_by_counters(layout: &Layout, counters: &[CounterVerdict]) -> usize {
    let verdicts = counters.iter();
    let confirmed = verdicts
        .filter(|verdict| !verdict.reading.is_total || verdict.status == CounterStatus::Wrong);
    counted_without_file(layout, &confirmed.map(|verdict| &verdict.reading).collect::<Vec<_>>())
}

/// Whether this look suggests that items are lost. A later look may clear the suspicion.
pub(super) fn may_be_lost_by_counters(layout: &Layout, counters: &[CounterVerdict]) -> bool {
    let readings = counters.iter().map(|verdict| &verdict.reading);
    counted_without_file(layout, &readings.collect::<Vec<_>>()) > 0
}

/// For each queue, the items that its manifest counts and no folder holds.
pub(super) fn missing_from_manifests(layout: &Layout, facts: &Facts) -> Vec<Option<MissingItems>> {
    let is_being_filled =
        facts.processes.members.iter().any(|member| member.role == Role::Producer);
    let queues = layout.queues.iter().zip(&facts.queue_state.queues).zip(&facts.manifests);
    let missing = |((queue, folders), content): ((&Queue, &Folders), &Fact<ManifestFacts>)| {
        let manifest = queue
            .manifest
            .as_ref()
            .filter(|_| folders.unreadable().is_none() && !is_being_filled)?;
        missing_from(queue, folders, manifest, content.present()?)
    };
    queues.map(missing).collect()
}

fn missing_from(
    queue: &Queue,
    folders: &Folders,
    manifest: &Manifest,
    content: &ManifestFacts,
) -> Option<MissingItems> {
    let made = content.count;
    let ids = || folders.items().map(|(_, item)| queue.id(item.name));
    // Compare ids as numbers, so that zero padding does not matter.
    let number_of = |id: &[u8]| {
        str::from_utf8(id.strip_prefix(manifest.id_prefix.as_bytes())?).ok()?.parse::<usize>().ok()
    };
    let mut is_present = vec![false; made + 1];
    ids()
        .filter_map(number_of)
        .filter(|number| *number <= made)
        .for_each(|number| is_present[number] = true);
    // Numbering may start at 0 or 1. Assume 0 if item 0 exists and no item has the count as its
    // number.
    let last = if is_present[0] && !is_present[made] { made - 1 } else { made };
    if ids().next().is_some() && !is_present.contains(&true) {
        // No id is numeric, so only the count can be compared.
        let count = made.saturating_sub(ids().collect::<HashSet<_>>().len());
        return (count > 0).then_some(MissingItems { count, made, ids: Vec::new() });
    }
    let written_off =
        content.written_off.split_whitespace().filter_map(|id| number_of(id.as_bytes()));
    written_off.filter(|number| *number <= made).for_each(|number| is_present[number] = true);
    let absent = || (1..=last).filter(|number| !is_present[*number]);
    let count = absent().count();
    let id = |number: usize| {
        format!("{}{number:0width$}", manifest.id_prefix, width = manifest.id_digits.into())
    };
    (count > 0).then(|| MissingItems {
        count,
        made,
        ids: absent().take(MOST_IDS).map(id).collect(),
    })
}
