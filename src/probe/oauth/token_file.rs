//! The tokens of one target, in AgentHealth's form, readable by their owner alone.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::time::Moment;
use crate::base::{Fact, json, text};
use crate::sys::read;
use crate::sys::write::Draft;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Tokens {
    /// AgentHealth's own files have none.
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

/// An error names the file, and shows nothing of its content.
pub(super) fn load(path: &Path) -> Result<Option<Tokens>, String> {
    let loaded = read::bytes(path, 64 << 10).and_then(|bytes| {
        #[cfg(unix)]
        if path
            .metadata()
            .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0)
        {
            return Err("others may read it; set its mode to 600".to_owned());
        }
        let tokens = serde_json::from_value::<Tokens>(json::parse(&bytes)?)
            .ok()
            .filter(|tokens| tokens.version == VERSION);
        tokens.ok_or_else(|| format!("it is no token file of version {VERSION}"))
    });
    match loaded {
        Fact::Absent => Ok(None),
        loaded => {
            loaded.required().map(Some).map_err(|cause| format!("{}: {cause}", text::of_path(path)))
        }
    }
}

pub(super) fn make_folder(path: &Path) -> std::io::Result<&Path> {
    let (folder, mut builder) = (path.parent().unwrap_or(path), std::fs::DirBuilder::new());
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map(|()| folder)
}

pub(super) fn save(path: &Path, tokens: &Tokens) -> Result<(), String> {
    let draft = make_folder(path)
        .and_then(|folder| Draft::new(folder, json::pretty(tokens).as_bytes(), None));
    draft
        .and_then(|draft| draft.replace(path))
        .map_err(|error| format!("{}: {error}", text::of_path(path)))
}
