//! Findings and their verdicts.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::base::{Fields, ReadError, Unreadable, json, text};
use crate::layout::{Pattern, Verdicts};
use crate::model::{Results, Validation};
use crate::sys::read::MIB;
use crate::sys::{Entry, System, parallel};

const LARGEST_VERDICT: u64 = 4 * MIB;

impl Results {
    pub fn read(system: &dyn System, root: &Path, layout: &Verdicts) -> Self {
        let (findings_folder, findings) = listing(system, root, &layout.findings);
        let (verdicts_folder, files) = listing(system, root, &layout.files);
        let folder = root.join(&verdicts_folder);
        let verdict = |file: Entry| {
            let bytes = system.bytes_of_entry(&folder, &file, LARGEST_VERDICT).required();
            let passed = bytes.and_then(|bytes| passed(layout, &bytes)).map_err(Into::into);
            Validation { file, passed }
        };
        let verdicts = files.map(|files| parallel::map(files, verdict));
        Self { findings_folder, verdicts_folder, findings, verdicts }
    }
}

fn listing(
    system: &dyn System,
    root: &Path,
    pattern: &Pattern,
) -> (PathBuf, Result<Vec<Entry>, Unreadable>) {
    let folder = pattern.folder().unwrap_or_default();
    let entries = system.entries(&root.join(&folder), |name| pattern.matches_last(name));
    let entries =
        entries.optional().map(Option::unwrap_or_default).map_err(|cause| cause.at(&folder));
    (folder, entries)
}

fn passed(layout: &Verdicts, bytes: &[u8]) -> Result<bool, ReadError> {
    let Verdicts { field, pass, fail, .. } = layout;
    let verdict = match json::top_level_text(bytes, field) {
        Some(verdict) => Cow::Borrowed(verdict),
        None => {
            let (value, missing) = (Fields::of([field]).parse(bytes)?, || {
                ReadError::Content(format!("it has no field `{field}`"))
            });
            json::plain_text(json::field(&value, field).ok_or_else(missing)?).into()
        }
    };
    match verdict.trim() {
        word if word.eq_ignore_ascii_case(pass) => Ok(true),
        word if word.eq_ignore_ascii_case(fail) => Ok(false),
        word => Err(ReadError::Content(format!(
            "`{}` is neither {pass} nor {fail}",
            text::shortened(word, 40)
        ))),
    }
}
