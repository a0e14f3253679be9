//! Findings and their verdicts.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::cached_listing::{CachedListing, LARGE, Listed};
use crate::base::{ReadError, json, text};
use crate::layout::{Pattern, Verdicts};
use crate::model::{Results, Validations};
use crate::sys::read::MIB;
use crate::sys::{Entry, FileKind, System, parallel};

const LARGEST_VERDICT: u64 = 4 * MIB;

/// Reads a run's results repeatedly. While a folder watch is active, it rereads only the verdicts
/// that changed.
#[derive(Default)]
pub(crate) struct ResultsReader {
    findings: CachedListing,
    verdict_files: CachedListing,
    verdicts: Option<Arc<Validations>>,
}

impl ResultsReader {
    /// Runs `work` while listing a large verdict folder in parallel. `read` lists the folder again
    /// if it has changed since.
    pub fn list_during<T: Send>(
        &mut self,
        system: &dyn System,
        root: &Path,
        layout: &Verdicts,
        work: impl FnOnce() -> T + Send,
    ) -> T {
        let folder = root.join(layout.files.folder().unwrap_or_default());
        if !self.verdict_files.is_worth_listing_ahead(system, &folder) {
            return work();
        }
        let wanted = |name: &OsStr| layout.files.matches_last(name);
        parallel::join(LARGE, work, || self.verdict_files.list(system, &folder, &wanted, false)).0
    }

    /// `items` is the approximate number of items. `is_busy` means that another read is likely.
    pub fn read(
        &mut self,
        system: &dyn System,
        root: &Path,
        layout: &Verdicts,
        items: usize,
        is_busy: bool,
    ) -> Results {
        let [findings_folder, verdicts_folder] =
            [&layout.findings, &layout.files].map(|pattern| pattern.folder().unwrap_or_default());
        let list = |cached_listing: &mut CachedListing, folder: &Path, pattern: &Pattern| {
            let listed = cached_listing.list(
                system,
                &root.join(folder),
                &|name| pattern.matches_last(name),
                is_busy && items >= LARGE,
            );
            let none = || Listed { entries: Arc::default(), changed: None };
            listed
                .optional()
                .map(|listed| listed.unwrap_or_else(none))
                .map_err(|cause| cause.at(folder))
        };
        let earlier = self.verdicts.take();
        let read =
            |files| validations(system, &root.join(&verdicts_folder), layout, files, earlier);
        let (findings, verdicts) = parallel::join(
            items,
            || {
                list(&mut self.findings, &findings_folder, &layout.findings)
                    .map(|listed| listed.entries)
            },
            || list(&mut self.verdict_files, &verdicts_folder, &layout.files).map(read),
        );
        self.verdicts = verdicts.clone().ok();
        Results { findings_folder, verdicts_folder, findings, verdicts }
    }
}

fn validations(
    system: &dyn System,
    folder: &Path,
    layout: &Verdicts,
    files: Listed,
    earlier: Option<Arc<Validations>>,
) -> Arc<Validations> {
    let Listed { entries: files, changed } = files;
    let reader = system.files_in(folder);
    let read = |file| {
        reader.with_bytes(file, LARGEST_VERDICT, |bytes| Ok(passed(layout, bytes.required()?)?))
    };
    let passed = match earlier.zip(changed) {
        None => parallel::map_places(files.len(), |index| read(files.at(index))),
        Some((earlier, changed)) => {
            let mut known = earlier
                .files
                .iter()
                .zip(&earlier.passed)
                .filter(|(file, _)| !changed.contains(file.name))
                .peekable();
            // Always reread a symlink: a change to its target raises no watch event.
            let passed = |file: Entry<'_>| match known.next_if(|(same, _)| *same == file) {
                Some((_, Ok(passed))) if file.kind == FileKind::File => Some(*passed),
                _ => None,
            };
            files
                .iter()
                .map(passed)
                .zip(files.iter())
                .map(|(known, file)| known.map_or_else(|| read(file), Ok))
                .collect()
        }
    };
    Arc::new(Validations { files, passed })
}

fn passed(layout: &Verdicts, bytes: &[u8]) -> Result<bool, ReadError> {
    let Verdicts { field, pass, fail, .. } = layout;
    let text = json::text_of(bytes)?;
    let raw = json::written_field(&text, field)?
        .ok_or_else(|| ReadError::Content(format!("it has no field `{field}`")))?;
    let verdict = json::plain(raw);
    match verdict.trim() {
        word if word.eq_ignore_ascii_case(pass) => Ok(true),
        word if word.eq_ignore_ascii_case(fail) => Ok(false),
        word => Err(ReadError::Content(format!(
            "`{}` is neither {pass} nor {fail}",
            text::shortened(word, 40)
        ))),
    }
}

#[test]
#[allow(clippy::disallowed_methods, reason = "the test plays a worker")]
fn a_verdict_that_comes_after_the_listing_ahead_is_read() {
    let run = tempfile::tempdir().unwrap();
    let system = crate::sys::real();
    let folder = run.path().join("validation/findings");
    let write = |number: usize| {
        std::fs::write(folder.join(format!("{number:080}.json")), r#"{"verdict": "PASS"}"#).unwrap()
    };
    std::fs::create_dir_all(&folder).unwrap();
    (0..LARGE).for_each(write);
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let layout = crate::layout::builtin()[0].verdicts.as_ref().unwrap();
    let mut reader = ResultsReader::default();
    reader.list_during(system, run.path(), layout, || ());
    write(LARGE);
    let verdicts = reader.read(system, run.path(), layout, LARGE, false).verdicts.unwrap();
    assert_eq!(verdicts.passed, vec![Ok(true); LARGE + 1]);
}
