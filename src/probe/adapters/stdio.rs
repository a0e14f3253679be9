//! Starts a stdio server for a probe, and always kills it and its children afterwards.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::base::{encoding, text};
use crate::model::probe::{Health, target};
use crate::probe::net::{Fault, Net};
use crate::sys::{Scan, child, real};

/// The only variables that a server inherits, apart from those in its `env`.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "USER", "TMPDIR", "TMP", "TEMP", "SYSTEMROOT", "WINDIR", "PATHEXT"];

const KEPT_BYTES: usize = 64 << 10;
const GRACE: Duration = Duration::from_millis(300);

pub(super) struct Launch<'a> {
    wanted: &'a target::Stdio,
    folder: PathBuf,
    environment: Vec<(&'a String, String)>,
    net: &'a Net,
    /// The tail of stderr from the most recently started server.
    stderr: RefCell<Arc<Mutex<Vec<u8>>>>,
}

impl<'a> Launch<'a> {
    pub fn new(wanted: &'a target::Stdio, net: &'a Net) -> Result<Self, Fault> {
        let environment = wanted.env.iter().map(|(name, source)| Ok((name, net.secret(source)?)));
        Ok(Self {
            wanted,
            net,
            stderr: RefCell::default(),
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
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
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
        let mut pipe = child.stderr.take().expect("it is piped");
        let kept = Arc::<Mutex<Vec<u8>>>::default();
        self.stderr.replace(kept.clone());
        tokio::spawn(async move {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&chunk[..length]);
                // Drop whole lines, since a partial secret could not be masked.
                if kept.len() > KEPT_BYTES {
                    let line_end = kept.iter().skip(KEPT_BYTES / 2).position(|byte| *byte == b'\n');
                    let cut = line_end.map_or(kept.len(), |end| KEPT_BYTES / 2 + end);
                    kept.drain(..cut);
                }
            }
        });
        Ok((Server(child), output, input))
    }

    /// The tail of the server's stderr, as a suffix for a message.
    pub async fn stderr_tail(&self) -> Option<String> {
        // Give the reader task time to drain the pipe.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let kept = self.stderr.borrow();
        let text = encoding::decode_lines(&kept.lock().unwrap_or_else(PoisonError::into_inner));
        let words = self.net.last_lines(&text);
        let start = words.char_indices().rev().nth(400).map_or(0, |(at, _)| at);
        (self.net.shows_stderr && !words.is_empty())
            .then(|| format!("; its stderr ends: {}", &words[start..]))
    }
}

/// Not reaped until it is dropped, so that its pid cannot be reused.
pub(super) struct Server(Child);

impl Server {
    /// Sends SIGTERM, then SIGKILL after a grace period.
    pub async fn end(self) {
        let Some(pid) = self.0.id() else { return };
        let ending = move || {
            real().processes(Scan::One(pid)).get(pid).map(|top| {
                crate::sys::kill::end_trees(vec![top.clone()], |_| Vec::new(), Some(GRACE))
            })
        };
        let _ = tokio::task::spawn_blocking(ending).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.id().into_iter().for_each(|pid| crate::sys::kill::kill_child(pid, true));
    }
}
