//! Validates a layout, and shows what each of its rules matches in a run.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Doctor, Finder};
use crate::base::{Error, ReadError, spelling, text};
use crate::judge::History;
use crate::layout::{self, Family, Layout, LeftoverRule, WriteLock};
use crate::model::{
    CounterVerdict, CounterView, EntryView, Facts, FolderView, LayoutCheck, LeftoverVerdict,
    Options, OwnerFacts, Recorded, RuleView, Run, RunProcesses, SCHEMA_VERSION, SkipMinimumAge,
    Snapshot,
};
use crate::observe::{ScanIf, Scope, mismatch};
use crate::sys::{FileKind, Listing};

pub(crate) fn check_layout(file: &Path, run: Option<&Path>) -> Result<LayoutCheck, Error> {
    let finder = Finder::new(Some(file))?;
    let run = run.map(|run| super::find_run(&finder, Some(run), |_| false)).transpose()?;
    Ok(Doctor::new(Options::default()).check_layout(&finder.layouts()[0], run.as_ref()))
}

impl Doctor {
    pub(super) fn check_layout(&self, layout: &Layout, run: Option<&Run>) -> LayoutCheck {
        let checks = self.checks.iter().filter(|check| check.applies_to(layout));
        let mut result = LayoutCheck {
            schema_version: SCHEMA_VERSION,
            name: layout.name.clone(),
            checks: checks.map(|check| check.id().to_owned()).collect(),
            remarks: layout::remarks(layout).iter().map(ToString::to_string).collect(),
            ..LayoutCheck::default()
        };
        if let Some(run) = run {
            self.describe_run(run, &mut result);
        }
        result
    }

    fn describe_run(&self, run: &Run, result: &mut LayoutCheck) {
        let layout = run.layout();
        let snapshot = self.snapshot_with(run, |facts| facts);
        let queue_state = &snapshot.facts.queue_state;
        let repairs = self.repairs_if_all_died(run);
        let folder = |(_, named): (_, &layout::QueueFolder)| {
            let matching = queue_state.folders().filter(|folder| named.matches(&folder.path));
            FolderView {
                path: named.to_string(),
                items: matching.map(|folder| folder.items().ok().map(Listing::len)).sum(),
            }
        };
        result.folders =
            layout.queues.iter().flat_map(|queue| queue.stages()).map(folder).collect();
        let readings = snapshot.counter_verdicts.counters.iter().map(|verdict| &verdict.reading);
        result.counters = readings
            .map(|reading| CounterView {
                name: reading.name.clone(),
                recorded: reading.recorded.to_string(),
                counted: reading.truth(),
            })
            .collect();
        // That no stray script runs is not worth a line.
        let expected = layout.workers.iter().filter(|worker| !worker.any_script);
        result.workers = expected.map(|worker| (worker.name.clone(), Vec::new())).collect();
        for member in &snapshot.facts.processes.members {
            result
                .workers
                .entry(layout.workers[member.kind].name.clone())
                .or_default()
                .push(member.process.pid);
        }
        result.problems.extend(mismatch(&*self.system, run).map(|mismatch| mismatch.reason));
        result.problems.extend(self.missing_paths(layout, run));
        result
            .problems
            .extend(state_problem(&snapshot).into_iter().chain(self.mismatched_keys(&snapshot)));
        let unreadable = queue_state.queues.iter().filter_map(|folders| folders.unreadable());
        result.problems.extend(
            unreadable
                .chain(queue_state.unsearched.iter().map(|(_, cause)| cause.clone()))
                .map(String::from),
        );
        for (family, index, rule) in layout.all_rules() {
            let entries =
                snapshot.leftovers(family).filter(|verdict| verdict.found.rule == Some(index));
            let view = RuleView {
                rule: family.place(index),
                path: rule.path.iter().map(ToString::to_string).collect(),
                entries: entries.map(|verdict| entry_view(verdict, &repairs)).collect(),
            };
            result.problems.extend(keys_without_pid(rule, &view));
            result.rules.push(view);
        }
    }

    fn snapshot_with(&self, run: &Run, change: impl FnOnce(Facts) -> Facts) -> Snapshot {
        let observer = self.observer_without_probes(run);
        let mut facts = observer.look(Scope::Everything, ScanIf::Always);
        // `look` drops entries that change while it runs. Read them again, so that short-lived
        // entries are shown too.
        facts.queue_state.leftovers = observer.read(Scope::Everything).leftovers;
        facts.processes = observer.scan();
        facts.owners = observer.owner_facts(
            &facts.queue_state,
            &facts.queue_state.leftovers,
            &facts.processes,
        );
        History::new(self.system.monotonic()).judge(run, &self.options, change(facts))
    }

    fn repairs_if_all_died(&self, run: &Run) -> HashMap<(Family, PathBuf), String> {
        let snapshot = self.snapshot_with(run, |facts| Facts {
            processes: RunProcesses::of_no_run(Arc::new(std::iter::empty().collect())),
            owners: OwnerFacts {
                skip_minimum_age: SkipMinimumAge::Always,
                ..OwnerFacts::none(facts.owners.now)
            },
            ..facts
        });
        let repairs = self.findings_in(&snapshot).into_iter().filter_map(|finding| {
            let target = finding.action.as_ref()?.target()?;
            Some(((target.family, target.key()), finding.repair?.description))
        });
        repairs.collect()
    }

