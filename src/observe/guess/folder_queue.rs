//! Writes the rules for a queue of folders: which names are items, and who owns one in progress.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::claim_paths::{Addition, addition, gets_another_ending};
use super::lock_shapes::pid_in_file;
use super::script::Script;
use super::sketch::{GuessedQueue, Rule, Sketch, choice, named};
use super::stage_folders::Stages;
use super::stage_uses::StageUses;
use super::survey::{Survey, inside};
use super::tags::{Tag, ends_in_pid, extension};
use crate::layout::Stage;
use crate::sys::{FileKind, Listing};

/// The extensions of what a worker keeps beside an item.
const BESIDE_AN_ITEM: [&str; 14] = [
    "pid",
    "lock",
    "owner",
    "worker",
    "claim",
    "lease",
    "heartbeat",
    "hb",
    "tmp",
    "temp",
    "part",
    "partial",
    "log",
    "err",
];

pub(super) struct Folders<'a> {
    pub survey: &'a Survey<'a>,
    pub parent: &'a Path,
    pub stages: Stages<'a>,
}

/// The items in progress.
struct Claims<'a> {
    /// Their stage, as the layout has it.
    path: Option<String>,
    names: Vec<&'a str>,
    /// With no item in progress, the name that a script would give one.
    example: Option<String>,
    /// If each worker has a folder of its own: those that exist.
    worker_folders: Option<Vec<&'a str>>,
    addition: Option<Addition>,
    tag: Option<Tag>,
}

impl Claims<'_> {
    fn samples(&self) -> Vec<&str> {
        self.names.iter().copied().chain(self.example.as_deref()).collect()
    }

    /// Whether a worker adds something to the name that a requeue would not take off.
    fn may_keep_a_tag(&self, unclaimed: &[&str]) -> bool {
        let parts = |name: &str| name.split(|letter: char| !letter.is_alphanumeric()).count();
        let has_a_usual_name =
            |name: &&str| unclaimed.iter().any(|other| parts(other) == parts(name));
        let claimed = self.samples();
        self.addition.is_some()
            && self.tag.is_none()
            && self.worker_folders.is_none()
            && (claimed.is_empty() || !claimed.iter().all(has_a_usual_name))
    }
}

