//! The rules of docs/architecture.md on who may import whom.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use walkdir::WalkDir;

/// Each row imports only from the rows above it.
const ROWS: [&[&str]; 12] = [
    &["base"],
    &["sys"],
    &["layout"],
    &["model"],
    &["judge"],
    &["observe"],
    &["checks"],
    &["repairs"],
    &["workers", "probe"],
    &["doctor"],
    &["render"],
    &["serve", "mcp"],
];

/// The front ends and `render` reach these through `doctor` alone.
const BEHIND_THE_DOCTOR: [&str; 6] = ["judge", "observe", "checks", "repairs", "workers", "probe"];

fn may_import(folder: &str, imported: &str) -> bool {
    let row = |name: &str| {
        ROWS.iter().position(|row| row.contains(&name)).or((name == "cli").then_some(ROWS.len()))
    };
    match (folder, imported) {
        _ if folder == imported => true,
        ("repairs", "checks") | ("checks", "observe") => false,
        ("render" | "cli" | "serve" | "mcp", _) if BEHIND_THE_DOCTOR.contains(&imported) => false,
        _ => row(imported).zip(row(folder)).is_some_and(|(imported, own)| imported < own),
    }
}

/// What breaks a rule in one file. `path` is from the crate's root module.
fn faults(path: &Path, source: &str) -> Vec<String> {
    let folder = path.iter().next().unwrap().to_str().unwrap();
    let lines: Vec<&str> =
        source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let (code, mut faults) = (lines.join("\n"), Vec::new());
    let groups = Regex::new(r"\bcrate::(?:\{([^;]*)\};|(\w+))").unwrap();
    for found in groups.captures_iter(&code) {
        let names = found.get(1).or(found.get(2)).unwrap().as_str().split(',');
        let names = names
            .map(|name| name.trim().split("::").next().unwrap())
            .filter(|name| !name.is_empty());
        faults.extend(
            names.filter(|name| !may_import(folder, name)).map(|name| format!("imports {name}")),
        );
    }
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let outside_tests = code.split("#[cfg(test)]\nmod tests").next().unwrap();
    if outside_tests.contains(&"super::".repeat(depth)) {
        faults.push("leaves its folder by super".to_owned());
    }
    let system = Regex::new(r"cfg\w*!?\([^\]{]*\b(unix|windows|target_\w+)\b").unwrap();
    if folder != "sys" && system.is_match(&code) {
        faults.push("has a cfg for a system".to_owned());
    }
    if ["layout", "model", "judge", "checks"].contains(&folder)
        && Regex::new(r"\bSystem\b|\breal\(\)|\bclock::")
            .unwrap()
            .is_match(&code.replace("ReadError::System", ""))
    {
        faults.push("reaches the system".to_owned());
    }
    faults
}

#[test]
fn no_file_breaks_a_rule() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files =
        ["src", "checks", "repairs"].into_iter().flat_map(|top| WalkDir::new(root.join(top)));
    let (mut found, mut examined) = (Vec::new(), 0);
    for file in
        files.map(Result::unwrap).filter(|file| file.path().extension() == Some("rs".as_ref()))
    {
        let path =
            file.path().strip_prefix(root.join("src")).or(file.path().strip_prefix(root)).unwrap();
        if !["lib.rs", "main.rs", "tests"].iter().any(|own| path.starts_with(own)) {
            let source = fs::read_to_string(file.path()).unwrap();
            assert!(path.iter().count() > 1, "{} is in no folder", path.display());
            found.extend(
                faults(path, &source).iter().map(|fault| format!("{} {fault}", path.display())),
            );
            examined += 1;
        }
    }
    assert!(examined > 100 && found.is_empty(), "{found:#?}");
}

