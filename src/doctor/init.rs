//! Writes a guessed layout as a folder's `health.yaml`, or confirms the one that is there.

use std::path::Path;

use super::{Doctor, Finder, find_run};
use crate::base::{Error, text};
use crate::layout::{self, Layout, OWN_LAYOUT_FILE};
use crate::model::{HealthCommand, Initialised, Options};
use crate::observe::{OTHER_WAYS, Store, folder_and_file, read_own_layout};
use crate::sys::{Access, Durability, real};

/// `target` is a folder, or a file of jobs in it. `is_reserved` is as for `find_run`.
pub(crate) fn init(target: &Path, is_reserved: fn(&str) -> bool) -> Result<Initialised, Error> {
    let finder = Finder::builtin();
    let (folder, _) = folder_and_file(target)?;
    let file = folder.join(OWN_LAYOUT_FILE);
    let refuse =
        |path: &Path, cause: &str| Error::Usage(format!("{}: {cause}", text::of_path(path)));
    let store = Store::at(None)?;
    let was_written = !real().exists(&file);
    let mut doubts = Vec::new();
    if was_written {
        let nothing = format!(
            "no queue, file of jobs or lock is found there. Let a worker do one item by itself, and try again: a guess sees most during a run or after a crash. `health layouts show NAME` prints a layout to start from. {OTHER_WAYS}"
        );
        let guess = finder.guess(target, None)?.ok_or_else(|| refuse(target, &nothing))?.layout;
        layout::parse(&guess.text).map_err(|fault| {
            Error::Failed(format!(
                "the guessed layout is not valid, which is a bug in health: {fault}"
            ))
        })?;
        doubts = guess.doubts;
        let write = || {
            real().writer(&folder, None)?.create_file(
                OWN_LAYOUT_FILE.as_ref(),
                guess.text.as_bytes(),
                Access::Usual,
                Durability::Synced,
            )
        };
        write().map_err(|error| Error::Failed(format!("{}: {error}", text::of_path(&file))))?;
    }
    let (layout, content) = read_own_layout(&folder).ok_or_else(|| {
        refuse(&file, "it is not a layout, and is never overwritten; move it away first")
    })??;
    store.change(&text::of_path(&folder), |_| Ok(Some(content)))?;

    let run = find_run(&finder, Some(&folder), is_reserved)?;
    let doctor = Doctor::new(Options::default());
    let would_repair = !doctor.plan_recovery(&run, 0)?.repairs.is_empty();
    let advice = layout
        .all_rules()
        .filter(|(.., rule)| rule.repair.is_none())
        .filter_map(|(family, index, rule)| Some((family.place(index), rule.advice.clone()?)));
    let mut check = doctor.check_layout(&layout, Some(&run));
    if was_written {
        // They are no typing errors: a script makes them.
        let unmade = doctor.missing_paths(&layout, &run);
        check.problems.retain(|problem| !unmade.contains(problem));
    }
    Ok(Initialised {
        file: text::of_path(&file),
        was_written,
        doubts,
        advice_only: advice.collect(),
        commands: commands(&layout),
        next: doctor
            .command_line(&run, &HealthCommand::Recover { only: None })
            .filter(|_| would_repair),
        check,
    })
}

/// What the layout may run or suggest, so that the operator sees what they have confirmed.
fn commands(layout: &Layout) -> Vec<String> {
    let starts = layout.queues.iter().filter_map(|queue| queue.start.clone());
    let suggested = layout.all_rules().filter_map(|(.., rule)| rule.command.clone());
    let set_step = layout.state.iter().filter_map(|state| state.set_step.clone());
    starts
        .chain(suggested)
        .chain(set_step)
        .chain(layout.connector.iter().map(|connector| connector.smoke_script.to_string()))
        .collect()
}
