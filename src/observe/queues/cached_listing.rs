//! Lists a large folder again at the cost of what has changed in it.
//!
//! A look is steady only if no worker moves between its two readings, so they must be quick.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::base::{Fact, time};
use crate::sys::{FolderWatch, Listing, Stamp, Symlink, System};

/// A folder with fewer entries is listed in about a millisecond.
pub(super) const LARGE: usize = 2000;

/// File times can be this coarse, so a younger ctime does not rule out a later change.
const COARSEST_TIME: Duration = Duration::from_secs(2);

/// Bounds the harm of a change that no event tells of, such as a write through another hard link.
const TRUSTED_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct CachedListing(Option<Earlier>);

struct Earlier {
    entries: Arc<Listing>,
    /// Of the folder, from before its entries were read.
    stamp: Stamp,
    /// Whether any later change gives it another stamp.
    is_settled: bool,
    watch: Option<Box<dyn FolderWatch>>,
    listed_at: Duration,
}

pub(super) struct Listed {
    pub entries: Arc<Listing>,
    /// If they are known: the only files that differ from the last listing, in their content too.
    pub changed: Option<BTreeSet<OsString>>,
}

/// A network filesystem's client keeps old times, and Windows has no ctime.
fn is_settled(system: &dyn System, folder: &Path, stamp: Stamp, now: SystemTime) -> bool {
    time::age(stamp.changed, now) > COARSEST_TIME
        && stamp.id != Default::default()
        && system.shared_filesystem(folder).is_none()
}

impl CachedListing {
    /// Whether a first listing would take long, and is likely to serve the next call as it is.
    pub fn is_worth_listing_ahead(&self, system: &dyn System, folder: &Path) -> bool {
        self.0.is_none()
            && system.seems_large(folder)
            && system
                .stat(folder, Symlink::Follow)
                .is_ok_and(|stat| is_settled(system, folder, stat.stamp, system.now()))
    }

    /// A watch takes milliseconds to end, so it starts with the second listing, unless `watches_at_once`.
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
        let is_current = |earlier: &Earlier| listed_at - earlier.listed_at < TRUSTED_FOR;
        if let Some((mut earlier, stamp)) = self.0.take().filter(is_current).zip(stamp)
            && (earlier.watch.is_some() || !watches_at_once)
            && let Some(listed) = earlier.updated(system, folder, stamp, wanted)
        {
            self.0 = Some(earlier);
            return Fact::Present(listed);
        }
        let watch = watches.then(|| system.watch(folder)).flatten();
        system.entries(folder, wanted).map(Arc::new).map(|entries| {
            self.0 = stamp.filter(|_| entries.len() >= LARGE).map(|stamp| Earlier {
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

impl Earlier {
    /// None if the folder has to be listed anew.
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
