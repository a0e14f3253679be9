//! What the scripts of a folder say about its queue. They are only read, never run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashSet;
use regex_lite::Regex;

use super::mkdir_calls::{MkdirCall, mkdir_calls};
use super::survey::{Survey, is_plain};
use super::words;
use crate::base::{encoding, text};
use crate::layout::Stage;
use crate::model::{is_interpreter, program_name};
use crate::sys::Scan;

const LARGEST_SCRIPT: u64 = 128 << 10;
const MOST_SCRIPTS: usize = 200;
const MOST_BYTES: usize = 2 << 20;
const MOST_ASSIGNMENTS: usize = 50;
const MOST_TRIED_WITHOUT_EXTENSION: usize = 100;

const CODE: &str =
    "sh bash zsh ksh py js mjs cjs ts mts rb pl pm php go rs c cpp java lua ps1 R jl";
const SETTINGS: &str = "env conf cfg ini toml";

pub(super) struct Script {
    /// From the root. Absolute for the script of a process that stands there, if it lies elsewhere.
    pub path: PathBuf,
    text: String,
    words: HashSet<String>,
    is_code: bool,
    pub mkdir_calls: Vec<MkdirCall>,
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter))
        .filter(|word| !word.is_empty())
}

pub(super) fn is_code(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| CODE.split(' ').any(|known| known == extension))
}

const MOVES: [&str; 8] =
    ["mv", "rename", "Rename", "renameSync", "replace", "move", "Move", "Move-Item"];

pub(super) const REMOVALS: [&str; 15] = [
    "rm",
    "rmdir",
    "unlink",
    "unlinkSync",
    "rmSync",
    "rmdirSync",
    "remove",
    "Remove",
    "RemoveAll",
    "rmtree",
    "rm_rf",
    "rm_f",
    "delete",
    "remove_tree",
    "remove_file",
];

fn moves(text: &str) -> bool {
    tokens(text).any(|word| MOVES.contains(&word))
}

impl Script {
    fn new(path: PathBuf, bytes: &[u8], is_code: bool) -> Self {
        let whole = encoding::decode_lines(bytes);
        let is_comment = |line: &&str| {
            line.trim_start().starts_with(['#']) || line.trim_start().starts_with("//")
        };
        let text = text::joined(whole.lines().filter(|line| !is_comment(line)), "\n");
        let words = tokens(&text).map(String::from).collect();
        let mkdir_calls = if text.contains("kdir") { mkdir_calls(&text) } else { Vec::new() };
        Self { path, words, text, is_code, mkdir_calls }
    }

    /// As a word of its own.
    pub fn mentions(&self, name: &str) -> bool {
        tokens(name).all(|word| self.words.contains(word)) && self.text.contains(name)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }

