//! What a command line says about a run.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::locator::{Location, Locator};
use super::python;
use crate::base::text;
use crate::layout::{Role, Worker};
use crate::model::{Run, is_interpreter, program_name};
use crate::sys::{Process, Scan, names};

fn path_of(bytes: &[u8]) -> PathBuf {
    names::from_bytes(bytes).into()
}

/// The possible paths in an argument: the whole argument, each word, and any path that starts with
/// the run's path, which may contain spaces.
pub(super) fn possible_paths(run: &Run, argument: &OsStr) -> Vec<PathBuf> {
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`<>=;()".contains(byte);
    let bytes = argument.as_encoded_bytes();
    let root = run.path().as_os_str().as_encoded_bytes();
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

/// The location in the run that the process works on, if it is this kind of worker.
pub(super) fn target(
    locator: &Locator<'_>,
    worker: &Worker,
    process: &Process,
) -> Option<Location> {
    let layout = locator.run.layout();
    let is_excluded = || is_excluded(worker, process);
    let by_cwd = || match &process.cwd {
        Some(cwd) => {
            let by_pointer =
                || locator.locate_by_pointer(process, worker.finds_run_by.as_ref()?.path());
            locator
                .locate_link(process, cwd)
                .or_else(by_pointer)
                .map(|location| Location { path: PathBuf::new(), ..location })
        }
        // The working folder of another user's process is hidden, so it may be in this run.
        None => (worker.by_cwd && locator.can_reach_run(process))
            .then(|| Location::uncertain(Path::new(""))),
    };
    if worker.any_script {
        let in_run = || {
            own_code(process)
                .find_map(|code| locator.locate(process, code))
                .filter(|location| location.is_certain)
        };
        // Its parent may have died, and was all that showed the run.
        let from_outside = || {
            let root = locator.run.path().as_os_str().as_encoded_bytes();
            let words = process.arguments.iter();
            let words = words.filter(|word| names::find(word.as_encoded_bytes(), root).is_some());
            let mut paths = words.flat_map(|word| possible_paths(locator.run, word));
            let named = paths.find_map(|path| locator.locate(process, &path));
            named.or_else(|| by_variable(locator, worker, process)).filter(|found| found.is_certain)
        };
        let as_a_script = || {
            let is_one = runs_a_script(process) || has_set_its_title(locator, process);
            is_one.then(|| by_cwd().or_else(from_outside)).flatten()
        };
        let location = (!is_excluded() && !is_development_tool(process))
            .then(|| as_a_script().or_else(in_run));
        return location.flatten().map(|location| Location { path: PathBuf::new(), ..location });
    }
    match &worker.argument {
        Some(template) if template.contains("{path}") => {
            return locate_by_template(locator, template, process).filter(|_| !is_excluded());
        }
        Some(text) => {
            return (process.command_line().contains(text) && !is_excluded()).then(by_cwd)?;
        }
        None => {}
    }
    let arguments = arguments_of(worker, process).filter(|_| !is_excluded())?;
    let named = values(arguments).filter_map(|value| locator.locate(process, &value));
    let named = named.filter(|Location { path, .. }| {
        path.as_os_str().is_empty()
            || layout.is_item(path)
            || layout.queue_of(path).is_some()
            || layout.queues.iter().any(|queue| queue.has_file(path))
    });
    // With `by_cwd`, the working folder decides, whatever the arguments name.
    let is_elsewhere = || !worker.by_cwd && names_another_run(locator, process, arguments);
    named
        .max_by_key(|location| layout.is_item(&location.path))
        .or_else(|| by_variable(locator, worker, process))
        .or_else(|| by_cwd().filter(|_| !is_elsewhere()))
        .or_else(|| {
            let script =
                Some(script_path(process, arguments)).filter(|_| worker.is_script_of_the_run())?;
            locator
                .locate(process, script)
                .map(|location| Location { path: PathBuf::new(), ..location })
        })
}

/// The arguments after the worker's script, if the process runs it.
fn arguments_of<'a>(worker: &Worker, process: &'a Process) -> Option<&'a [OsString]> {
    script_arguments(worker.script_name()?, &process.arguments)
        .or_else(|| python::module_arguments(worker, process))
}

/// The word before the script's `arguments`.
fn script_path<'a>(process: &'a Process, arguments: &[OsString]) -> &'a Path {
    process.arguments[process.arguments.len() - arguments.len() - 1].as_ref()
}

/// An interpreter with something to run, or a program that builds and starts others. A shell at its prompt is neither.
fn runs_a_script(process: &Process) -> bool {
    const STARTERS: [&str; 11] =
        ["make", "xargs", "parallel", "go", "cargo", "java", "dotnet", "R", "julia", "lua", "uv"];
    let Some((first, rest)) = process.arguments.split_first() else { return false };
    let program = program_name(first);
    let has_operand = rest.iter().any(|word| !word.as_encoded_bytes().starts_with(b"-"));
    (is_interpreter(&program) && has_operand)
        || STARTERS.contains(&&*program)
        || first.to_string_lossy().contains("/go-build")
}

/// As with Node's `process.title`, which overwrites the command line. A login shell has a title too.
fn has_set_its_title(locator: &Locator<'_>, process: &Process) -> bool {
    let mut words = process.arguments.iter().filter(|word| !word.is_empty());
    let is_interpreted = |program: PathBuf| {
        let name = program_name(program.as_os_str());
        is_interpreter(&name) && !name.ends_with("sh")
    };
    words.next().is_some_and(|title| !is_interpreter(&program_name(title)))
        && words.next().is_none()
        && process.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(locator.run.path()))
        && locator.system.program(process.pid).is_some_and(is_interpreted)
}

/// The paths of the process's program and script, where it gives a folder.
fn own_code(process: &Process) -> impl Iterator<Item = &Path> {
    let words = || process.arguments.iter();
    let script = words()
        .skip(1)
        .find(|word| !word.as_encoded_bytes().starts_with(b"-"))
        .filter(|_| is_interpreter(&program_name(&process.arguments[0])));
    words().take(1).chain(script).map(Path::new).filter(|path| path.components().count() > 1)
}

/// Editors keep these running in a project's folder.
fn is_development_tool(process: &Process) -> bool {
    const MARKS: [&str; 10] = [
        ".vscode",
        ".cursor",
        "language-server",
        "languageserver",
        "langserver",
        "pylsp",
        "tsserver",
        "--init-file",
        "--rcfile",
        "mcp-server",
    ];
    let line = process.command_line().to_lowercase();
    MARKS.iter().any(|mark| line.contains(mark))
}

/// The arguments, with `--run=PATH` reduced to `PATH`.
fn values(arguments: &[OsString]) -> impl Iterator<Item = PathBuf> {
    arguments.iter().map(|argument| {
        let bytes = argument.as_encoded_bytes();
        let value = names::find(bytes, b"=").filter(|_| bytes.starts_with(b"--"));
        path_of(value.map_or(bytes, |at| &bytes[at + 1..]))
    })
}

/// Whether an argument leads to a run that is not this one.
fn names_another_run(locator: &Locator<'_>, process: &Process, arguments: &[OsString]) -> bool {
    values(arguments).any(|value| {
        locator.locate(process, &value).is_none() && locator.names_any_run(process, &value)
    })
}

fn by_variable(locator: &Locator<'_>, worker: &Worker, process: &Process) -> Option<Location> {
    let variable = |name: &str| locator.system.variable(process.pid, name).map(PathBuf::from);
    // The process may have changed folder since the relative path was set.
    let from_initial_cwd = |path: &Path| locator.locate(process, &variable("PWD")?.join(path));
    let values = worker.run_variables.iter().filter_map(|name| variable(name));
    // A value may be a list, as `PYTHONPATH` is.
    let mut paths = values.flat_map(|value| {
        let parts: Vec<_> = std::env::split_paths(&value).filter(|part| *part != value).collect();
        std::iter::once(value).chain(parts)
    });
    let location = paths
        .find_map(|path| locator.locate(process, &path).or_else(|| from_initial_cwd(&path)))?;
    Some(Location { path: PathBuf::new(), ..location })
}

/// Whether the process runs this worker's script, but neither its arguments nor its working folder
/// point to a run.
pub(super) fn is_unplaced(locator: &Locator<'_>, worker: &Worker, process: &Process) -> bool {
    let Some(arguments) = arguments_of(worker, process).filter(|_| worker.role != Role::Helper)
    else {
        return false;
    };
    // `sh -c` only passes the script to a child, which has its own entry in the process table.
    let before = &process.arguments[..process.arguments.len() - arguments.len()];
    // Another project's script of the same name is no doubt.
    let is_another_projects = || {
        let script = script_path(process, arguments);
        // After `cd "$(dirname "$0")"`, a relative path no longer leads to the script.
        let after_cd =
            script.parent().zip(process.cwd.as_ref()).filter(|(folder, cwd)| cwd.ends_with(folder));
        let mut paths = after_cd.and(script.file_name()).map(Path::new).into_iter().chain([script]);
        worker.is_script_of_the_run() && paths.any(|path| locator.has_file(process, path))
    };
    !before.iter().any(|word| word == "-c") && !is_excluded(worker, process) && !is_another_projects()
        && locator.can_reach_run(process)
        && !locator.has_cwd_in_any_run(process)
        && !names_another_run(locator, process, arguments)
        // A process that exited after the scan has no working folder either, so check that it is
        // still alive.
        && locator.system.processes(Scan::One(process.pid)).get(process.pid).is_some()
}

fn is_excluded(worker: &Worker, process: &Process) -> bool {
    // A space inside an argument must not be mistaken for a separator.
    let words = process
        .arguments
        .iter()
        .map(|word| word.to_string_lossy().replace(char::is_whitespace, "_"));
    worker
        .unless_command
        .as_ref()
        .is_some_and(|pattern| pattern.0.is_match(&text::joined(words, " ")))
}

/// The paths that may lead to a run, if the process looks like this kind of worker of any run.
pub(crate) fn leads(worker: &Worker, process: &Process) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match (worker.script_name(), &worker.argument) {
        (Some(script), _) => match script_arguments(script, &process.arguments) {
            Some(arguments) => {
                arguments.iter().map(PathBuf::from).chain([PathBuf::new()]).collect()
            }
            None => Vec::new(),
        },
        (_, template) => {
            template.iter().flat_map(|template| template_paths(template, process)).collect()
        }
    };
    paths.retain_mut(|path| {
        *path = process.cwd.as_deref().unwrap_or(Path::new("")).join(&path);
        path.is_absolute()
    });
    paths
}

/// The arguments after the script, if the process runs it. An editor with the script open does not
/// count.
pub(crate) fn script_arguments<'a, T: AsRef<OsStr>>(
    script: &str,
    arguments: &'a [T],
) -> Option<&'a [T]> {
    let program = program_name(arguments.first()?.as_ref());
    if program == script {
        return Some(&arguments[1..]);
    }
    if !is_interpreter(&program) {
        return None;
    }
    let at = arguments.iter().position(|argument| program_name(argument.as_ref()) == script)?;
    Some(&arguments[at + 1..])
}

/// The substrings of the command line that may match `{path}` in the template.
fn template_paths(template: &str, process: &Process) -> Vec<PathBuf> {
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
    // With no text after `{path}`, the path may contain spaces or be followed by other words.
    let ends = (1..=rest.len()).filter(|end| rest.get(*end).is_none_or(u8::is_ascii_whitespace));
    let paths = ends.take(32).map(|end| match rest[..end].trim_ascii() {
        [b'"', quoted @ .., b'"'] | [b'\'', quoted @ .., b'\''] => path_of(quoted),
        word => path_of(word),
    });
    paths.collect()
}

fn locate_by_template(
    locator: &Locator<'_>,
    template: &str,
    process: &Process,
) -> Option<Location> {
    let layout = locator.run.layout();
    let under = layout.recognise.as_ref().and_then(|marks| marks.under.as_ref());
    template_paths(template, process).into_iter().find_map(|path| {
        // Within its project, a run can also be given by its bare name.
        let by_name = || {
            locator.locate(process, &under.filter(|_| path.iter().count() == 1)?.path().join(&path))
        };
        let location = locator.locate(process, &path).or_else(by_name)?;
        (location.path.as_os_str().is_empty() || layout.is_item(&location.path)).then_some(location)
    })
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
}
