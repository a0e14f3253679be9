//! Reads one lock, claimed item or draft, which may be a record of a file.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::sources::Sources;
use crate::base::{Fact, ReadError};
use crate::layout::{
    Clock, Content, EntryType, Family, LeftoverRule, PidSource, Queue, RepairKind, Source, Stage,
    with_id,
};
use crate::model::{Holder, HolderReading, ItemId, Leftover, Record, Run};
use crate::observe::walk::tree;
use crate::sys::{FileKind, Stat, Symlink, System};

/// Marks a lock as taken by a doctor.
pub(crate) const DOCTOR_MARK: &str = "holder.doctor";

/// A path that a rule matches.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub system: &'a dyn System,
    pub run: &'a Run,
    pub family: Family,
    /// The index of the rule. None for a parked item.
    pub index: Option<usize>,
    pub path: &'a Path,
}

impl<'a> Candidate<'a> {
    pub fn rule(&self) -> Option<&'a LeftoverRule> {
        self.index.map(|index| &self.run.layout().rules(self.family)[index])
    }

    /// Returns `Absent` if the path does not exist or the rule does not select it.
    pub fn read(&self) -> Fact<Leftover> {
        match self.stat().and_then(|stat| self.entry(stat, None)).optional() {
            Ok(found) => found.flatten().map_or(Fact::Absent, Fact::Present),
            Err(cause) => Fact::Unreadable(cause),
        }
    }

    /// Also `Absent` if the type or the size is not the rule's.
    pub fn stat(&self) -> Fact<Stat> {
        let full = self.run.path().join(self.path);
        let stat = Fact::from(self.system.stat(&full, Symlink::Keep));
        match stat
            .present()
            .zip(self.rule())
            .map(|(stat, rule)| matches_type_and_size(self.system, rule, &full, stat))
        {
            Some(Ok(false)) => Fact::Absent,
            Some(Err(cause)) => Fact::Unreadable(cause),
            _ => stat,
        }
    }

    /// `record` comes with its text. Returns None if the rule does not select the entry.
    pub fn entry(
        &self,
        stat: Stat,
        record: Option<(Record, &str)>,
    ) -> Result<Option<Leftover>, ReadError> {
        let Self { system, run, family, path, .. } = *self;
        let layout = run.layout();
        let full = run.path().join(path);
        let rule = self.rule();
        let stamp = stat.stamp;
        let sources = Sources::new(system, run.path(), path, stat, rule);
        let sources = match &record {
            Some((record, text)) => sources.of_record(&record.name, text),
            None => sources,
        };
        let doubt = match rule.map(|rule| is_selected(system, rule, &full, &sources)) {
            Some(Ok(false)) | Some(Err(ReadError::Missing)) => return Ok(None),
            selected => selected.and_then(Result::err),
        };
        if self.is_claim_of_ended_item()? {
            return Ok(None);
        }
        let record_name = record.as_ref().map(|(record, _)| record.name.as_str());
        let claimed_item = self.claimed_item(&sources, record_name);
        let id = self.id();
        let queue = path.parent().and_then(|folder| layout.queue_of(folder));
        let parked = queue.and_then(|(index, _)| layout.queues[index].unparked(path.file_name()?));
        let (holders, lease) = match (&parked, rule) {
            (Some((_, pid)), _) => {
                let holder = Holder::new(Some(&pid.to_string()), None, &stat, &system.host());
                (vec![HolderReading { key: "parked", holder: Ok(holder) }], None)
            }
            (None, Some(rule)) => {
                let id = record_name
                    .or(claimed_item
                        .as_ref()
                        .filter(|_| self.claim_mark().is_none())
                        .map(|item| &*item.id))
                    .map_or_else(|| id.to_string_lossy(), Into::into);
                self.owner(rule, &sources, &id)
            }
            (None, None) => (Vec::new(), None),
        };
        if rule.is_some_and(|rule| rule.content == Some(Content::Pid) && has_no_pid(rule, &holders))
        {
            return Ok(None);
        }
        // A pid file or a record that git tracks is a fixture, or was committed on purpose.
        let is_swept = run.swept.is_some()
            && rule
                .is_some_and(|rule| family != Family::Claim || rule.content == Some(Content::Pid));
        let doubt = match is_swept.then(|| system.is_tracked_by_git(&full)) {
            Some(Ok(true)) => return Ok(None),
            Some(Err(index)) => Some(ReadError::Content(format!("git may track it, but {index}"))),
            _ => doubt,
        };
        let clock = rule.map_or(Clock::Mtime, |rule| rule.clock);
        let deletes = rule.is_some_and(LeftoverRule::deletes);
        let tree = (deletes || clock == Clock::NewestInside)
            .then(|| tree::measure(system, run.path(), path, stat));
        let measured = tree.as_ref().and_then(|tree| tree.as_ref().ok());
        let new_name = match rule.and_then(|rule| rule.repair.as_ref()) {
            Some(RepairKind::Rename(name)) => {
                Some(with_id(name, id.as_encoded_bytes()).into_os_string())
            }
            _ => None,
        };
        Ok(Some(Leftover {
            family,
            rule: self.index,
            path: path.to_owned(),
            record: record.as_ref().map(|(record, _)| record.clone()),
            claimed_item,
            stamp,
            born: stat.born,
            user: stat.user(),
            dated: date(system, clock, &full, &stat, measured).unwrap_or(stamp.changed),
            holders,
            lease,
            tree_size: measured.filter(|_| deletes).map(|tree| tree.tree_size),
            doubt: doubt.or(tree.and_then(Result::err)),
            unfinished_result: self.unfinished_result(stamp.modified)?,
            holds_item: self.item_in_lock(&stat),
            is_own_name_taken: new_name
                .as_ref()
                .is_some_and(|name| system.exists(&full.with_file_name(name))),
            own_name: parked.map(|(name, _)| name).or(new_name).or_else(|| self.id_in_name()),
            is_outside: system.is_linked_outside(run.path(), path.parent().unwrap_or(path)),
            made_by_doctor: family == Family::Lock
                && stamp.kind == FileKind::Folder
                && system.exists(&full.join(DOCTOR_MARK)),
        }))
    }

    /// An entry of a lock folder that is named like an item, or is older than the lock and so was moved there.
    fn item_in_lock(&self, lock: &Stat) -> Option<PathBuf> {
        const MOST_ENTRIES: usize = 20;
        const OF_THE_HOLDER: [&str; 5] = ["pid", "owner", "holder", "host", "lock"];
        let queues = &self.run.layout().queues;
        if self.family != Family::Lock || lock.stamp.kind != FileKind::Folder || queues.is_empty() {
            return None;
        }
        let full = self.run.path().join(self.path);
        let is_an_item = |name: &&OsStr| {
            let is_named_so = |queue: &Queue| {
                queue.has_folders() && !queue.items.is_any() && queue.items.matches(name)
            };
            let is_older = || {
                let born = self.system.stat(&full.join(name), Symlink::Keep).ok()?.born?;
                Some(born < lock.born?)
            };
            !OF_THE_HOLDER.iter().any(|word| name.to_string_lossy().contains(word))
                && (queues.iter().any(is_named_so) || is_older() == Some(true))
        };
        let entries = self.system.list_first(&full, MOST_ENTRIES).ok()?;
        entries.iter().map(|entry| entry.name).find(is_an_item).map(|name| self.path.join(name))
    }

    fn id_in_name(&self) -> Option<OsString> {
        let id = self.rule()?.id_in_name.as_ref()?.group("id", self.path.file_name()?.to_str()?)?;
        Some(id.as_str()).filter(|id| !matches!(*id, "" | "." | "..")).map(OsString::from)
    }

    /// What `{id}` stands for in a file's rule.
    fn id(&self) -> OsString {
        self.id_in_name().unwrap_or_else(|| self.path.file_stem().unwrap_or_default().to_owned())
    }

    fn claimed_item(&self, sources: &Sources<'_>, record_name: Option<&str>) -> Option<ItemId> {
        let layout = self.run.layout();
        if let Some((queue, id)) = self.claim_mark().filter(|_| record_name.is_none()) {
            return Some(ItemId::of(layout, queue, &id));
        }
        let index = layout
            .field_queue_of(self.rule()?, self.path)
            .filter(|_| self.family == Family::Claim)?;
        let queue = &layout.queues[index];
        let text = sources.text(Source::Content).ok()?;
        let (value, id) = queue.value_and_id_in(&text, self.path, String::new);
        queue.stage_of(&value).filter(|(_, stage)| *stage == Stage::InProgress)?;
        let id = record_name.map_or(id, Into::into);
        Some(ItemId { queue: index, id: id.into_owned() })
    }

    /// The holders and the lease. With `owner.file` the fields are that file's, but a lease may be in both.
    fn owner(
        &self,
        rule: &LeftoverRule,
        own: &Sources<'_>,
        id: &str,
    ) -> (Vec<HolderReading>, Option<Result<SystemTime, ReadError>>) {
        let root = self.run.path();
        let path =
            rule.owner.file.as_ref().map(|template| own.owner_file(&rule.owner, template, id));
        let other = path.as_ref().map(|path| {
            let path = path.as_ref().map_err(ReadError::clone)?;
            let in_file = |cause: ReadError| ReadError::content(cause.at(path));
            let stat = self.system.regular_file(&root.join(path)).required().map_err(in_file)?;
            Ok::<_, ReadError>((path, Sources::new(self.system, root, path, stat, Some(rule))))
        });
        let read = |source: PidSource<'_>| {
            let holders = match other.as_ref().filter(|_| {
                matches!(source, PidSource::Fields(_) | PidSource::Pattern(Source::Content, _))
            }) {
                None => own.holders(source),
                Some(Err(cause)) => Err(cause.clone()),
                Some(Ok((path, sources))) => sources
                    .holders(source)
                    .map(|holders| {
                        holders
                            .into_iter()
                            .map(|holder| Holder { file: Some((*path).clone()), ..holder })
                            .collect()
                    })
                    .map_err(|cause| ReadError::content(cause.at(path))),
            };
            let holders = holders.map_or_else(
                |cause| vec![Err(cause)],
                |holders| holders.into_iter().map(Ok).collect(),
            );
            let key = source.key();
            holders.into_iter().map(move |holder| HolderReading { key, holder })
        };
        let lease = rule.owner.lease_field.as_ref().and_then(|field| {
            let in_other = other.as_ref().and_then(|other| {
                other.as_ref().map_or_else(
                    |cause| Some(Err(cause.clone())),
                    |(_, sources)| sources.lease(field),
                )
            });
            // The entry need not be JSON if another file describes its owner.
            let in_own = own.lease(field).filter(|_| other.is_none() || own.fields().is_ok());
            in_own.into_iter().chain(in_other).reduce(|one, other| Ok(one?.max(other?)))
        });
        (rule.pid_sources().flat_map(read).collect(), lease)
    }
}

