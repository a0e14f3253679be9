//! Recognises jobs with a status field, and who owns those that are running.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::job_owners::{is_about_owner, owner_by_pid, pid_field, pid_field_by_script};
use super::job_stages;
use super::script::Script;
use super::sketch::{GuessedQueue, Rule, STAGE_KEYS, Sketch, choice, named};
use super::survey::{Survey, is_plain};
use super::words::{self, is_step};
use crate::base::records::{Records, has_lines};
use crate::base::{json, text, time};
use crate::layout::Stage;
use crate::sys::parallel;

/// The words in the name of a field that holds a job's stage.
pub(super) const STAGE_FIELDS: &str = "status state stage phase event";

/// How many jobs of each status are parsed whole.
const SAMPLES: usize = 20;

/// A field with more values is no status.
const MOST_VALUES: usize = 20;

/// The jobs with one status.
#[derive(Default)]
struct Group {
    count: usize,
    samples: Vec<Value>,
}

pub(super) struct Jobs {
    /// A path, or a pattern if each job has a file.
    file: String,
    records: Option<String>,
    stage_field: String,
    id_field: Option<String>,
    groups: BTreeMap<String, Group>,
    /// What each value stands for. It has those that only a script names too.
    stages: BTreeMap<String, Stage>,
    /// Whether a job has a record for each thing that has happened to it.
    are_events: bool,
}

/// The field that holds the status of these jobs. It is `.` where each job is only its status.
pub(super) fn stage_field(jobs: &[&str]) -> Option<String> {
    let samples: Vec<Value> = jobs
        .iter()
        .take(SAMPLES)
        .chain(jobs.iter().rev().take(SAMPLES))
        .filter(|job| job.len() < 1 << 16)
        .filter_map(|job| serde_json::from_str(job).ok())
        .collect();
    let is_stage =
        |value: &Value| value.as_str().is_some_and(|value| words::meaning(value).is_some());
    if !samples.is_empty() && samples.iter().all(is_stage) {
        return Some(".".to_owned());
    }
    let fields = samples
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .filter(|(key, value)| is_step(key) && value.is_string());
    let is_named = |key: &str| {
        words::has_any(key, STAGE_FIELDS) && !words::has_any(key, "at time message text")
    };
    let is_everywhere = |key: &str| samples.iter().all(|job| is_stage(&job[key]));
    let keys = fields
        .map(|(key, _)| key)
        .filter(|key| is_named(key) || (samples.len() > 2 && is_everywhere(key)));
    keys.min_by_key(|key| {
        (!samples.iter().any(|job| is_stage(&job[key])), !is_named(key), key.len())
    })
    .cloned()
}

impl Jobs {
    pub fn in_records(
        survey: &Survey<'_>,
        file: &Path,
        path: &str,
        records: &Records,
    ) -> Option<Self> {
        let texts: Vec<&str> = (0..records.len()).map(|index| records.text(index)).collect();
        Self::in_list(survey, file, path, &texts, false)
    }

    /// In a map, the keys are the ids.
    pub fn in_list(
        survey: &Survey<'_>,
        file: &Path,
        path: &str,
        texts: &[&str],
        is_map: bool,
    ) -> Option<Self> {
        let jobs = Self::of(survey, text::of_path(file), Some(path.to_owned()), texts, !is_map)?;
        // `{"status": "running"}` is one job, and no map of them.
        (jobs.stage_field != "." || (is_map && texts.len() > 2)).then_some(jobs)
    }

    pub fn in_files(survey: &Survey<'_>, pattern: &str, texts: &[&str]) -> Option<Self> {
        Self::of(survey, pattern.to_owned(), None, texts, false)
    }

