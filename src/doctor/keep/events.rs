//! Sends a keeper's events to its front end, to `health log` and to the `--notify` command.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::KeeperUpdate;
use crate::base::{json, text};
use crate::model::{Cause, Event, EventSource, ItemId, Release, RepairReport, Report, Run};
use crate::observe::secrets_of;
use crate::sys::{System, child};
use crate::workers::KeeperStore;

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(60);
const KEEPER: &str = "health keep";

/// The events for which `--notify` runs.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Notice {
    Parked,
    Stuck,
    Paused,
    GaveUp,
    Finished,
}

pub(super) struct EventSink<'a> {
    system: &'a dyn System,
    run: &'a Run,
    pub files: Box<dyn KeeperStore>,
    pub notify: Option<&'a str>,
    on_update: &'a mut dyn FnMut(KeeperUpdate<'_>),
    last_shown: SystemTime,
}

impl<'a> EventSink<'a> {
    pub fn new(
        system: &'a dyn System,
        run: &'a Run,
        files: Box<dyn KeeperStore>,
        notify: Option<&'a str>,
        on_update: &'a mut dyn FnMut(KeeperUpdate<'_>),
    ) -> Self {
        Self { system, run, files, notify, on_update, last_shown: system.now() }
    }

    fn event(&self, kind: &str, message: &str) -> Event {
        Event::new(self.system.now(), EventSource::Doctor, KEEPER, kind, message)
    }

    fn show(&mut self, event: &Event) {
        self.last_shown = event.at;
        (self.on_update)(KeeperUpdate::Event(event));
    }

    fn record(&mut self, event: &Event) {
        self.show(event);
        if let Err(error) = self.files.append(event) {
            let warning = self.event("warning", &format!("that event was not stored: {error}"));
            self.show(&warning);
        }
    }

    pub fn emit(&mut self, kind: &str, message: &str) {
        self.record(&self.event(kind, message));
    }

    pub fn emit_with_cause(&mut self, kind: &str, cause: Cause, message: &str) {
        self.record(&Event { cause: Some(cause), ..self.event(kind, message) });
    }

    pub fn emit_for_worker(&mut self, id: &str, kind: &str, message: &str) {
        let by = if kind == "crash" { id } else { KEEPER };
        self.record(&Event::new(self.system.now(), EventSource::Workers, by, kind, message));
    }

    /// Records the event and runs the `--notify` command. The message is passed in an environment
    /// variable, so the shell never parses it. A failure of the command is only a warning.
    pub fn notify(&mut self, notice: Notice, cause: Option<Cause>, message: &str) {
        let event = Event { cause, ..self.event(&json::word(notice), message) };
        self.record(&event);
        let Some(mut command) = self.notify.map(child::shell) else { return };
        command
            .env("HEALTH_EVENT", &event.kind)
            .env("HEALTH_RUN", self.run.path())
            .env("HEALTH_CAUSE", cause.map(json::word).unwrap_or_default())
            .env("HEALTH_MESSAGE", event.message.replace('\0', ""));
        if let Ok(finished) = child::run(command, NOTIFY_TIMEOUT)
            && let Some(failure) = finished.ending.failure()
        {
            self.emit(
                "warning",
                format!(
                    "the notify command {failure}: {}",
                    text::last_lines(
                        &finished.stderr.text(),
                        &secrets_of(self.system, Some(self.run))
                    )
                )
                .trim_end_matches([':', ' ']),
            );
        }
    }

    pub fn notify_parked(&mut self, item: &ItemId, reason: &str) {
        let message =
            format!("{} is parked ({reason}): each worker that took it has died", item.id);
        self.notify(Notice::Parked, None, &message);
    }

    /// Shows a release without storing it, since it is in the pipeline's log. Skips the doctor's
    /// own lines, which are shown as repairs.
    pub fn show_release(&mut self, release: &Release) {
        if let Some(event) =
            Event::of_release(release).filter(|event| event.source == EventSource::Pipeline)
        {
            // A release may be noticed late, and the times of a live stream should not run backwards.
            self.show(&Event { at: event.at.max(self.last_shown).min(self.system.now()), ..event });
        }
    }

    /// Shows a repair without storing it, since it is in the journal.
    pub fn show_repair(&mut self, repair: &RepairReport) {
        self.show(&self.event("repair", &repair.description));
    }

    pub fn show_report(&mut self, report: &Report) {
        (self.on_update)(KeeperUpdate::Look(report));
    }

    /// Releases the run, so that another keeper can start with a clean state.
    pub fn release_run(&mut self) {
        if let Err(error) = self.files.end() {
            self.emit("warning", &error.to_string());
        }
    }
}
