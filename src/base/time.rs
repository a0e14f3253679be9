//! Durations and times, as people and programs write them.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

/// How far two clocks may differ before a date counts as being in the future.
pub(crate) const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

/// Keeps sums of times and durations far from overflow.
const LONGEST_PERIOD: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A duration such as `30s`, `10m` or `2h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct Period(Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // To the parser `10M` is ten months, which nobody means here.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if duration <= LONGEST_PERIOD => Ok(Self(duration)),
            Ok(_) => Err(format!("`{text}` is over 100 years")),
            Err(_) => Err(format!("`{text}` is not a duration such as 30s, 10m or 2h")),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Period> for Duration {
    fn from(period: Period) -> Self {
        period.0
    }
}

/// A time that is stored and shown as RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Timestamp", into = "String")]
pub(crate) struct Moment(pub SystemTime);

impl TryFrom<Timestamp> for Moment {
    type Error = String;

    fn try_from(stamp: Timestamp) -> Result<Self, String> {
        SystemTime::try_from(stamp).map(Self).map_err(|error| error.to_string())
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        format!("{:.3}", Timestamp::try_from(moment.0).unwrap_or(Timestamp::MAX))
    }
}

/// Formats a duration for people, in its two largest units.
pub(crate) fn rounded(duration: Duration) -> String {
    let unit = match duration.as_secs() {
        0 if !duration.is_zero() => return format!("{}ms", duration.as_millis()),
        0..3600 => 1,
        3600..86_400 => 60,
        seconds @ 86_400..2_592_000 if seconds % 86_400 >= 3600 => {
            return format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600);
        }
        seconds => return format!("{}d", seconds / 86_400),
    };
    exact(Duration::from_secs(duration.as_secs() / unit * unit))
}

/// Formats a duration so that it parses back exactly.
pub(crate) fn exact(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

/// The time from `then` to `now`; zero if `then` is in the future.
pub(crate) fn age(then: SystemTime, now: SystemTime) -> Duration {
    now.duration_since(then).unwrap_or_default()
}

/// The time between two moments, in either order.
pub(crate) fn distance(one: SystemTime, other: SystemTime) -> Duration {
    age(one, other).max(age(other, one))
}

pub(crate) fn epoch_seconds(time: SystemTime) -> u64 {
    age(SystemTime::UNIX_EPOCH, time).as_secs()
}

/// RFC 3339 in UTC, to the second.
pub(crate) fn utc(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

/// The local date and time, for people.
pub(crate) fn local(time: SystemTime) -> String {
    in_local_zone(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// The local time of day, with the date unless that is clear.
pub(crate) fn local_short(time: SystemTime, now: SystemTime) -> String {
    let is_near = distance(time, now) < Duration::from_secs(12 * 3600);
    in_local_zone(time).strftime(if is_near { "%H:%M" } else { "%a %-d %b %H:%M" }).to_string()
}

fn in_local_zone(time: SystemTime) -> jiff::ZonedDateTime {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX).to_zoned_datetime(TimeZone::system())
}

/// The length of the timestamp at the start of `text`.
/// A regular expression would dominate the time to read a long log.
fn time_length(text: &[u8]) -> Option<usize> {
    let after = |at: usize, shape: &str| {
        let fits = |(byte, wanted): (&u8, u8)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'T' => b"Tt ".contains(byte),
            b'.' => b".,".contains(byte),
            b'+' => b"+-".contains(byte),
            _ => byte.eq_ignore_ascii_case(&wanted),
        };
        text.get(at..at + shape.len())?
            .iter()
            .zip(shape.bytes())
            .all(fits)
            .then_some(at + shape.len())
    };
    let digits =
        |at: usize| at + text[at..].iter().take(8).take_while(|byte| byte.is_ascii_digit()).count();
    let minutes = after(0, "0000-00-00T00:00")?;
    let end = after(minutes, ":00")
        .map_or(minutes, |seconds| after(seconds, ".0").map_or(seconds, digits));
    Some(
        ["Z", "+00:00", "+0000", "+00"]
            .into_iter()
            .find_map(|zone| after(end, zone))
            .unwrap_or(end),
    )
}

/// The first ISO 8601 timestamp in `text`. Without a zone, it is local time.
pub(crate) fn first_in(text: &str) -> Option<SystemTime> {
    let dashes = memchr::memchr_iter(b'-', text.as_bytes());
    let found = dashes
        .filter_map(|at| at.checked_sub(4))
        .find_map(|start| text.get(start..start + time_length(&text.as_bytes()[start..])?))?;
    let zoned = found.parse::<Timestamp>().ok();
    let stamp = zoned.or_else(|| {
        let local = found.parse::<civil::DateTime>().ok()?;
        TimeZone::system().to_timestamp(local).ok()
    })?;
    SystemTime::try_from(stamp).ok()
}

/// A timestamp as for `first_in`, or seconds or milliseconds since the epoch.
pub(crate) fn parse_moment(text: &str) -> Option<SystemTime> {
    let Ok(number) = text.parse::<f64>() else { return first_in(text) };
    let seconds = if number > 1e11 { number / 1000.0 } else { number };
    SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_is_found_in_several_spellings() {
        for text in [
            "at 2026-03-01T10:00:00Z: done",
            "[2026-03-01 12:00:00+02:00]",
            "2026-03-01T05:00:00.000-0500",
            "é-1234-5 12026-03-01t11:00+01 x",
            "2026-03-01T10:00:00,000000001z",
        ] {
            assert_eq!(utc(first_in(text).unwrap()), "2026-03-01T10:00:00Z");
        }
        assert_eq!(first_in("2026-13-01T10:00:00Z"), None);
    }

    #[test]
    fn a_capital_m_is_minutes_and_a_bare_number_is_refused() {
        assert_eq!("10M".parse(), Ok(Period(Duration::from_secs(600))));
        assert!("10".parse::<Period>().is_err());
    }
}

#[test]
fn a_long_age_is_shown_in_days() {
    let shown = [24, 26, 24 * 40 + 5].map(|hours| rounded(Duration::from_secs(hours * 3600)));
    assert_eq!(shown, ["1d", "1d 2h", "40d"]);
}
