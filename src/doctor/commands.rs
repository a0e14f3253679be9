//! Writes the `health` commands that a report prints.
//!
//! Each command repeats the flags that it needs to reach the same verdict, except `--no-shared`:
//! that flag holds only on the host where it was given, and agents paste commands anywhere.

use std::ffi::OsString;
use std::path::Path;

use super::Doctor;
use crate::base::{json, text, time};
use crate::layout::Family;
use crate::model::{
    Action, Finding, HealthCommand, KeepOptions, LeftoverVerdict, Options, Origin, Run,
    SkipMinimumAge, Snapshot,
};

/// The dead workers' locks that must go before these findings can be repaired.
pub(super) fn blocking_locks<'a>(
    snapshot: &'a Snapshot,
    findings: impl IntoIterator<Item = &'a Finding>,
) -> impl Iterator<Item = &'a LeftoverVerdict> {
    let mut actions = findings.into_iter().filter_map(|finding| finding.action.as_deref());
    let needs_locks = actions.any(Action::takes_pipeline_locks);
    let needed = if needs_locks { snapshot.layout().write_locks() } else { Vec::new() };
    snapshot.leftovers(Family::Lock).filter(move |lock| {
        needed.iter().any(|needed| needed.path() == lock.found.path)
            && (lock.is_abandoned() || (lock.may_skip_minimum_age && lock.ahead.is_none()))
    })
}

/// Whether this look found more than `--fix` would repair, as `recover` does.
pub(super) fn skips_minimum_ages(snapshot: &Snapshot) -> bool {
    matches!(snapshot.facts.owners.skip_minimum_age, SkipMinimumAge::IfOwnerGone)
}

#[derive(Default)]
struct CommandLine(Vec<String>);

impl CommandLine {
    fn add(mut self, words: &[&str]) -> Self {
        self.0.extend(words.iter().copied().map(String::from));
        self
    }

    fn flag(self, flag: &str, is_set: bool) -> Self {
        if is_set { self.add(&[flag]) } else { self }
    }

    fn option(self, flag: &str, value: Option<impl AsRef<str>>) -> Self {
        match value {
            Some(value) => self.add(&[flag, value.as_ref()]),
            None => self,
        }
    }

    fn setup(self, options: &Options) -> Self {
        self.option("--config", options.config.as_ref()).flag("--shared", options.shared)
    }

    /// Adds the flags that affect how workers are judged.
    fn worker_limits(self, options: &Options) -> Self {
        let default = Options::default();
        let changed = |limit, default| (limit != default).then(|| time::exact(limit));
        self.option("--slow-after", changed(options.slow_after, default.slow_after))
            .option("--stuck-after", changed(options.stuck_after, default.stuck_after))
            .setup(options)
    }

    /// Adds the flags that affect how a run is judged.
    fn run_limits(self, options: &Options) -> Self {
        self.option("--orphan-after", options.orphan_after.map(time::exact)).worker_limits(options)
    }

    /// Like `run_limits`, for a command that makes the report's repairs. No other command repeats
    /// `--accept-loss`, since it would also accept a later loss.
    fn repair_limits(self, options: &Options) -> Self {
        self.flag("--accept-loss", options.accept_loss).run_limits(options)
    }

    fn selection(self, options: &Options) -> Self {
        let listed = |ids: &[String]| (!ids.is_empty()).then(|| ids.join(","));
        self.option("--only", listed(&options.only)).option("--skip", listed(&options.skip))
    }

    fn quoted(&self) -> String {
        format!("health {}", text::joined(self.0.iter().map(|word| text::quoted(word)), " "))
    }
}

impl Doctor {
    /// The arguments that make another process of `health` the keeper that this doctor would be.
    pub(super) fn keeper_arguments(&self, run: &Run, keep: &KeepOptions) -> Vec<OsString> {
        let options = &self.options;
        let required = text::joined(options.required.iter().map(json::word), ",");
        let words = CommandLine::default()
            .add(&["--yes", "--quiet", "--workers", &keep.workers.to_string()])
            .add(&[
                "--interval",
                &time::exact(keep.interval),
                "--pause",
                &time::exact(keep.pause),
                "--give-up-after",
                &time::exact(keep.give_up_after),
            ])
            .option("--item-timeout", keep.item_timeout.map(time::exact))
            .flag("--kill-stuck", keep.kill_stuck)
            .option("--layout", run.chosen_layout.as_ref())
            .option("--require", Some(required).filter(|list| !list.is_empty()))
            .flag("--no-shared", options.no_shared)
            .selection(options)
            .repair_limits(options);
        let mut arguments: Vec<OsString> = vec!["keep".into(), run.path().into()];
        arguments.extend(words.0.into_iter().map(OsString::from));
        arguments.extend(keep.notify.iter().map(|command| format!("--notify={command}").into()));
        arguments.extend(
            options.plugin_root.iter().flat_map(|root| ["--plugin-root".into(), root.into()]),
        );
        arguments.push("--".into());
        arguments.extend(keep.command.iter().cloned());
        arguments
    }

