//! An inclusive range of integers, for a value that is known only within bounds.

use std::ops::{Add, Sub};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Span {
    pub low: i64,
    pub high: i64,
}

impl Span {
    pub const ANY: Self = Self { low: i64::MIN / 2, high: i64::MAX / 2 };

    pub fn exactly(value: i64) -> Self {
        Self { low: value, high: value }
    }

    pub fn exact(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn contains(self, value: i64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// The intersection of both ranges. If they do not overlap, the run has changed, so `newer`
    /// wins.
    pub fn narrowed_by(self, newer: Self) -> Self {
        let low = self.low.max(newer.low);
        let high = self.high.min(newer.high);
        if low <= high { Self { low, high } } else { newer }
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { low: self.low.saturating_add(other.low), high: self.high.saturating_add(other.high) }
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { low: self.low.saturating_sub(other.high), high: self.high.saturating_sub(other.low) }
    }
}
