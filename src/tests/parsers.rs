//! What must hold of this project's own parsers for any input. `fuzz/run` looks for inputs that break it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Component, Path};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use serde_json::{Map, Value};

use super::memory::{Memory, RUN, World, host, run, start};
use crate::base::Fields;
use crate::base::document::{self, Format};
use crate::base::encoding;
use crate::base::records::{Edit, RecordPath, Records};
use crate::doctor::JournalEntry;
use crate::layout::{Glob, Pattern};
use crate::model::{Environment, Holder, Options};
use crate::observe::tail;
use crate::sys::{FileKind, Mounts, Symlink, System};

/// Panics if the parser of that name mistreats the input.
pub fn try_parser(name: &str, input: &[u8]) {
    match name {
        "json" => json(input),
        "front-matter" => {
            [Format::FrontMatter, Format::Yaml].into_iter().for_each(|format| splice(format, input))
        }
        "patterns" => patterns(&String::from_utf8_lossy(input)),
        "tail" => log(input),
        "connector" => connector(input),
        "pids" => pids(input),
        "journal" => journal(input),
        "records" => records(input),
        _ => panic!("there is no parser `{name}`"),
    }
}

fn sample() -> Memory {
    static SAMPLE: LazyLock<World> = LazyLock::new(|| Memory::with_sample().world().clone());
    Memory { machine: Arc::new(Mutex::new(SAMPLE.clone())), ..Memory::default() }
}

/// What each has between the start and the end that they share.
fn difference<'a>(old: &'a [u8], new: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    (&old[..old.len() - end], &new[..new.len() - end])
}

/// A splice changes only its number, or refuses.
fn splice(format: Format, old: &[u8]) {
    let (parsed, spliced) =
        (format.parse(old), format.with_numbers(old, "counters", &[("done", -71)]));
    let Some(mut expected) = parsed.ok().filter(|value| value["counters"].is_object()) else {
        return;
    };
    let Ok(new) = spliced else { return assert_ne!(format, Format::Json) };
    let before =
        expected["counters"].as_object_mut().unwrap().insert("done".to_owned(), (-71).into());
    assert_eq!(format.parse(&new).unwrap(), expected);
    let (removed, added) = difference(old, &new);
    // A merge key gives a number that is written elsewhere, so that one is added.
    if before.is_none() || removed.is_empty() {
        return assert!(removed.is_empty(), "{}", removed.escape_ascii());
    }
    assert!(added.iter().all(|byte| b"-71 \0".contains(byte)), "{}", added.escape_ascii());
    if before.is_some_and(|value| value.is_number()) && format == Format::Json {
        assert!(
            removed.iter().all(|byte| b"0123456789.eE+-\0".contains(byte)),
            "{}",
            removed.escape_ascii()
        );
    }
}

/// A large text also gives the same fields as a small one.
fn json(old: &[u8]) {
    splice(Format::Json, old);
    let parsed = Format::Json.parse(old).ok();
    let changed = document::with_fields(
        old,
        [(&"status".to_owned(), &Value::from("new"))],
        &["pid".to_owned()],
    );
    if let Some(Value::Object(mut expected)) = parsed.clone() {
        expected.insert("status".to_owned(), "new".into());
        expected.remove("pid");
        assert_eq!(Format::Json.parse(&changed.unwrap()).unwrap(), Value::Object(expected));
    }
    // A large text has a reader of its own.
    if old.len().is_multiple_of(4)
        && !old.is_empty()
        && !encoding::is_utf16(old)
        && !old.contains(&0)
    {
        let large = Fields::of(["counters.done"]).parse(&[old, &[b' '; 70_000]].concat());
        assert_eq!(
            large.ok().map(|value| value["counters"].clone()),
            parsed.map(|value| value["counters"].clone())
        );
    }
}