/// An entry whose pid is unreadable is kept, so that it is reported as undecided. One that lacks `pid_field` is not.
fn has_no_pid(rule: &LeftoverRule, holders: &[HolderReading]) -> bool {
    holders.iter().all(|reading| match &reading.holder {
        Ok(holder) => holder.pid.is_none(),
        Err(cause) => !rule.owner.pid_field.is_empty() && cause.is_about_content(),
    })
}

fn matches_type_and_size(
    system: &dyn System,
    rule: &LeftoverRule,
    full: &Path,
    stat: &Stat,
) -> Result<bool, ReadError> {
    Ok(match (rule.entry_type, rule.content, stat.stamp.kind) {
        _ if rule.smaller_than.is_some_and(|limit| stat.size >= limit) => false,
        (Some(EntryType::File), _, kind) if kind != FileKind::File => false,
        (Some(EntryType::Folder), _, kind) if kind != FileKind::Folder => false,
        (_, Some(Content::Empty), FileKind::Folder) => {
            system.entries(full, |_| true).optional()?.is_some_and(|entries| entries.is_empty())
        }
        (_, Some(Content::Empty), _) => stat.size == 0,
        _ => true,
    })
}

/// One false condition excludes the entry, even if another cannot be evaluated.
fn is_selected(
    system: &dyn System,
    rule: &LeftoverRule,
    full: &Path,
    sources: &Sources<'_>,
) -> Result<bool, ReadError> {
    let beside = rule.unless_beside.iter().map(|name| {
        let sibling =
            with_id(name.as_str(), full.file_stem().unwrap_or_default().as_encoded_bytes());
        Ok(system.stamp(&full.with_file_name(sibling)).optional()?.is_none())
    });
    let start = rule.with_content.iter().map(|pattern| sources.starts_with(&pattern.0));
    let fields = rule.when.iter().map(|when| Ok(when.holds(Some(sources.fields()?))));
    let content =
        rule.unless_content.iter().map(|pattern| Ok(!sources.content_matches(&pattern.0)?));
    let mut selected = Ok(true);
    for condition in beside.chain(start).chain(fields).chain(content) {
        match condition {
            Ok(false) => return Ok(false),
            holds => selected = selected.and(holds),
        }
    }
    selected
}

fn date(
    system: &dyn System,
    clock: Clock,
    full: &Path,
    stat: &Stat,
    tree: Option<&tree::Tree>,
) -> Option<SystemTime> {
    match clock {
        Clock::Mtime => Some(stat.stamp.modified),
        Clock::Ctime => Some(stat.stamp.changed),
        // A file that is being written is in use, however long ago it was read.
        Clock::Atime => stat.accessed.map(|read| read.max(stat.stamp.modified)),
        Clock::ParentMtime => {
            Some(system.stat(full.parent()?, Symlink::Follow).ok()?.stamp.modified)
        }
        Clock::NewestInside => tree.map(|tree| tree.newest),
    }
}