    /// Describes the layout's keys that are valid but do not match this run.
    fn mismatched_keys(&self, snapshot: &Snapshot) -> Vec<String> {
        let layout = snapshot.layout();
        let mut problems = Vec::new();
        for (index, (queue, folders)) in snapshot.queues().enumerate() {
            let entry = folders.entry_in_place_of_items().map(|entry| text::of_path(&entry));
            problems.extend(entry.map(|entry| {
                format!(
                    "queues[{index}].items: `{}` matches no entry; for example, it does not match {entry}",
                    queue.items
                )
            }));
        }
        for CounterVerdict { reading, .. } in &snapshot.counter_verdicts.counters {
            let is_missing = reading.recorded == Recorded::Missing && !reading.agrees();
            let problem = || {
                format!(
                    "counters[{}]: the state file has no `{}` in the object that `state.counters` names",
                    reading.counter, reading.name
                )
            };
            problems.extend(is_missing.then(problem));
        }
        for lock in
            layout.write_locks().into_iter().filter(|lock| matches!(lock, WriteLock::Folder(_)))
        {
            let has_rule = layout
                .locks
                .iter()
                .any(|rule| rule.path.iter().any(|pattern| pattern.matches(lock.path())));
            if !has_rule && self.system.is(FileKind::File, &snapshot.run.path().join(lock.path())) {
                let path = text::of_path(lock.path());
                problems.push(format!(
                    "lock: {path} is a file; if workers flock it, write `lock: {{flock: {path}}}`"
                ));
            }
        }
        problems
    }

    pub(super) fn missing_paths(&self, layout: &Layout, run: &Run) -> Vec<String> {
        let paths = needed_paths(layout).into_iter();
        paths.filter_map(|(path, key)| self.missing_path_problem(run, &path, &key)).collect()
    }

    /// Reports the first component of `path` that is missing from the run.
    fn missing_path_problem(&self, run: &Run, path: &Path, key: &str) -> Option<String> {
        let missing = path
            .ancestors()
            .take_while(|part| self.system.stamp(&run.path().join(part)).is_absent())
            .last()?;
        let parent = missing.parent()?;
        let name = missing.file_name()?.to_string_lossy();
        let entries =
            self.system.entries(&run.path().join(parent), |_| true).required().unwrap_or_default();
        let is_state = key == "state.file" && missing == path;
        let names: Vec<_> = entries
            .iter()
            .filter(|entry| (entry.kind == FileKind::File) == is_state)
            .map(|entry| entry.name.to_string_lossy())
            .collect();
        let nearest = spelling::nearest(&name, names.iter().map(|name| &**name));
        let hint = nearest.map_or_else(String::new, |name| {
            format!("; the nearest is `{}`", text::of_path(&parent.join(name)))
        });
        Some(format!("{key}: the run has no `{}`{hint}", text::of_path(missing)))
    }
}

/// The paths that the layout expects, each with the first key that names it.
fn needed_paths(layout: &Layout) -> Vec<(PathBuf, String)> {
    let state = layout.state.iter().filter(|state| !state.made_by_workers);
    let mut paths =
        Vec::from_iter(state.map(|state| (state.file.path().to_owned(), "state.file".to_owned())));
    for (index, queue) in layout.queues.iter().enumerate() {
        paths.extend(queue.own_paths().into_iter().map(|path| (path, format!("queues[{index}]"))));
    }
    for (family, index, rule) in layout.all_rules() {
        paths.extend(
            rule.path
                .iter()
                .flat_map(|pattern| pattern.bases())
                .map(|path| (path, family.place(index))),
        );
    }
    for (index, counter) in layout.counters.iter().enumerate() {
        paths.extend(
            counter
                .matches
                .iter()
                .flat_map(|pattern| pattern.bases())
                .map(|path| (path, format!("counters[{index}]"))),
        );
    }
    for (index, pair) in layout.paired.iter().enumerate() {
        paths.extend(pair.each.bases().map(|path| (path, format!("paired[{index}]"))));
    }
    paths.extend(
        layout
            .write_locks()
            .into_iter()
            .map(WriteLock::path)
            .filter_map(Path::parent)
            .map(|path| (path.to_owned(), "lock".to_owned())),
    );
    let mut seen = BTreeSet::new();
    paths.retain(|(path, _)| seen.insert(path.clone()));
    paths
}

fn state_problem(snapshot: &Snapshot) -> Option<String> {
    let layout = snapshot.layout();
    let queue_state = &snapshot.facts.queue_state;
    let state = layout.state.as_ref().filter(|_| !queue_state.state.is_absent())?;
    let has_counters = !layout.counters.is_empty() || !layout.sums.is_empty();
    match queue_state.state.cause() {
        Some(cause @ ReadError::NotJson(_)) => {
            Some(format!("state.format is `json`, but {}", cause.clone().at(state.file.path())))
        }
        Some(cause) => Some(format!("state.file: {}", cause.clone().at(state.file.path()))),
        None => (has_counters && queue_state.counters(layout).is_none())
            .then(|| format!("state.counters: {} has no object `{}`", state.file, state.counters)),
    }
}

fn entry_view(
    verdict: &LeftoverVerdict,
    repairs: &HashMap<(Family, PathBuf), String>,
) -> EntryView {
    let found = &verdict.found;
    EntryView {
        path: found.shown(),
        pids: found
            .holders
            .iter()
            .filter_map(|reading| Some((reading.key, reading.holder.as_ref().ok()?.pid?)))
            .collect(),
        evidence: verdict.evidence(),
        repair: repairs.get(&(found.family, found.key())).cloned(),
    }
}

fn keys_without_pid(rule: &LeftoverRule, view: &RuleView) -> Vec<String> {
    let keys = rule.owner.pid_sources().map(|source| source.key());
    let keys = keys.filter(|key| {
        !view.entries.is_empty() && view.entries.iter().all(|entry| !entry.pids.contains_key(key))
    });
    keys.map(|key| {
        format!(
            "{}.owner.{key}: it reads a pid from no entry, such as {}",
            view.rule, view.entries[0].path
        )
    })
    .collect()
}