/// A path of records, and on the next lines a file. An edit changes its own records and no others.
fn records(input: &[u8]) {
    let (path, old) =
        input.split_at(input.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let has_lines = path.ends_with(b" \n");
    let Ok(path) = RecordPath::try_from(String::from_utf8_lossy(path).trim().to_owned()) else {
        return;
    };
    let parse = |bytes: &[u8]| Records::parse(bytes.to_vec(), Some(&path), has_lines);
    let Some(before) = parse(old).ok().filter(|_| !path.is_any_depth()) else { return };
    assert_eq!(before.edited(&BTreeMap::new()).unwrap(), old);

    let mut random = fastrand::Rng::with_seed(old.len() as u64);
    let set = Map::from_iter([("status".to_owned(), Value::from("new"))]);
    let mut edits = BTreeMap::new();
    for index in 0..before.len() {
        let is_object = !path.is_text()
            && Format::Json
                .parse(before.text(index).as_bytes())
                .is_ok_and(|value| value.is_object());
        match random.u8(..3) {
            0 => edits.insert(index, Edit::Remove),
            1 if is_object => edits
                .insert(index, Edit::Fields { set: set.clone(), unset: vec!["pid".to_owned()] }),
            _ => None,
        };
    }
    let new = before.edited(&edits).unwrap();
    // Without its first line, a text may start with what was no byte order mark.
    if encoding_rs::Encoding::for_bom(&new) != encoding_rs::Encoding::for_bom(old) {
        return;
    }
    let after = parse(&new).unwrap();
    let kept: Vec<usize> =
        (0..before.len()).filter(|index| edits.get(index) != Some(&Edit::Remove)).collect();
    assert_eq!(after.len(), kept.len());
    for (now, was) in kept.into_iter().enumerate() {
        if !edits.contains_key(&was) {
            assert_eq!(after.text(now), before.text(was));
            continue;
        }
        let mut expected = Format::Json.parse(before.text(was).as_bytes()).unwrap();
        expected["status"] = "new".into();
        expected.as_object_mut().unwrap().remove("pid");
        assert_eq!(Format::Json.parse(after.text(now).as_bytes()).unwrap(), expected);
    }
    // A removal only takes bytes out.
    edits.retain(|_, edit| *edit == Edit::Remove);
    let mut rest = old.iter();
    assert!(before.edited(&edits).unwrap().iter().all(|byte| rest.any(|old| old == byte)));
}

/// A pattern, and on the next line a path. A match stays inside the run, and passes each prefilter.
fn patterns(input: &str) {
    let (text, path) = input.split_once('\n').unwrap_or((input, "a"));
    let path = Path::new(path);
    if let Ok(glob) = Glob::try_from(text.to_owned()) {
        let holds_a_text = glob.plain_texts().any(|plain| path.to_str().unwrap().contains(plain));
        assert!(holds_a_text || !glob.matches(path.as_os_str()));
    }
    let Ok(pattern) = Pattern::try_from(text.to_owned()) else { return };
    for base in pattern.bases().chain(pattern.folder()) {
        assert!(base.components().all(|part| matches!(part, Component::Normal(_))), "{base:?}");
    }
    for path in pattern.samples().chain([path.to_owned()]).filter(|path| pattern.matches(path)) {
        assert!(
            pattern.matches_first(path.iter().next().unwrap())
                && pattern.matches_last(path.iter().next_back().unwrap())
        );
    }
}

/// Both directions give the same lines, wherever a piece of the file ends.
fn log(input: &[u8]) {
    let (memory, path) = (sample(), Path::new(RUN).join("run.log"));
    let filler = if input.len().is_multiple_of(128) { (256 << 10) - input.len() / 2 } else { 0 };
    memory.put("run.log", [input, b"\n", &vec![b'\0'; filler], b"\n"].concat(), 10);
    let (mut forwards, mut backwards) = (Vec::new(), Vec::new());
    let note = |lines: &mut Vec<String>, line: &str| {
        lines.extend(Some(line.to_owned()).filter(|line| !line.is_empty()));
        ControlFlow::Continue(())
    };
    tail::forwards(&memory, &path, 0, |line| note(&mut forwards, &line.text)).unwrap();
    tail::backwards(&memory, &path, "ts", start(), Duration::MAX, |line, _| {
        note(&mut backwards, &line.text)
    })
    .unwrap();
    assert!(forwards.iter().eq(backwards.iter().rev()));

    // An orphan and a failed topic make the doctor read its heartbeats and its releases.
    memory.put("run.log", input, 10);
    memory.put("topics/in-progress/T006__p1__a.md", "", 7200);
    memory.doctor(Options::default()).diagnose(&run("ultra-analyzer")).unwrap();
}

/// It finds only variables that the text has.
fn connector(input: &[u8]) {
    let memory = sample();
    memory.put("connector.md", input, 10);
    let (environment, text) = (
        Environment::read(&memory, &run("ultra-analyzer"), &Options::default()),
        encoding::decode_lines(input),
    );
    for (name, _) in &environment.connector.present().unwrap().unset {
        assert!(
            text.contains(&format!("${name}")) || text.contains(&format!("${{{name}")),
            "{name}"
        );
    }
}

/// A file's name, and on the next lines its content. It gives no pid that the system cannot have.
fn pids(input: &[u8]) {
    Mounts::parse(input);
    let (name, content) =
        input.split_at(input.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let (memory, name) = (sample(), String::from_utf8_lossy(name).replace(['/', '\n'], ""));
    let paths = [
        "state.json.lock.d/holder.pid".to_owned(),
        format!("topics/done/T006{name}"),
        format!("a/x{name}"),
    ];
    paths.iter().for_each(|path| memory.put(path, content, 7200));
    let (text, file) =
        (encoding::decode_lines(content), memory.stat(Path::new(RUN), Symlink::Keep).unwrap());
    let holder = Holder::new(text.lines().next(), text.lines().nth(1), &file, &host());
    assert!(holder.pid.is_none_or(|pid| pid > 0 && (holder.other_host.is_some() || pid <= host().highest_pid)));
    let layout = ["ultra-analyzer", "lockfiles", "pidfiles"][input.len() % 3];
    memory.doctor(Options::default()).diagnose(&run(layout)).unwrap();
}

/// Whatever a journal says, its undo loses no file, and moves none out of the run. Its lines are the
/// same wherever a piece of the file ends.
fn journal(input: &[u8]) {
    let memory = sample();
    for (name, content) in [
        ("changes.jsonl", input),
        ("1-state.before", b"{}"),
        ("2-state.after", memory.text("state.json").unwrap().as_bytes()),
    ] {
        memory.put(format!(".health/journal/000001/{name}"), content, 10);
    }
    let files = |folder| {
        memory
            .world()
            .files
            .below(folder)
            .filter(|(_, node)| node.stamp.kind == FileKind::File)
            .count()
    };
    let (before, doctor, run) =
        (files(RUN), memory.doctor(Options::default()), run("ultra-analyzer"));
    let _refused = doctor.undo(&run);
    assert!(files(RUN) >= before && files("") == files(RUN));
    if input.len().is_multiple_of(8) {
        assert_eq!(journal_lines(input), journal_lines(&across_two_pieces(input)));
    }
}

/// With a line of spaces before it, so that the first piece of the file ends in the middle of the input.
fn across_two_pieces(input: &[u8]) -> Vec<u8> {
    [&vec![b' '; (256 << 10) - input.len() / 2][..], b"\n", input].concat()
}

/// An entry's header and its changes, or what is wrong with it.
fn journal_lines(content: &[u8]) -> Result<Vec<String>, String> {
    let (memory, run) = (Memory::default(), run("ultra-analyzer"));
    memory.put(".health/journal/000001/changes.jsonl", content, 10);
    let entry = JournalEntry::read(&memory, &run, ".health/journal/000001".as_ref())?;
    let Some(entry) = entry else { return Ok(Vec::new()) };
    let shown = |line| format!("{line:?}");
    let lines: Vec<String> = entry.lines().map(shown).collect();
    assert!(entry.lines().rev().map(shown).eq(lines.iter().rev().cloned()));
    Ok([format!("{:?}", entry.header)].into_iter().chain(lines).collect())
}

/// The seeds also hold each input that once broke a parser.
#[test]
fn each_seed_is_treated_well() {
    let seeds = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds"))
        .min_depth(2);
    let seeds: Vec<_> = seeds.into_iter().map(|seed| seed.unwrap().into_path()).collect();
    assert!(seeds.len() > 20);
    for seed in seeds {
        println!("{}", seed.display());
        try_parser(
            seed.parent().unwrap().file_name().unwrap().to_str().unwrap(),
            &std::fs::read(&seed).unwrap(),
        );
    }
}
