//! Reads the outcome of each item from the run's log.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::ControlFlow;

use memchr::memmem::Finder;

use super::tail::{self, LogLine};
use crate::base::secrets::Secrets;
use crate::base::{ReadError, Unreadable};
use crate::layout::{Layout, Log};
use crate::model::{ItemId, MoveReason, Release, ReleaseKind, Releases, Run, STREAK};
use crate::sys::System;

/// How many of the pipeline's latest releases to keep.
const MAX_RECENT: usize = 200;

impl Release {
    /// Returns `None` if the line is torn or is not a release.
    fn parse(layout: &Layout, log: &Log, secrets: &Secrets, line: &LogLine) -> Option<Self> {
        let field = |name: &str| line.field(name).map(Cow::into_owned);
        let outcome = field(&log.outcome_field)?;
        let reason = field(&log.reason_field);
        let kind =
            match reason.as_ref().and_then(|reason| MoveReason::of_line(log, &outcome, reason)) {
                Some(reason) => ReleaseKind::ByDoctor(reason),
                None if outcome == log.done_outcome => ReleaseKind::Done,
                None if outcome == log.failed_outcome => ReleaseKind::Failed,
                None => log.releases.contains(&outcome).then_some(ReleaseKind::Other)?,
            };
        let path = field(log.item_field.as_deref().unwrap_or(layout.noun()))?;
        let name = path.rsplit('/').next().unwrap_or_default();
        let fits = |index: &usize| layout.queues[*index].items.matches(name.as_ref());
        let queue = layout
            .main_queue()
            .into_iter()
            .chain(0..layout.queues.len())
            .find(fits)
            .or(layout.main_queue())?;
        let item = ItemId::of(layout, queue, name.as_ref());
        // Reasons defined by the layout contain no secrets and are compared later, so they stay
        // unmasked.
        let reason = reason.map(|reason| {
            let is_known =
                matches!(kind, ReleaseKind::ByDoctor(_)) || log.transient.contains(&reason);
            if is_known { reason } else { secrets.mask(&reason) }
        });
        Some(Self {
            at: line.time(&log.time_field),
            item,
            name: name.to_owned(),
            kind,
            outcome,
            reason,
        })
    }
}

impl Releases {
    /// Reads the log backwards until it has found the failure of each `failed` item and the last
    /// retry of each `unowned` item.
    pub fn read(
        system: &dyn System,
        run: &Run,
        secrets: &Secrets,
        mut failed: HashSet<ItemId>,
        mut unowned: HashSet<ItemId>,
    ) -> Result<Self, Unreadable> {
        let layout = run.layout();
        let mut releases = Self::default();
        let Some(log) = &layout.log else { return Ok(releases) };
        let path = run.path().join(log.file.path());
        let retried = MoveReason::Retried.in_log(log).1;
        let unreadable = |cause: ReadError| cause.at(log.file.path());
        let Some(file) = system.regular_file(&path).optional().map_err(unreadable)? else {
            return Ok(releases);
        };
        let failure = Finder::new(&log.failed_outcome);
        let doctor_reasons = [&log.orphan_reason, &retried].map(Finder::new);
        let mut reads_recent = true;
        tail::chunks_backwards(system, &path, &file, |lines| {
            for bytes in lines {
                let wants_recent = reads_recent && releases.recent.len() < MAX_RECENT;
                // Most lines are about done items, and a substring search is cheaper than parsing.
                let line_has = |word: &Finder<'_>| word.find(bytes).is_some();
                let may_matter = || {
                    (!failed.is_empty() && line_has(&failure))
                        || (!unowned.is_empty() && doctor_reasons.iter().any(line_has))
                        || bytes.contains(&0)
                };
                let Some(release) = (bytes.contains(&b'{') && (wants_recent || may_matter()))
                    .then(|| Release::parse(layout, log, secrets, &LogLine::new(bytes)))
                    .flatten()
                else {
                    continue;
                };
                match release.kind {
                    ReleaseKind::ByDoctor(MoveReason::Retried) => {
                        unowned.remove(&release.item);
                    }
                    ReleaseKind::ByDoctor(MoveReason::Orphaned)
                        if unowned.contains(&release.item) =>
                    {
                        *releases.orphanings.entry(release.item.clone()).or_default() += 1;
                    }
                    ReleaseKind::ByDoctor(_) => {}
                    _ if wants_recent => releases.recent.push(release.clone()),
                    _ => {}
                }
                if release.is_failure() && failed.remove(&release.item) {
                    releases.failures.insert(release.item.clone(), release);
                }
            }
            // If agents fill the log with their own lines, the latest releases are further back.
            reads_recent &= !failed.is_empty()
                || (!releases.failures.is_empty() && releases.recent.len() < STREAK);
            if failed.is_empty() && unowned.is_empty() && !reads_recent {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
        .map_err(unreadable)?;
        Ok(releases)
    }
}

/// Visits the releases from byte `offset` of the log. Returns the offset to resume from.
pub(crate) fn releases_from(
    system: &dyn System,
    run: &Run,
    secrets: &Secrets,
    offset: u64,
    mut visit: impl FnMut(Release) -> ControlFlow<()>,
) -> Result<u64, Unreadable> {
    let Some(log) = &run.layout().log else { return Ok(0) };
    let visit = |line: &LogLine| {
        Release::parse(run.layout(), log, secrets, line)
            .map_or(ControlFlow::Continue(()), &mut visit)
    };
    tail::forwards(system, &run.path().join(log.file.path()), offset, visit)
        .map_err(|cause| cause.at(log.file.path()))
}
