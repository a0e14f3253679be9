//! Reads the time at which an agent says that its usage limit ends.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use regex_lite::{Captures, Regex};

use super::time::Period;

static EPOCH: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?:reached\||"resetsAt"\s*:\s*)(\d{10})\b"#));
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)(?:resets?|try again) (?:after|in) ((?:\d+(?:\.\d+)? ?[dhms][a-z]* ?)+)")
});
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i)(?:resets?|try again)(?: at| on)? ",
        r"(?:(?<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?",
        r"(?:(?<month>[a-z]{3})[a-z]* (?<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?<year>\d{4}),? )?)?",
        r"(?:at )?(?<hour>\d\d?)(?::(?<minute>\d\d))? ?(?<half>[ap]m)?\b(?: \((?<zone>[^)]+)\))?",
    ))
});

/// A time of day that passed so recently is that reset, and not tomorrow's.
const JUST_PASSED: Duration = Duration::from_secs(3600);

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The reset that `text` names. It may be in the past. `written` is when the agent printed it.
pub(crate) fn find(text: &str, written: SystemTime) -> Option<SystemTime> {
    if let Some(found) = EPOCH.captures(text) {
        return SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(found[1].parse().ok()?));
    }
    if let Some(found) = DELAY.captures(text) {
        return written.checked_add(found[1].parse::<Period>().ok()?.into());
    }
    on_the_clock(&CLOCK.captures(text)?, written - JUST_PASSED)
}

/// The first time from `earliest` on that fits all that was named.
fn on_the_clock(found: &Captures<'_>, earliest: SystemTime) -> Option<SystemTime> {
    let part = |name| found.name(name).map(|part| part.as_str().to_lowercase());
    let number = |name| part(name)?.parse::<i8>().ok();
    let hour = match (number("hour")?, part("half").as_deref()) {
        (hour @ 1..=12, Some(half)) => hour % 12 + if half == "pm" { 12 } else { 0 },
        (hour, None) if part("minute").is_some() => hour,
        _ => return None,
    };
    let time = Time::new(hour, number("minute").unwrap_or(0), 0, 0).ok()?;
    let zone = found
        .name("zone")
        .map_or_else(|| Some(TimeZone::system()), |name| TimeZone::get(name.as_str()).ok())?;
    let earliest = Timestamp::try_from(earliest).ok()?.to_zoned_datetime(zone.clone());
    let is_named = |date: &Date| {
        let spelled = |format| date.strftime(format).to_string().to_lowercase();
        [("weekday", "%a"), ("month", "%b"), ("year", "%Y")]
            .into_iter()
            .all(|(name, format)| part(name).is_none_or(|word| word == spelled(format)))
            && number("day").is_none_or(|day| day == date.day())
    };
    let dates = earliest.date().series(1.day()).take(31).filter(is_named);
    let reset: ZonedDateTime = dates
        .filter_map(|date| date.to_datetime(time).to_zoned_datetime(zone.clone()).ok())
        .find(|reset| *reset >= earliest)?;
    SystemTime::try_from(reset.timestamp()).ok()
}

#[test]
fn each_agents_form_is_read() {
    // A Saturday.
    let written = super::time::first_in("2027-01-02T22:00:00Z").unwrap();
    for (text, expected) in [
        (
            "You've hit your session limit · resets 8pm (America/New_York)",
            Some("2027-01-03T01:00:00Z"),
        ),
        ("5-hour limit reached - resets 12:30am (UTC)", Some("2027-01-03T00:30:00Z")),
        ("resets 9:30pm (UTC)", Some("2027-01-02T21:30:00Z")),
        ("resets 15:00 (UTC)", Some("2027-01-03T15:00:00Z")),
        ("weekly limit · resets Mon 12:00am (Europe/Berlin)", Some("2027-01-03T23:00:00Z")),
        ("resets Jan 5 at 12pm (UTC)", Some("2027-01-05T12:00:00Z")),
        ("or try again at Jan 4th, 2027 3:05 PM (UTC)", Some("2027-01-04T15:05:00Z")),
        ("Claude AI usage limit reached|1798934400", Some("2027-01-03T00:00:00Z")),
        (r#"{"status":"rejected","resetsAt":1798934400}"#, Some("2027-01-03T00:00:00Z")),
        ("Your quota will reset after 8h44m7s.", Some("2027-01-03T06:44:07Z")),
        ("try again in 2 days 3 hours", Some("2027-01-05T01:00:00Z")),
        ("try again at Jan 2nd, 2020 3:05 PM", None),
        ("resets 25pm", None),
        ("resets 3pm (Mars/Olympus)", None),
        ("resets 3 times", None),
    ] {
        assert_eq!(find(text, written).map(super::time::utc).as_deref(), expected, "{text}");
    }
    let local = find("Try again at 3:05 PM.", written).map(super::time::local).unwrap();
    assert!(local.ends_with("15:05:00"), "{local}");
}
