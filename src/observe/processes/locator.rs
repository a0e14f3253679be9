//! Where in a run another process's path leads.
//!
//! A run is its device and inode. A path counts from the root and the folder of the process that
//! names it, and is never followed onto a mount that may hang, unless the run lies there.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::layout::{self, Layout};
use crate::model::{Leftover, Run};
use crate::sys::{FileId, FileKind, Mounts, Process, Stamp, Symlink, System, View, names};

/// As many as Linux follows.
const MOST_SYMLINKS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Place {
    /// From the run's folder. Empty for the run itself.
    pub path: PathBuf,
    /// False if the path could not be followed, and only its names fit.
    pub is_certain: bool,
}

impl Place {
    fn certain(path: &Path) -> Self {
        Self { path: path.components().collect(), is_certain: true }
    }

    pub fn perhaps(path: &Path) -> Self {
        Self { is_certain: false, ..Self::certain(path) }
    }
}

/// A path could not be followed to its end.
struct Blocked;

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

    /// The path by which the doctor reaches what a process calls `path`. None if that is hidden, or on a mount that may hang.
    fn through_root(&self, view: &View, path: &Path) -> Option<PathBuf> {
        let home = self.own_mounts().holding(self.run.path()).map(|mount| &mount.device);
        let answers = view
            .mounts
            .holding(path)
            .is_none_or(|mount| !mount.may_hang || Some(&mount.device) == home);
        Some(view.root.as_ref().filter(|_| answers)?.join(path.strip_prefix("/").unwrap_or(path)))
    }

    /// Whether the process has the entry somewhere below its own root.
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
        let tails = full.ancestors().skip(1).filter_map(|root| full.strip_prefix(root).ok());
        let mut paths =
            tails.filter_map(|tail| self.through_root(&view, &Path::new("/").join(tail)));
        paths.any(|path| self.system.stamp(&path).present().is_some_and(is_same))
    }

    /// Whether the process's working folder is in any run.
    pub(super) fn stands_in_some_run(&self, process: &Process) -> bool {
        let view = self.view(process.pid);
        let Some(cwd) = self.absolute(&view, process, Path::new("")) else { return false };
        self.pipelines()
            .any(|layout| cwd.ancestors().any(|folder| self.is_run_of(layout, &view, folder)))
    }

    /// Whether an argument is any run, or a queue folder or an item of one.
    pub(super) fn names_some_run(&self, process: &Process, argument: &Path) -> bool {
        let view = self.view(process.pid);
        let Some(full) = self.absolute(&view, process, argument) else {
            // Its folder is hidden, so only the words of the path can tell.
            let mut marks = self.pipelines().filter_map(|layout| layout.recognise.as_ref());
            return marks.any(|marks| {
                argument
                    .ancestors()
                    .any(|path| crate::observe::discovery::recognise::is_under(marks, path))
            });
        };
        let full = match view.root.as_ref().map(|root| self.resolve(root, &view.mounts, &full)) {
            Some(Ok((resolved, _))) => Path::new("/").join(resolved),
            // A path on a mount that may hang is not followed. It is not on this run's filesystem.
            Some(Err(Blocked)) if self.through_root(&view, &full).is_none() => {
                return argument.components().count() > 1;
            }
            Some(Err(Blocked)) => return false,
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

    /// This run's layout first. Other pipelines may have scripts of the same names.
    fn pipelines(&self) -> impl Iterator<Item = &Layout> {
        let built_in = std::iter::once_with(layout::builtin).flatten().map(|layout| &**layout);
        std::iter::once(self.run.layout()).chain(built_in.filter(|layout| layout.state.is_some()))
    }

    fn is_run_of(&self, layout: &Layout, view: &View, folder: &Path) -> bool {
        crate::observe::discovery::recognise::looks_like_run(layout, folder, |path| {
            self.through_root(view, path).is_some_and(|path| self.system.exists(&path))
        })
    }

    /// None for a relative path of a process whose folder is hidden.
    fn absolute(&self, view: &View, process: &Process, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() {
            return Some(path.to_owned());
        }
        let cwd = process.cwd.as_ref()?;
        Some(Path::new("/").join(cwd.strip_prefix(&view.prefix).unwrap_or(cwd)).join(path))
    }

    /// The paths at which the process's mounts show the run.
    fn places_of_run(&self, view: &View) -> Vec<PathBuf> {
        let places = view
            .mounts
            .places_of(self.run.path(), self.own_mounts())
            .into_iter()
            .map(|(place, _)| place);
        places.chain(view.is_plain().then(|| self.run.path().to_owned())).collect()
    }

    /// Whether the process's mounts show the run at all.
    pub(super) fn can_reach_run(&self, process: &Process) -> bool {
        !self.places_of_run(&self.view(process.pid)).is_empty()
    }

    /// Whether they show it through a mount that the doctor lacks, as with a container's volume.
    pub(super) fn has_run_mounted(&self, process: &Process) -> bool {
        let view = self.view(process.pid);
        let ours = self.own_mounts();
        view.mounts
            .places_of(self.run.path(), ours)
            .iter()
            .any(|(_, mount)| ours.iter().all(|own| own != *mount))
    }

    /// For its working folder or an open file, as the system gives that.
    pub(crate) fn place_of_link(&self, process: &Process, link: &Path) -> Option<Place> {
        let inside = link.strip_prefix(&self.view(process.pid).prefix);
        self.place_of(
            process,
            &inside.map_or_else(|_| link.to_owned(), |inside| Path::new("/").join(inside)),
        )
    }

    /// Where the nearest entry of this name at or above its folder leads: to itself, or to the path that ends its text.
    pub(super) fn place_by_pointer(&self, process: &Process, name: &Path) -> Option<Place> {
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
        self.place_of(process, &folder.join(target.as_deref().unwrap_or(name)))
    }

    /// For a path on its command line.
    pub(super) fn place_of(&self, process: &Process, path: &Path) -> Option<Place> {
        if path.as_os_str().is_empty() {
            return None;
        }
        let view = self.view(process.pid);
        let Some(full) = self.absolute(&view, process, path) else {
            return self.with_hidden_folder(&view, path);
        };
        let goes_up = full.components().any(|part| part == Component::ParentDir);
        let below =
            |folder: &Path| full.strip_prefix(folder).ok().filter(|_| !goes_up).map(Place::certain);
        if let Some(place) = view.is_plain().then(|| below(self.run.path())).flatten() {
            return Some(place);
        }
        if self.folders().is_empty() {
            return self.by_spelling(&full);
        }
        let followed = view
            .root
            .as_deref()
            .ok_or(Blocked)
            .and_then(|root| self.follow(root, &view.mounts, &full));
        followed.unwrap_or_else(|Blocked| {
            let places = self.places_of_run(&view);
            places.iter().find_map(|place| below(place)).or_else(|| by_name(&places, &full))
        })
    }

    fn follow(&self, root: &Path, mounts: &Mounts, path: &Path) -> Result<Option<Place>, Blocked> {
        let (at, ids) = self.resolve(root, mounts, path)?;
        let known =
            ids.iter().enumerate().find_map(|(depth, id)| Some((depth, self.folders().get(id)?)));
        Ok(known.map(|(depth, folder)| {
            Place::certain(&folder.iter().chain(at.iter().skip(depth + 1)).collect::<PathBuf>())
        }))
    }

    /// Resolves symlinks as the process would, and so does not leave its root. Gives the path from that root, and the id of each of its parts.
    fn resolve(
        &self,
        root: &Path,
        mounts: &Mounts,
        path: &Path,
    ) -> Result<(PathBuf, Vec<FileId>), Blocked> {
        let names = |path: &Path| {
            path.iter()
                .filter(|name| !matches!(name.to_str(), Some("/" | ".")))
                .rev()
                .map(OsStr::to_owned)
                .collect::<Vec<_>>()
        };
        let home = self.own_mounts().holding(self.run.path()).map(|mount| &mount.device);
        // Each folder on the way has its id in `ids`, and `ahead` has the next name last.
        let mut at = PathBuf::new();
        let mut ids = Vec::new();
        let mut ahead = names(path);
        let mut symlinks = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                _ = at.pop();
                _ = ids.pop();
                continue;
            }
            let next = at.join(&name);
            let mount = mounts.holding(&Path::new("/").join(&next));
            if symlinks > MOST_SYMLINKS
                || mount.is_some_and(|mount| mount.may_hang && Some(&mount.device) != home)
            {
                return Err(Blocked);
            }
            match self.system.stat(&root.join(&next), Symlink::Keep) {
                // An item that is a symlink is meant itself.
                Ok(stat)
                    if stat.stamp.kind == FileKind::Symlink
                        && !(ahead.is_empty() && self.is_in_run(&ids)) =>
                {
                    let target = self.system.read_link(&root.join(&next)).map_err(|_| Blocked)?;
                    if target.has_root() {
                        at = PathBuf::new();
                        ids = Vec::new();
                    }
                    ahead.extend(names(&target));
                    symlinks += 1;
                    continue;
                }
                Ok(stat) => ids.push(stat.stamp.id),
                // The item may have moved on, so only the start of the path has to exist.
                Err(error) if is_no_path(&error) => ids.push(FileId::default()),
                Err(_) => return Err(Blocked),
            }
            at = next;
        }
        Ok((at, ids))
    }

    fn is_in_run(&self, ids: &[FileId]) -> bool {
        ids.iter().any(|id| self.folders().contains_key(id))
    }

    /// For Windows, which has no inodes, and more than one spelling for each path.
    fn by_spelling(&self, full: &Path) -> Option<Place> {
        let below = |path: &Path| {
            names::below_on_windows(&self.run.path().to_string_lossy(), &path.to_string_lossy())
        };
        let resolved = full.ancestors().find_map(|start| {
            Some(self.system.resolve(start).ok()?.join(full.strip_prefix(start).ok()?))
        });
        below(resolved.as_deref().unwrap_or(full)).as_deref().map(Place::certain)
    }

    /// With its working folder hidden, a process is ours if its path could lead into the run.
    fn with_hidden_folder(&self, view: &View, path: &Path) -> Option<Place> {
        let named: PathBuf =
            path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        let places = self.places_of_run(view);
        let mut starts = named.ancestors().filter(|start| !start.as_os_str().is_empty());
        match starts.find(|start| places.iter().any(|place| place.ends_with(start))) {
            Some(start) => named.strip_prefix(start).ok().map(Place::certain),
            // It may stand in the run.
            None => (!places.is_empty()
                && (named.as_os_str().is_empty() || self.run.layout().is_item(&named)))
            .then(|| Place::perhaps(&named)),
        }
    }
}

fn is_no_path(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput
    )
}

/// A path that cannot be followed may lead into the run if it has the run's name in it.
fn by_name(places: &[PathBuf], path: &Path) -> Option<Place> {
    let start = path
        .ancestors()
        .find(|start| places.iter().any(|place| place.file_name() == start.file_name()))?;
    path.strip_prefix(start).ok().map(Place::perhaps)
}
