//! `health [RUN] --watch`

use std::collections::{HashMap, VecDeque};
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant, SystemTime};

use super::format::{Format, Formats};
use crate::base::{Error, time};
use crate::model::{Pace, Report, worst_exit_code};
use crate::render;
use crate::sys::interrupt;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Runs until a signal arrives or stdout is closed.
pub(super) fn run(
    formats: &Formats,
    interval: Option<Duration>,
    mut look: impl FnMut() -> Result<Vec<Report>, Error>,
) -> Result<u8, Error> {
    if !matches!(formats.chosen(), Format::Text | Format::Json) || formats.is_quiet() {
        return Err(Error::Usage("--watch prints text or JSON".to_owned()));
    }
    let redraws = formats.chosen() == Format::Text && std::io::stdout().is_terminal();
    let mut shown = HashMap::new();
    let mut counts = FinishedCounts::default();
    loop {
        let reports = look()?;
        let text: String = if redraws {
            screen(&reports, &mut counts)
        } else {
            let changed = reports.iter().filter(|report| {
                let current = fingerprint(report);
                shown.insert(report.path.clone(), current.clone()) != Some(current)
            });
            changed.map(|report| line(report, formats.chosen())).collect()
        };
        let mut out = std::io::stdout().lock();
        if out.write_all(text.as_bytes()).and_then(|()| out.flush()).is_err() {
            return Ok(worst_exit_code(&reports));
        }
        interrupt::sleep(interval.unwrap_or(DEFAULT_INTERVAL))?;
    }
}

/// The fields that are compared to detect a change. Messages are left out, because the ages in them
/// always grow.
fn fingerprint(report: &Report) -> String {
    let findings = report.checks.iter().flat_map(|check| &check.findings);
    let findings: Vec<_> =
        findings.map(|finding| (&finding.code, finding.severity, &finding.paths)).collect();
    format!(
        "{:?}",
        (
            report.exit_code,
            report.status,
            report.run_state,
            &report.step,
            &report.progress,
            report.workers,
            findings
        )
    )
}

fn line(report: &Report, format: Format) -> String {
    match format {
        Format::Json => format!("{}\n", serde_json::json!(report)),
        _ => format!("{}  {}\n", time::utc(SystemTime::now()), render::summary::line(report)),
    }
}

fn screen(reports: &[Report], counts: &mut FinishedCounts) -> String {
    let progress = || reports.iter().filter_map(|report| report.progress.as_ref());
    let finished = progress().map(|progress| progress.finished()).sum();
    let total = progress().map(|progress| progress.total).sum::<usize>();
    let pace = counts.record_and_describe(Instant::now(), finished, total - finished);
    let body = match reports {
        [only] => format!(
            "{}\n{pace}\n{}{}",
            render::summary::line(only),
            render::text::brief(only),
            render::text::next(only)
        ),
        all => format!("{}{pace}", render::summary::all(all)),
    };
    let mut plain =
        anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&std::io::stdout()));
    let _ = plain.write_all(body.as_bytes());
    format!(
        "{CLEAR_SCREEN}{}  Ctrl-C ends this.\n\n{}",
        time::utc(SystemTime::now()),
        String::from_utf8_lossy(&plain.into_inner())
    )
}

/// The number of finished items at each recent look.
#[derive(Default)]
struct FinishedCounts(VecDeque<(Instant, usize)>);

impl FinishedCounts {
    fn record_and_describe(&mut self, now: Instant, finished: usize, left: usize) -> String {
        self.0.retain(|(then, count)| now - *then <= Pace::WINDOW && *count <= finished);
        self.0.push_back((now, finished));
        let (since, finished_then) = self.0[0];
        let pace = Pace { items: finished - finished_then, time: now - since };
        match pace.time_left(left) {
            _ if left == 0 => "Nothing is left.\n".to_owned(),
            None => format!(
                "Rate: none has finished in {}. Time left: unknown\n",
                time::rounded(pace.time)
            ),
            Some(time_left) => format!(
                "Rate: {:.1} a minute. Time left: {}\n",
                pace.per_minute(),
                time::rounded(time_left)
            ),
        }
    }
}

#[test]
fn the_time_left_follows_the_rate() {
    let mut counts = FinishedCounts::default();
    let start = Instant::now();
    assert!(counts.record_and_describe(start, 10, 50).contains("unknown"));
    assert_eq!(
        counts.record_and_describe(start + Duration::from_secs(120), 14, 46),
        "Rate: 2.0 a minute. Time left: 23m\n"
    );
}
