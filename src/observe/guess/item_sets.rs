//! Finds the items that a script goes through where they lie, and the files that are named after them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::code::is_code;
use super::item_paths::ItemPaths;
use super::job_files::is_named_as_state;
use super::script::Script;
use super::survey::{Survey, inside, is_plain};
use super::tags::extension;
use super::words;
use crate::base::encoding;
use crate::layout::Stage;
use crate::observe::discovery::lock_names::is_lock_name;
use crate::observe::queues::id_lists;
use crate::sys::FileKind;
use crate::sys::read::MIB;

pub(super) struct ItemSet<'a> {
    /// The folder of the items, or of their list.
    pub folder: &'a Path,
    /// As the layout has it.
    pub pending: String,
    /// With its dot. Empty for folders, and for the lines of a list.
    pub extension: String,
    pub are_folders: bool,
    pub ids: BTreeSet<String>,
}

/// Whether the word is that of a marker, such as `done` or `lock`.
pub(super) fn marks_a_stage(word: &str) -> bool {
    is_lock_name(word)
        || words::meaning(word).is_some_and(|meaning| meaning.stage != Stage::Pending)
}

impl<'a> ItemSet<'a> {
    /// Those in the folders that the script lists, and in the lists that it names.
    pub fn of_script(survey: &'a Survey<'a>, script: &Script, paths: &ItemPaths<'a>) -> Vec<Self> {
        let folders = paths.listed.iter().filter_map(|folder| Self::in_folder(survey, folder));
        let lists = survey.files().filter(|(_, name)| {
            extension(name).is_some_and(|extension| ["txt", "list", "lst"].contains(&extension))
                && script.mentions(name)
                && !words::parts(name).iter().any(|word| marks_a_stage(word))
        });
        folders
            .chain(lists.filter_map(|(folder, name)| Self::in_list(survey, folder, name)))
            .collect()
    }

    /// The files with the commonest extension, or else the folders.
    pub fn in_folder(survey: &'a Survey<'a>, folder: &'a Path) -> Option<Self> {
        let is_root = folder.as_os_str().is_empty();
        let files = || survey.names(folder, FileKind::File);
        if !is_root && files().filter(|name| is_code(name)).count() * 2 > files().count() {
            return None;
        }
        let mut by_extension = BTreeMap::<&str, BTreeSet<String>>::new();
        for name in survey
            .names(folder, FileKind::File)
            .filter(|name| !name.starts_with('.') && !is_code(name))
        {
            if let Some(extension) = extension(name).filter(|word| !marks_a_stage(word)) {
                by_extension
                    .entry(extension)
                    .or_default()
                    .insert(name[..name.len() - extension.len() - 1].to_owned());
            }
        }
        // Results may be as many as the items, but their names are longer.
        let shortest = |ids: &BTreeSet<String>| ids.iter().map(String::len).min();
        let is_listed = |extension: &str| survey.scripts.mention(&format!("*.{extension}"));
        let commonest = by_extension.into_iter().max_by_key(|(extension, ids)| {
            (is_listed(extension), ids.len(), std::cmp::Reverse(shortest(ids)))
        });
        let folders: BTreeSet<String> = survey
            .names(folder, FileKind::Folder)
            .filter(|name| {
                !is_root && !name.starts_with('.') && !extension(name).is_some_and(marks_a_stage)
            })
            .map(String::from)
            .collect();
        let (extension, mut ids) = match commonest.filter(|(_, ids)| ids.len() >= folders.len()) {
            Some((extension, ids)) => (format!(".{extension}"), ids),
            None => (String::new(), folders),
        };
        // The state file is no item. Any other such file would seem to be pending forever.
        let is_named =
            |id: &String| id == "package" || survey.scripts.mention(&format!("{id}{extension}"));
        if is_root && ids.extract_if(.., is_named).any(|id| !is_named_as_state(&id)) {
            return None;
        }
        (!ids.is_empty()).then(|| Self {
            folder,
            pending: inside(folder, &format!("{{id}}{extension}")),
            are_folders: extension.is_empty(),
            extension,
            ids,
        })
    }

    /// `extension` has its dot.
    pub fn with_extension(survey: &Survey<'_>, folder: &'a Path, extension: &str) -> Self {
        let names = survey.names(folder, FileKind::File);
        Self {
            folder,
            pending: inside(folder, &format!("{{id}}{extension}")),
            extension: extension.to_owned(),
            are_folders: false,
            ids: names.filter_map(|name| name.strip_suffix(extension)).map(String::from).collect(),
        }
    }

    fn in_list(survey: &Survey<'_>, folder: &'a Path, name: &str) -> Option<Self> {
        let text = encoding::decode_lines(&survey.read(&folder.join(name), 4 * MIB)?);
        let ids: BTreeSet<String> = id_lists::entries(&text).map(String::from).collect();
        let is_a_name = |id: &String| is_plain(id) && !id.contains(['/', ' ', '\t', '=']);
        (ids.len() > 1 && ids.iter().all(is_a_name)).then(|| Self {
            folder,
            pending: inside(folder, name),
            extension: String::new(),
            are_folders: false,
            ids,
        })
    }

    /// The paths with `{id}` that exist for some items, each with their ids.
    pub fn paths_on_disk(&self, survey: &Survey<'_>) -> BTreeMap<String, BTreeSet<&str>> {
        let mut paths = BTreeMap::<String, BTreeSet<&str>>::new();
        for folder in survey.folders.keys() {
            let own_name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let item = self
                .ids
                .get(own_name)
                .filter(|_| self.are_folders && folder.parent() == Some(self.folder));
            let kinds = [FileKind::File, FileKind::Folder, FileKind::Symlink].into_iter();
            for name in kinds.flat_map(|kind| survey.names(folder, kind)) {
                let found = match item {
                    Some(id) => Some((format!("{}/{name}", self.pending), id.as_str())),
                    None => self.id_in(name).map(|(before, id, after)| {
                        (inside(folder, &format!("{before}{{id}}{after}")), id)
                    }),
                };
                if let Some((path, id)) = found.filter(|(path, _)| *path != self.pending) {
                    paths.entry(path).or_default().insert(id);
                }
            }
        }
        paths
    }

    /// For an entry of a list, which may be the id, the name or the path.
    pub fn id_of_entry(&self, entry: &str) -> Option<&str> {
        let name = entry.trim_end_matches('/').rsplit('/').next()?;
        self.ids.get(name.strip_suffix(&self.extension).unwrap_or(name)).map(String::as_str)
    }

    /// With what comes before and after it in the name.
    fn id_in<'n>(&self, name: &'n str) -> Option<(&'n str, &str, &'n str)> {
        let (before, rest) = name.split_at(usize::from(name.starts_with('.')));
        let ends =
            [rest.len()].into_iter().chain(rest.rmatch_indices(['.', '_']).map(|(at, _)| at));
        ends.into_iter()
            .find_map(|end| Some((before, self.ids.get(&rest[..end])?.as_str(), &rest[end..])))
    }
}
