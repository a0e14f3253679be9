//! What each of ultra-analyzer's scripts does, one step at a time.

use std::time::Duration;

use crate::sys::Existing;
use crate::tests::memory::RUN;
use crate::tests::memory::files::Change;

pub const STATE: &str = "state.json";
pub const STATE_LOCK: &str = "state.json.lock.d";
pub const CLAIM_LOCK: &str = "topics/.claim.lock.d";

pub fn at(path: &str) -> String {
    [RUN, "/", path].concat()
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

pub fn id(path: &str) -> &str {
    &name(path)[..4]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    Done,
    Failed,
    Requeue,
    /// The agent ends well, and releases nothing.
    Silent,
}

/// Topics go by their absolute paths.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Script {
    Launcher,
    Claim,
    Agent(String, Outcome),
    Release(String, Outcome),
    Requeue(String),
    /// `state.sh`, which adds this to a counter.
    State(&'static str, i64),
}

#[derive(Debug, Clone)]
pub enum Step {
    Change(Change),
    /// It waits while another has the lock.
    Lock(&'static str),
    /// Moves the first pending topic to in-progress.
    TakeFirst,
    /// Reads the state file, and writes it to this path with one counter changed.
    Count(&'static str, i64, String),
    Log(String, &'static str),
    /// Starts a child, and waits for it.
    Run(Script),
    /// Fails if the topic is gone, and else takes a while.
    Think(String),
    BackOff(Duration),
}

impl Outcome {
    fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Requeue => "requeue",
            Self::Silent => unreachable!("a silent agent releases nothing"),
        }
    }
}

pub fn unlock(lock: &str) -> Step {
    Step::Change(Change::Remove(at(lock), crate::sys::Removal::EmptyFolder))
}

impl Script {
    pub fn arguments(&self) -> Vec<String> {
        let script = |name: &str, arguments: &[&str]| {
            let words = ["bash".to_owned(), format!("/plugin/bin/{name}.sh")];
            words.into_iter().chain(arguments.iter().map(|word| (*word).to_owned())).collect()
        };
        match self {
            Self::Launcher => script("launch-terminal", &[RUN]),
            Self::Claim => script("claim", &[RUN]),
            Self::Agent(topic, _) => {
                let prompt = format!(
                    "/ultra-analyzer:analyze-unit <<TOPIC_PATH_BEGIN>>{topic}<<TOPIC_PATH_END>>"
                );
                vec!["claude".to_owned(), "--print".to_owned(), prompt]
            }
            Self::Release(topic, outcome) => {
                script("release", &[topic, outcome.word(), "simulated"])
            }
            Self::Requeue(topic) => script("requeue", &[RUN, name(topic), "simulated"]),
            Self::State(counter, by) => {
                script("state", &[verb(*by), RUN, &format!(".counters.{counter}")])
            }
        }
    }

    pub fn steps(&self, pid: u32, epoch: u64) -> Vec<Step> {
        let count = |counter, by| Step::Run(Self::State(counter, by));
        let rename = |from: &str, to: &str| {
            Step::Change(Change::Rename(from.to_owned(), to.to_owned(), Existing::Replace))
        };
        let write = |path: String, text: &str| {
            Step::Change(Change::Overwrite(at(&path), text.as_bytes().into()))
        };
        let stem = |topic: &str| topic.trim_end_matches(".md").to_owned();
        let retried = |topic: &str| {
            at(&format!("topics/pending/{}__retry-{epoch}-simulated.md", stem(name(topic))))
        };
        match self {
            Self::Launcher => vec![Step::Run(Self::Claim)],
            Self::Claim => vec![
                Step::Lock(CLAIM_LOCK),
                Step::TakeFirst,
                count("topics_pending", -1),
                count("topics_in_progress", 1),
                unlock(CLAIM_LOCK),
            ],
            Self::Agent(topic, Outcome::Done) => vec![
                Step::Think(topic.clone()),
                write(format!("findings/{}.md", id(topic)), "# A finding\n"),
                write(format!("validation/findings/{}.json", id(topic)), r#"{"verdict": "PASS"}"#),
                Step::Run(Self::Release(topic.clone(), Outcome::Done)),
                count("findings_passed", 1),
            ],
            Self::Agent(topic, Outcome::Silent) => vec![Step::Think(topic.clone())],
            Self::Agent(topic, outcome) => {
                vec![Step::Think(topic.clone()), Step::Run(Self::Release(topic.clone(), *outcome))]
            }
            Self::Release(topic, outcome) => {
                let (aside, ended) = (
                    format!("{}.release-tmp.{pid}.md", stem(topic)),
                    at(&format!("topics/{}/{}", outcome.word(), name(topic))),
                );
                let (to, first, second) = match outcome {
                    Outcome::Done => {
                        (ended, count("topics_done", 1), count("topics_in_progress", -1))
                    }
                    Outcome::Failed => {
                        (ended, count("topics_failed", 1), count("topics_in_progress", -1))
                    }
                    Outcome::Requeue | Outcome::Silent => (
                        retried(topic),
                        count("topics_in_progress", -1),
                        count("topics_pending", 1),
                    ),
                };
                vec![
                    rename(topic, &aside),
                    rename(&aside, &to),
                    first,
                    second,
                    Step::Log(topic.clone(), outcome.word()),
                ]
            }
            Self::Requeue(topic) => {
                let aside = format!("{}.requeue-tmp.{pid}.md", stem(topic));
                vec![
                    rename(topic, &aside),
                    rename(&aside, &retried(topic)),
                    count("topics_done", -1),
                    count("topics_pending", 1),
                    Step::Log(topic.clone(), "requeue-from-done"),
                ]
            }
            Self::State(counter, by) => {
                let draft = at(&format!(
                    ".state.{}.{:06}",
                    verb(*by),
                    (u64::from(pid) + epoch * 40_000) % 1_000_000
                ));
                let create = Step::Change(Change::Create(draft.clone(), [].into()));
                vec![
                    create,
                    Step::Lock(STATE_LOCK),
                    Step::Count(counter, *by, draft.clone()),
                    rename(&draft, &at(STATE)),
                    unlock(STATE_LOCK),
                ]
            }
        }
    }
}

fn verb(by: i64) -> &'static str {
    if by < 0 { "dec" } else { "inc" }
}
