//! Whether a folder is a run of a layout.

use std::path::Path;
use std::sync::Arc;

use crate::base::{Fields, ReadError, json, text};
use crate::layout::{Layout, Pattern, Recognise, State, Used};
use crate::model::{Origin, Run};
use crate::observe::queues::state::LARGEST_STATE;
use crate::observe::walk::matches::matching;
use crate::sys::{Listing, System};

/// Why a folder is being looked at.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// The operator has named it.
    Named,
    /// A search for runs has listed the folder's entries.
    Search(&'a Listing),
    /// A sweep has listed the folder's entries. Layouts of several tools may then share the folder.
    Sweep(&'a Listing),
}

/// The layouts that may match a folder, judging by its listing alone. `is_chosen` means that the
/// operator named the layout.
pub(super) fn candidates<'l>(
    layouts: &'l [Arc<Layout>],
    is_chosen: bool,
    folder: &Path,
    purpose: Purpose<'_>,
) -> Vec<&'l Arc<Layout>> {
    let may_fit = |marks: &Recognise| {
        let is_used = is_chosen || marks.used != Used::InSweep;
        match purpose {
            Purpose::Named => is_used,
            Purpose::Search(entries) => is_used && may_fit(marks, folder, entries),
            Purpose::Sweep(entries) => {
                may_fit(marks, folder, entries) && !is_excepted(marks, folder)
            }
        }
    };
    layouts.iter().filter(|layout| layout.recognise.as_ref().is_some_and(may_fit)).collect()
}

/// Returns the `candidates` that match the folder. Any other pipeline takes precedence over a
/// fallback.
pub(super) fn recognise<'l>(
    system: &dyn System,
    candidates: &[&'l Arc<Layout>],
    folder: &Path,
    purpose: Purpose<'_>,
) -> Vec<&'l Arc<Layout>> {
    let fitting = |rank: Rank| -> Vec<_> {
        let layouts = candidates.iter().copied().filter(|layout| Rank::of(layout) == rank);
        layouts
            .filter(|layout| {
                fits(system, layout, folder)
                    && (matches!(purpose, Purpose::Named) || is_plausible(system, layout, folder))
            })
            .collect()
    };
    let Purpose::Sweep(_) = purpose else {
        let mut by_rank = [Rank::Usual, Rank::Fallback, Rank::Last].into_iter().map(fitting);
        return by_rank.find(|layouts| !layouts.is_empty()).unwrap_or_default();
    };
    let mut layouts = [fitting(Rank::Usual), fitting(Rank::Last)].concat();
    if !layouts.iter().any(|layout| layout.is_pipeline()) {
        layouts.extend(fitting(Rank::Fallback));
    }
    // An entry goes to the first layout that has a rule for it.
    layouts.sort_by_key(|layout| candidates.iter().position(|other| Arc::ptr_eq(layout, other)));
    layouts
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rank {
    Usual,
    Fallback,
    Last,
}

impl Rank {
    fn of(layout: &Layout) -> Self {
        match &layout.recognise {
            Some(Recognise { used: Used::Last, .. }) => Self::Last,
            Some(Recognise { fallback: true, .. }) => Self::Fallback,
            _ => Self::Usual,
        }
    }
}

fn has(system: &dyn System, layout: &Layout, folder: &Path, pattern: &Pattern) -> bool {
    let mut paths = matching(system, folder, pattern).paths.into_iter();
    paths.any(|path| !is_another_programs_state(system, layout, folder, &path))
}

fn is_another_programs_state(
    system: &dyn System,
    layout: &Layout,
    folder: &Path,
    path: &Path,
) -> bool {
    let (Some(state), Some(marks)) = (&layout.state, &layout.recognise) else { return false };
    if marks.state_has.is_empty() || state.file.path() != path {
        return false;
    }
    let fields = Fields::of(marks.state_has.iter());
    let value = system
        .bytes(&folder.join(path), LARGEST_STATE)
        .and_then(|bytes| state.format.parse_fields(&bytes, &fields));
    value.cause() == Some(&ReadError::NoFrontMatter)
        || value.present().is_some_and(|value| {
            marks.state_has.iter().all(|field| json::field(value, field).is_none())
        })
}

pub(crate) fn is_under(marks: &Recognise, folder: &Path) -> bool {
    marks
        .under
        .as_ref()
        .zip(folder.parent())
        .is_some_and(|(under, parent)| parent.ends_with(under.path()))
}

