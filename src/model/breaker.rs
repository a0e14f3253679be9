//! A circuit breaker: it opens at three failures in a row, and lets one try through after a while.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::time::{Moment, age};

pub(crate) const OPENS_AT: u64 = 3;
pub(crate) const COOLDOWN: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Breaker {
    pub failures: u64,
    pub last_trip: Option<Moment>,
    /// Overrides the default `COOLDOWN`.
    pub cooldown_s: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Circuit {
    Closed,
    Open,
    HalfOpen,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct BreakerView {
    pub name: String,
    pub state: Circuit,
    pub failures: u64,
    pub last_trip: Option<Moment>,
}

impl Breaker {
    pub fn circuit(&self, now: SystemTime) -> Circuit {
        let cooldown =
            self.cooldown_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        match self.last_trip {
            _ if self.failures < OPENS_AT => Circuit::Closed,
            Some(trip) if age(trip.0, now) < cooldown.unwrap_or(COOLDOWN) => Circuit::Open,
            _ => Circuit::HalfOpen,
        }
    }

    pub fn record(&mut self, succeeded: bool, now: SystemTime) {
        let was_open = self.circuit(now) == Circuit::Open;
        self.failures = if succeeded { 0 } else { self.failures.saturating_add(1) };
        if self.failures >= OPENS_AT && !was_open {
            self.last_trip = Some(Moment(now));
        }
    }

    pub fn view(&self, name: &str, now: SystemTime) -> BreakerView {
        BreakerView {
            name: name.to_owned(),
            state: self.circuit(now),
            failures: self.failures,
            last_trip: self.last_trip,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_cools_down_opens_again_and_closes() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let mut breaker = Breaker::default();
        for (second, succeeded, expected) in [
            (0, false, Circuit::Closed),
            (1, false, Circuit::Closed),
            (2, false, Circuit::Open),
            (30, false, Circuit::Open),
        ] {
            breaker.record(succeeded, at(second));
            assert_eq!(breaker.circuit(at(second)), expected);
        }
        assert_eq!(breaker.circuit(at(62)), Circuit::HalfOpen);
        breaker.record(false, at(62));
        assert_eq!(breaker.circuit(at(121)), Circuit::Open);
        breaker.record(true, at(122));
        assert_eq!((breaker.circuit(at(122)), breaker.failures), (Circuit::Closed, 0));
    }
}