    fn of(
        survey: &Survey<'_>,
        file: String,
        records: Option<String>,
        texts: &[&str],
        needs_ids: bool,
    ) -> Option<Self> {
        let stage_field = stage_field(texts)?;
        let values = parallel::map_places(texts.len(), |index| {
            json::plain_field(texts[index], &stage_field)
        });
        let mut groups = BTreeMap::<String, Group>::new();
        for (value, text) in values.iter().zip(texts) {
            if !groups.contains_key(&**value) {
                groups.insert(value.to_string(), Group::default());
            }
            let group = groups.get_mut(&**value)?;
            group.count += 1;
            group.samples.extend(
                (group.count <= SAMPLES).then(|| serde_json::from_str(text).ok()).flatten(),
            );
            if groups.len() > MOST_VALUES {
                return None;
            }
        }
        let has_no_status = groups.get("null").is_some_and(|group| group.count * 2 > texts.len());
        let mut jobs = Self {
            file,
            records,
            stage_field,
            id_field: None,
            groups,
            stages: BTreeMap::new(),
            are_events: false,
        };
        jobs.stages = jobs.stages_of_values(survey);
        if needs_ids && let Some(field) = jobs.likely_id_field() {
            let ids =
                parallel::map_places(texts.len(), |index| json::plain_field(texts[index], &field));
            let distinct = ids.iter().collect::<HashSet<_, foldhash::fast::RandomState>>().len();
            // In a log of events, an earlier line of a job says `running` for good.
            jobs.are_events = distinct < ids.len()
                && (distinct * 10 < ids.len() * 9 || has_lines(jobs.file.as_ref()));
            // Lines that are only added when a job starts have no value for a job that waits. But there a job that has ended has two.
            jobs.are_events |= has_lines(jobs.file.as_ref())
                && jobs.values(Stage::Pending).is_empty()
                && jobs.groups.keys().all(|value| jobs.stages[value] == Stage::InProgress);
            jobs.id_field = Some(field);
        }
        let may_be_events = jobs.id_field.is_none() && has_lines(jobs.file.as_ref());
        (!has_no_status && !may_be_events && jobs.is_a_queue(survey)).then_some(jobs)
    }

    fn samples(&self) -> impl Iterator<Item = &Value> {
        self.groups.values().flat_map(|group| &group.samples)
    }

    fn likely_id_field(&self) -> Option<String> {
        let is_scalar =
            |key: &str| self.samples().all(|job| job[key].is_string() || job[key].is_number());
        let keys: Vec<&String> = self
            .samples()
            .next()?
            .as_object()?
            .keys()
            .filter(|key| is_step(key) && is_scalar(key) && !is_about_owner(key))
            .collect();
        let exact = keys.iter().find(|key| key.eq_ignore_ascii_case("id"));
        let by_word = || {
            ["id", "uuid key slug name", "job task item file path url input"]
                .iter()
                .find_map(|wanted| keys.iter().find(|key| words::has_any(key, wanted)))
        };
        let is_a_name = |key: &&&String| {
            **key != &self.stage_field
                && self.samples().all(|job| {
                    job[*key].as_str().is_some_and(|text| time::first_in(text).is_none())
                })
        };
        exact
            .or_else(by_word)
            .or_else(|| keys.iter().find(is_a_name).filter(|_| has_lines(self.file.as_ref())))
            .map(|key| (*key).clone())
    }

    /// Data has a status too. It takes two clear words, or one beside a pid or a script that knows it.
    fn is_a_queue(&self, survey: &Survey<'_>) -> bool {
        let is_clear = |stage| self.groups.keys().any(|value| words::clearly_means(value, stage));
        let clear_stages = [Stage::Pending, Stage::InProgress, Stage::Done]
            .into_iter()
            .filter(|stage| is_clear(*stage))
            .count();
        let has_pid = self.running().iter().any(|job| pid_field(job).is_some());
        let name = Path::new(&self.file)
            .iter()
            .rev()
            .filter_map(|part| part.to_str())
            .find(|part| !part.contains('*'))
            .unwrap_or_default();
        let sets_claims = |script: &Script| {
            self.values(Stage::InProgress).iter().any(|value| script.mentions(value))
        };
        let is_worked = self.groups.keys().any(|value| self.stages[value] != Stage::Other)
            && !survey.scripts.working_on(name, sets_claims).is_empty();
        let is_named_as_state = super::job_files::is_named_as_state(name);
        is_worked
            || (has_pid && is_named_as_state)
            || (!self.are_events
                && (clear_stages >= 2 || has_pid || (clear_stages == 1 && is_named_as_state)))
    }

