//! Each file in `testdata/scenarios` damages the healthy sample, and then gives the expected
//! reports before and after `--fix`. Its name is `<check>.fires.<what>` or `<check>.quiet.<what>`.
//!
//! `UPDATE_EXPECTED=1 cargo test scenarios` writes the reports anew, to be read in the diff.

use std::fs;
use std::path::Path;

use regex_lite::Regex;

use crate::support::*;

#[derive(Default)]
struct Call {
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    survivors: Vec<String>,
}

fn encoded(text: &str, form: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    match form {
        "bom-crlf" => text.into_bytes(),
        "utf-16" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        other => panic!("unknown form {other}"),
    }
}

fn seconds(age: &str) -> i64 {
    let length = humantime::parse_duration(age.trim_start_matches('-')).unwrap().as_secs() as i64;
    if age.starts_with('-') { -length } else { length }
}

fn carry_out(run: &Run<'_>, call: &mut Call, words: &[&str]) {
    let at = |path: &str| run.path.join(path);
    match *words {
        [] => {}
        ["write", path, text] => run.write(path, text.replace("\\n", "\n")),
        ["append", path, line] => {
            fs::write(at(path), format!("{}\n{line}", run.read(path).trim_end())).unwrap()
        }
        ["repeat", path, text, times] => run.write(path, text.repeat(times.parse().unwrap())),
        ["grow", path, size] => {
            fs::File::create(at(path)).unwrap().set_len(size.parse().unwrap()).unwrap()
        }
        ["encode", path, form] => fs::write(at(path), encoded(&run.read(path), form)).unwrap(),
        ["rm", path] => {
            fs::remove_file(at(path)).or_else(|_| fs::remove_dir_all(at(path))).unwrap()
        }
        ["mv", from, to] => fs::rename(at(from), at(to)).unwrap(),
        ["mkdir", path] => fs::create_dir_all(at(path)).unwrap(),
        ["symlink", target, path] => std::os::unix::fs::symlink(target, at(path)).unwrap(),
        ["fifo", path] => nix::unistd::mkfifo(&at(path), nix::sys::stat::Mode::S_IRWXU).unwrap(),
        ["age", path, age] => backdate(&at(path), seconds(age)),
        ["fail", count, reason] => run.fail(count.parse().unwrap(), reason),
        ["log", topic, outcome, reason] => run.log(topic, outcome, reason),
        ["set", field, value] => run.set(field, Some(serde_json::from_str(value).unwrap())),
        ["unset", field] => run.set(field, None),
        ["claim", name] => run.claim(name),
        ["env", name, value] => call.environment.push((name.to_owned(), value.to_owned())),
        ["args", ref arguments @ ..] => {
            call.arguments.extend(arguments.iter().map(|word| (*word).to_owned()))
        }
        ["survives", path] => call.survivors.push(path.to_owned()),
        _ => panic!("unknown step {words:?}"),
    }
}

/// The report without what changes from call to call, and without the passed and skipped lines
/// that nearly all scenarios share.
fn lasting_part(run: &Run<'_>, report: &str) -> String {
    let replacements = [
        (r"\n=== PASSED ===\n(✓.*\n)*", ""),
        (
            r"\[SKIP\] (disk space|workers|progress: it is on|connector smoke test: it starts the).*\n",
            "",
        ),
        (r"\n=== SKIPPED ===\n(\n|$)", "$1"),
        (r" --skip disk[\w,]*", ""),
        (r"(pid |-tmp\.)\d+", "${1}N"),
        (r"started [^)]* ago", "started … ago"),
        (r"(can go in|waits) [^;]*?\ds", "$1 seconds"),
        (r"\b(\d+[mh]) \d+[sm]\b", "$1"),
        (r"\b\d+m?s (old|ago)", "seconds $1"),
        (r" \(os error \d+\)", ""),
    ];
    let report = report.replace(run.project.root.to_str().unwrap(), "…");
    replacements.iter().fold(report, |text, (pattern, with)| {
        Regex::new(pattern).unwrap().replace_all(&text, *with).into()
    })
}

