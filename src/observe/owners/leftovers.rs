//! Locks, claimed items and drafts on disk.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::entry::Candidate;
use super::markers::drop_listed_claims;
use crate::base::records::RecordPath;
use crate::base::{Fact, ReadError};
use crate::layout::{Content, Family, LeftoverRule, Pattern};
use crate::model::{Leftover, QueueState, Record, Run};
use crate::observe::queues::record_files::{RecordFile, RecordFiles};
use crate::observe::walk::matches::{Matches, matching_each};
use crate::sys::{System, parallel};

/// Finds the leftovers of all `families` in one search.
pub(crate) fn find(
    system: &dyn System,
    run: &Run,
    families: &[Family],
    record_files: &RecordFiles,
    queue_state: &mut QueueState,
) {
    let rules = families.iter().flat_map(|&family| {
        run.layout().all_rules().filter(move |(rule_family, ..)| *rule_family == family)
    });
    let rules = rules.filter(|(.., rule)| rule.applies(run.swept.is_some()));
    let (rules, patterns): (Vec<_>, Vec<&Pattern>) = rules
        .flat_map(|(family, index, rule)| {
            rule.path.iter().map(move |pattern| ((family, index, rule), pattern))
        })
        .unzip();
    let mut seen = HashSet::new();
    for ((family, index, rule), Matches { mut paths, mut unsearched }) in
        rules.into_iter().zip(candidates(system, run, &patterns))
    {
        let is_nested = |path: &Path| path.ancestors().skip(1).any(|parent| rule.matches(parent));
        paths.retain(|path| {
            !((rule.records.is_none() && seen.contains(&(family, path.clone(), None)))
                || (rule.outermost && is_nested(path)))
        });
        if let Err(problem) = drop_listed_claims(system, run, &mut paths) {
            paths.clear();
            unsearched.push(problem);
        }
        let read = |path: PathBuf| {
            let candidate = Candidate { system, run, family, index: Some(index), path: &path };
            let found = match &rule.records {
                Some(records) => read_records(candidate, rule, records, record_files),
                None => candidate.read().map(|found| vec![found]),
            };
            (found, path)
        };
        for (found, path) in parallel::map(paths, read) {
            match found {
                Fact::Present(found) => {
                    // An entry goes to the first rule that selects it. Records with the same text stay apart by their names.
                    let is_new = |found: &Leftover| {
                        seen.insert((family, path.clone(), found.record.clone()))
                    };
                    queue_state.leftovers.extend(found.into_iter().filter(is_new));
                }
                Fact::Unreadable(cause) => unsearched.push(cause.at(path)),
                Fact::Absent => {}
            }
        }
        queue_state
            .unsearched
            .extend(unsearched.into_iter().map(|unreadable| (family, unreadable)));
    }
    // A worker's scratch file may be named like an item, and must not be requeued as one.
    if !run.layout().drafts.is_empty() {
        let is_a_draft =
            |found: &Leftover| seen.contains(&(Family::Draft, found.path.clone(), None));
        queue_state.leftovers.retain(|found| found.family != Family::Claim || !is_a_draft(found));
    }
}

/// Reuses the entries of a sweep, which has already walked the folders.
fn candidates(system: &dyn System, run: &Run, patterns: &[&Pattern]) -> Vec<Matches> {
    let Some(entries) = run.swept.as_ref().and_then(|swept| swept.entries.as_ref()) else {
        return matching_each(system, run.path(), patterns);
    };
    let matches = |pattern: &&Pattern| Matches {
        paths: entries.iter().filter(|path| pattern.matches(path)).cloned().collect(),
        unsearched: Vec::new(),
    };
    patterns.iter().map(matches).collect()
}

/// Finds items that have a temporary name because a move is unfinished. They count as drafts.
pub(crate) fn find_parked(system: &dyn System, run: &Run, queue_state: &mut QueueState) {
    for (queue, folders) in run.layout().queues.iter().zip(&queue_state.queues) {
        let marked = folders.0.iter().flat_map(|folder| {
            let items = folder.items().ok().into_iter();
            let items = items.flat_map(|items| {
                queue.parked.iter().flat_map(|mark| items.containing(mark.as_bytes()))
            });
            items
                .map(|item| item.name)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(move |name| (folder, name))
        });
        let parked = marked.filter(|(_, name)| queue.unparked(name).is_some());
        for (folder, name) in parked {
            let path: PathBuf = folder.path.join(name);
            match (Candidate { system, run, family: Family::Draft, index: None, path: &path })
                .read()
            {
                Fact::Present(found) => queue_state.leftovers.push(found),
                Fact::Absent => {}
                Fact::Unreadable(cause) => {
                    queue_state.unsearched.push((Family::Draft, cause.at(path)))
                }
            }
        }
    }
}

