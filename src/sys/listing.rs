//! A folder's entries, packed so that a million of them take little more than their names.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use memchr::memmem;

use super::FileKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry<'a> {
    pub name: &'a OsStr,
    pub kind: FileKind,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// All names, concatenated.
    names: Vec<u8>,
    ends: Vec<usize>,
    kinds: Vec<FileKind>,
}

impl Listing {
    pub fn empty() -> &'static Self {
        static EMPTY: Listing = Listing { names: Vec::new(), ends: Vec::new(), kinds: Vec::new() };
        &EMPTY
    }

    fn with_capacity_for(other: &Self, more: usize) -> Self {
        Self {
            names: Vec::with_capacity(other.names.len() + 64 * more),
            ends: Vec::with_capacity(other.len() + more),
            kinds: Vec::with_capacity(other.len() + more),
        }
    }

    pub fn push(&mut self, entry: Entry<'_>) {
        self.names.extend_from_slice(entry.name.as_encoded_bytes());
        self.ends.push(self.names.len());
        self.kinds.push(entry.kind);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    pub fn at(&self, index: usize) -> Entry<'_> {
        let bytes = &self.names[self.start(index)..self.ends[index]];
        // SAFETY: these are the bytes of one whole `OsStr`, which `push` has copied.
        Entry {
            name: unsafe { OsStr::from_encoded_bytes_unchecked(bytes) },
            kind: self.kinds[index],
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Entry<'_>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.at(index))
    }

    /// The entries whose names contain `part`.
    pub fn containing<'a>(&'a self, part: &'a [u8]) -> impl Iterator<Item = Entry<'a>> {
        let finder = memmem::Finder::new(part);
        self.iter().filter(move |entry| finder.find(entry.name.as_encoded_bytes()).is_some())
    }

    /// Sorts by name.
    /// The first 8 bytes serve as an inline key, because cache misses dominate the sort.
    pub fn sorted(self) -> Self {
        let name = |index: usize| self.at(index).name.as_encoded_bytes();
        let key = |index: usize| {
            let mut start = [0; 8];
            start.iter_mut().zip(name(index)).for_each(|(slot, byte)| *slot = *byte);
            (u64::from_be_bytes(start), index)
        };
        let mut keys: Vec<(u64, usize)> = (0..self.len()).map(key).collect();
        keys.sort_unstable_by_key(|(start, _)| *start);
        for same_prefix in keys.chunk_by_mut(|one, next| one.0 == next.0) {
            same_prefix.sort_unstable_by_key(|(_, index)| name(*index));
        }
        let mut sorted = Self::with_capacity_for(&self, 0);
        keys.into_iter().for_each(|(_, index)| sorted.push(self.at(index)));
        sorted
    }

    /// Binary search in a sorted listing: the name's index, or else its insertion point.
    pub fn search(&self, name: &OsStr) -> Result<usize, usize> {
        let mut low = 0;
        let mut high = self.len();
        while low < high {
            let middle = low.midpoint(high);
            if self.at(middle).name < name { low = middle + 1 } else { high = middle }
        }
        if low < self.len() && self.at(low).name == name { Ok(low) } else { Err(low) }
    }

    /// Copies a sorted listing with `changes` applied. `None` removes the name.
    pub fn with_changes(&self, changes: &BTreeMap<OsString, Option<FileKind>>) -> Self {
        let mut changed = Self::with_capacity_for(self, changes.len());
        let mut copied = 0;
        for (name, kind) in changes {
            let found = self.search(name);
            let (Ok(index) | Err(index)) = found;
            changed.copy(self, copied..index);
            kind.iter().for_each(|&kind| changed.push(Entry { name, kind }));
            copied = index + usize::from(found.is_ok());
        }
        changed.copy(self, copied..self.len());
        changed
    }

    fn copy(&mut self, other: &Self, indices: std::ops::Range<usize>) {
        let from = other.start(indices.start);
        let to = self.names.len();
        self.names.extend_from_slice(&other.names[from..other.start(indices.end)]);
        self.ends.extend(other.ends[indices.clone()].iter().map(|end| end - from + to));
        self.kinds.extend_from_slice(&other.kinds[indices]);
    }
}

impl<'a> FromIterator<Entry<'a>> for Listing {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let mut listing = Self::default();
        entries.into_iter().for_each(|entry| listing.push(entry));
        listing
    }
}

#[test]
fn a_listing_does_what_a_sorted_map_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut names = |most| -> BTreeMap<OsString, Option<FileKind>> {
            let entry = |_| {
                let name = ["", "longer than a key "][random.usize(..2)].to_owned()
                    + &format!("{:b}", random.u8(..40));
                (
                    name.into(),
                    [None, Some(FileKind::File), Some(FileKind::Folder)][random.usize(..3)],
                )
            };
            (0..most).map(entry).collect()
        };
        let listed = |map: &BTreeMap<OsString, Option<FileKind>>| -> Listing {
            map.iter().filter_map(|(name, kind)| Some(Entry { name, kind: (*kind)? })).collect()
        };
        let mut map = names(30);
        let changes = names(6);
        let listing = listed(&map).iter().rev().collect::<Listing>().sorted();
        assert_eq!(listing, listed(&map));
        let with_part = listing.iter().filter(|entry| entry.name.to_string_lossy().contains("011"));
        assert!(listing.containing(b"011").eq(with_part));
        map.extend(changes.clone());
        assert_eq!(listing.with_changes(&changes), listed(&map));
    }
}
