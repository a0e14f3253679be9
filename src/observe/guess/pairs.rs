//! Suggests a `paired` rule where most done items have a result in another folder.
//!
//! It only suggests, since a later step may take the results away.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::json;

use super::item_sets::ItemSet;
use super::sketch::{Sketch, flow};
use super::survey::{Survey, inside};
use crate::layout::Stage;

pub(super) fn suggest(survey: &Survey<'_>, sketch: &mut Sketch) -> Option<()> {
    let [queue] = &sketch.queues[..] else { return None };
    let (_, done, _) = queue.stages.iter().find(|(stage, ..)| *stage == Stage::Done)?;
    let done = sketch.item_folders.get(Path::new(done))?;
    let items = ItemSet::in_folder(survey, done).filter(|items| !items.are_folders)?;
    let paths: BTreeMap<String, BTreeSet<&str>> = items.paths_on_disk(survey);
    let is_a_result = |path: &str| {
        Path::new(path).parent().is_some_and(|folder| !sketch.item_folders.contains(folder))
    };
    let results =
        paths.iter().filter(|(path, ids)| is_a_result(path) && ids.len() * 2 > items.ids.len());
    let (needs, _) = results.max_by_key(|(path, ids)| (!path.ends_with(".log"), ids.len()))?;
    let rule = json!([{"each": inside(done, &format!("*{}", items.extension)), "needs": needs}]);
    let doubt = format!("If each done item must have its result, add `paired: {}`.", flow(&rule));
    sketch.doubts.push(doubt);
    Some(())
}
