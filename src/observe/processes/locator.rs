//! Resolves another process's paths to locations in a run.
//!
//! A run is identified by device and inode. A path is resolved against the root and working folder
//! of the process that names it. It is never followed onto a mount that may hang, unless the run is
//! on that mount.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::layout::{self, Layout};
use crate::model::{Leftover, Run};
use crate::observe::discovery::recognise::{is_under, looks_like_run};
use crate::sys::{FileId, FileKind, Mounts, Process, Stamp, Symlink, System, View, names};

/// The same limit as Linux.
const MAX_SYMLINKS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Location {
    /// Relative to the run's folder. Empty for the run itself.
    pub path: PathBuf,
    /// False if the path could not be resolved and matches only by name.
    pub is_certain: bool,
}

impl Location {
    fn certain(path: &Path) -> Self {
        Self { path: path.components().collect(), is_certain: true }
    }

    pub fn uncertain(path: &Path) -> Self {
        Self { is_certain: false, ..Self::certain(path) }
    }
}

/// A path could not be fully resolved.
struct Unresolvable;

pub(crate) struct Locator<'a> {
    pub(crate) system: &'a dyn System,
    pub(crate) run: &'a Run,
    /// The run's folder and its queue folders, any of which a container may mount. Empty on Windows.
    folders: OnceCell<HashMap<FileId, PathBuf>>,
    own_mounts: OnceCell<Arc<Mounts>>,
    views: RefCell<HashMap<u32, Rc<View>>>,
}

impl<'a> Locator<'a> {
    pub fn new(system: &'a dyn System, run: &'a Run) -> Self {
        Self {
            system,
            run,
            folders: OnceCell::new(),
            own_mounts: OnceCell::new(),
            views: RefCell::default(),
        }
    }

    fn folders(&self) -> &HashMap<FileId, PathBuf> {
        self.folders.get_or_init(|| {
            let queues = self.run.layout().queues.iter().flat_map(|queue| queue.folders());
            let paths =
                queues.flat_map(|(_, folder)| folder.path().ancestors()).chain([Path::new("")]);
            let id = |path: &Path| {
                Some(self.system.stat(&self.run.path().join(path), Symlink::Follow).ok()?.stamp.id)
            };
            paths
                .filter_map(|path| {
                    Some((id(path).filter(|id| *id != FileId::default())?, path.to_owned()))
                })
                .collect()
        })
    }

    fn own_mounts(&self) -> &Mounts {
        self.own_mounts.get_or_init(|| self.system.view(self.system.host().doctor_pid).mounts)
    }

    fn view(&self, pid: u32) -> Rc<View> {
        self.views.borrow_mut().entry(pid).or_insert_with(|| Rc::new(self.system.view(pid))).clone()
    }

    /// Translates a process's `path` to one that the doctor can open. Returns `None` if the
    /// process's root is hidden or the path is on a mount that may hang.
    fn through_root(&self, view: &View, path: &Path) -> Option<PathBuf> {
        let run_device = self.own_mounts().holding(self.run.path()).map(|mount| &mount.device);
        let is_responsive = view
            .mounts
            .holding(path)
            .is_none_or(|mount| !mount.may_hang || Some(&mount.device) == run_device);
        Some(
            view.root
                .as_ref()
                .filter(|_| is_responsive)?
                .join(path.strip_prefix("/").unwrap_or(path)),
        )
    }

    /// Whether the entry is reachable from the process's root.
    pub(super) fn can_reach(&self, pid: u32, entry: &Leftover) -> bool {
        let view = self.view(pid);
        let full = self.run.path().join(&entry.path);
        if !view.mounts.places_of(&full, self.own_mounts()).is_empty() {
            return true;
        }
        // The entry may lie in the container's root folder or in a layer of its overlay, which has another device.
        let is_same = |stamp: &Stamp| {
            (stamp.id.inode, stamp.changed) == (entry.stamp.id.inode, entry.stamp.changed)
        };
        let suffixes = full.ancestors().skip(1).filter_map(|root| full.strip_prefix(root).ok());
        let mut paths =
            suffixes.filter_map(|suffix| self.through_root(&view, &Path::new("/").join(suffix)));
        paths.any(|path| self.system.stamp(&path).present().is_some_and(is_same))
    }

    /// Whether a path from the process's command line leads to something that exists.
    pub(super) fn has_file(&self, process: &Process, path: &Path) -> bool {
        let view = self.view(process.pid);
        let path =
            self.absolute(&view, process, path).and_then(|path| self.through_root(&view, &path));
        path.is_some_and(|path| self.system.exists(&path))
    }

    /// Whether the process's working folder is in any run.
    pub(super) fn has_cwd_in_any_run(&self, process: &Process) -> bool {
        let view = self.view(process.pid);
        let Some(cwd) = self.absolute(&view, process, Path::new("")) else { return false };
        self.pipelines()
            .any(|layout| cwd.ancestors().any(|folder| self.is_run_of(layout, &view, folder)))
    }

