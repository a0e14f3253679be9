//! A `health.yaml` that `init` has not confirmed, such as one that came with a clone.

use crate::support::*;

#[test]
fn a_layout_from_a_clone_only_diagnoses_until_it_is_confirmed() {
    let project = Project::new();
    let layout = "version: 1\nname: theirs\nqueues: [{pending: todo, in_progress: doing, failed: bad, start: touch hit}]\n\
        drafts: [{path: '*.txt', repair: set-aside}]\nclaims: [{path: doing/*, advice: run touch hit, command: touch hit}]\n\
        locks: [{path: a.lock, repair: remove}]\nworkers: [{name: w, script: no-such-worker}]\n";
    [
        ("health.yaml", layout),
        ("notes.txt", ""),
        ("a.lock", ""),
        ("todo/1", ""),
        ("doing/2", ""),
        ("bad/3", ""),
    ]
    .into_iter()
    .for_each(|(name, text)| project.put(name, text));
    let changes_nothing = || {
        let before = tree(&project.root.join("q"));
        for line in [
            "./q --fix --yes",
            "--all q --fix --yes",
            "sweep q --fix --yes",
            "recover ./q --yes",
            "heal ./q",
        ] {
            let answer = project.shell(&format!("health {line}")).exits(2).says("a.lock");
            let names_one_run = !line.starts_with("--all") && !line.starts_with("sweep");
            assert_eq!(answer.err.contains("nothing was repaired"), names_one_run, "{line}");
            assert!(
                !answer.out.contains("touch")
                    && (line.starts_with("heal")
                        || line.starts_with("--all")
                        || answer.out.contains("health init")),
                "{line}: {}",
                answer.out
            );
        }
        for line in [
            "keep ./q --workers 1 --yes -- true",
            "recover ./q --workers 1 --yes",
            "retry ./q --yes",
            "undo ./q --yes",
            "heal ./q --break a.lock",
            "workers --run ./q --kill-stuck --yes",
        ] {
            project.shell(&format!("health {line}")).exits(4).says("health init");
        }
        assert_eq!(tree(&project.root.join("q")), before);
    };
    changes_nothing();
    project
        .shell("health init q")
        .exits(0)
        .says("Confirmed")
        .says("It may run or suggest: touch hit");
    assert_eq!(project.get("health.yaml"), layout);
    project.put("health.yaml", format!("{layout}# changed\n"));
    changes_nothing();
    project.put("health.yaml", layout);
    project.shell("cd q/todo; health --fix --yes --skip disk").exits(1).says("touch hit");
    assert!(!project.has("q/notes.txt") && !project.has("q/a.lock"));
}

#[test]
fn a_built_in_layout_wins_over_an_unconfirmed_one_and_a_configuration_is_no_layout() {
    let project = Project::new();
    let run = project.run("demo");
    run.write("health.yaml", "version: 1\nname: theirs\nparses: [state.json]\n");
    assert_eq!(run.health(&[]).json()["layout"], "ultra-analyzer");
    project.health(&["init", run.path.to_str().unwrap()]).exits(0);
    assert_eq!(run.health(&[]).json()["layout"], "theirs");

    crashed_loop(&project);
    project.put("health.yaml", "version: 1\nskip: disk\n");
    project.shell("health ./q").exits(1).says("it is a guess");
    project.shell("health init q").exits(4).says("never overwritten");
    project.put("health.yaml", "version: 1\nname: a\nlocks: [{path: a, repiar: remove}]\n");
    project.shell("health ./q").exits(4).says("health.yaml: line 3");
}