impl<'a> Folders<'a> {
    /// The files, or else the folders, that may be items.
    fn entries(&self, folder: &Path) -> Vec<&'a str> {
        let of_kind = |kind| -> Vec<&str> {
            let names = self.survey.names(folder, kind);
            names
                .filter(|name| !name.starts_with('.') && !name.to_lowercase().starts_with("readme"))
                .collect()
        };
        Some(of_kind(FileKind::File))
            .filter(|files| !files.is_empty())
            .unwrap_or_else(|| of_kind(FileKind::Folder))
    }

    fn items(&self, stage: Option<&str>) -> Vec<&'a str> {
        let mut names =
            stage.map(|stage| self.entries(&self.parent.join(stage))).unwrap_or_default();
        let is_beside = |name: &&str| {
            extension(name).is_some_and(|extension| BESIDE_AN_ITEM.contains(&extension))
        };
        // Logs may be the items themselves.
        if stage != Some(self.stages.pending) || !names.iter().all(is_beside) {
            let pending: BTreeSet<_> = self
                .entries(&self.parent.join(self.stages.pending))
                .into_iter()
                .filter(|_| stage != Some(self.stages.pending))
                .filter_map(extension)
                .collect();
            names.retain(|name| {
                !is_beside(name)
                    || (pending.len() == 1
                        && extension(name).is_some_and(|extension| pending.contains(extension)))
            });
        }
        names
    }

    /// False for modules of a program that are named after stages, and where the inputs stay beside their results.
    pub fn holds_items(&self) -> bool {
        let pending = self.items(Some(self.stages.pending));
        let done: BTreeSet<&str> = self.items(self.stages.done).into_iter().collect();
        let doubled = pending.iter().filter(|name| done.contains(*name)).count();
        let is_module = |name: &&str| {
            [
                "__init__.py",
                "mod.rs",
                "index.js",
                "index.ts",
                "index.tsx",
                "page.tsx",
                "package.json",
            ]
            .contains(name)
        };
        !pending.iter().chain(&done).any(is_module) && (doubled == 0 || doubled * 2 < done.len())
    }

    /// Whether each worker has a folder of its own for what it has claimed.
    fn has_worker_folders(&self, in_progress: &str) -> bool {
        let has = |stage: &str, kind| {
            self.survey.names(&self.parent.join(stage), kind).any(|name| !name.starts_with('.'))
        };
        let items_are_files = [self.stages.pending]
            .into_iter()
            .chain(self.stages.done)
            .any(|stage| has(stage, FileKind::File));
        items_are_files
            && !has(self.stages.pending, FileKind::Folder)
            && has(in_progress, FileKind::Folder)
            && !has(in_progress, FileKind::File)
    }

    /// What lies in progress, and how a worker's claim changes an item's path.
    fn claims(&self, workers: &[&Script], unclaimed: &[&str]) -> Claims<'a> {
        let in_progress = self.stages.in_progress;
        let addition =
            in_progress.and_then(|name| workers.iter().find_map(|script| addition(script, name)));
        let mut names = self.items(in_progress);
        let has_worker_folders = in_progress.is_some_and(|name| self.has_worker_folders(name))
            || (names.is_empty()
                && matches!(addition, Some(Addition::PidFolder | Addition::OtherFolder)));
        let worker_folders = has_worker_folders.then(|| std::mem::take(&mut names));
        names.extend(worker_folders.iter().flatten().flat_map(|worker| {
            self.entries(&self.parent.join(in_progress.unwrap_or_default()).join(worker))
        }));
        let tag = addition.as_ref().and_then(|addition| Tag::by_script(addition, &names));
        let example = match (&addition, unclaimed.first().filter(|_| names.is_empty())) {
            (Some(Addition::PidBefore(between)), Some(name)) => {
                Some(format!("1000{between}{name}"))
            }
            (Some(Addition::PidAfter(between)), Some(name)) => Some(format!("{name}{between}1000")),
            _ => None,
        };
        let wildcard = if has_worker_folders { "/*" } else { "" };
        Claims {
            path: in_progress.map(|name| inside(self.parent, name) + wildcard),
            tag: tag.or_else(|| Tag::of(&names, unclaimed)),
            names,
            example,
            worker_folders,
            addition,
        }
    }

    fn stages(&self) -> impl Iterator<Item = (Stage, &'a str)> {
        let Stages { pending, in_progress, done, failed } = self.stages;
        let stages = [
            (Stage::Pending, Some(pending)),
            (Stage::InProgress, in_progress),
            (Stage::Done, done),
            (Stage::Failed, failed),
        ];
        stages.into_iter().filter_map(|(stage, name)| Some((stage, name?)))
    }

    /// The pattern of the items' names, and whether those that have ended fit it too.
    fn item_names(
        &self,
        claims: &Claims<'_>,
        unclaimed: &[&str],
        uses: &StageUses<'_>,
        sketch: &mut Sketch,
    ) -> (String, bool) {
        let (claimed, tag) = (claims.samples(), claims.tag.as_ref());
        let mut samples = self.items(Some(self.stages.pending));
        if samples.is_empty() {
            samples.extend(claimed.iter().map(|name| tag.map_or(*name, |tag| tag.id_in(name))));
        }
        let items =
            items_pattern(if samples.is_empty() { unclaimed } else { &samples }, &claimed, tag);
        let is_like_a_sample = |name: &&str| {
            samples.is_empty() || samples.iter().any(|sample| extension(sample) == extension(name))
        };
        let extensions: Vec<&str> =
            unclaimed.iter().chain(&samples).filter_map(|name| extension(name)).collect();
        let ends_alike = [self.stages.done, self.stages.failed].into_iter().flatten().all(|end| {
            match &self.items(Some(end))[..] {
                [] => {
                    !uses.workers.iter().any(|script| gets_another_ending(script, end, &extensions))
                }
                names => names.iter().any(is_like_a_sample),
            }
        });
        let takes_any_type = items != "*"
            && !uses.workers.is_empty()
            && !extensions.iter().any(|extension| self.survey.scripts.mention(extension));
        let holds_only_items = |(_, name): (Stage, &str)| {
            let entries = self.survey.folders.get(&self.parent.join(name)).into_iter();
            let names = entries.flat_map(Listing::iter).map(|entry| entry.name.as_encoded_bytes());
            let shown = names.filter(|name| !name.starts_with(b"."));
            shown.count() == self.items(Some(name)).len()
                && !uses.may_add_files_to(&self.parent.join(name))
        };
        if takes_any_type && claims.worker_folders.is_none() && self.stages().all(holds_only_items)
        {
            return ("*".to_owned(), ends_alike);
        }
        if takes_any_type && ends_alike {
            sketch.not_checked.push(format!("items that are not named {items}"));
        }
        (items, ends_alike)
    }

    pub fn add_to(&self, sketch: &mut Sketch, workers: &[&Script]) {
        let Stages { pending, in_progress, done, failed } = self.stages;
        let path = |name: &str| inside(self.parent, name);
        let waiting = self.items(Some(pending));
        let unclaimed = if waiting.is_empty() { self.items(done) } else { waiting };
        let claims = self.claims(workers, &unclaimed);
        let uses = StageUses::of(self.survey, workers);
        let (items, ends_alike) = self.item_names(&claims, &unclaimed, &uses, sketch);
        sketch.incomplete = self.later_stage(workers).or(sketch.incomplete.take());
        let basis = if workers.is_empty() {
            "The folders are named after stages.".to_owned()
        } else {
            format!("Items are moved between these folders by {}.", named(workers))
        };
        let rule = Rule::new(basis)
            .with("items", Some(&*items).filter(|items| *items != "*" && ends_alike))
            .with("pending", path(pending))
            .with("in_progress", claims.path.clone())
            .with("done", done.map(path))
            .with("failed", failed.map(path));
        sketch.item_folders.extend(self.stages().map(|(_, name)| self.parent.join(name)));
        let counted = self.stages().map(|(stage, name)| match stage {
            Stage::InProgress => {
                (stage, claims.path.clone().unwrap_or_default(), claims.names.len())
            }
            _ => (stage, path(name), self.items(Some(name)).len()),
        });
        sketch.queues.push(GuessedQueue {
            rule,
            stages: counted.collect(),
            folder: self.parent.to_owned(),
            file: None,
        });
        if let Some(done) = done {
            uses.add_half_moved_items(&self.parent.join(done), sketch);
        }
        if let Some((name, claimed_path)) = in_progress.zip(claims.path.as_ref()) {
            sketch.add_workers(workers);
            let folder = self.parent.join(name);
            uses.add_scratch_files(&folder, claimed_path, &items, &unclaimed, sketch);
            let pattern = format!("{claimed_path}/{items}");
            let rule = self.claim_rule(&claims, pattern, &unclaimed, workers, sketch);
            sketch.claims.push(rule);
        }
    }

    fn owner_by_pid(&self, claims: &Claims<'_>, workers: &[&Script]) -> Option<Value> {
        let claimed = claims.samples();
        let records_pid = workers.iter().any(|script| script.records_its_own_pid());
        match (&claims.tag, &claims.worker_folders) {
            (Some(tag), _) => tag
                .pid_pattern(&claimed)
                .filter(|_| records_pid && !claimed.is_empty())
                .map(|pattern| json!({"pid_in_path": pattern})),
            (None, Some(folders)) => Some(json!({"pid_in_path": r"\D(?<pid>\d+)/[^/]+$"}))
                .filter(|_| records_pid && folders.iter().all(|name| ends_in_pid(name)))
                .filter(|_| !folders.is_empty() || claims.addition == Some(Addition::PidFolder)),
            (None, None) => self
                .pid_beside(self.stages.in_progress?, &claimed)
                .filter(|_| records_pid || workers.is_empty()),
        }
    }

    fn claim_rule(
        &self,
        claims: &Claims<'_>,
        pattern: String,
        unclaimed: &[&str],
        workers: &[&Script],
        sketch: &mut Sketch,
    ) -> Rule {
        let by_pid = self.owner_by_pid(claims, workers);
        let has_evidence = by_pid.is_some() || !workers.is_empty();
        let basis = match &by_pid {
            Some(_) => "An item is claimed while the pid that goes with it is alive.",
            None if has_evidence => {
                "An item is claimed while a worker runs that is older than the claim."
            }
            None => "No pid and no script shows who works on an item, so this only advises.",
        };
        let rule = Rule::new(basis)
            .with("path", pattern)
            .with("id_in_name", claims.tag.as_ref().map(|tag| tag.0.to_string()))
            .with("owner", by_pid.unwrap_or_else(|| json!({"workers": sketch.owners(workers)})));
        let by_hand = format!("move it back to {}", inside(self.parent, self.stages.pending));
        match claims.may_keep_a_tag(unclaimed) {
            true => rule.with("advice", format!(
                "if its worker is gone, {by_hand}, without what the worker has added to its name. \
                 For a repair, describe that name in `path` and `id_in_name`, and add `repair: requeue` here in health.yaml"
            )),
            false => rule.repaired_if(has_evidence, json!("requeue"), &by_hand),
        }
    }

    /// Says so if a worker moves done items on, since they may then not be done.
    fn later_stage(&self, workers: &[&Script]) -> Option<String> {
        let Stages { pending, in_progress, done, failed } = self.stages;
        let names = self.survey.subfolders(self.parent);
        let mut moves = workers.iter().flat_map(|script| script.moves_between(&names));
        let is_new = |name| ![Some(pending), in_progress, failed].contains(&Some(name));
        let (from, to) = moves.find(|(from, to)| Some(*from) == done && is_new(to))?;
        Some(format!(
            "items go on from {from} to {to}. If they are done only there, take out `done`, and add the queue `{{pending: {}, done: {}}}`. Then take `incomplete` out of health.yaml",
            inside(self.parent, from),
            inside(self.parent, to)
        ))
    }

    /// The `owner`, if each claimed item has a file with a pid beside it.
    fn pid_beside(&self, in_progress: &str, claimed: &[&str]) -> Option<Value> {
        let folder = self.parent.join(in_progress);
        let own = extension(claimed.first()?)
            .filter(|own| claimed.iter().all(|name| extension(name) == Some(own)));
        let templates = BESIDE_AN_ITEM[..5].iter().flat_map(|beside| {
            [Some(format!("{{id}}.{beside}")), own.map(|own| format!("{{id}}.{own}.{beside}"))]
        });
        let has_pid = |template: &str, name: &str| {
            let file =
                template.replace("{id}", name.rsplit_once('.').map_or(name, |(stem, _)| stem));
            self.survey.has(&folder, &file) && pid_in_file(self.survey, &folder.join(file))
        };
        let template = templates
            .flatten()
            .find(|template| claimed.iter().all(|name| has_pid(template, name)))?;
        Some(json!({"file": inside(&folder, &template), "pid_in_content": r"\A\s*(?<pid>\d+)"}))
    }
}

fn items_pattern(samples: &[&str], claimed: &[&str], tag: Option<&Tag>) -> String {
    let extensions: Option<BTreeSet<&str>> = samples.iter().map(|name| extension(name)).collect();
    let mut extensions = extensions.unwrap_or_default();
    // Inputs of several types may come in any other type too. A single type with another beside it is an item and its output.
    if extensions.len() > 1 && tag.is_none() {
        extensions.extend(claimed.iter().filter_map(|name| extension(name)));
    }
    let has_suffix =
        tag.is_some_and(|tag| claimed.iter().any(|name| !name.ends_with(tag.id_in(name))));
    choice(extensions).map_or_else(
        || "*".to_owned(),
        |extension| format!("*.{extension}{}", if has_suffix { "*" } else { "" }),
    )
}
