//! A tree of files in memory, by absolute path. There are no symlinks.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use crate::sys::{Existing, FileId, FileKind, Removal, Stamp};

pub fn fingerprint(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

#[derive(Clone)]
pub struct Node {
    pub stamp: Stamp,
    pub content: Arc<[u8]>,
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.stamp.id, self.stamp.modified, self.stamp.changed, &self.content).hash(state);
    }
}

/// One system call that changes files.
#[derive(Debug, Clone, Hash)]
pub enum Change {
    MakeFolder(String),
    Create(String, Arc<[u8]>),
    /// These two make a missing file.
    Append(String, Arc<[u8]>),
    Overwrite(String, Arc<[u8]>),
    Rename(String, String, Existing),
    Remove(String, Removal),
}

impl Change {
    /// The path that loses its entry.
    pub fn taken(&self) -> Option<&str> {
        match self {
            Self::Rename(path, ..) | Self::Remove(path, _) => Some(path),
            _ => None,
        }
    }

    /// The path that gets an entry or new content.
    pub fn given(&self) -> Option<&str> {
        match self {
            Self::MakeFolder(path)
            | Self::Create(path, _)
            | Self::Append(path, _)
            | Self::Overwrite(path, _)
            | Self::Rename(_, path, _) => Some(path),
            Self::Remove(..) => None,
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.taken().into_iter().chain(self.given())
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::MakeFolder(_) => "mkdir",
            Self::Create(..) => "create",
            Self::Append(..) => "append",
            Self::Overwrite(..) => "write",
            Self::Rename(..) => "rename",
            Self::Remove(..) => "remove",
        }
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

#[derive(Clone, Default)]
pub struct Files(BTreeMap<Arc<str>, Node>);

impl Files {
    pub fn get(&self, path: &str) -> io::Result<&Node> {
        self.0.get(path).ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// All that is below the folder, by its path from there, in order.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Node)> + use<'_> {
        // In ASCII, `0` follows `/`.
        let (first, end) = ([folder, "/"].concat(), [folder, "0"].concat());
        let nodes = self.0.range::<str, _>((Bound::Included(&*first), Bound::Excluded(&*end)));
        nodes.map(move |(path, node)| (&path[first.len()..], node))
    }

    pub fn inside(&self, folder: &str) -> impl Iterator<Item = (&str, &Node)> + use<'_> {
        self.below(folder).filter(|(path, _)| !path.contains('/'))
    }

    /// The inode follows from the path and its maker, so that the order of unrelated steps leaves no trace.
    pub fn put(
        &mut self,
        path: &str,
        kind: FileKind,
        content: Arc<[u8]>,
        at: SystemTime,
        maker: u32,
    ) {
        let id = FileId { device: 1, inode: fingerprint((path, maker)) };
        self.0.insert(
            path.into(),
            Node { stamp: Stamp { kind, id, modified: at, changed: at }, content },
        );
    }

    pub fn change(&mut self, change: &Change, now: SystemTime, maker: u32) -> io::Result<()> {
        for path in change.taken().into_iter().chain(change.given().map(parent)) {
            self.get(path)?;
        }
        let exists = change.given().is_some_and(|path| self.has(path));
        match change {
            Change::MakeFolder(_) | Change::Create(..) | Change::Rename(.., Existing::Refuse)
                if exists =>
            {
                return Err(ErrorKind::AlreadyExists.into());
            }
            Change::Rename(from, to, _) if to.starts_with(&format!("{from}/")) => {
                return Err(ErrorKind::InvalidInput.into());
            }
            Change::Remove(path, Removal::EmptyFolder) if self.below(path).next().is_some() => {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            Change::Append(path, bytes) | Change::Overwrite(path, bytes) if exists => {
                let node = self.touch(path, now);
                let kept =
                    if matches!(change, Change::Append(..)) { &node.content[..] } else { &[] };
                node.content = [kept, bytes].concat().into();
                return Ok(());
            }
            Change::MakeFolder(path) => {
                self.put(path, FileKind::Folder, Arc::default(), now, maker)
            }
            Change::Create(path, bytes)
            | Change::Append(path, bytes)
            | Change::Overwrite(path, bytes) => {
                self.put(path, FileKind::File, bytes.clone(), now, maker);
            }
            Change::Rename(from, to, _) => {
                for (rest, mut node) in self.take_tree(from) {
                    node.stamp.changed = if rest.is_empty() { now } else { node.stamp.changed };
                    self.0.insert(format!("{to}{rest}").into(), node);
                }
            }
            Change::Remove(path, _) => drop(self.take_tree(path)),
        }
        for path in change.paths() {
            self.touch(parent(path), now);
        }
        Ok(())
    }

    fn touch(&mut self, path: &str, now: SystemTime) -> &mut Node {
        let node = self.0.get_mut(path).unwrap();
        (node.stamp.modified, node.stamp.changed) = (now, now);
        node
    }

    /// Each node comes with what its path adds to `top`.
    fn take_tree(&mut self, top: &str) -> Vec<(String, Node)> {
        let rests: Vec<String> =
            self.below(top).map(|(path, _)| format!("/{path}")).chain([String::new()]).collect();
        rests
            .into_iter()
            .map(|rest| (rest.clone(), self.0.remove(&*format!("{top}{rest}")).unwrap()))
            .collect()
    }
}
