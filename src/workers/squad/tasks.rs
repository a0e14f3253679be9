//! The scheduled tasks by which Windows starts a watch. Other systems have none.

use std::process::Command;
use std::time::Duration;

use crate::base::Error;
use crate::sys::child;

const FOLDER: &str = "\\Squad\\";

fn schtasks(arguments: &[&str]) -> Result<String, Error> {
    let mut command = Command::new("schtasks");
    command.args(arguments);
    let finished = child::run(command, Duration::from_secs(20))?;
    finished.ending.failure().map_or_else(
        || Ok(finished.stdout.text()),
        |failure| Err(Error::Failed(format!("schtasks {failure}"))),
    )
}

pub(super) fn names() -> Vec<String> {
    let listing = crate::sys::HAS_SCHEDULED_TASKS
        .then(|| schtasks(&["/Query", "/TN", FOLDER, "/FO", "CSV", "/NH"]).ok());
    names_in(&listing.flatten().unwrap_or_default())
}

fn names_in(listing: &str) -> Vec<String> {
    let names = listing.lines().filter_map(|line| line.split('"').nth(1)?.strip_prefix(FOLDER));
    let mut names: Vec<String> = names.map(str::to_owned).collect();
    names.dedup();
    names
}

/// A task's name is its repo's name, with an optional prefix.
pub(super) fn is_for(task: &str, repo: &str) -> bool {
    let task = task.to_lowercase();
    let repo = repo.to_lowercase();
    task.strip_suffix(&repo).is_some_and(|start| !start.ends_with(char::is_alphanumeric))
}

/// None where the repo has no task, or more than one.
pub(in crate::workers) fn task_of(repo: &str) -> Option<String> {
    let mut tasks = names().into_iter().filter(|task| is_for(task, repo));
    tasks.next().filter(|_| tasks.next().is_none())
}

pub(in crate::workers) fn start(task: &str) -> Result<(), Error> {
    schtasks(&["/Run", "/TN", &format!("{FOLDER}{task}")]).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_are_read_from_the_listing_and_matched_by_their_whole_repo() {
        let names = names_in(
            "\"\\Squad\\Ralph-Shop\",\"N/A\",\"Running\"\n\"\\Other\\x\",\"N/A\",\"Ready\"\n",
        );
        assert_eq!(names, ["Ralph-Shop"]);
        assert!(is_for(&names[0], "shop") && !is_for(&names[0], "hop"));
    }
}
