//! Findings and their verdicts.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use crate::base::{Fields, ReadError, json, text};
use crate::layout::{Pattern, Verdicts};
use crate::model::{Results, Validations};
use crate::sys::read::MIB;
use crate::sys::{Listing, System, parallel};

const LARGEST_VERDICT: u64 = 4 * MIB;

impl Results {
    /// `items` is about how many there are.
    pub fn read(system: &dyn System, root: &Path, layout: &Verdicts, items: usize) -> Self {
        let [findings_folder, verdicts_folder] =
            [&layout.findings, &layout.files].map(|pattern| pattern.folder().unwrap_or_default());
        let listing = |folder: &Path, pattern: &Pattern| {
            let entries = system.entries(&root.join(folder), |name| pattern.matches_last(name));
            entries
                .optional()
                .map(|entries| Arc::new(entries.unwrap_or_default()))
                .map_err(|cause| cause.at(folder))
        };
        let (findings, verdicts) = parallel::join(
            items,
            || listing(&findings_folder, &layout.findings),
            || {
                listing(&verdicts_folder, &layout.files)
                    .map(|files| validations(system, &root.join(&verdicts_folder), layout, files))
            },
        );
        Self { findings_folder, verdicts_folder, findings, verdicts }
    }
}

fn validations(
    system: &dyn System,
    folder: &Path,
    layout: &Verdicts,
    files: Arc<Listing>,
) -> Arc<Validations> {
    let reader = system.files_in(folder);
    let passed = parallel::map_places(files.len(), |place| {
        reader.with_bytes(files.at(place), LARGEST_VERDICT, |bytes| {
            Ok(passed(layout, bytes.required()?)?)
        })
    });
    Arc::new(Validations { files, passed })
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