    fn running(&self) -> Vec<&Value> {
        self.values(Stage::InProgress)
            .into_iter()
            .filter_map(|value| self.groups.get(value))
            .flat_map(|group| &group.samples)
            .collect()
    }

    /// An unknown word such as `encoding` is in progress if its jobs name a pid.
    fn stages_of_values(&self, survey: &Survey<'_>) -> BTreeMap<String, Stage> {
        let stage = |value: &str, group: &Group| {
            let names_pids = || group.samples.iter().all(|job| pid_field(job).is_some());
            match words::is_an_activity(value) && names_pids() {
                true => Stage::InProgress,
                false => job_stages::by_word(value),
            }
        };
        let seen = self.groups.iter().map(|(value, group)| (value.clone(), stage(value, group)));
        job_stages::with_scripts(&survey.scripts, &self.stage_field, &seen.collect())
    }

    /// The best word comes first.
    fn values(&self, stage: Stage) -> Vec<&str> {
        let is_usable = |value: &&str| {
            is_plain(value) && !value.contains('/') && value.starts_with(char::is_alphanumeric)
        };
        let mut values: Vec<&str> = self
            .stages
            .keys()
            .map(String::as_str)
            .filter(|value| is_usable(value) && self.stages[*value] == stage)
            .collect();
        values.sort_by_key(|value| {
            (
                !self.groups.contains_key(*value),
                words::meaning(value).map_or(usize::MAX, |meaning| meaning.rank),
            )
        });
        values
    }

    pub fn add_to(&self, survey: &Survey<'_>, sketch: &mut Sketch) {
        let claimed = self.values(Stage::InProgress);
        if !claimed.is_empty() {
            self.add_claims(survey, &claimed, sketch);
        }
        if self.are_events {
            return;
        }
        let mut rule =
            Rule::new(format!("The values of `{}` are named after stages.", self.stage_field))
                .with("file", &*self.file)
                .with("records", self.records.clone())
                .with("id_field", self.id_field.clone())
                .with("stage_field", &*self.stage_field);
        let mut halfway = job_stages::unknown_values(&survey.scripts, &self.stage_field);
        halfway.retain(|value| {
            self.stages.get(*value).is_none_or(|stage| *stage == Stage::Other)
                && job_stages::is_between_steps(&survey.scripts, &self.stage_field, value)
        });
        let mut stages = Vec::new();
        for (key, stage) in STAGE_KEYS {
            let mut values = self.values(stage);
            values.retain(|value| !halfway.contains(value));
            values.extend(halfway.iter().filter(|_| stage == Stage::Pending));
            let groups = values.iter().filter_map(|value| self.groups.get(*value));
            let count = groups.map(|group| group.count).sum();
            if let Some(pattern) = choice(values) {
                if stage == Stage::Other {
                    sketch.doubts.push(format!("Jobs with the status {pattern} count as ended. If work is left on them, move it from `other` to `pending`."));
                }
                rule = rule.with(key, &*pattern);
                stages.push((stage, pattern, count));
            }
        }
        let path = PathBuf::from(&self.file);
        let folder = path
            .ancestors()
            .skip(1)
            .find(|folder| !folder.to_string_lossy().contains('*'))
            .unwrap_or(Path::new(""))
            .to_owned();
        sketch.queues.push(GuessedQueue {
            rule,
            stages,
            folder,
            file: self.records.is_some().then_some(path),
        });
    }