fn play(file: &Path, schema: &jsonschema::Validator) {
    let content = fs::read_to_string(file).unwrap();
    let script = content.split("\n--- ").next().unwrap();
    let project = Project::new();
    let (run, mut call) = (project.run("demo"), Call::default());
    let live = Started::new(project.command("sleep").arg("600"));
    for line in script.lines() {
        let line = line
            .replace("{dead}", &dead_pid().to_string())
            .replace("{live}", &live.pid().to_string())
            .replace("{now}", &format!("{:.0}", jiff::Timestamp::now()))
            .replace(
                "{plugin}",
                &shlex::try_quote(source("testdata/pipeline").to_str().unwrap()).unwrap(),
            )
            .replace("{escape}", "\x1b");
        let words = shlex::split(&line).unwrap();
        carry_out(&run, &mut call, &words.iter().map(String::as_str).collect::<Vec<_>>());
    }
    let name: Vec<&str> = file.file_name().unwrap().to_str().unwrap().split('.').collect();
    let health = |more: &[&str]| {
        let mut command = project.command(HEALTH);
        // The sample has no worker and a failed topic, and only those checks' own scenarios are about that.
        let skipped = match name[0] {
            "workers" => "disk,progress",
            "progress" => "disk,workers",
            _ => "disk,workers,progress",
        };
        command.args(["demo", "--skip", skipped]).args(&call.arguments).args(more);
        Answer::of(command.envs(call.environment.clone()))
    };

    let untouched = tree(&project.root);
    let (before, report) = (health(&[]), health(&["--json"]));
    assert_eq!(tree(&project.root), untouched, "a diagnosis wrote");
    assert!(!run.has(".health"), "a diagnosis wrote");
    schema.validate(&report.json()).unwrap();
    assert_eq!(
        report.check(name[0])["findings"] != serde_json::json!([]),
        name[1] == "fires",
        "{}",
        before.out
    );

    let after = health(&["--fix", "--yes"]);
    let fixed = tree(&project.root);
    let again = health(&["--fix", "--yes", "--json"]).exits(after.code);
    assert_eq!((again.outcomes(), tree(&project.root)), (vec![], fixed), "a second fix found work");
    assert!(call.survivors.iter().all(|path| run.has(path)));

    let second = if lasting_part(&run, &after.out) == lasting_part(&run, &before.out) {
        "The same.\n".to_owned()
    } else {
        lasting_part(&run, &after.out)
    };
    let actual = format!(
        "{}\n\n--- health demo: exit {}\n{}\n--- health demo --fix: exit {}\n{second}",
        script.trim_end(),
        before.code,
        lasting_part(&run, &before.out),
        after.code,
    );
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(file, actual).unwrap();
    } else {
        assert!(actual == content, "the reports are now:\n{actual}");
    }
}

fn names() -> Vec<String> {
    let files = fs::read_dir(source("testdata/scenarios")).unwrap();
    files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn each_gives_its_reports() {
    let schema = fs::read_to_string(source("schemas/report.schema.json")).unwrap();
    let schema = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
    let fails = |name: &String| {
        let play = || play(&source("testdata/scenarios").join(name), &schema);
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .name(name.clone())
                .spawn_scoped(scope, play)
                .unwrap()
                .join()
                .is_err()
        })
    };
    assert_eq!(names().into_iter().filter(fails).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_check_has_one_that_fires_and_one_that_does_not() {
    let listing = Project::new().health(&["explain"]).exits(0).out;
    let checks = listing.lines().map(|line| line.split(' ').next().unwrap());
    // The disk's need a small filesystem and are in `faults`; those that need a server, in `probes`.
    for check in checks.filter(|check| !["disk", "dependencies"].contains(check)) {
        for kind in ["fires", "quiet"] {
            assert!(
                names().iter().any(|name| name.starts_with(&format!("{check}.{kind}."))),
                "{check}.{kind}"
            );
        }
    }
}
