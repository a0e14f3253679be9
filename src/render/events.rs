//! A run's timeline as text, and its summary. The times are local.

use std::collections::HashSet;
use std::time::SystemTime;

use crate::base::text::{counted, escaped, listed};
use crate::base::{json, time};
use crate::model::{Event, EventSource, KeeperReport, KeeperState};

/// How many pauses a summary lists.
const MOST_PAUSES: usize = 20;

pub(crate) fn line(event: &Event) -> String {
    format!("{}  {:14}  {}\n", time::local(event.at), escaped(&event.by), escaped(&event.message))
}

/// Whether it is what a keeper does all night: clean-up, starts and clean exits of workers, and trials.
pub(crate) fn is_routine(event: &Event) -> bool {
    match event.kind.as_str() {
        "register" | "start" | "exit" => event.source == EventSource::Workers,
        "repair" => event.by == "health keep" && event.item.is_none(),
        kind => matches!(kind, "trying" | "trial-failed"),
    }
}

/// What happened in the time that a timeline shows.
#[derive(Default)]
pub(crate) struct Summary {
    span: Option<(SystemTime, SystemTime)>,
    done: usize,
    failures: usize,
    still_failed: HashSet<String>,
    crashes: usize,
    /// Each with its end, if it has one.
    pauses: Vec<(Event, Option<SystemTime>)>,
    ending: Option<Event>,
}

impl Summary {
    pub fn add(&mut self, event: &Event) {
        self.span = Some((self.span.map_or(event.at, |(first, _)| first), event.at));
        match (event.kind.as_str(), &event.item) {
            ("failed" | "parked", Some(item)) => {
                self.failures += 1;
                self.still_failed.insert(item.clone());
            }
            (kind, Some(item)) => {
                self.done += usize::from(kind == "done");
                self.still_failed.remove(item);
            }
            ("crash", _) => self.crashes += 1,
            (kind, _) if event.is_milestone() => {
                if let Some((_, end @ None)) = self.pauses.last_mut() {
                    *end = Some(event.at);
                }
                self.pauses.extend((kind == "paused").then(|| (event.clone(), None)));
                self.ending =
                    matches!(kind, "finished" | "gave-up" | "stopped").then(|| event.clone());
            }
            _ => {}
        }
    }

    /// `keeper` is the run's keeper as it is now.
    pub fn text(&self, keeper: Option<&KeeperReport>, has_log: bool, now: SystemTime) -> String {
        let Some((first, last)) = self.span else {
            return "Nothing is on record for that time.\n".to_owned();
        };
        let short = |time| time::local_short(time, now);
        let mut failed: Vec<&String> = self.still_failed.iter().collect();
        failed.sort();
        let items = match has_log {
            true => format!("{} done, {} failed", self.done, failed.len()),
            false => "the layout has no `log` of when items ended".to_owned(),
        };
        let mut counts =
            format!("From {} to {}: {items}", time::local(first), time::local_short(last, first));
        if has_log && !failed.is_empty() {
            counts += &format!(" ({})", listed(&failed));
        }
        for (count, what, how) in [
            (self.failures - failed.len(), "failure", "put back"),
            (self.crashes, "worker", "died"),
        ] {
            if count > 0 {
                counts += &format!(", {} {how}", counted(count, what));
            }
        }
        let mut lines = vec![counts];
        let omitted = self.pauses.len().saturating_sub(MOST_PAUSES);
        lines.extend(
            (omitted > 0).then(|| format!("{} not listed here", counted(omitted, "earlier pause"))),
        );
        let state = keeper.map(|keeper| keeper.state);
        for (pause, end) in &self.pauses[omitted..] {
            let length = match end {
                Some(end) => format!("for {}", time::rounded(time::age(pause.at, *end))),
                None if state == Some(KeeperState::Paused) => {
                    format!("for {} so far", time::rounded(time::age(pause.at, now)))
                }
                None => "until the keeper was killed".to_owned(),
            };
            let cause =
                pause.cause.map(|cause| format!(" ({})", json::word(cause))).unwrap_or_default();
            lines.push(format!("Paused at {} {length}{cause}: {}", short(pause.at), pause.message));
        }
        lines.extend(match (&self.ending, state) {
            (_, Some(KeeperState::Gone)) => {
                Some("End: the keeper was killed, or its machine went down".to_owned())
            }
            (_, Some(KeeperState::Running | KeeperState::Paused)) => {
                Some("No end yet: the keeper is still at work".to_owned())
            }
            (Some(ending), _) => Some(format!("End at {}: {}", short(ending.at), ending.message)),
            (None, _) => None,
        });
        lines.iter().map(|line| format!("{}\n", escaped(line))).collect::<String>() + "\n"
    }
}
