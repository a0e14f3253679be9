//! What a command line says about a run.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use crate::layout::Worker;
use crate::model::Run;
use crate::sys::{Process, System, names};

fn path_of(bytes: &[u8]) -> PathBuf {
    names::from_bytes(bytes).into()
}

/// The argument, each word in it, and the run's own path in it, which may have spaces.
pub(super) fn possible_paths(run: &Run, argument: &OsStr) -> Vec<PathBuf> {
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`<>=;()".contains(byte);
    let (bytes, root) = (argument.as_encoded_bytes(), run.path().as_os_str().as_encoded_bytes());
    let mut paths = vec![PathBuf::from(argument)];
    if bytes.iter().any(ends_word) {
        paths.extend(bytes.split(ends_word).map(path_of));
    }
    if let Some(start) = names::find(bytes, root) {
        let rest = bytes[start + root.len()..].iter().take_while(|byte| !ends_word(byte));
        paths.push(path_of(&bytes[start..start + root.len() + rest.count()]));
    }
    paths
}

pub(super) fn is_item(run: &Run, path: &Path) -> bool {
    path.parent().is_some_and(|folder| run.layout().queue_of(folder).is_some())
}

/// What in the run the process works on, if it is this kind of worker. Empty for the run itself.
pub(super) fn target(
    system: &dyn System,
    run: &Run,
    worker: &Worker,
    process: &Process,
) -> Option<PathBuf> {
    // Another user's process hides its folder, and then it may be ours.
    let stands_in_run =
        worker.by_cwd && process.cwd.as_ref().is_none_or(|cwd| cwd.starts_with(run.path()));
    match &worker.argument {
        Some(template) if template.contains("{path}") => {
            return marked_path(system, run, template, process);
        }
        Some(text) => {
            return (stands_in_run && process.command_line().contains(text)).then(PathBuf::new);
        }
        None => {}
    }
    let arguments = script_arguments(worker.script.as_deref()?, &process.arguments)?;
    let values = arguments.iter().map(|argument| {
        let bytes = argument.as_encoded_bytes();
        let value = names::find(bytes, b"=").filter(|_| bytes.starts_with(b"--"));
        path_of(value.map_or(bytes, |at| &bytes[at + 1..]))
    });
    let named = values.filter_map(|value| inside(system, run, process, &value));
    let named = named.filter(|path| {
        path.as_os_str().is_empty() || is_item(run, path) || run.layout().queue_of(path).is_some()
    });
    named.max_by_key(|path| is_item(run, path)).or_else(|| stands_in_run.then(PathBuf::new))
}

/// The paths that may lead to a run, if the process looks like this kind of worker of any run.
pub(crate) fn leads(worker: &Worker, process: &Process) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match (&worker.script, &worker.argument) {
        (Some(script), _) => match script_arguments(script, &process.arguments) {
            Some(arguments) => arguments
                .iter()
                .map(PathBuf::from)
                .chain(worker.by_cwd.then(PathBuf::new))
                .collect(),
            None => Vec::new(),
        },
        (_, template) => {
            template.iter().flat_map(|template| marked_paths(template, process)).collect()
        }
    };
    paths.retain_mut(|path| {
        *path = process.cwd.as_deref().unwrap_or(Path::new("")).join(&path);
        path.is_absolute()
    });
    paths
}

/// The arguments after the script, if the process runs it. An editor that has it open does not.
pub(crate) fn script_arguments<'a, T: AsRef<OsStr>>(
    script: &str,
    arguments: &'a [T],
) -> Option<&'a [T]> {
    const INTERPRETERS: &[&str] = &[
        "sh",
        "bash",
        "dash",
        "zsh",
        "ksh",
        "ash",
        "busybox",
        "python",
        "pypy",
        "node",
        "deno",
        "bun",
        "perl",
        "ruby",
        "php",
        "pwsh",
        "powershell",
    ];
    let base = |argument: &T| {
        let name = Path::new(argument).file_name().unwrap_or_default().to_string_lossy();
        name.trim_end_matches(".exe").to_owned()
    };
    let program = base(arguments.first()?);
    if program == script {
        return Some(&arguments[1..]);
    }
    let program = program.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    if !INTERPRETERS.contains(&program.to_lowercase().as_str()) {
        return None;
    }
    let at = arguments.iter().position(|argument| base(argument) == script)?;
    Some(&arguments[at + 1..])
}

/// What may stand in the place of `{path}`.
fn marked_paths(template: &str, process: &Process) -> Vec<PathBuf> {
    let (before, after) = template.split_once("{path}").unwrap_or_default();
    let words: Vec<&[u8]> = process.arguments.iter().map(|word| word.as_encoded_bytes()).collect();
    let line = words.join(&b' ');
    let Some(rest) = names::find(&line, before.as_bytes()).map(|at| &line[at + before.len()..])
    else {
        return Vec::new();
    };
    if !after.is_empty() {
        return Vec::from_iter(
            names::find(rest, after.as_bytes()).map(|end| path_of(&rest[..end])),
        );
    }
    // With no end mark, the path may have spaces, or be followed by other words.
    let ends = (1..=rest.len()).filter(|end| rest.get(*end).is_none_or(u8::is_ascii_whitespace));
    let paths = ends.take(32).map(|end| match rest[..end].trim_ascii() {
        [b'"', quoted @ .., b'"'] | [b'\'', quoted @ .., b'\''] => path_of(quoted),
        word => path_of(word),
    });
    paths.collect()
}

fn marked_path(
    system: &dyn System,
    run: &Run,
    template: &str,
    process: &Process,
) -> Option<PathBuf> {
    marked_paths(template, process).into_iter().find_map(|path| {
        let by_name = process.cwd.as_deref() == run.project() && path == Path::new(run.name());
        let path = inside(system, run, process, &path).or_else(|| by_name.then(PathBuf::new))?;
        (path.as_os_str().is_empty() || is_item(run, &path)).then_some(path)
    })
}

/// Where in the run a path on this process's command line leads.
pub(super) fn inside(
    system: &dyn System,
    run: &Run,
    process: &Process,
    path: &Path,
) -> Option<PathBuf> {
    if path.as_os_str().is_empty() {
        return None;
    }
    let full = match &process.cwd {
        _ if path.is_absolute() => path.to_owned(),
        Some(cwd) => cwd.join(path),
        None => return by_suffix(run.path(), path),
    };
    let goes_up = full.components().any(|part| part == Component::ParentDir);
    if let (Ok(rest), false) = (full.strip_prefix(run.path()), goes_up) {
        return Some(rest.components().collect());
    }
    // The item may have moved on, so only the start of the path has to exist.
    let (start, resolved) =
        full.ancestors().find_map(|start| Some((start, system.resolve(start).ok()?)))?;
    let resolved = resolved.join(full.strip_prefix(start).ok()?);
    Some(resolved.strip_prefix(run.path()).ok()?.components().collect())
}

/// With its working folder hidden, a process is ours if its path could lead into the run.
fn by_suffix(root: &Path, path: &Path) -> Option<PathBuf> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_)));
    let named: PathBuf = named.collect();
    let mut starts = named.ancestors().filter(|start| !start.as_os_str().is_empty());
    let start = starts.find(|start| root.ends_with(start))?;
    named.strip_prefix(start).ok().map(Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_known_by_its_bare_name_or_behind_an_interpreter() {
        for line in ["claim.sh run", "/bin/bash -x /p/claim.sh run", "sh -o pipefail claim.sh run"]
        {
            let words: Vec<&str> = line.split(' ').collect();
            assert_eq!(script_arguments("claim.sh", &words), Some(&["run"][..]), "{line}");
        }
        for line in ["vim claim.sh run", "bash reclaim.sh run"] {
            let words: Vec<&str> = line.split(' ').collect();
            assert_eq!(script_arguments("claim.sh", &words), None, "{line}");
        }
    }

    #[test]
    fn a_hidden_working_folder_is_judged_by_the_whole_name() {
        let root = Path::new("/p/runs/demo");
        assert_eq!(by_suffix(root, "./runs/demo/a/b".as_ref()), Some("a/b".into()));
        assert_eq!(by_suffix(root, "runs/demo-2".as_ref()), None);
    }
}
