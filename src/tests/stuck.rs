//! What spares a worker that is watched before a kill.

use std::time::Duration;

use super::memory::process;
use crate::judge::{Spared, TreeSample, Watch};
use crate::model::{Activity, Options, WorkerRow, WorkerSource};
use crate::sys::Work;

#[test]
fn any_work_spares_it_but_a_squad_watchs_noise() {
    let minute = Duration::from_secs(60);
    let first: TreeSample =
        [7, 8].map(|pid| (process(pid, "agent", 4000), Work::default())).to_vec();
    let cpu =
        |millis| move |tree: &mut TreeSample| tree[1].0.cpu_time = Duration::from_millis(millis);
    let output = |tree: &mut TreeSample| tree[1].1.bytes = 1;
    let child = |tree: &mut TreeSample| tree.push((process(9, "sleep", 0), Work::default()));
    let (plain, squad, abandoned) =
        ((WorkerSource::Process, false), (WorkerSource::Squad, false), (WorkerSource::Squad, true));
    type Case<'a> = ((WorkerSource, bool), &'a dyn Fn(&mut TreeSample), Option<Spared>);
    let cases: [Case<'_>; 13] = [
        (plain, &|_| (), None),
        (plain, &cpu(10), Some(Spared::UsedCpu)),
        (plain, &output, Some(Spared::InputOrOutput)),
        (plain, &child, Some(Spared::NewChild)),
        (plain, &|tree| tree[0].1.of_ended_children = 90, Some(Spared::NewChild)),
        (plain, &|tree| tree[1].0.birth = 1, Some(Spared::NewChild)),
        (plain, &|tree| tree[1].0.is_suspended = true, Some(Spared::Suspended)),
        (plain, &|tree| tree.clear(), Some(Spared::Ended)),
        (squad, &output, None),
        (squad, &cpu(100), None),
        (squad, &cpu(3000), Some(Spared::UsedCpu)),
        (abandoned, &cpu(3000), None),
        (abandoned, &child, Some(Spared::NewChild)),
    ];
    for (number, ((source, agent_is_gone), change, expected)) in cases.into_iter().enumerate() {
        let row =
            WorkerRow { source, agent_is_gone, activity: Activity::Stuck, ..WorkerRow::default() };
        let (mut watch, mut later) = (Watch::begin(row.clone(), first.clone()), first.clone());
        change(&mut later);
        watch.note(&later, minute);
        watch.note(&first, minute);
        assert_eq!(
            watch.verdict(minute, &Options::default(), Some(&row)).err(),
            expected,
            "case {number}"
        );
        assert!(
            watch.verdict(minute / 2, &Options::default(), Some(&row)).is_err(),
            "a short watch proves nothing"
        );
    }
}
