//! Caches the listing of a large folder, so that listing it again costs only as much as what
//! changed.
//!
//! A look is stable only if no worker moves an item between its two readings, so they must be fast.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::base::{Fact, time};
use crate::sys::{FolderWatch, Listing, Stamp, Symlink, System};

/// A folder with fewer entries is listed in about a millisecond.
pub(super) const LARGE: usize = 2000;

/// File times can be this coarse, so a folder changed more recently can change again without a new
/// ctime.
const COARSEST_TIME: Duration = Duration::from_secs(2);

/// Limits how long a change without a watch event, such as a write through another hard link, goes
/// unnoticed by a keeper.
const MAX_CACHE_AGE: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub(super) struct CachedListing(Option<Cache>);

struct Cache {
    entries: Arc<Listing>,
    /// The folder's stamp, taken before its entries were read.
    stamp: Stamp,
    /// Whether any later change is certain to change the stamp.
    is_settled: bool,
    watch: Option<Box<dyn FolderWatch>>,
    listed_at: Duration,
}

pub(super) struct Listed {
    pub entries: Arc<Listing>,
    /// The files added, removed or modified since the last listing, if known.
    pub changed: Option<BTreeSet<OsString>>,
}

/// Network filesystem clients cache file times, and Windows has no ctime.
pub(super) fn is_settled(
    system: &dyn System,
    folder: &Path,
    stamp: Stamp,
    now: SystemTime,
) -> bool {
    time::age(stamp.changed, now) > COARSEST_TIME
        && stamp.id != Default::default()
        && system.shared_filesystem(folder).is_none()
}

impl CachedListing {
    /// Whether the first listing would be slow, and would probably still be valid at the next call.
    pub fn is_worth_listing_ahead(&self, system: &dyn System, folder: &Path) -> bool {
        self.0.is_none()
            && system.seems_large(folder)
            && system
                .stat(folder, Symlink::Follow)
                .is_ok_and(|stat| is_settled(system, folder, stat.stamp, system.now()))
    }

    /// Closing a watch takes milliseconds, so it is only started on the second listing, unless
    /// `watches_at_once` is set.
    pub fn list(
        &mut self,
        system: &dyn System,
        folder: &Path,
        wanted: &dyn Fn(&OsStr) -> bool,
        watches_at_once: bool,
    ) -> Fact<Listed> {
        let now = system.now();
        let listed_at = system.monotonic();
        let stamp = system.stat(folder, Symlink::Follow).ok().map(|stat| stat.stamp);
        let watches = watches_at_once || self.0.is_some();
        let is_current = |cache: &Cache| listed_at - cache.listed_at < MAX_CACHE_AGE;
        if let Some((mut cache, stamp)) = self.0.take().filter(is_current).zip(stamp)
            && (cache.watch.is_some() || !watches_at_once)
            && let Some(listed) = cache.updated(system, folder, stamp, wanted)
        {
            self.0 = Some(cache);
            return Fact::Present(listed);
        }
        let watch = watches.then(|| system.watch(folder)).flatten();
        system.entries(folder, wanted).map(Arc::new).map(|entries| {
            self.0 = stamp.filter(|_| entries.len() >= LARGE).map(|stamp| Cache {
                entries: entries.clone(),
                stamp,
                is_settled: is_settled(system, folder, stamp, now),
                watch,
                listed_at,
            });
            Listed { entries, changed: None }
        })
    }
}

impl Cache {
    /// Returns `None` if the folder must be listed from scratch.
    fn updated(
        &mut self,
        system: &dyn System,
        folder: &Path,
        stamp: Stamp,
        wanted: &dyn Fn(&OsStr) -> bool,
    ) -> Option<Listed> {
        let Some(watch) = self.watch.as_mut().filter(|_| stamp.id == self.stamp.id) else {
            return (self.is_settled && stamp == self.stamp)
                .then(|| Listed { entries: self.entries.clone(), changed: None });
        };
        let names = watch.changed_names()?;
        let kind = |name: &OsString| {
            Some((
                name.clone(),
                system.stamp(&folder.join(name)).optional().ok()?.map(|stamp| stamp.kind),
            ))
        };
        let changes: BTreeMap<_, _> =
            names.iter().filter(|name| wanted(name)).map(kind).collect::<Option<_>>()?;
        if !changes.is_empty() {
            self.entries = Arc::new(self.entries.with_changes(&changes));
        }
        (!self.entries.is_empty())
            .then(|| Listed { entries: self.entries.clone(), changed: Some(names) })
    }
}

#[cfg(test)]
mod tests {
    #![allow(clippy::disallowed_methods, reason = "the test plays the workers")]

    use std::fs;

    use super::*;
    use crate::sys::real;

    #[test]
    fn each_listing_is_what_a_fresh_one_would_be() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("folder");
        let mut random = fastrand::Rng::with_seed(2);
        let fill = |count| {
            fs::create_dir(&folder).unwrap();
            (0..count).for_each(|number| fs::write(folder.join(number.to_string()), "").unwrap());
        };
        let mut cached_listing = CachedListing::default();
        let mut updates = 0;
        let wanted = |name: &OsStr| name != "7";
        fill(LARGE + 50);
        for round in 0..120 {
            let [one, other] = [(); 2].map(|()| folder.join(random.usize(..12).to_string()));
            let _ = match random.usize(..4) {
                _ if round == 60 => {
                    fs::rename(&folder, scratch.path().join("old")).map(|()| fill(LARGE + 40))
                }
                // More events than the kernel keeps.
                _ if round == 90 => (0..9000)
                    .try_for_each(|_| {
                        fs::create_dir(folder.join("x"))
                            .and_then(|()| fs::remove_dir(folder.join("x")))
                    })
                    .and_then(|()| fs::write(folder.join("late"), "")),
                0 => fs::write(one, "text"),
                1 => fs::rename(one, other),
                2 => fs::remove_file(&one).or_else(|_| fs::remove_dir(&one)),
                _ => fs::create_dir(one),
            };
            let listed = cached_listing.list(real(), &folder, &wanted, false).required().unwrap();
            assert!(
                *listed.entries == real().entries(&folder, wanted).required().unwrap(),
                "round {round}"
            );
            updates += usize::from(listed.changed.is_some());
        }
        assert!(updates > 100 || real().watch(&folder).is_none(), "{updates}");
    }
}
