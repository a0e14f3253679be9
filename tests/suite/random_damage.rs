//! For seeded random damage: one fix leaves nothing repairable, a second changes nothing, and no
//! topic is lost or doubled.

use std::fs;

use fastrand::Rng;
use serde_json::json;

use crate::support::*;

const COUNTERS: [&str; 6] = [
    "topics_total",
    "topics_done",
    "topics_failed",
    "topics_pending",
    "topics_in_progress",
    "findings_passed",
];

fn damage(run: &Run<'_>, random: &mut Rng) {
    let from = random.choice(QUEUES).unwrap();
    let topic = random.choice(run.topics(from)).filter(|name| !name.contains("-tmp."));
    let rename = |name: &str, queue: &str, new_name: &str| {
        let topics = run.path.join("topics");
        fs::create_dir_all(topics.join(queue)).unwrap();
        fs::rename(topics.join(from).join(name), topics.join(queue).join(new_name)).unwrap();
    };
    let counter = format!("counters.{}", random.choice(COUNTERS).unwrap());
    let lock = random.choice([STATE_LOCK, CLAIM_LOCK]).unwrap();
    match (random.u8(..10), topic) {
        (0, _) => run.set(&counter, Some(json!(random.i64(-2..20)))),
        (1, _) => run.set(
            &counter,
            random.choice([None, Some(json!("3")), Some(json!(1.5)), Some(json!(null))]).unwrap(),
        ),
        (2, _) => run.lock(lock, random.i64(60..3000)),
        (3, _) => {
            run.write(
                format!("{lock}/holder.pid"),
                random.choice([dead_pid().to_string(), String::new(), "-1".into()]).unwrap(),
            );
            run.lock(lock, random.i64(60..3000));
        }
        (4, _) => run.write(format!(".state.dec.{:06}", random.u32(..999_999)), "{"),
        (5 | 6, Some(name)) => rename(&name, "in-progress", &name),
        (7, Some(name)) => {
            let (queue, mark) =
                random.choice([("in-progress", "release"), ("done", "requeue")]).unwrap();
            rename(&name, queue, &name.replace(".md", &format!(".{mark}-tmp.{}.md", dead_pid())));
        }
        (8, Some(name)) => rename(&name, random.choice(QUEUES).unwrap(), &name),
        (_, Some(name)) => backdate(&run.path.join("topics").join(from).join(name), 60),
        (_, None) => {}
    }
}

#[test]
fn one_fix_is_enough_and_loses_nothing() {
    damage_and_fix(0..25);
}

#[test]
#[ignore = "more seeds, for scripts/test-system"]
fn one_fix_is_enough_on_more_seeds() {
    damage_and_fix(25..80);
}

fn damage_and_fix(seeds: std::ops::Range<u64>) {
    let mut repairs = 0;
    for seed in seeds.clone() {
        let (project, mut random) = (Project::new(), Rng::with_seed(seed));
        let run = project.run(&format!("seed-{seed}")).with_more_topics(4);
        for id in run.ids() {
            run.write(format!("validation/findings/{id}.json"), r#"{"verdict": "PASS"}"#);
        }
        let ids = run.ids();
        (0..random.u8(1..8)).for_each(|_| damage(&run, &mut random));

        let first = run.fix(&[]).exits(0);
        assert!(
            first.outcomes().iter().all(|outcome| outcome == "applied" || outcome == "not-needed"),
            "{}",
            first.out
        );
        assert!(
            first.findings().iter().all(|finding| finding["repair"]["auto"] != true),
            "{}",
            first.out
        );
        assert_eq!(run.ids(), ids, "seed {seed}");
        for counter in
            COUNTERS.iter().filter(|counter| run.state()["counters"].get(counter).is_none())
        {
            run.set(&format!("counters.{counter}"), Some(json!(0)));
        }
        run.assert_counters_true();
        repairs += first.outcomes().len();

        let fixed = tree(&run.path);
        assert_eq!((run.fix(&[]).outcomes(), tree(&run.path)), (vec![], fixed), "seed {seed}");
    }
    assert!(repairs > seeds.count(), "the damage was too mild: {repairs} repairs");
}
