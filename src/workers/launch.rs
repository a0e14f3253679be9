//! Starts a worker of a run, detached, with its output in `.health/output/`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use crate::base::{Error, encoding};
use crate::layout::Queue;
use crate::model::{Run, Snapshot};
use crate::sys::read::MIB;
use crate::sys::{FolderHandle, child};

const OUTPUT_FOLDER: &str = "output";
/// A larger output file is truncated, and this much of its tail is kept as `.1`.
const LARGEST_OUTPUT: u64 = MIB;
const TAIL_BYTES: u64 = 64 << 10;

/// Runs `words` in the caller's folder or, if there are none, the layout's `start` in the run's
/// project.
pub(crate) fn worker_command(
    snapshot: &Snapshot,
    queue: &Queue,
    words: &[OsString],
) -> Result<Command, Error> {
    let mut command = match words.first() {
        Some(program) => Command::new(program),
        None => child::shell(&snapshot.start_command(queue)?),
    };
    command.args(words.iter().skip(1)).stdin(Stdio::null());
    if let Some(project) = snapshot.run.project().filter(|_| words.is_empty()) {
        command.current_dir(project);
    }
    if let Some(scripts) = snapshot.facts.environment.scripts.as_ref().filter(|_| words.is_empty())
    {
        command.env(&snapshot.layout().plugin_root_variable, scripts);
    }
    child::lead_new_session(&mut command);
    Ok(command)
}

/// A file rather than a pipe, so that a worker can outlive its keeper.
/// Owner-only, since a worker may print secrets.
pub(super) struct OutputFile {
    folder: FolderHandle,
    name: PathBuf,
    file: File,
    /// Where the output begins that has not been dealt with.
    unread_from: u64,
    /// The unread end of what `trim` has taken out.
    trimmed: Vec<u8>,
}

impl OutputFile {
    /// What it already holds counts as read.
    pub fn open(run: &Run, name: &str) -> io::Result<Self> {
        let folder = super::store::open_doctor_folder(run.path(), OUTPUT_FOLDER)?;
        let name = PathBuf::from(format!("{name}.log"));
        let mut output = Self {
            file: folder.open_private(&name)?,
            folder,
            name,
            unread_from: 0,
            trimmed: Vec::new(),
        };
        output.trim()?;
        output.mark_read();
        Ok(output)
    }

    /// Redirects the command's stdout and stderr to it.
    pub fn attach(&self, command: &mut Command) -> io::Result<()> {
        command.stdout(self.file.try_clone()?).stderr(self.file.try_clone()?);
        Ok(())
    }

    pub fn mark_read(&mut self) {
        self.unread_from = self.file.metadata().map_or(0, |file| file.len());
        self.trimmed.clear();
    }

    /// The end of the unread output, and when it was written.
    pub fn unread(&self) -> Option<(String, SystemTime)> {
        let file = self.file.metadata().ok()?;
        let bytes = self.unread_bytes().ok()?;
        Some((encoding::decode_lines(&bytes), file.modified().ok()?))
    }

    fn unread_bytes(&self) -> io::Result<Vec<u8>> {
        let length = self.file.metadata()?.len().saturating_sub(self.unread_from);
        let bytes = [&self.trimmed[..], &self.tail(length.min(TAIL_BYTES))?].concat();
        Ok(bytes[bytes.len().saturating_sub(TAIL_BYTES as usize)..].to_vec())
    }

    fn tail(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut file = &self.file;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
        file.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn trim(&mut self) -> io::Result<()> {
        if self.file.metadata()?.len() <= LARGEST_OUTPUT {
            return Ok(());
        }
        let tail = self.tail(LARGEST_OUTPUT)?;
        self.trimmed = self.unread_bytes()?;
        self.unread_from = 0;
        self.file.set_len(0)?;
        let mut older = self.folder.open_private(&self.name.with_extension("log.1"))?;
        older.set_len(0)?;
        older.write_all(&tail)
    }
}

/// Starts a program that outlives this one and its terminal. It writes only warnings and errors to `keeper.log`.
pub(crate) fn start_keeper(run: &Run, mut command: Command) -> io::Result<DetachedKeeper> {
    let output = OutputFile::open(run, "keeper")?;
    output.attach(command.stdin(Stdio::null()))?;
    child::lead_new_session(&mut command);
    Ok(DetachedKeeper { process: command.spawn()?, output })
}

pub(crate) struct DetachedKeeper {
    pub process: std::process::Child,
    output: OutputFile,
}

impl DetachedKeeper {
    pub fn output(&self) -> String {
        self.output.unread().map(|(text, _)| text).unwrap_or_default()
    }
}
