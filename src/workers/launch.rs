//! Starts a worker of a run, detached, with its output in `.health/output/`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::base::secrets::Secrets;
use crate::base::{Error, text};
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
}

impl OutputFile {
    /// Opens the file, and redirects the command's stdout and stderr to it.
    pub fn attach(run: &Run, name: &str, command: &mut Command) -> io::Result<Self> {
        let folder = super::store::open_doctor_folder(run.path(), OUTPUT_FOLDER)?;
        let name = PathBuf::from(format!("{name}.log"));
        let output = Self { file: folder.open_private(&name)?, folder, name };
        output.trim()?;
        command.stdout(output.file.try_clone()?).stderr(output.file.try_clone()?);
        Ok(output)
    }

    fn tail(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut file = &self.file;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
        file.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn trim(&self) -> io::Result<()> {
        if self.file.metadata()?.len() <= LARGEST_OUTPUT {
            return Ok(());
        }
        let tail = self.tail(LARGEST_OUTPUT)?;
        self.file.set_len(0)?;
        let mut older = self.folder.open_private(&self.name.with_extension("log.1"))?;
        older.set_len(0)?;
        older.write_all(&tail)
    }

    pub fn last_lines(&self, secrets: &Secrets) -> Vec<String> {
        let tail = child::Output::from_tail(self.tail(TAIL_BYTES).unwrap_or_default(), TAIL_BYTES);
        text::last_lines_each(&tail.text(), secrets)
    }
}

/// Starts an unsupervised worker, and returns its pid.
pub(crate) fn start_detached(run: &Run, name: &str, mut command: Command) -> io::Result<u32> {
    OutputFile::attach(run, name, &mut command)?;
    let mut child = command.spawn()?;
    let pid = child.id();
    std::thread::spawn(move || child.wait());
    Ok(pid)
}
