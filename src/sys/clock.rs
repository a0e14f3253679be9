//! The wall clock.

use std::time::SystemTime;

use crate::base::time::Moment;

pub fn now() -> Moment {
    Moment(SystemTime::now())
}
