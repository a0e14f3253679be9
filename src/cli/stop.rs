//! `health stop [RUN]`

use super::judging;
use super::output::Style;
use super::target::RunArguments;
use crate::base::Error;
use crate::model::{KeeperState, SCHEMA_VERSION};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0, also if the run has no keeper; 2 if the keeper does not answer."
)]
#[command(mut_args(judging::without(&["config", "shared", "no_shared"])))]
pub(super) struct Arguments {
    #[command(flatten)]
    target: RunArguments,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let (doctor, run) = arguments.target.doctor_and_run()?;
    let was_stopped = doctor.stop(&run)?;
    let keeper = doctor.keeper_of(&run);
    let text = match keeper.as_ref().map(|keeper| keeper.state) {
        _ if was_stopped => "The keeper has ended its workers, and stopped.\n",
        Some(KeeperState::Gone) => {
            "The run's keeper was killed. If its workers still run, `health keep` adopts them, and `health stop` then ends them.\n"
        }
        _ => "The run has no keeper.\n",
    };
    let document = serde_json::json!({"schema_version": SCHEMA_VERSION, "stopped": was_stopped, "keeper": keeper});
    arguments.style.print(&document, || text.to_owned()).map(|()| 0)
}