/// The records of one file that the rule selects.
fn read_records(
    candidate: Candidate<'_>,
    rule: &LeftoverRule,
    records: &RecordPath,
    record_files: &RecordFiles,
) -> Fact<Vec<Leftover>> {
    let Candidate { system, run, path, .. } = candidate;
    let file = match candidate.stat() {
        Fact::Present(_) => record_files.read(system, &run.path().join(path), Some(records)),
        other => return other.map(|_| Vec::new()),
    };
    // Such a rule is about the files that name pids, and one that is not JSON names none.
    if rule.content == Some(Content::Pid) && file.cause().is_some_and(ReadError::is_about_content) {
        return Fact::Absent;
    }
    let queue = run.layout().field_queue_of(rule, path).map(|index| &run.layout().queues[index]);
    file.and_then(|RecordFile { records, stat, .. }| {
        let is_selected = |index| {
            let text = records.text(index);
            rule.when.as_ref().is_none_or(|when| when.holds_in(text))
                && rule.with_content.as_ref().is_none_or(|pattern| pattern.0.is_match(text))
        };
        let mut selected = parallel::map_places(records.len(), is_selected);
        let event_id =
            |index| Some(rule.last_of.as_ref()?.group("id", records.text(index))?.as_str());
        if rule.last_of.is_some() {
            let mut later = HashSet::new();
            for (index, id) in
                parallel::map_places(records.len(), event_id).into_iter().enumerate().rev()
            {
                selected[index] &= id.is_some_and(|id| later.insert(id));
            }
        }
        let read = |index| {
            let text = records.text(index);
            let label = || event_id(index).map_or_else(|| records.label(index), String::from);
            let name = queue.map_or_else(label, |queue| {
                queue.value_and_id_in(text, path, label).1.into_owned()
            });
            candidate
                .entry(
                    stat,
                    Some((Record { name, identity: records.identity(index).into() }, text)),
                )
                .transpose()
        };
        parallel::map((0..records.len()).filter(|index| selected[*index]).collect(), read)
            .into_iter()
            .flatten()
            .collect()
    })
}

fn candidate_of<'a>(system: &'a dyn System, run: &'a Run, earlier: &'a Leftover) -> Candidate<'a> {
    Candidate { system, run, family: earlier.family, index: earlier.rule, path: &earlier.path }
}

/// Reads the path of a leftover again. It must not be a record.
pub(crate) fn look_again(system: &dyn System, run: &Run, earlier: &Leftover) -> Fact<Leftover> {
    candidate_of(system, run, earlier).read()
}

/// Reads the leftovers again, each file of records once, and says of each whether it is as it was.
pub(crate) fn unchanged(
    system: &dyn System,
    run: &Run,
    record_files: &RecordFiles,
    earlier: &[Leftover],
) -> Vec<bool> {
    let mut records = HashMap::new();
    for found in earlier {
        let Some((rule, path)) =
            found.rule(run.layout()).and_then(|rule| Some((rule, rule.records.as_ref()?)))
        else {
            continue;
        };
        records.entry((found.family, found.rule, &found.path)).or_insert_with(|| {
            let mut by_identity = HashMap::<_, Vec<Leftover>>::new();
            for later in read_records(candidate_of(system, run, found), rule, path, record_files)
                .required()
                .unwrap_or_default()
            {
                by_identity
                    .entry(later.record.as_ref().map(|record| record.identity.clone()))
                    .or_default()
                    .push(later);
            }
            by_identity
        });
    }
    parallel::map(earlier.iter().collect(), |found: &Leftover| match &found.record {
        Some(record) => {
            let same_text = records[&(found.family, found.rule, &found.path)]
                .get(&Some(record.identity.clone()));
            same_text.into_iter().flatten().any(|later| found.is_unchanged_in(later))
        }
        None => look_again(system, run, found).present() == Some(found),
    })
}