    fn add_claims(&self, survey: &Survey<'_>, claimed: &[&str], sketch: &mut Sketch) {
        let field = &self.stage_field;
        let workers =
            survey.scripts.working_on(claimed[0], |script| field == "." || script.mentions(field));
        let running = self.running();
        let by_script = workers.iter().find_map(|script| pid_field_by_script(script, claimed[0]));
        // With no job in progress, this stands for one.
        let imagined = by_script.as_ref().map(|field| json!({field: 1}));
        let examples: Vec<&Value> =
            if running.is_empty() { self.samples().chain(&imagined).collect() } else { running };
        let pid_in = |job: &Value| {
            pid_field(job).or_else(|| by_script.clone().filter(|field| job[field].is_u64()))
        };
        let pid = examples.iter().find_map(|job| Some((*job, pid_in(job)?)));
        let mut owner =
            pid.as_ref().map(|(job, pid)| owner_by_pid(survey, job, pid)).unwrap_or_default();
        // The pid may be that of a child, whose parent has yet to record the result.
        let is_pid_enough = pid.is_some()
            && (workers.is_empty() || workers.iter().any(|script| script.records_its_own_pid()));
        sketch.add_workers(&workers);
        if !is_pid_enough {
            owner.insert("workers".to_owned(), sketch.owners(&workers));
        }
        let has_evidence = pid.is_some() || !workers.is_empty();
        let basis = match &pid {
            Some((_, pid)) if is_pid_enough => {
                format!("A job is claimed while the pid in `{pid}` is alive.")
            }
            _ if has_evidence => format!(
                "The status is set by {}. A job is claimed while a worker runs that may have taken it.",
                named(&workers)
            ),
            _ => "No pid and no script shows who works on a job, so this only advises.".to_owned(),
        };
        let rule = Rule::new(basis)
            .with("path", &*self.file)
            .with("records", self.records.clone())
            .with(
                "where",
                json!({field: if let [only] = claimed { json!(only) } else { json!(claimed) }}),
            )
            .with("owner", owner);
        let last_of = self
            .id_field
            .as_ref()
            .filter(|_| self.are_events)
            .map(|id| format!(r#""{id}"\s*:\s*"?(?<id>[^",}}]+)"#));
        sketch.claims.push(match self.values(Stage::Pending).first() {
            _ if self.are_events => rule.with("last_of", last_of).repaired_if(!workers.is_empty(), json!("remove"), "remove this event"),
            Some(pending) => rule.repaired_if(has_evidence, self.repair(pending, &examples), &format!("set its status back to {pending}")),
            None => rule.with("advice", format!("if its worker is gone, give it the status of a job that waits. For a repair, add `repair: {{set: {{{field}: VALUE}}}}` here in health.yaml")),
        });
    }

    /// Sets the status back, and makes the fields about the owner as they are in a job that waits.
    fn repair(&self, pending: &str, running: &[&Value]) -> Value {
        if self.stage_field == "." {
            return json!("requeue");
        }
        let waiting = self.groups.get(pending).and_then(|group| group.samples.first());
        let mut set = Map::from_iter([(self.stage_field.clone(), json!(pending))]);
        let mut unset = Vec::new();
        let keys = running.iter().filter_map(|job| job.as_object()).flat_map(Map::keys);
        for key in
            keys.filter(|key| is_step(key) && is_about_owner(key) && **key != self.stage_field)
        {
            match waiting.map(|job| job.get(key)) {
                Some(None) if !unset.contains(key) => unset.push(key.clone()),
                Some(Some(value))
                    if [json!(null), json!(""), json!(0), json!(false)].contains(value) =>
                {
                    drop(set.insert(key.clone(), value.clone()))
                }
                None if words::has_any(key, "pid worker") => {
                    drop(set.insert(key.clone(), Value::Null))
                }
                _ => {}
            }
        }
        if unset.is_empty() { json!({"set": set}) } else { json!({"set": set, "unset": unset}) }
    }
}
