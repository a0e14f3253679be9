//! Finds out why items fail or are left behind, from the output of the workers that held them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use super::Keeper;
use super::surplus::has_quit_at_once;
use crate::judge::{Mode, is_a_scripts_remark, trouble_in};
use crate::layout::Family;
use crate::model::{Cause, ItemId, Owner, Release, ReleaseKind, Snapshot, Trouble, Version};
use crate::workers::{Ended, UnreadOutput};

/// What is known of each own worker's items.
pub(super) struct Attribution {
    /// The worker that was last seen to hold each item, until that item is released.
    pub holders: HashMap<ItemId, String>,
    /// The workers that have finished an item, or may have.
    pub productive: HashSet<String>,
    /// The exits that the next look will explain.
    pub exits: Vec<Ended>,
    /// What each worker last printed before its latest exit.
    pub last_lines: HashMap<String, String>,
    /// Each worker that has died since the last repair explains one item with no owner.
    pub deaths: usize,
    /// The ctime of the newest claim when items left behind were last looked for.
    pub newest_examined: Option<SystemTime>,
    /// When an item was last done, or else when the keeper began.
    last_success: SystemTime,
    /// The claims that have been counted as left behind, by their keys.
    counted: HashMap<PathBuf, Version>,
}

impl Attribution {
    pub fn new(now: SystemTime) -> Self {
        Self {
            holders: HashMap::new(),
            productive: HashSet::new(),
            exits: Vec::new(),
            last_lines: HashMap::new(),
            deaths: 0,
            newest_examined: None,
            last_success: now,
            counted: HashMap::new(),
        }
    }
}

/// Whether `id` stands in the text as a word of its own, or before a suffix such as `__p1.md`.
fn find_id(text: &str, id: &str) -> Option<usize> {
    let mut starts = text.match_indices(id).map(|(start, _)| start).filter(|_| id.len() > 2);
    starts.find(|start| {
        !text[..*start].ends_with(char::is_alphanumeric)
            && !text[start + id.len()..].starts_with(char::is_alphanumeric)
    })
}

