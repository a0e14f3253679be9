//! A target's token file, in AgentHealth's format and readable only by its owner.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::time::Moment;
use crate::base::{ReadError, Unreadable, json};
use crate::sys::{Access, FolderHandle, real};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Tokens {
    /// Missing from files written by AgentHealth.
    #[serde(default = "first_version")]
    pub version: u32,
    pub access_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh_token: Option<String>,
    pub expires_at: Moment,
    pub issuer: String,
    pub resource: String,
    pub client_id: String,
    #[serde(default)]
    pub scope: String,
}

pub(super) fn first_version() -> u32 {
    VERSION
}

/// Errors never quote the file's content.
pub(super) fn load(path: &Path) -> Result<Option<Tokens>, Unreadable> {
    let loaded = real().bytes_and_stat(path, 64 << 10).and_then(|(bytes, stat)| {
        if stat.is_open_to_others() {
            return Err(ReadError::content("others may read it; set its mode to 600"));
        }
        let tokens = serde_json::from_value::<Tokens>(json::parse(&bytes)?)
            .ok()
            .filter(|tokens| tokens.version == VERSION);
        tokens
            .ok_or_else(|| ReadError::Content(format!("it is not a version {VERSION} token file")))
    });
    loaded.optional().map_err(|cause| cause.at(path))
}

/// Opens or creates the file's folder, and returns it with the file name.
fn folder_and_name(path: &Path) -> io::Result<(FolderHandle, &Path)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((FolderHandle::create(&Path::new(".").join(folder), Access::Private)?, name.as_ref()))
}

pub(super) fn open_lock(path: &Path) -> io::Result<std::fs::File> {
    let (folder, name) = folder_and_name(path)?;
    folder.open_private(&name.with_added_extension("lock"))
}

pub(super) fn save(path: &Path, tokens: &Tokens) -> io::Result<()> {
    let (folder, name) = folder_and_name(path)?;
    folder.replace_file(name, json::pretty(tokens).as_bytes(), Access::Private)
}
