//! Runs a program with a timeout and bounded output, then kills any children it leaves.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{interrupt, kill};
use crate::base::{Error, encoding, time};

/// The most bytes kept from the tail of each stream.
pub const KEPT_BYTES: usize = 4 << 20;

/// A daemon that the program started may keep its pipes open for ever.
const PIPE_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    NotStarted(io::Error),
}

impl Ending {
    /// Describes the failure, in a phrase that can follow the program's name.
    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Exited(status) if status.success() => None,
            Self::Exited(status) => Some(format!("failed with {status}")),
            Self::TimedOut(limit) => Some(format!("timed out after {}", time::exact(*limit))),
            Self::NotStarted(error) => Some(format!("could not be started: {error}")),
        }
    }
}

#[derive(Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    /// Whether the start of the output was discarded.
    pub cut: bool,
}

impl Output {
    /// Wraps the tail of a file, read with a limit of `most` bytes.
    pub fn from_tail(bytes: Vec<u8>, most: u64) -> Self {
        Self { cut: bytes.len() as u64 >= most, bytes }
    }

    /// The output as text, without a truncated first line.
    pub fn text(&self) -> String {
        let text = encoding::decode_lines(&self.bytes);
        match (self.cut, text.split_once('\n')) {
            (false, _) => text,
            (true, rest) => rest.map_or("", |(_, whole)| whole).to_owned(),
        }
    }
}

pub struct Finished {
    pub ending: Ending,
    pub stdout: Output,
    pub stderr: Output,
}

/// Whether `program` names an executable file, by its path or on PATH.
pub fn can_start(program: &std::ffi::OsStr) -> bool {
    which::which(program).is_ok()
}

/// Runs an operator's command line through the system shell.
pub fn shell(line: &str) -> Command {
    let (program, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut command = Command::new(program);
    command.args([flag, line]);
    command
}

/// Gives the program its own process group, so that Ctrl-C and other signals to ours miss it.
#[cfg(unix)]
pub fn lead_new_group(command: &mut Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

#[cfg(not(unix))]
pub fn lead_new_group(_: &mut Command) {}

/// Detaches the program from the terminal. The new session id also identifies its descendants.
#[cfg(unix)]
pub fn lead_new_session(command: &mut Command) {
    let detach = || nix::unistd::setsid().map(drop).map_err(io::Error::from);
    // SAFETY: `setsid` is safe to call between a fork and an exec.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, detach) };
}

#[cfg(not(unix))]
pub fn lead_new_session(_: &mut Command) {}

/// The exit code as a shell reports it: 128 + N after signal N.
pub fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}

/// Resolves a program name with a slash against `folder`. A bare name is left for PATH lookup.
pub fn program_in(folder: &Path, program: &str) -> PathBuf {
    if program.contains(['/', '\\']) { folder.join(program) } else { program.into() }
}

pub fn run(mut command: Command, limit: Duration) -> Result<Finished, Error> {
    let _signal_guard = interrupt::SignalGuard::begin();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    lead_new_group(&mut command);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            return Ok(Finished {
                ending: Ending::NotStarted(error),
                stdout: Output::default(),
                stderr: Output::default(),
            });
        }
    };
    let stdout = Drain::start(child.stdout.take().expect("stdout is piped"));
    let stderr = Drain::start(child.stderr.take().expect("stderr is piped"));
    let started = Instant::now();
    let status = loop {
        let status = child.try_wait().ok().flatten();
        let pause =
            (started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50));
        if status.is_some() || started.elapsed() >= limit || interrupt::sleep(pause).is_err() {
            break status;
        }
    };
    kill::kill_child(child.id(), status.is_none());
    let _ = child.wait();
    interrupt::check()?;
    let deadline = Instant::now() + PIPE_CLOSE_TIMEOUT;
    Ok(Finished {
        ending: status.map_or(Ending::TimedOut(limit), Ending::Exited),
        stdout: stdout.finish(deadline),
        stderr: stderr.finish(deadline),
    })
}

struct Drain {
    output: Arc<Mutex<Output>>,
    reader: JoinHandle<()>,
}

impl Drain {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let output = Arc::<Mutex<Output>>::default();
        let filled = output.clone();
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                let mut output = filled.lock().unwrap_or_else(PoisonError::into_inner);
                output.bytes.extend(&chunk[..length]);
                if output.bytes.len() > KEPT_BYTES {
                    output.bytes.drain(..KEPT_BYTES / 2);
                    output.cut = true;
                }
            }
        });
        Self { output, reader }
    }

    fn finish(self, deadline: Instant) -> Output {
        while !self.reader.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::mem::take(&mut self.output.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
