//! The run's filesystem is nearly out of space or inodes.

use indicatif::BinaryBytes;

use super::Check;
use crate::base::text;
use crate::model::codes::{self, Code};
use crate::model::{Outcome, Snapshot};
use crate::sys::Share;

pub(super) struct Disk;

impl Check for Disk {
    fn id(&self) -> &str {
        "disk"
    }

    fn title(&self) -> &str {
        "disk space"
    }

    fn good_news(&self) -> &str {
        "enough disk space"
    }

    fn explanation(&self) -> &str {
        "Looks at: the space and the inodes that are available on the run's filesystem. Under 5% of \
         either is a warning.\n\
         Why it matters: on a full disk, a worker's move is cut short between its steps.\n\
         Repair: by hand, free some space."
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let disk_space = match &snapshot.facts.environment.disk_space {
            Ok(disk_space) => disk_space,
            Err(cause) => {
                return Outcome::unknown(format!("the free space cannot be read: {cause}"));
            }
        };
        let low = |code: &Code, what: &str, share: Share, left: String| {
            let percent = 100.0 * share.available as f64 / share.total as f64;
            (share.total > 0 && percent < snapshot.facts.environment.least_disk_percent).then(
                || {
                    let run_path = text::of_path(snapshot.run.path());
                    let message = format!(
                        "only {percent:.1}% of the {what} is available: {left} at {run_path}"
                    );
                    code.finding(message).advice(format!("free some {what} on that filesystem"))
                },
            )
        };
        let space = low(
            codes::LOW_SPACE,
            "space",
            disk_space.bytes,
            BinaryBytes(disk_space.bytes.available).to_string(),
        );
        let inodes = low(
            codes::LOW_INODES,
            "inodes",
            disk_space.inodes,
            disk_space.inodes.available.to_string(),
        );
        space.into_iter().chain(inodes).collect()
    }
}
