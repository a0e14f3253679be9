//! Decides a worker's liveness, activity and state. No other module does.

use std::time::SystemTime;

use crate::base::time::{age, rounded};
use crate::model::{Activity, Liveness, Options, ProcessLiveness, WorkerFacts, WorkerState, codes};

/// The share of one core that counts as work. The helpers of an agent that has exited idle below
/// it.
pub(super) const WORKING_CPU_SHARE: f64 = 0.2;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct WorkerVerdict {
    pub liveness: Liveness,
    pub activity: Activity,
    pub state: WorkerState,
    /// Whether it is idle, although pending items have waited for `--stuck-after`.
    pub leaves_items_waiting: bool,
    /// The evidence behind the verdict.
    pub because: String,
}

pub(crate) fn judge_worker(
    evidence: &WorkerFacts,
    options: &Options,
    now: SystemTime,
) -> WorkerVerdict {
    let has_missed_beats = evidence.has_missed_beats(now);
    let is_alive = match evidence.liveness {
        ProcessLiveness::Running => !has_missed_beats,
        ProcessLiveness::Unchecked | ProcessLiveness::Doubtful(_) => {
            evidence.heartbeat.is_some() && !has_missed_beats
        }
        ProcessLiveness::Gone(_) => false,
    };
    let (mut activity, mut because) = activity(evidence, options, now);
    let is_stuck = activity == Activity::Stuck;
    let is_quiet = matches!(activity, Activity::Slow | Activity::Stuck);
    if (evidence.is_suspended && evidence.cpu.busy_children == 0 && activity != Activity::Dead)
        || (evidence.has_suspended_child && is_quiet)
    {
        activity = Activity::Suspended;
        because = format!("it is suspended, as by Ctrl-Z; {because}");
    }
    let leaves_items_waiting =
        activity == Activity::Idle && untaken_items(evidence, options, now).is_some();
    let mut state = match activity {
        Activity::Dead => WorkerState::Terminated,
        _ if is_stuck => WorkerState::Stuck,
        _ if leaves_items_waiting => WorkerState::Degraded,
        Activity::Slow | Activity::Suspended => WorkerState::Degraded,
        Activity::Idle | Activity::Unknown if has_missed_beats => WorkerState::Degraded,
        _ => WorkerState::Healthy,
    };
    if let Some((last, _)) =
        evidence.heartbeat.filter(|_| has_missed_beats && activity != Activity::Dead)
    {
        because += &format!("; no heartbeat for {}", rounded(age(last, now)));
    }
    if let Some((floor, why)) = evidence.floor.as_ref().filter(|(floor, _)| *floor > state) {
        state = *floor;
        because = format!("{why}; {because}");
    }
    let liveness = if is_alive && state != WorkerState::Terminated {
        Liveness::Alive
    } else {
        Liveness::Stopped
    };
    WorkerVerdict { liveness, activity, state, leaves_items_waiting, because }
}

/// Says how long pending items have waited, if that is `--stuck-after` or more.
fn untaken_items(evidence: &WorkerFacts, options: &Options, now: SystemTime) -> Option<String> {
    let waited = age(evidence.items_untaken_since?, now);
    let is_expected = options.ignores(codes::ITEMS_NOT_TAKEN);
    (waited >= options.stuck_after && !is_expected)
        .then(|| format!("items are pending, and none has been taken for {}", rounded(waited)))
}

