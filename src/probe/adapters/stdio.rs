//! A server that is started for a probe, and always ended with its children.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::base::text;
use crate::model::probe::{Health, target};
use crate::probe::net::{Fault, Net};
use crate::sys::{Scan, child, real, signals};

/// All that a server gets of our environment, beside what its `env` names.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "USER", "TMPDIR", "TMP", "TEMP", "SYSTEMROOT", "WINDIR", "PATHEXT"];

const GRACE: Duration = Duration::from_millis(300);

pub(super) struct Launch<'a> {
    wanted: &'a target::Stdio,
    folder: PathBuf,
    environment: Vec<(&'a String, String)>,
}

impl<'a> Launch<'a> {
    pub fn new(wanted: &'a target::Stdio, net: &Net) -> Result<Self, Fault> {
        let environment = wanted.env.iter().map(|(its, ours)| Ok((its, net.secret(ours)?)));
        Ok(Self {
            wanted,
            folder: net.folder.join(&wanted.directory),
            environment: environment.collect::<Result<_, Fault>>()?,
        })
    }

    pub fn start(&self) -> Result<(Server, ChildStdout, ChildStdin), Fault> {
        let program = &self.wanted.command;
        let mut command = Command::new(child::program_in(&self.folder, program));
        command.args(&self.wanted.args).current_dir(&self.folder).env_clear();
        command
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(self.environment.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        child::lead_new_group(command.as_std_mut());
        let refused = |error| {
            Fault::new(
                Health::Misconfigured,
                "mcp_process",
                format!(
                    "`{program}` cannot be started in {}: {error}",
                    text::of_path(&self.folder)
                ),
            )
        };
        let mut child = command.spawn().map_err(refused)?;
        let (output, input) = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        Ok((Server(child), output, input))
    }
}

/// Is not waited for until it is dropped, so that its pid stays its own.
pub(super) struct Server(Child);

impl Server {
    /// Asks it to end, before it is killed.
    pub async fn end(self) {
        let Some(pid) = self.0.id() else { return };
        let ending = move || {
            real().processes(Scan::One(pid)).get(pid).map(|top| signals::end_tree(top, GRACE))
        };
        let _ = tokio::task::spawn_blocking(ending).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.id().into_iter().for_each(|pid| signals::kill_family(pid, true));
    }
}