    fn has_any(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.words.contains(word))
    }

    pub fn moves_files(&self) -> bool {
        MOVES.iter().any(|word| self.words.contains(*word))
    }

    pub fn removes_files(&self) -> bool {
        REMOVALS.iter().any(|word| self.words.contains(*word))
    }

    pub fn uses_kernel_locks(&self) -> bool {
        self.has_any("flock Flock lockf LOCK_EX FileLock portalocker F_SETLK F_SETLKW")
    }

    pub fn makes_a_lock_folder(&self) -> bool {
        self.text.to_lowercase().lines().any(|line| {
            line.contains("mkdir") && line.contains("lock") && !line.contains("mkdir -p")
        })
    }

    /// The names of the mkdir locks that it takes. Some are patterns.
    pub fn lock_folders(&self) -> impl Iterator<Item = &str> {
        self.mkdir_calls.iter().flat_map(|call| &call.locks).map(String::as_str)
    }

    /// Whether one line removes something, and has this name.
    pub fn removes(&self, name: &str) -> bool {
        self.text.lines().any(|line| {
            line.split(|letter: char| !letter.is_alphanumeric() && !"._-".contains(letter))
                .any(|word| word == name)
                && tokens(line).any(|word| REMOVALS.contains(&word))
        })
    }

    pub fn knows_its_host(&self) -> bool {
        self.has_any("hostname gethostname Hostname HOSTNAME uname")
    }

    /// In a subshell `$$` is the parent's pid, and the parent may die alone.
    pub fn records_its_own_pid(&self) -> bool {
        let has_subshells =
            self.text.lines().any(|line| line.trim_end().ends_with(" &") || line.contains(" & "));
        self.has_any("getpid Getpid getmypid BASHPID")
            || self.text.contains("rocess.pid")
            || (self.text.contains("$$") && !has_subshells)
    }

    /// Whether the script adds `suffix` to another name, as in `FILE + ".lock"` or `"${FILE}.lock"`.
    pub fn appends(&self, suffix: &str) -> bool {
        let mut before = self
            .text
            .match_indices(suffix)
            .map(|(at, _)| self.text[..at].trim_end_matches(['"', '\'', ' ']));
        before.any(|before| before.ends_with(['+', '}', '.']))
    }

    /// Whether a shell's `mkdir` makes exactly this folder, and so fails if it exists.
    pub fn makes_folder(&self, name: &str) -> bool {
        let call = format!("mkdir {name}");
        let mut after = self.text.match_indices(&call).map(|(at, _)| &self.text[at + call.len()..]);
        after.any(|rest| rest.is_empty() || rest.starts_with([' ', ';', '\n']))
    }

    /// Whether `name` is a whole path in it, and not joined to a folder.
    pub fn has_bare_path(&self, name: &str) -> bool {
        self.makes_folder(name)
            || self.text.match_indices(name).any(|(at, _)| {
                let before = self.text[..at].trim_end_matches(['"', '\'']).trim_end_matches(' ');
                before.ends_with(['(', '=', '>'])
                    && self.text[at + name.len()..].starts_with(['"', '\'', ' ', ';', '\n'])
            })
    }

    /// The file in `folder` to which a shell script writes its pid.
    pub fn pid_file_in(&self, folder: &str) -> Option<&str> {
        self.text.split(['\n', ';', '&']).filter(|statement| statement.contains("$$")).find_map(
            |statement| {
                let (value, target) = statement.split_once('>')?;
                let name =
                    target.trim().trim_matches('"').strip_prefix(folder)?.strip_prefix('/')?;
                let is_bare_pid =
                    value.trim().strip_prefix("echo")?.trim().trim_matches('"') == "$$";
                (is_bare_pid && tokens(name).eq(name.split('.'))).then_some(name)
            },
        )
    }

    /// Whether `name` stands in a text, a shell's assignment or its `mkdir`, and so is no field such as `self.lock`.
    pub fn quotes(&self, name: &str) -> bool {
        self.text
            .match_indices(name)
            .any(|(at, _)| self.text[..at].ends_with(['"', '\'', '`', '/', '=', '>']))
            || self.makes_folder(name)
    }

    /// Whether `name` is on one line with something that may be `folder`, or a variable for it.
    pub fn mentions_in(&self, folder: &Path, name: &str) -> bool {
        let last = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        self.text.lines().any(|line| {
            line.contains(name) && line.to_lowercase().contains(last.trim_start_matches('.'))
        })
    }

    /// Its words that may be file names.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        let is_part = |letter: char| letter.is_alphanumeric() || "._-$".contains(letter);
        let pieces = self.text.split_inclusive(move |letter| !is_part(letter));
        // `self.lock(` and `a.lock,` are code. A name ends at a quote, a slash, or the end of a shell's word.
        pieces.filter_map(|piece| piece.strip_suffix(['"', '\'', '`', '/', '\n', ' ', ';']))
    }

    /// The moves between these folders, in the order of the text, as far as its variables can be followed.
    pub fn moves_between<'n>(&self, folders: &[&'n str]) -> Vec<(&'n str, &'n str)> {
        static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\s*(?:(?:export|local|const|let|var|my|for|foreach)\W+)*\$?(\w+)\s*(?::?=|in\b|of\b)([^=].*)").expect("it is valid")
        });
        let mut variables: HashMap<&str, &'n str> = HashMap::new();
        let mut found = Vec::new();
        let statements = self.text.split(['\n', ';']).flat_map(|line| line.split("&&"));
        for statement in statements.filter(|statement| statement.len() < 300) {
            // The pattern is slow, and few statements name a folder or one of its variables.
            let is_known = |word| variables.contains_key(word) || folders.contains(&word);
            if !tokens(statement).any(is_known) {
                continue;
            }
            let folder_of = |word: &str| {
                variables
                    .get(word)
                    .or_else(|| folders.iter().find(|folder| **folder == word))
                    .copied()
            };
            if moves(statement) {
                let mut named: Vec<&str> = tokens(statement).filter_map(folder_of).collect();
                named.dedup();
                found.extend(named.first().copied().zip(named.get(1).copied()));
            } else if let Some((variable, value)) =
                ASSIGNMENT.captures(statement).and_then(|groups| groups.get(1).zip(groups.get(2)))
            {
                match tokens(value.as_str()).find_map(folder_of) {
                    Some(folder) => variables.insert(variable.as_str(), folder),
                    None => variables.remove(variable.as_str()),
                };
            }
        }
        found
    }

    /// Whether it makes a file in `folder` only if there is none, as one does for a lock.
    pub fn creates_exclusively_in(&self, folder: &str) -> bool {
        let is_exclusive = |line: &str| {
            line.contains("set -C")
                || tokens(line).any(|word| ["noclobber", "O_EXCL", "wx"].contains(&word))
        };
        self.text.lines().any(|line| is_exclusive(line) && tokens(line).any(|word| word == folder))
    }

    pub fn removes_folders(&self) -> bool {
        self.has_any("rmdir rmdirSync")
    }

    pub fn removes_trees(&self) -> bool {
        self.removes_folders() || self.has_any("-r -rf -fr -R rmtree rm_rf RemoveAll rmSync")
    }

    pub fn rewrites_files(&self) -> bool {
        self.has_any("sed write write_text writeFile writeFileSync WriteFile file_put_contents")
            || self.text.contains("-pi")
    }

    fn stem(&self) -> &str {
        self.path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Scripts {
    all: Vec<Script>,
    /// Of all scripts together, which rules out most names at once.
    words: HashSet<String>,
}

impl Scripts {
    pub fn of(survey: &Survey<'_>) -> Self {
        let mut scripts = Vec::new();
        let mut bytes_read = 0;
        let mut tried_without_extension = 0;
        let files = survey.files().map(|(folder, name)| folder.join(name));
        for path in running_in(survey).into_iter().chain(files) {
            let extension = path
                .to_str()
                .and_then(|path| path.rsplit('/').next()?.rsplit_once('.'))
                .map(|(_, extension)| extension);
            let is_among = |list: &str| list.split(' ').any(|known| Some(known) == extension);
            tried_without_extension += usize::from(extension.is_none());
            let may_have_shebang =
                extension.is_none() && tried_without_extension <= MOST_TRIED_WITHOUT_EXTENSION;
            let is_settings = is_among(SETTINGS)
                || path.file_stem().is_some_and(|stem| stem == "config" || stem == "settings");
            if scripts.len() >= MOST_SCRIPTS || bytes_read >= MOST_BYTES {
                break;
            }
            let Some(bytes) = (is_among(CODE) || is_settings || may_have_shebang)
                .then(|| survey.read(&path, LARGEST_SCRIPT))
                .flatten()
            else {
                continue;
            };
            let is_code = is_among(CODE) || bytes.starts_with(b"#!");
            if is_code || is_settings {
                bytes_read += bytes.len();
                scripts.push(Script::new(path, &bytes, is_code));
            }
        }
        Self {
            words: scripts.iter().flat_map(|script| script.words.iter().cloned()).collect(),
            all: scripts,
        }
    }

    /// Whether any of them does, or a file of settings.
    pub fn mention(&self, name: &str) -> bool {
        tokens(name).all(|word| self.words.contains(word))
            && self.all.iter().any(|script| script.mentions(name))
    }

    pub fn code(&self) -> impl Iterator<Item = &Script> {
        self.all.iter().filter(|script| script.is_code)
    }

    /// The scripts that know `name`, by themselves or from a file that they name, and for which `is_at_work` holds.
    /// A program that imports one of them counts too.
    pub fn working_on(&self, name: &str, is_at_work: impl Fn(&Script) -> bool) -> Vec<&Script> {
        let sources: Vec<&Script> =
            self.all.iter().filter(|script| script.mentions(name)).collect();
        let uses_any = |script: &Script, others: &[&Script]| {
            others.iter().any(|other| other.path == script.path || script.mentions(other.stem()))
        };
        let workers: Vec<&Script> =
            self.code().filter(|script| uses_any(script, &sources) && is_at_work(script)).collect();
        let imports_one = |script: &&Script| {
            let modules: Vec<&Script> = workers
                .iter()
                .copied()
                .filter(|worker| worker.path.extension() == script.path.extension())
                .collect();
            let is_shell = script
                .path
                .extension()
                .is_none_or(|extension| extension.to_string_lossy().ends_with("sh"));
            workers.iter().any(|worker| worker.path == script.path)
                || (!is_shell && uses_any(script, &modules))
        };
        self.code().filter(imports_one).collect()
    }

    /// The texts that `script` assigns to a field, in order, also by a constant such as `Status.RUNNING`.
    /// With `is_test`, those that it compares the field with.
    pub fn values_of<'s>(&'s self, script: &'s Script, field: &str, is_test: bool) -> Vec<&'s str> {
        let operator = if is_test { "===?|eq" } else { "=>|[=:]" };
        let pattern = || {
            let field = regex_lite::escape(field);
            let constant = r#"["$\{]*(?:\w+(?:\.|::))?([A-Z][A-Z_]+)\b"#;
            Regex::new(&format!(r#"(?i:\b{field})["'\]}})]*\s*(?:{operator})\s*(?:\\?["']([\w -]+)\\?["']|{constant})"#)).ok()
        };
        let Some(pattern) = script.mentions(field).then(pattern).flatten() else {
            return Vec::new();
        };
        let value = |groups: regex_lite::Captures<'s>| {
            groups
                .get(1)
                .map(|text| text.as_str())
                .or_else(|| self.constant(groups.get(2)?.as_str()))
        };
        pattern.captures_iter(&script.text).take(MOST_ASSIGNMENTS).filter_map(value).collect()
    }

    /// The text that some script gives to this name.
    fn constant(&self, name: &str) -> Option<&str> {
        let definition =
            Regex::new(&format!(r#"\b{name}\s*(?:=>|[=:])\s*["']([\w -]+)["']"#)).ok()?;
        let mut scripts = self.all.iter().filter(|script| script.mentions(name));
        scripts.find_map(|script| Some(definition.captures(&script.text)?.get(1)?.as_str()))
    }

    /// Whether the folder is the value of a setting such as `LOCK_DIR` or `claims_folder`.
    pub fn keep_locks_in(&self, folder: &str) -> bool {
        let is_such_a_setting = |line: &str| {
            line.contains(folder)
                && line.split_once('=').is_some_and(|(setting, value)| {
                    tokens(value).last() == Some(folder)
                        && words::has_any(setting, "lock locks claim claims lease leases")
                        && words::has_any(setting, "dir folder directory root")
                })
        };
        self.all
            .iter()
            .filter(|script| script.mentions(folder))
            .any(|script| script.text.lines().any(is_such_a_setting))
    }

    /// The best word for a stage that stands in quotes, or after a dot, in a script that knows `name`.
    pub fn word_for(&self, stage: Stage, name: &str) -> Option<&str> {
        let texts = self
            .code()
            .filter(|script| script.mentions(name))
            .flat_map(|script| script.text.split(['"', '\'', '\\']));
        let literals = texts
            .filter(|literal| literal.len() < 20)
            .map(|literal| literal.trim_start_matches("*.").trim_start_matches('.'));
        words::best(
            literals.filter(|literal| {
                tokens(literal).eq([*literal]) && words::clearly_means(literal, stage)
            }),
            stage,
        )
    }
}

/// The scripts outside the folder that processes run while they stand in it, and those beside it that name it.
fn running_in(survey: &Survey<'_>) -> Vec<PathBuf> {
    let is_beside_and_names_it = |path: &Path| {
        let names_it = |(name, bytes): (&str, Vec<u8>)| {
            let script = Script::new(path.to_owned(), &bytes, true);
            script.mentions(name) && script.quotes(name) && script.moves_files()
        };
        let name = survey.root.file_name().and_then(|name| name.to_str());
        path.parent() == survey.root.parent()
            && name.zip(survey.read(path, LARGEST_SCRIPT)).is_some_and(names_it)
    };
    let table = survey.system.processes(Scan::All);
    let scripts = table.iter().filter_map(|process| {
        let cwd = process
            .cwd
            .as_ref()
            .filter(|cwd| cwd.starts_with(survey.root) || Some(&***cwd) == survey.root.parent())?;
        let (program, rest) = process.arguments.split_first()?;
        let script = rest
            .iter()
            .find(|word| !word.as_encoded_bytes().starts_with(b"-"))
            .filter(|_| is_interpreter(&program_name(program)))?;
        let path = survey.system.resolve(&cwd.join(script)).ok()?;
        (!path.starts_with(survey.root)
            && is_plain(Path::file_name(&path)?.to_str()?)
            && (cwd.starts_with(survey.root) || is_beside_and_names_it(&path)))
        .then_some(path)
    });
    scripts.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
