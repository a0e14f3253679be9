//! A queue whose stages are values of a field or words in a line, in records or in one file for each item.

use std::borrow::Cow;
use std::path::Path;

use super::{Layout, LeftoverRule, Part, Queue, QueueFolder, Stage};
use crate::base::{json, text};

impl Queue {
    pub fn has_file(&self, path: &Path) -> bool {
        self.file.as_ref().is_some_and(|file| file.matches(path))
    }

    pub fn has_a_file_for_each_item(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.literal().is_none())
    }

    /// The part of the path that tells items apart.
    fn id_of_file(&self, file: &Path) -> String {
        let mut bases = self.file.iter().flat_map(|file| file.bases());
        let below = bases.find_map(|base| file.strip_prefix(base).ok()).unwrap_or(file);
        let mut choices = self.file.iter().flat_map(|file| file.choices());
        let is_named_alike = choices.all(|parts| matches!(parts.last(), Some(Part::Name(_))));
        let own_folder = below.parent().filter(|folder| {
            self.stage_in_line.is_some() && !folder.as_os_str().is_empty() && is_named_alike
        });
        text::of_path(&own_folder.map_or_else(|| below.with_extension(""), Path::to_owned))
    }

    /// Whether the record is an item. A text has other lines too.
    pub fn is_item(&self, record: &str) -> bool {
        self.stage_in_line.as_ref().is_none_or(|pattern| pattern.0.is_match(record))
    }

    /// The value of `stage_field` in an item's JSON.
    pub fn value_in<'a>(&self, item: &'a str) -> Cow<'a, str> {
        json::plain_field(item, self.stage_field.as_deref().unwrap_or_default())
    }

    /// The stage that a value stands for, and its place among `stages`. None if the layout does not name it.
    pub fn stage_of(&self, value: &str) -> Option<(usize, Stage)> {
        let find = |is_match: &dyn Fn(&QueueFolder) -> bool| {
            self.stages()
                .enumerate()
                .find_map(|(index, (stage, named))| is_match(named).then_some((index, stage)))
        };
        find(&|named| named.path().as_os_str() == value)
            .or_else(|| find(&|named| named.pattern.is_some() && named.matches(value.as_ref())))
    }

    /// The value that the doctor sets to move an item to this stage: the first, if there is a choice.
    pub fn value_for(&self, stage: Stage) -> Option<String> {
        let (_, named) = self.stages().find(|(candidate, _)| *candidate == stage)?;
        let is_definite = self.stage_field.is_some() && !named.to_string().contains('*');
        named.samples().first().filter(|_| is_definite).map(|value| text::of_path(value))
    }

    /// The value of `stage_field`, and the id. That is the value of `id_field`, or else the record's label, or the part of
    /// the file's path that tells items apart.
    pub fn value_and_id_in<'a>(
        &self,
        item: &'a str,
        file: &Path,
        label: impl FnOnce() -> String,
    ) -> (Cow<'a, str>, Cow<'a, str>) {
        if let Some(pattern) = &self.stage_in_line {
            let group = |name| pattern.group(name, item).map(|found| Cow::from(found.as_str()));
            let id = group("id")
                .or_else(|| self.has_a_file_for_each_item().then(|| self.id_of_file(file).into()));
            return (group("stage").unwrap_or_default(), id.unwrap_or_else(|| label().into()));
        }
        let fields =
            [&self.stage_field, &self.id_field].map(|field| field.as_deref().unwrap_or_default());
        let [value, id] = json::written_fields(item, fields).unwrap_or_default();
        let id = match id.filter(|id| self.id_field.is_some() && *id != "null") {
            Some(id) => json::plain(id),
            None if self.records.is_some() => label().into(),
            None => self.id_of_file(file).into(),
        };
        (json::plain(value.unwrap_or("null")), id)
    }
}

impl Layout {
    /// The index of the queue whose items are this rule's entries in `file`.
    pub(crate) fn field_queue_of(&self, rule: &LeftoverRule, file: &Path) -> Option<usize> {
        self.queues.iter().position(|queue| queue.records == rule.records && queue.has_file(file))
    }

    /// Whether workers keep many records in this file, and the layout names no lock for it.
    pub(crate) fn has_unlocked_records(&self, file: &Path) -> bool {
        let queues = self
            .queues
            .iter()
            .filter(|queue| queue.has_file(file))
            .map(|queue| (&queue.records, &queue.lock));
        let rules = self
            .all_rules()
            .filter(|(.., rule)| rule.matches(file))
            .map(|(.., rule)| (&rule.records, &rule.lock));
        let uses: Vec<_> = queues.chain(rules).collect();
        let is_locked_state = self
            .state
            .as_ref()
            .is_some_and(|state| state.file.path() == file && state.lock.is_some());
        uses.iter().any(|(records, _)| records.is_some())
            && uses.iter().all(|(_, lock)| lock.is_none())
            && !is_locked_state
    }
}