    /// Returns `None` if a path is not UTF-8, because it cannot be printed as an argument.
    pub(super) fn command_line(&self, run: &Run, command: &HealthCommand) -> Option<String> {
        let options = &self.options;
        let elsewhere = match command {
            HealthCommand::Keep { arguments, .. } if !arguments.command.is_empty() => {
                let here = std::env::current_dir().ok();
                arguments
                    .folder
                    .as_deref()
                    .filter(|folder| here.as_deref() != Some(folder.as_ref()))
            }
            _ => None,
        };
        let argument =
            if elsewhere.is_some() { run.path().to_str() } else { run.argument.as_deref() }?;
        let health = |name: &[&str]| {
            CommandLine::default()
                .add(name)
                .add(&[argument])
                .option("--layout", run.chosen_layout.as_ref())
        };
        let retry = || health(&["retry"]).run_limits(options);
        let words = match command {
            HealthCommand::Fix { only: Some(ids) } => {
                health(&[]).add(&["--fix", "--only", &ids.join(",")]).repair_limits(options)
            }
            // The smoke test costs money, and has just run.
            HealthCommand::Fix { only: None } => health(&[])
                .add(&["--fix"])
                .flag("--no-smoke", run.layout().connector.is_some() && options.is_smoke_configured)
                .selection(options)
                .repair_limits(options),
            HealthCommand::AcceptLoss => {
                health(&[]).add(&["--fix", "--accept-loss"]).run_limits(options)
            }
            HealthCommand::RequeueNow { check } => health(&[])
                .add(&["--fix", "--only", check, "--orphan-after", "0s"])
                .flag("--accept-loss", options.accept_loss)
                .worker_limits(options),
            HealthCommand::Recover { only: Some(ids) } => {
                health(&["recover"]).add(&["--only", &ids.join(",")]).repair_limits(options)
            }
            HealthCommand::Recover { only: None } => {
                health(&["recover"]).selection(options).repair_limits(options)
            }
            HealthCommand::Restore => health(&["restore"]).setup(options),
            HealthCommand::Log => health(&["log"]),
            HealthCommand::Init => match &run.origin {
                Origin::Guessed(Some(file)) => {
                    CommandLine::default().add(&["init", &format!("{argument}/{}", file.to_str()?)])
                }
                _ => health(&["init"]),
            },
            HealthCommand::Keep { workers, arguments } => health(&["keep"])
                .add(&["--workers", &workers.to_string()])
                .option("--plugin-root", arguments.plugin_root.as_ref())
                .option("--item-timeout", arguments.item_timeout.as_ref())
                .flag("--kill-stuck", arguments.kill_stuck)
                .run_limits(options)
                .flag("--", !arguments.command.is_empty())
                .add(&arguments.command.iter().map(String::as_str).collect::<Vec<_>>()),
            HealthCommand::BreakLock(path) => {
                let prefix = if path.to_str()?.starts_with('-') { "./" } else { "" };
                health(&["heal"])
                    .add(&["--break", &format!("{prefix}{}", text::of_path(path))])
                    .setup(options)
            }
            HealthCommand::RetryAll => retry(),
            HealthCommand::RetryReason(reason) => retry().add(&[&format!("--reason={reason}")]),
            HealthCommand::RetryIds(ids) => {
                ids.iter().fold(retry().add(&["--"]), |words, id| words.add(&[id]))
            }
            HealthCommand::ShowWorker(id) => {
                health(&["workers", "--run"]).add(&[&format!("--id={id}")]).worker_limits(options)
            }
            HealthCommand::ForgetWorker(id) => {
                health(&["workers", "forget", "--run"]).add(&[&format!("--id={id}")])
            }
        };
        let change_folder = elsewhere.map(|folder| format!("cd {} && ", text::quoted(folder)));
        Some(change_folder.unwrap_or_default() + &words.quoted())
    }

    /// The `health sweep` command for `top` that repairs the findings in `run`.
    pub(super) fn sweep_command_line(&self, run: &Run, top: &Path) -> Option<String> {
        top.to_str()?;
        let is_builtin = crate::layout::builtin_text(&run.layout().name).is_ok();
        let words = CommandLine::default()
            .add(&["sweep", &text::of_path(top), "--fix"])
            .option("--layout", run.chosen_layout.as_ref().filter(|_| !is_builtin))
            .selection(&self.options)
            .option("--orphan-after", self.options.orphan_after.map(time::exact))
            .setup(&self.options)
            .flag("--free-space", self.options.frees_space);
        Some(words.quoted())
    }
}