fn fits(system: &dyn System, layout: &Layout, folder: &Path) -> bool {
    let Some(marks) = &layout.recognise else { return false };
    let has = |pattern: &Pattern| has(system, layout, folder, pattern);
    let has_marks = || {
        let any =
            if marks.any.is_empty() { !marks.all.is_empty() } else { marks.any.iter().any(has) };
        any && marks.all.iter().all(has)
    };
    let has_nothing_else = || {
        let entries = system
            .entries(folder, |name| !name.as_encoded_bytes().starts_with(b"."))
            .required()
            .unwrap_or_default();
        !entries.is_empty()
            && entries.iter().all(|entry| marks.only.iter().any(|mark| mark.matches(entry.name)))
    };
    let has_state = || {
        layout.state.as_ref().is_some_and(|state| system.exists(&folder.join(state.file.path())))
    };
    (is_under(marks, folder) && has_state())
        || has_marks()
        || (!marks.only.is_empty() && has_nothing_else())
}

pub(super) fn is_excepted(marks: &Recognise, folder: &Path) -> bool {
    is_under(marks, folder) && marks.except.iter().any(|name| folder.ends_with(name))
}

/// Many folders have a `state.json`. So outside its usual location, a fallback layout needs more
/// than one mark to match in a search.
fn is_plausible(system: &dyn System, layout: &Layout, folder: &Path) -> bool {
    layout.recognise.as_ref().is_some_and(|marks| {
        !marks.fallback
            || is_under(marks, folder)
            || marks.any.iter().filter(|mark| has(system, layout, folder, mark)).count() > 1
    })
}

/// Whether the layout's only mark in the folder is a state file that cannot be read, which any pipeline may have.
pub(super) fn rests_on_a_torn_file(system: &dyn System, layout: &Layout, folder: &Path) -> bool {
    let is_torn = |state: &State| {
        let bytes = system.bytes(&folder.join(state.file.path()), LARGEST_STATE);
        bytes
            .and_then(|bytes| state.format.parse_fields(&bytes, &Fields::of([""; 0])))
            .cause()
            .is_some()
    };
    layout.recognise.is_some()
        && !is_plausible(system, layout, folder)
        && layout.state.as_ref().is_some_and(is_torn)
}

/// Rules out most folders from their listing, without a system call.
fn may_fit(marks: &Recognise, folder: &Path, entries: &Listing) -> bool {
    let may_have = |mark: &Pattern| entries.iter().any(|entry| mark.matches_first(entry.name));
    let has_only_mark =
        || marks.only.iter().any(|mark| entries.iter().any(|entry| mark.matches(entry.name)));
    let has_any = || {
        if marks.any.is_empty() { !marks.all.is_empty() } else { marks.any.iter().any(may_have) }
    };
    (marks.all.iter().all(may_have) && has_any()) || has_only_mark() || is_under(marks, folder)
}

/// Tests a folder named by another process, which is only safe to access through `exists`. Many
/// folders have a `state.json` or a `done`, so two of the layout's paths must exist.
pub(crate) fn looks_like_run(
    layout: &Layout,
    folder: &Path,
    exists: impl Fn(&Path) -> bool,
) -> bool {
    let own_paths = layout.own_paths();
    layout.recognise.as_ref().is_some_and(|marks| is_under(marks, folder))
        || own_paths.iter().filter(|path| exists(&folder.join(path))).take(2).count()
            == own_paths.len().clamp(1, 2)
}

/// Why a folder may not be a run of the layout that the operator chose.
pub(crate) struct Mismatch {
    pub reason: String,
    /// Whether the folder has the state file or a queue folder, and so may be a damaged run.
    pub has_own_files: bool,
}

pub(crate) fn mismatch(system: &dyn System, run: &Run) -> Option<Mismatch> {
    let layout = Some(run.layout()).filter(|_| {
        run.swept.is_none()
            && (run.chosen_layout.is_some()
                || matches!(run.origin, Origin::Own | Origin::Unconfirmed))
    })?;
    let root = run.path();
    let folders = layout.queues.iter().flat_map(|queue| queue.own_paths());
    let expected: Vec<_> =
        layout.state.iter().map(|state| state.file.path().to_owned()).chain(folders).collect();
    let has_own_files = expected.iter().any(|path| !system.stamp(&root.join(path)).is_absent());
    let reason = match &layout.recognise {
        _ if !expected.is_empty() && !has_own_files => {
            format!(
                "it has none of {}",
                text::listed(&expected.iter().map(|path| text::of_path(path)).collect::<Vec<_>>())
            )
        }
        Some(marks) if !fits(system, layout, root) => {
            let missing = marks
                .all
                .iter()
                .chain(marks.any.iter())
                .filter(|mark| !has(system, layout, root, mark));
            let missing = missing.map(|mark| text::shortened(&mark.to_string(), 40)).chain(
                marks.only.iter().take(1).map(|_| "only entries that the layout names".to_owned()),
            );
            format!("it lacks the marks of one: {}", text::joined(missing, ", "))
        }
        _ => return None,
    };
    Some(Mismatch {
        reason: format!("this folder does not look like a run of {}: {reason}", layout.name),
        has_own_files,
    })
}