#[test]
fn each_kind_of_fault_is_found() {
    for (path, source, expected) in [
        ("model/run.rs", "use crate::observe::Finder;", "imports observe"),
        ("judge/owner.rs", "use crate::{base, checks};", "imports checks"),
        ("probe/net.rs", "let _ = crate::workers::of_run;", "imports workers"),
        ("cli/heal.rs", "use crate::repairs::Repairer;", "imports repairs"),
        ("checks/env.rs", "use crate::Doctor;", "imports Doctor"),
        ("model/mod.rs", "use super::doctor;", "leaves its folder by super"),
        ("cli/mod.rs", "#[cfg(not(unix))]", "has a cfg for a system"),
        ("judge/owner.rs", "let now = real().now();", "reaches the system"),
    ] {
        assert_eq!(faults(path.as_ref(), source), [expected]);
    }
}

/// The files of a folder and its subfolders, each with those of them that it imports. A `mod.rs` that only re-exports is seen through.
fn imports_within(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let top = [root.join("src").join(folder), root.join(folder)]
        .into_iter()
        .find(|top| top.exists())
        .unwrap();
    let files = WalkDir::new(&top)
        .into_iter()
        .map(Result::unwrap)
        .filter(|file| file.file_type().is_file());
    let sources: BTreeMap<String, String> = files
        .map(|file| {
            let path = file.path().strip_prefix(&top).unwrap().with_extension("");
            let module = path
                .iter()
                .map(|part| part.to_str().unwrap())
                .filter(|part| *part != "mod")
                .fold(folder.to_owned(), |module, part| module + "::" + part);
            let source = fs::read_to_string(file.path()).unwrap();
            let code = source
                .split("\n#[test]")
                .next()
                .unwrap()
                .split("#[cfg(test)]\nmod tests")
                .next()
                .unwrap();
            (module, code.lines().filter(|line| !line.trim_start().starts_with("//")).collect())
        })
        .collect();
    let paths =
        Regex::new(r"\b((?:crate|super)(?:::\w+)*?)::(?:\{([^}]*)\}|(\w+)\b(?:[^:]|::<))").unwrap();
    let imports = |module: &String, code: &String| {
        let named = paths.captures_iter(code).flat_map(|found| {
            let mut parent = module.clone();
            for step in found[1].split("::") {
                parent = match step {
                    "crate" => String::new(),
                    "super" => parent.rsplit_once("::").unwrap_or_default().0.to_owned(),
                    _ => format!("{parent}::{step}").trim_start_matches("::").to_owned(),
                };
            }
            let names = found.get(2).or(found.get(3)).unwrap().as_str().split(',');
            names
                .filter_map(|name| defining_file(&sources, &parent, name.trim()))
                .collect::<Vec<_>>()
        });
        named.filter(|other| other != module).collect()
    };
    sources.iter().map(|(module, code)| (module.clone(), imports(module, code))).collect()
}

fn defining_file(sources: &BTreeMap<String, String>, parent: &str, name: &str) -> Option<String> {
    let reexport = Regex::new(&format!(r"pub\(\w+\) use (\w+)::[^;]*\b{name}\b")).unwrap();
    let Some(code) = sources.get(parent) else {
        // As in `Type::function`.
        let (parent, name) = parent.rsplit_once("::")?;
        return defining_file(sources, parent, name);
    };
    match reexport.captures(code) {
        _ if name.is_empty() => None,
        _ if sources.contains_key(&format!("{parent}::{name}")) => {
            Some(format!("{parent}::{name}"))
        }
        Some(found) => defining_file(sources, &format!("{parent}::{}", &found[1]), name),
        None => Some(parent.to_owned()),
    }
}

/// What is left once every file that is in no cycle has been taken away.
fn cycles(mut imports: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|others| others.retain(|other| before.contains_key(other)));
        imports.retain(|file, others| {
            !others.is_empty() && before.values().any(|others| others.contains(file))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_files_import_each_other() {
    for folder in ["sys", "repairs", "judge", "workers"] {
        let mut imports = imports_within(folder);
        assert_eq!(cycles(imports.clone()), BTreeMap::new());
        let (file, other) = imports
            .iter()
            .find_map(|(file, others)| Some((file.clone(), others.first()?.clone())))
            .unwrap();
        imports.get_mut(&other).unwrap().insert(file);
        assert!(!cycles(imports).is_empty());
    }
}
