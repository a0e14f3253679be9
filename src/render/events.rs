//! A run's timeline.

use crate::base::text::escaped;
use crate::base::time;
use crate::model::Event;

pub(crate) fn line(event: &Event) -> String {
    format!("{}  {:14}  {}\n", time::utc(event.at), escaped(&event.by), escaped(&event.message))
}
