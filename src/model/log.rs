//! The recent heartbeats and releases in a run's log.

use std::collections::HashMap;
use std::time::SystemTime;

#[derive(Debug, Clone, Default)]
pub(crate) struct RecentLog {
    /// The newest heartbeat for each item id.
    pub by_id: HashMap<Vec<u8>, SystemTime>,
    /// The newest heartbeat that names no item.
    pub for_all: Option<SystemTime>,
    /// The newest release of each item id.
    pub releases: HashMap<Vec<u8>, SystemTime>,
}

impl RecentLog {
    pub fn newest_for(&self, id: &[u8]) -> Option<SystemTime> {
        self.by_id.get(id).copied().max(self.for_all)
    }
}
