//! Names the lock that the workers hold while they rewrite a file of records, or the state file.

use std::path::Path;

use serde_json::json;

use super::lock_shapes::Shape;
use super::locks::{Lock, takers};
use super::sketch::{Rule, Sketch};
use super::survey::{Survey, inside};
use super::words;
use crate::base::text;

pub(super) fn guess(survey: &Survey<'_>, locks: &[Lock], sketch: &mut Sketch) {
    let candidates: Vec<&Lock> = locks
        .iter()
        .filter(|lock| !lock.name.contains('*') && !lock.name.ends_with(".pid"))
        .collect();
    if let ([queue], [lock]) = (&mut sketch.queues[..], &candidates[..])
        && let Some(file) = &queue.file
    {
        add_write_lock(survey, &mut queue.rule, file, lock);
    }
    if let Some((file, rule)) = &mut sketch.state {
        let stem = words::parts(&file.file_stem().unwrap_or_default().to_string_lossy());
        let is_named_after_it = |lock: &&Lock| words::parts(&lock.name).starts_with(&stem);
        // A lock for which nobody waits may be held for a whole run.
        let is_awaited = |lock: &&Lock| {
            let mut calls = survey.scripts.code().flat_map(|script| &script.mkdir_calls);
            candidates.len() == 1 && calls.any(|call| call.waits && call.locks.contains(&lock.name))
        };
        let fitting =
            candidates.iter().copied().filter(|lock| is_named_after_it(lock) || is_awaited(lock));
        if let [lock] = fitting.collect::<Vec<_>>()[..] {
            add_write_lock(survey, rule, file, lock);
        }
        let has_locks = !candidates.is_empty()
            || survey.scripts.code().any(|script| script.uses_kernel_locks());
        let is_locked =
            rule.has("lock") || sketch.queues.iter().any(|queue| queue.rule.has("lock"));
        if has_locks && !is_locked && !sketch.counters.is_empty() {
            sketch.doubts.push(format!(
                "If workers write {} under a lock, name it as the `lock` of `state`.",
                text::of_path(file)
            ));
        }
    }
}

fn add_write_lock(survey: &Survey<'_>, rule: &mut Rule, file: &Path, lock: &Lock) {
    let takers = takers(survey, lock);
    let path = inside(&lock.folder, &lock.name);
    let value = match lock.shape {
        _ if takers.is_empty() => return,
        Shape::Folder(_) => json!(path),
        _ if takers.iter().any(|script| script.uses_kernel_locks()) => json!({"flock": path}),
        _ => return,
    };
    // The place of a lock that does not exist now may be a wrong guess, and would then exclude nobody.
    let lies_beside_file = file.parent() == Some(&lock.folder)
        && takers.iter().any(|script| script.has_bare_path(&lock.name));
    let before = std::mem::replace(rule, Rule::new(""));
    *rule = match survey.has(&lock.folder, &lock.name) || lies_beside_file {
        true => before.with("lock", value),
        false => before.suggesting("If workers write it under a lock at this path", "lock", &value),
    };
}