impl Keeper<'_> {
    /// The output of the worker that held the item. If that is not known, of each that may have.
    fn output_about(&self, item: &ItemId) -> Vec<UnreadOutput> {
        let mut outputs = self.pool.unread_output();
        let holders = &self.attribution.holders;
        if let Some(holder) = holders.get(item) {
            outputs.retain(|output| output.worker == *holder);
        } else if outputs.iter().any(|output| find_id(&output.text, &item.id).is_some()) {
            outputs.retain(|output| find_id(&output.text, &item.id).is_some());
        } else {
            outputs.retain(|output| !holders.values().any(|holder| *holder == output.worker));
        }
        outputs
    }

    /// A known cause comes before an unknown one. A full disk shows even if no worker could write of it.
    fn trouble_among(&self, outputs: &[UnreadOutput], item: Option<&ItemId>) -> Trouble {
        let troubles = outputs.iter().map(|output| {
            // An agent may print its answer after it has released the item before.
            let start = item
                .and_then(|item| find_id(&output.text, &item.id))
                .and_then(|start| output.text[..start].rfind('\n'))
                .unwrap_or(0);
            trouble_in(
                &output.text[start..],
                output.written,
                &self.doctor.options,
                &self.watcher.environment.secrets,
            )
        });
        let trouble = troubles
            .min_by_key(|trouble| {
                (
                    trouble.cause == Cause::Unknown,
                    trouble.line.is_none(),
                    trouble.line.as_deref().is_some_and(is_a_scripts_remark),
                )
            })
            .unwrap_or_default();
        if self.is_disk_full() {
            Trouble { cause: Cause::DiskFull, reset: None, ..trouble }
        } else {
            trouble
        }
    }

    pub(super) fn is_disk_full(&self) -> bool {
        self.doctor.system.disk_space(self.run.path()).is_ok_and(|space| space.is_full())
    }

    /// Reads the new releases, and explains each failure.
    pub(super) fn follow_releases(&mut self) {
        let mut releases = Vec::new();
        self.follower.read(&*self.doctor.system, self.run, &mut |release| releases.push(release));
        // Output is marked only after all are explained, since one worker may have failed several.
        let mut read = HashSet::new();
        for release in &releases {
            let outputs = if matches!(release.kind, ReleaseKind::ByDoctor(_)) {
                Vec::new()
            } else {
                self.output_about(&release.item)
            };
            read.extend(outputs.iter().map(|output| output.worker.clone()));
            self.note_release(release, &outputs);
        }
        read.iter().for_each(|worker| self.pool.mark_read(worker));
    }

    fn note_release(&mut self, release: &Release, outputs: &[UnreadOutput]) {
        let item = &release.item;
        self.events.show_release(release);
        self.attribution.holders.remove(item);
        let mut trouble = Trouble::default();
        self.surplus.has_failed |= release.kind == ReleaseKind::Failed;
        match release.kind {
            ReleaseKind::Done | ReleaseKind::Other => {
                self.surplus.has_done = true;
                self.attribution
                    .productive
                    .extend(outputs.iter().map(|output| output.worker.clone()));
                self.attribution.last_success = self.doctor.system.now();
                self.attribution.counted.clear();
                if release.kind == ReleaseKind::Done {
                    self.last_done = self.now();
                }
            }
            ReleaseKind::Failed => trouble = self.trouble_among(outputs, Some(item)),
            ReleaseKind::ByDoctor(_) => {}
        }
        if let Some(line) = &trouble.line {
            self.events.emit_with_cause(
                "failure",
                trouble.cause,
                &format!("the worker of {} said: {line}", item.id),
            );
        }
        self.status.note_release(&item.id, trouble.line.as_ref());
        if self.timeouts.note_release(release) && trouble.cause == Cause::Unknown {
            // The sleep of the machine is the likely cause, and no outage.
            trouble.cause = Cause::Item;
        }
        self.failures.note(self.run.layout(), release, trouble);
        if release.is_parking() {
            self.events.notify_parked(item, release.reason.as_deref().unwrap_or_default());
        }
    }

    /// Looks for a cause in the output of each worker that has quit with no item finished.
    pub(super) fn explain_exits(&mut self, snapshot: &Snapshot) {
        let has_work = snapshot
            .queues()
            .nth(self.queue)
            .is_some_and(|(queue, folders)| folders.takeable(queue).next().is_some());
        let exits = std::mem::take(&mut self.attribution.exits);
        let surplus = self.note_surplus(&exits, snapshot);
        for ended in exits {
            if has_quit_at_once(&ended) {
                self.tell_of_exit(&ended, surplus.contains(&ended.id));
            }
            let Ended { id, exit_code, .. } = ended;
            let mut trouble = self.trouble_of_worker(&id);
            let was_killed = exit_code.is_none_or(|code| code > 128);
            if trouble.cause == Cause::Unknown && matches!(exit_code, Some(126 | 127)) {
                trouble.cause = Cause::MissingProgram;
            }
            let is_fruitless = !self.attribution.productive.remove(&id) && !was_killed;
            let is_known = !matches!(trouble.cause, Cause::Unknown | Cause::Item);
            if (is_fruitless && is_known) || (trouble.cause == Cause::DiskFull && has_work) {
                self.failures.request_pause(trouble.clone());
            }
            self.state.record_exit(trouble, is_fruitless);
        }
    }

    pub(super) fn trouble_of_worker(&self, id: &str) -> Trouble {
        let outputs: Vec<_> =
            self.pool.unread_output().into_iter().filter(|output| output.worker == id).collect();
        self.trouble_among(&outputs, None)
    }

    /// Whether so many more items are in progress than there are workers that a pause may be due.
    pub(super) fn may_have_left_behind(&self) -> bool {
        let Attribution { last_success, counted, .. } = &self.attribution;
        let new = self.claims.claims.iter().filter(|(path, claim)| {
            claim.changed > *last_success && counted.get(*path) != Some(&claim.version)
        });
        self.failures.mode != Mode::Paused
            && new.count()
                >= self.state.live_workers.max(self.pool.workers().len())
                    + self.failures.left_behind_until_pause()
    }

    /// Counts the items that were claimed since the last success, and whose workers have gone on without them.
    pub(super) fn note_left_behind(&mut self, snapshot: &Snapshot) {
        let Attribution { last_success, counted, deaths, .. } = &mut self.attribution;

        let mut claims: Vec<_> = snapshot
            .leftovers(Family::Claim)
            .filter(|claim| {
                claim.found.stamp.changed > *last_success
                    && counted.get(&claim.found.key()) != Some(&claim.found.version())
            })
            .collect();
        claims.retain(|claim| {
            matches!(claim.owner, Owner::Possible(_))
                || (matches!(claim.owner, Owner::Gone(_)) && claim.may_skip_minimum_age)
        });
        claims.sort_by_key(|claim| claim.found.stamp.changed);
        // The newest may be held by workers that name no item, one each.
        let possible_owners = claims
            .iter()
            .filter_map(
                |claim| if let Owner::Possible(pids) = &claim.owner { Some(pids) } else { None },
            )
            .flatten();
        let explained = possible_owners.collect::<HashSet<_>>().len() + *deaths;
        claims.truncate(claims.len().saturating_sub(explained));
        counted.extend(claims.iter().map(|claim| (claim.found.key(), claim.found.version())));
        if !claims.is_empty() && self.failures.mode != Mode::Paused {
            let trouble = self.trouble_among(&self.pool.unread_output(), None);
            self.failures.note_left_behind(claims.len(), trouble);
        }
    }
}
