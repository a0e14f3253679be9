//! Views of a report, a file for each format.

pub(crate) mod events;
pub(crate) mod github;
pub(crate) mod hook;
pub(crate) mod journal;
pub(crate) mod junit;
pub(crate) mod layout_check;
pub(crate) mod probes;
pub(crate) mod prometheus;
pub(crate) mod rehearsal;
pub(crate) mod suite;
pub(crate) mod summary;
pub(crate) mod sweep;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod workers;

/// Returns a function that makes a path relative to the current folder, if it lies below it.
fn relative_path() -> impl Fn(&str) -> &str {
    let here = std::env::current_dir()
        .map(|here| crate::base::text::of_path(&here) + "/")
        .unwrap_or_default();
    move |path| path.strip_prefix(&here).unwrap_or(path)
}