fn activity(evidence: &WorkerFacts, options: &Options, now: SystemTime) -> (Activity, String) {
    let cpu = evidence.cpu;
    match (&evidence.liveness, &evidence.unreadable, &evidence.resting) {
        (ProcessLiveness::Gone(how), ..) => return (Activity::Dead, how.clone()),
        (ProcessLiveness::Doubtful(why), ..) if evidence.has_missed_beats(now) => {
            return (Activity::Unknown, why.clone());
        }
        (_, Some(why), _) => return (Activity::Unknown, why.clone()),
        (.., Some(why)) if cpu.share < WORKING_CPU_SHARE => {
            let why = untaken_items(evidence, options, now).unwrap_or_else(|| why.clone());
            return (Activity::Idle, why);
        }
        // A long start uses CPU, and so does a wait for a lock with no sleep in its loop.
        (.., Some(_)) if let Some(untaken) = untaken_items(evidence, options, now) => {
            return (Activity::Unknown, format!("it uses CPU, but {untaken}"));
        }
        _ if evidence.agent_is_gone && cpu.share < WORKING_CPU_SHARE => {}
        _ if cpu.busy_children > 0 => {
            return (Activity::Working, format!("{} of its children used CPU", cpu.busy_children));
        }
        _ if cpu.is_busy_itself => return (Activity::Working, "it used CPU".to_owned()),
        _ => {}
    }
    let Some((last, what)) = evidence.last_activity else {
        let why = evidence.why_silence_proves_nothing.as_deref();
        let why = why.unwrap_or("nothing shows when it last worked");
        return (Activity::Unknown, format!("it used no CPU just now, and {why}"));
    };
    let quiet_for = age(last, now);
    if let Some(problem) = evidence
        .why_silence_proves_nothing
        .as_ref()
        .filter(|_| quiet_for >= options.slow_after.min(options.stuck_after))
    {
        return (Activity::Unknown, format!("it seems quiet, but {problem}"));
    }
    let is_silent_since_last_beat =
        evidence.has_missed_beats(now) && evidence.heartbeat.is_some_and(|(beat, _)| last <= beat);
    let activity = if quiet_for >= options.stuck_after {
        Activity::Stuck
    } else if quiet_for >= options.slow_after {
        Activity::Slow
    } else if evidence.agent_is_gone || is_silent_since_last_beat {
        Activity::Unknown
    } else {
        Activity::Working
    };
    let prefix = match (evidence.agent_is_gone, &evidence.liveness, activity) {
        (true, ..) => "its agent has gone, and ",
        (_, ProcessLiveness::Running, Activity::Slow | Activity::Stuck) => "it uses no CPU, and ",
        _ => "",
    };
    (activity, format!("{prefix}{what} was {} ago", rounded(quiet_for)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Activity::*, CpuUse, Liveness::*};

    const MINUTE: Duration = Duration::from_secs(60);

    fn ago(minutes: u32) -> SystemTime {
        SystemTime::UNIX_EPOCH + MINUTE * (1000 - minutes)
    }

    fn verdict(evidence: &WorkerFacts) -> (Liveness, Activity, WorkerState) {
        let verdict = judge_worker(evidence, &Options::default(), ago(0));
        (verdict.liveness, verdict.activity, verdict.state)
    }

    fn running(quiet_minutes: u32) -> WorkerFacts {
        WorkerFacts {
            liveness: ProcessLiveness::Running,
            last_activity: Some((ago(quiet_minutes), "work")),
            ..WorkerFacts::default()
        }
    }

    #[test]
    fn quiet_time_makes_a_worker_slow_and_then_stuck() {
        assert_eq!(verdict(&running(9)), (Alive, Working, WorkerState::Healthy));
        assert_eq!(verdict(&running(10)), (Alive, Slow, WorkerState::Degraded));
        assert_eq!(verdict(&running(30)), (Alive, Stuck, WorkerState::Stuck));
    }

    #[test]
    fn busy_children_mean_working_however_old_the_heartbeat() {
        let cpu = CpuUse { busy_children: 35, share: 0.05, ..CpuUse::default() };
        let evidence = WorkerFacts { heartbeat: Some((ago(98), MINUTE)), cpu, ..running(98) };
        assert_eq!(verdict(&evidence), (Stopped, Working, WorkerState::Healthy));
        assert_eq!(verdict(&WorkerFacts { agent_is_gone: true, ..evidence }).1, Stuck);
    }

    #[test]
    fn a_stopped_worker_is_suspended_and_a_stopped_child_explains_only_a_quiet_one() {
        let stopped = |minutes| WorkerFacts { is_suspended: true, ..running(minutes) };
        assert_eq!(verdict(&stopped(0)), (Alive, Suspended, WorkerState::Degraded));
        assert_eq!(verdict(&stopped(30)), (Alive, Suspended, WorkerState::Stuck));
        let with_child =
            |minutes| verdict(&WorkerFacts { has_suspended_child: true, ..running(minutes) }).1;
        assert_eq!([with_child(0), with_child(30)], [Working, Suspended]);
    }

    #[test]
    fn one_quiet_sample_alone_is_not_stuck() {
        let evidence =
            WorkerFacts { last_activity: None, heartbeat: Some((ago(500), MINUTE)), ..running(0) };
        assert_eq!(verdict(&evidence), (Stopped, Unknown, WorkerState::Degraded));
    }

    #[test]
    fn a_worker_stops_after_three_intervals_or_with_its_process() {
        let beating = |minutes| WorkerFacts {
            liveness: ProcessLiveness::Unchecked,
            heartbeat: Some((ago(minutes), MINUTE)),
            ..running(minutes)
        };
        assert_eq!(verdict(&beating(3)), (Alive, Working, WorkerState::Healthy));
        assert_eq!(verdict(&beating(4)), (Stopped, Unknown, WorkerState::Degraded));
        let gone = WorkerFacts { liveness: ProcessLiveness::Gone(String::new()), ..beating(0) };
        assert_eq!(verdict(&gone), (Stopped, Dead, WorkerState::Terminated));
    }

    #[test]
    fn a_resting_worker_leaves_items_waiting_once_items_have_waited_unless_it_is_busy() {
        let waiting = |minutes, share| WorkerFacts {
            resting: Some(String::new()),
            items_untaken_since: Some(ago(minutes)),
            cpu: CpuUse { share, is_busy_itself: true, ..CpuUse::default() },
            ..running(0)
        };
        assert_eq!(verdict(&waiting(29, 0.01)), (Alive, Idle, WorkerState::Healthy));
        assert_eq!(verdict(&waiting(30, 0.01)), (Alive, Idle, WorkerState::Degraded));
        assert_eq!(verdict(&waiting(29, 0.9)), (Alive, Working, WorkerState::Healthy));
        assert_eq!(verdict(&waiting(30, 0.9)), (Alive, Unknown, WorkerState::Healthy));
    }

    #[test]
    fn a_resting_worker_is_idle_at_any_age_and_a_floor_only_worsens() {
        let resting = WorkerFacts { resting: Some(String::new()), ..running(500) };
        assert_eq!(verdict(&resting), (Alive, Idle, WorkerState::Healthy));
        assert_eq!(
            verdict(&WorkerFacts { floor: Some((WorkerState::Failing, String::new())), ..resting })
                .2,
            WorkerState::Failing
        );
        assert_eq!(
            verdict(&WorkerFacts {
                floor: Some((WorkerState::Degraded, String::new())),
                ..running(30)
            })
            .2,
            WorkerState::Stuck
        );
    }
}
