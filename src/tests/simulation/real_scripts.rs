//! Holds the model to real scripts: each move must make the same changes to files, in the same order.

use std::fs;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;

use super::pipeline::{Grain, Pipeline};
use super::scripts::{Outcome, Script, at};
use crate::sys::FileKind;
use crate::tests::memory::RUN;

/// Without what differs from one call to the next.
fn plain(changes: impl Iterator<Item = String>) -> Vec<String> {
    let varying = Regex::new(r"(-tmp\.|retry-)\d+|(\.state\.\w+\.)\w+").unwrap();
    changes.map(|change| varying.replace_all(&change, "$1$2").into_owned()).collect()
}

/// What strace has seen succeed inside the run, in the model's words.
fn traced(run: &Path, script: &Script, bin: &Path) -> Vec<String> {
    let (log, root) = (run.with_file_name("strace.log"), run.to_str().unwrap());
    let arguments = script
        .arguments()
        .into_iter()
        .map(|word| word.replace(RUN, root).replace("/plugin/bin", bin.to_str().unwrap()));
    let status = Command::new("strace")
        .args(["-f", "-z", "-qq", "-s", "999", "-e", "trace=%file", "-o"])
        .arg(&log)
        .args(arguments)
        .output()
        .unwrap()
        .status;
    assert!(status.success(), "{script:?}");
    let path = Regex::new(&format!(r#""{}/([^"]+)""#, regex_lite::escape(root))).unwrap();
    let verbs = [
        ("mkdir", "mkdir"),
        ("rename", "rename"),
        ("rmdir", "remove"),
        ("unlink", "remove"),
        ("O_EXCL", "create"),
        ("O_APPEND", "append"),
        ("O_WRONLY", "write"),
    ];
    let change = |line: &str| {
        let call = path.replace_all(line, "");
        let (_, verb) =
            verbs.iter().find(|(mark, _)| call.contains(mark) && !call.contains("execve"))?;
        let paths: Vec<String> =
            path.captures_iter(line).map(|found| found[1].to_owned()).collect();
        // `requeue.sh` makes a folder for an archive that it never fills.
        (!paths.is_empty() && !paths[0].ends_with("requeue-archive"))
            .then(|| format!("{verb} {}", paths.join(" ")))
    };
    plain(fs::read_to_string(log).unwrap().lines().filter_map(change))
}

/// `PIPELINE_BIN` is the `bin` of ultra-analyzer. Without it, the stand-ins of the other tests are tried.
#[test]
#[ignore = "needs strace"]
fn each_move_of_the_model_is_that_of_its_script() {
    let stand_ins = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/pipeline/bin");
    let bin = std::env::var_os("PIPELINE_BIN").map_or(stand_ins, Into::into);
    let (scratch, mut pipeline) =
        (tempfile::tempdir().unwrap(), Pipeline::new(&[Outcome::Done; 3], Grain::Call));
    let run = scratch.path().canonicalize().unwrap().join("run");
    fs::create_dir(&run).unwrap();
    for (path, node) in pipeline.world.files.below(RUN) {
        let made = if node.stamp.kind == FileKind::Folder {
            fs::create_dir(run.join(path))
        } else {
            fs::write(run.join(path), &node.content)
        };
        made.unwrap();
    }
    let topic = |folder: &str, number: usize| at(&format!("topics/{folder}/T00{number}__p1__a.md"));
    let release = |(place, outcome)| {
        [Script::Claim, Script::Release(topic("in-progress", place + 1), outcome)]
    };
    let moves = [Outcome::Done, Outcome::Failed, Outcome::Requeue]
        .into_iter()
        .enumerate()
        .flat_map(release);
    let requeue = bin.join("requeue.sh").exists().then(|| Script::Requeue(topic("done", 1)));
    for script in moves.chain([Script::State("findings_passed", 1)]).chain(requeue) {
        pipeline.trace = Some(Vec::new());
        pipeline.start(script.clone(), None);
        pipeline.run_out(true);
        let lines = pipeline
            .trace
            .take()
            .unwrap()
            .into_iter()
            .filter(|line| !line.contains("starts") && !line.contains("ended"));
        let modelled =
            plain(lines.map(|line| line.split_whitespace().skip(2).collect::<Vec<_>>().join(" ")));
        assert!(modelled.len() >= 5);
        assert_eq!(modelled, traced(&run, &script, &bin), "{script:?}");
        println!("{script:?}: {} changes", modelled.len());
    }
    let counters = |bytes: &[u8]| {
        serde_json::from_slice::<serde_json::Value>(bytes).unwrap()["counters"].take()
    };
    assert_eq!(
        counters(&fs::read(run.join("state.json")).unwrap()),
        counters(&pipeline.world.files.get(&at("state.json")).unwrap().content)
    );
}