    /// Whether an argument is any run, or a queue folder or an item of one.
    pub(super) fn names_any_run(&self, process: &Process, argument: &Path) -> bool {
        let view = self.view(process.pid);
        let Some(full) = self.absolute(&view, process, argument) else {
            // The working folder is hidden, so only the path's text can be checked.
            let mut marks = self.pipelines().filter_map(|layout| layout.recognise.as_ref());
            return marks.any(|marks| argument.ancestors().any(|path| is_under(marks, path)));
        };
        let full = match view.root.as_ref().map(|root| self.resolve(root, &view.mounts, &full)) {
            Some(Ok((resolved, _))) => Path::new("/").join(resolved),
            // A path on a mount that may hang is not followed. It is not on this run's filesystem.
            Some(Err(Unresolvable)) if self.through_root(&view, &full).is_none() => {
                return argument.components().count() > 1;
            }
            Some(Err(Unresolvable)) => return false,
            None => full,
        };
        self.pipelines().any(|layout| {
            full.ancestors().any(|folder| {
                let inside = full.strip_prefix(folder).unwrap_or(&full);
                (inside.as_os_str().is_empty()
                    || layout.is_item(inside)
                    || layout.queue_of(inside).is_some())
                    && self.is_run_of(layout, &view, folder)
            })
        })
    }

    /// This run's layout, then the built-in pipelines, whose scripts may have the same names.
    fn pipelines(&self) -> impl Iterator<Item = &Layout> {
        let built_in = std::iter::once_with(layout::builtin).flatten().map(|layout| &**layout);
        std::iter::once(self.run.layout()).chain(built_in.filter(|layout| layout.state.is_some()))
    }

    fn is_run_of(&self, layout: &Layout, view: &View, folder: &Path) -> bool {
        looks_like_run(layout, folder, |path| {
            self.through_root(view, path).is_some_and(|path| self.system.exists(&path))
        })
    }

    /// Returns `None` if the path is relative and the process's working folder is hidden.
    fn absolute(&self, view: &View, process: &Process, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() {
            return Some(path.to_owned());
        }
        let cwd = process.cwd.as_ref()?;
        Some(Path::new("/").join(cwd.strip_prefix(&view.prefix).unwrap_or(cwd)).join(path))
    }

    /// The paths of the run in the process's mount namespace.
    fn run_paths(&self, view: &View) -> Vec<PathBuf> {
        let run_paths = view
            .mounts
            .places_of(self.run.path(), self.own_mounts())
            .into_iter()
            .map(|(run_path, _)| run_path);
        run_paths.chain(view.is_plain().then(|| self.run.path().to_owned())).collect()
    }

    /// Whether the run is visible in the process's mount namespace.
    pub(super) fn can_reach_run(&self, process: &Process) -> bool {
        !self.run_paths(&self.view(process.pid)).is_empty()
    }

    /// Whether the process sees the run through a mount that the doctor lacks, such as a container
    /// volume.
    pub(super) fn has_run_mounted(&self, process: &Process) -> bool {
        let view = self.view(process.pid);
        let ours = self.own_mounts();
        view.mounts
            .places_of(self.run.path(), ours)
            .iter()
            .any(|(_, mount)| ours.iter().all(|own| own != *mount))
    }

    /// Locates the process's working folder or one of its open files, as reported by the OS.
    pub(crate) fn locate_link(&self, process: &Process, link: &Path) -> Option<Location> {
        let inside = link.strip_prefix(&self.view(process.pid).prefix);
        self.locate(
            process,
            &inside.map_or_else(|_| link.to_owned(), |inside| Path::new("/").join(inside)),
        )
    }

    /// Finds the nearest entry called `name` in or above the working folder. Locates the path it
    /// points to if it is a pointer file (like `gitdir: PATH`), otherwise the entry itself.
    pub(super) fn locate_by_pointer(&self, process: &Process, name: &Path) -> Option<Location> {
        let view = self.view(process.pid);
        let cwd = self.absolute(&view, process, Path::new(""))?;
        let (folder, entry) = cwd.ancestors().find_map(|folder| {
            let entry = self.through_root(&view, &folder.join(name))?;
            self.system.exists(&entry).then_some((folder, entry))
        })?;
        let pointer = self.system.bytes(&entry, 8 << 10);
        let target = pointer.present().map(|text| {
            let line = text.trim_ascii();
            PathBuf::from(names::from_bytes(
                names::find(line, b": ").map_or(line, |at| &line[at + 2..]),
            ))
        });
        self.locate(process, &folder.join(target.as_deref().unwrap_or(name)))
    }

    /// Locates a path from the process's command line.
    pub(super) fn locate(&self, process: &Process, path: &Path) -> Option<Location> {
        if path.as_os_str().is_empty() {
            return None;
        }
        let view = self.view(process.pid);
        let Some(full) = self.absolute(&view, process, path) else {
            return self.locate_with_hidden_cwd(&view, path);
        };
        let goes_up = full.components().any(|part| part == Component::ParentDir);
        let below = |folder: &Path| {
            full.strip_prefix(folder).ok().filter(|_| !goes_up).map(Location::certain)
        };
        if let Some(location) = view.is_plain().then(|| below(self.run.path())).flatten() {
            return Some(location);
        }
        if self.folders().is_empty() {
            return self.locate_by_text(&full);
        }
        let followed = view
            .root
            .as_deref()
            .ok_or(Unresolvable)
            .and_then(|root| self.follow(root, &view.mounts, &full));
        followed.unwrap_or_else(|Unresolvable| {
            let run_paths = self.run_paths(&view);
            run_paths
                .iter()
                .find_map(|run_path| below(run_path))
                .or_else(|| locate_by_name(&run_paths, &full))
        })
    }

