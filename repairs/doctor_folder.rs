//! `.health/`, the doctor's folder in a run.

use std::io;
use std::path::Path;

use crate::base::ReadError;
use crate::layout::DOCTOR_FOLDER;
use crate::sys::{Access, Durability, FileKind, Writer};

/// Creates `.health/`, and its subfolder `inside` unless that is empty. Both are writable by
/// everyone who can write to the run, and ignored by git.
pub(crate) fn ensure_doctor_folder(writer: &dyn Writer, inside: &str) -> io::Result<()> {
    let top = Path::new(DOCTOR_FOLDER);
    ensure_real_folder(writer, top)?;
    let ignore = top.join(".gitignore");
    if !writer.stat(&ignore).is_ok_and(|file| file.size > 0) {
        writer.append_lines(&ignore, b"*\n", Access::Shared, Durability::Cached)?;
    }
    if inside.is_empty() { Ok(()) } else { ensure_real_folder(writer, &top.join(inside)) }
}

fn ensure_real_folder(writer: &dyn Writer, path: &Path) -> io::Result<()> {
    let kind = || writer.stat(path).map(|stat| stat.stamp.kind);
    let created = if kind().is_ok() { Ok(()) } else { writer.create_folder(path, Access::Shared) };
    match kind() {
        Ok(FileKind::Folder) => Ok(()),
        Ok(other) => Err(io::Error::other(ReadError::NotAFile(other.described()))),
        Err(error) => created.and(Err(error)),
    }
}
