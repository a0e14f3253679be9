//! The run's own processes, by command line and working folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::Run;
use crate::layout::{Role, Worker};
use crate::sys::names;
use crate::sys::processes::{Process, Table};

/// A process that works on the run.
#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub process: Process,
    /// Its place among the layout's `workers`.
    pub kind: usize,
    pub role: Role,
    /// The queue item that it names, from the run's folder.
    pub item: Option<PathBuf>,
    /// The pids of the members above it, nearest first.
    pub above: Vec<u32>,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Crew {
    pub table: Arc<Table>,
    pub members: Vec<Member>,
}

impl Crew {
    pub fn of(run: &Run, table: Arc<Table>) -> Self {
        let workers = &run.layout().workers;
        let mut found = BTreeMap::new();
        for process in table.iter() {
            let kinds = workers.iter().enumerate();
            let mut kinds =
                kinds.filter_map(|(kind, own)| Some((kind, target(run, own, process)?)));
            found.extend(kinds.next().map(|hit| (process.pid, hit)));
        }
        // A subshell shows its parent's command line, and so do `timeout` and its agent.
        let is_echo = |process: &Process| {
            let own = &found[&process.pid];
            let mut parents = table.ancestors(process);
            if workers[own.0].argument.is_some() {
                parents.any(|parent| found.get(&parent.pid) == Some(own))
            } else {
                let twin = parents.next().filter(|parent| parent.arguments == process.arguments);
                twin.is_some_and(|parent| found.contains_key(&parent.pid))
            }
        };
        let processes = found.keys().filter_map(|pid| table.get(*pid));
        let processes: Vec<&Process> = processes.filter(|process| !is_echo(process)).collect();
        let pids: HashSet<u32> = processes.iter().map(|process| process.pid).collect();
        let member = |process: &Process| {
            let (kind, path) = &found[&process.pid];
            let ancestors = table.ancestors(process).map(|parent| parent.pid);
            Member {
                process: process.clone(),
                kind: *kind,
                role: workers[*kind].role,
                item: is_item(run, path).then(|| path.clone()),
                above: ancestors.filter(|pid| pids.contains(pid)).collect(),
            }
        };
        let members = processes.into_iter().map(member).collect();
        Self { table, members }
    }

    pub fn member(&self, pid: u32) -> Option<&Member> {
        self.members.iter().find(|member| member.process.pid == pid)
    }

    pub fn below(&self, pid: u32) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.above.contains(&pid))
    }

    /// For each of the paths that any process names, those processes.
    pub fn naming(&self, run: &Run, paths: &HashSet<PathBuf>) -> HashMap<PathBuf, Vec<u32>> {
        let mut naming: HashMap<PathBuf, Vec<u32>> = HashMap::new();
        let names: HashSet<&OsStr> = paths.iter().filter_map(|path| path.file_name()).collect();
        for member in &self.members {
            if let Some(item) = member.item.as_ref().filter(|item| paths.contains(*item)) {
                naming.entry(item.clone()).or_default().push(member.process.pid);
            }
        }
        for process in self.table.iter().filter(|process| process.pid != std::process::id()) {
            for word in process.arguments.iter().flat_map(|argument| possible_paths(run, argument))
            {
                if word.file_name().is_some_and(|name| names.contains(name))
                    && let Some(path) = inside(run, process, &word)
                    && paths.contains(&path)
                {
                    naming.entry(path).or_default().push(process.pid);
                }
            }
        }
        naming
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    names::from_bytes(bytes).into()
}

/// The argument, each word in it, and the run's own path in it, which may have spaces.
fn possible_paths(run: &Run, argument: &OsStr) -> Vec<PathBuf> {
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

fn is_item(run: &Run, path: &Path) -> bool {
    path.parent().is_some_and(|folder| run.layout().queue_of(folder).is_some())
}

/// What in the run the process works on, if it is this kind of worker. Empty for the run itself.
fn target(run: &Run, worker: &Worker, process: &Process) -> Option<PathBuf> {
    if let Some(template) = &worker.argument {
        return marked_path(run, template, process);
    }
    let arguments = script_arguments(worker.script.as_deref()?, &process.arguments)?;
    let values = arguments.iter().map(|argument| {
        let bytes = argument.as_encoded_bytes();
        let value = names::find(bytes, b"=").filter(|_| bytes.starts_with(b"--"));
        path_of(value.map_or(bytes, |at| &bytes[at + 1..]))
    });
    let named = values.filter_map(|value| inside(run, process, &value));
    let named = named.filter(|path| {
        path.as_os_str().is_empty() || is_item(run, path) || run.layout().queue_of(path).is_some()
    });
    named.max_by_key(|path| is_item(run, path)).or_else(|| {
        // Another user's process hides its folder, and then it may be ours.
        let stands_in_run = process.cwd.as_ref().is_none_or(|cwd| cwd.starts_with(run.path()));
        (worker.by_cwd && stands_in_run).then(PathBuf::new)
    })
}

/// The arguments after the script, if the process runs it. An editor that has it open does not.
fn script_arguments<'a, T: AsRef<OsStr>>(script: &str, arguments: &'a [T]) -> Option<&'a [T]> {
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

fn marked_path(run: &Run, template: &str, process: &Process) -> Option<PathBuf> {
    let (before, after) = template.split_once("{path}")?;
    let words: Vec<&[u8]> = process.arguments.iter().map(|word| word.as_encoded_bytes()).collect();
    let line = words.join(&b' ');
    let rest = &line[names::find(&line, before.as_bytes())? + before.len()..];
    if !after.is_empty() {
        return inside(run, process, &path_of(&rest[..names::find(rest, after.as_bytes())?]));
    }
    // With no end mark, the path may have spaces, or be followed by other words.
    let ends = (1..=rest.len()).filter(|end| rest.get(*end).is_none_or(u8::is_ascii_whitespace));
    ends.take(32).find_map(|end| {
        let word = rest[..end].trim_ascii();
        let path = match word {
            [b'"', quoted @ .., b'"'] | [b'\'', quoted @ .., b'\''] => path_of(quoted),
            _ => path_of(word),
        };
        let by_name = process.cwd.as_deref() == run.project() && path == Path::new(run.name());
        let path = inside(run, process, &path).or_else(|| by_name.then(PathBuf::new))?;
        (path.as_os_str().is_empty() || is_item(run, &path)).then_some(path)
    })
}

/// Where in the run a path on this process's command line leads.
fn inside(run: &Run, process: &Process, path: &Path) -> Option<PathBuf> {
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
        full.ancestors().find_map(|start| Some((start, start.canonicalize().ok()?)))?;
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