    fn follow(
        &self,
        root: &Path,
        mounts: &Mounts,
        path: &Path,
    ) -> Result<Option<Location>, Unresolvable> {
        let (resolved, ids) = self.resolve(root, mounts, path)?;
        let known =
            ids.iter().enumerate().find_map(|(depth, id)| Some((depth, self.folders().get(id)?)));
        Ok(known.map(|(depth, folder)| {
            Location::certain(
                &folder.iter().chain(resolved.iter().skip(depth + 1)).collect::<PathBuf>(),
            )
        }))
    }

    /// Resolves symlinks as the process would, without leaving its root. Returns the path relative
    /// to that root, and the file id of each component.
    fn resolve(
        &self,
        root: &Path,
        mounts: &Mounts,
        path: &Path,
    ) -> Result<(PathBuf, Vec<FileId>), Unresolvable> {
        let names = |path: &Path| {
            path.iter()
                .filter(|name| !matches!(name.to_str(), Some("/" | ".")))
                .rev()
                .map(OsStr::to_owned)
                .collect::<Vec<_>>()
        };
        let run_device = self.own_mounts().holding(self.run.path()).map(|mount| &mount.device);
        // `ids` has one id per component of `resolved`. `remaining` is a stack, with the next
        // component on top.
        let mut resolved = PathBuf::new();
        let mut ids = Vec::new();
        let mut remaining = names(path);
        let mut symlinks = 0;
        while let Some(name) = remaining.pop() {
            if name == ".." {
                _ = resolved.pop();
                _ = ids.pop();
                continue;
            }
            let next = resolved.join(&name);
            let mount = mounts.holding(&Path::new("/").join(&next));
            if symlinks > MAX_SYMLINKS
                || mount.is_some_and(|mount| mount.may_hang && Some(&mount.device) != run_device)
            {
                return Err(Unresolvable);
            }
            match self.system.stat(&root.join(&next), Symlink::Keep) {
                // If an item is itself a symlink, the path refers to the link and not its target.
                Ok(stat)
                    if stat.stamp.kind == FileKind::Symlink
                        && !(remaining.is_empty() && self.is_in_run(&ids)) =>
                {
                    let target =
                        self.system.read_link(&root.join(&next)).map_err(|_| Unresolvable)?;
                    if target.has_root() {
                        resolved = PathBuf::new();
                        ids = Vec::new();
                    }
                    remaining.extend(names(&target));
                    symlinks += 1;
                    continue;
                }
                Ok(stat) => ids.push(stat.stamp.id),
                // The item may have been moved, so only a prefix of the path has to exist.
                Err(error) if is_missing_path(&error) => ids.push(FileId::default()),
                Err(_) => return Err(Unresolvable),
            }
            resolved = next;
        }
        Ok((resolved, ids))
    }

    fn is_in_run(&self, ids: &[FileId]) -> bool {
        ids.iter().any(|id| self.folders().contains_key(id))
    }

    /// Compares paths as text, for Windows, which has no inodes and several spellings of each path.
    fn locate_by_text(&self, full: &Path) -> Option<Location> {
        let below = |path: &Path| {
            names::below_on_windows(&self.run.path().to_string_lossy(), &path.to_string_lossy())
        };
        let resolved = full.ancestors().find_map(|start| {
            Some(self.system.resolve(start).ok()?.join(full.strip_prefix(start).ok()?))
        });
        below(resolved.as_deref().unwrap_or(full)).as_deref().map(Location::certain)
    }

    /// If the working folder is hidden, accept any relative path that could lead into the run.
    fn locate_with_hidden_cwd(&self, view: &View, path: &Path) -> Option<Location> {
        let named: PathBuf =
            path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        let run_paths = self.run_paths(view);
        let mut starts = named.ancestors().filter(|start| !start.as_os_str().is_empty());
        match starts.find(|start| run_paths.iter().any(|run_path| run_path.ends_with(start))) {
            Some(start) => named.strip_prefix(start).ok().map(Location::certain),
            // The working folder may be the run itself.
            None => (!run_paths.is_empty()
                && (named.as_os_str().is_empty() || self.run.layout().is_item(&named)))
            .then(|| Location::uncertain(&named)),
        }
    }
}

fn is_missing_path(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput
    )
}

/// An unresolvable path may lead into the run if it contains the run's name.
fn locate_by_name(run_paths: &[PathBuf], path: &Path) -> Option<Location> {
    let start = path
        .ancestors()
        .find(|start| run_paths.iter().any(|run_path| run_path.file_name() == start.file_name()))?;
    path.strip_prefix(start).ok().map(Location::uncertain)
}
