//! A folder's own `health.yaml`, and whether this user has confirmed it.
//!
//! It may have come with a clone. So until `health init` has recorded its digest in the user's data folder, it only serves
//! a diagnosis.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::journal_location::with_journal_location;
use crate::base::{Error, Invalid, text};
use crate::layout::{self, OWN_LAYOUT_FILE};
use crate::model::{Origin, Run};
use crate::observe::records::store::{Store, Stored};
use crate::sys::{FileKind, named_file, real};

/// The content that this user has confirmed. Its id is the folder's path.
#[derive(Serialize, Deserialize)]
pub(crate) struct ConfirmedLayout {
    pub sha256: String,
}

impl Stored for ConfirmedLayout {
    const FOLDER: &str = "layouts";
    const EXPIRES: bool = false;
}

/// A configuration or a file of targets may have the same name. Only a layout has one of these keys at its top.
fn is_a_layout(text: &str) -> bool {
    const KEYS: [&str; 8] =
        ["queues", "locks", "claims", "drafts", "state", "parses", "required", "paired"];
    match crate::base::yaml::parse::<serde_json::Value>(text) {
        Ok(value) => KEYS.iter().any(|key| value.get(key).is_some()),
        Err(_) => text
            .lines()
            .any(|line| line.split_once(':').is_some_and(|(key, _)| KEYS.contains(&key))),
    }
}

fn sha256(text: &str) -> Result<String, Invalid> {
    let mut hasher = gix_hash::hasher(gix_hash::Kind::Sha256);
    hasher.update(text.as_bytes());
    hasher
        .try_finalize()
        .map(|digest| digest.to_string())
        .map_err(|error| Invalid::new("", error.to_string()))
}

/// The layout with the digest of the very text that it was parsed from. None if the folder has no layout of its own.
pub(crate) fn read(folder: &Path) -> Option<Result<(layout::Layout, ConfirmedLayout), Error>> {
    let file = folder.join(OWN_LAYOUT_FILE);
    let parse = |text: &str| {
        is_a_layout(text)
            .then(|| Ok((layout::parse(text)?, ConfirmedLayout { sha256: sha256(text)? })))
            .transpose()
    };
    real().is(FileKind::File, &file).then(|| named_file(&file, parse).transpose())?
}

/// `folder` must be canonical.
pub(super) fn open(folder: &Path) -> Option<Result<Run, Error>> {
    Some(read(folder)?.map(|(layout, content)| {
        let confirmed = Store::at(None).ok().and_then(|store| {
            store.get::<ConfirmedLayout>(real(), &text::of_path(folder)).required().ok()
        });
        let (layout, origin) =
            match confirmed.is_some_and(|confirmed| confirmed.sha256 == content.sha256) {
                true => (layout, Origin::Own),
                false => (
                    layout.for_diagnosis_only(
                        "what to do is shown once `health init` has confirmed the layout",
                    ),
                    Origin::Unconfirmed,
                ),
            };
        let mut run = Run::new(folder.to_owned(), Arc::new(layout), None);
        run.origin = origin;
        with_journal_location(run)
    }))
}
