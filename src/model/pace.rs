//! How quickly items end, and how long the rest will take.

use std::time::Duration;

/// `items` items have ended in the last `time`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pace {
    pub items: usize,
    pub time: Duration,
}

impl Pace {
    /// How far back a pace is measured.
    pub const WINDOW: Duration = Duration::from_secs(3600);

    pub fn per_minute(self) -> f64 {
        self.items as f64 * 60.0 / self.time.as_secs_f64()
    }

    /// The estimated time left, in whole seconds. `None` if no item has ended or none is left.
    pub fn time_left(self, items_left: usize) -> Option<Duration> {
        let is_known = self.items > 0 && items_left > 0 && !self.time.is_zero();
        let time = is_known.then(|| self.time.mul_f64(items_left as f64 / self.items as f64))?;
        Some(Duration::from_secs(time.as_secs().max(1)))
    }
}
