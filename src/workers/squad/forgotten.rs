//! Dead watches that the operator has dismissed.
//! The heartbeat file belongs to squad, so it is not deleted.

use serde::{Deserialize, Serialize};

use super::heartbeat::{self, HeartbeatFile};
use crate::base::{Error, time};
use crate::observe::{Store, Stored};
use crate::sys::{ProcessTable, Scan, real};

/// What the heartbeat file said when its watch was forgotten.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct ForgottenWatch {
    pid: u32,
    last_heartbeat: String,
}

impl Stored for ForgottenWatch {
    const FOLDER: &str = "forgotten";
    const EXPIRES: bool = false;
}

impl ForgottenWatch {
    fn of(beat: &HeartbeatFile) -> Self {
        Self { pid: beat.pid, last_heartbeat: time::Moment(beat.last_heartbeat).into() }
    }
}

pub(super) fn is_forgotten(repo: &str, beat: &HeartbeatFile, table: &ProcessTable) -> bool {
    let is_marked =
        |store: Store| store.get(real(), repo).present() == Some(&ForgottenWatch::of(beat));
    beat.process(table, real().now()).is_none() && Store::at(None).is_ok_and(is_marked)
}

/// Returns whether `repo` has a watch. Fails if the watch is running.
pub(in crate::workers) fn forget(repo: &str) -> Result<bool, Error> {
    let files = std::env::home_dir()
        .map(|home| heartbeat::read_all(&home.join(".squad")))
        .unwrap_or_default();
    let Some(beat) = files.into_iter().find_map(|(name, beat)| beat.ok().filter(|_| name == repo))
    else {
        return Ok(false);
    };
    if beat.process(&real().processes(Scan::All), real().now()).is_some() {
        return Err(Error::Usage(format!("the watch of `{repo}` is running, as pid {}", beat.pid)));
    }
    Store::at(None)?.change(repo, |_| Ok(Some(ForgottenWatch::of(&beat)))).map(|()| true)
}
