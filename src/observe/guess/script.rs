//! What one script says about the files that it works on. It is only read, never run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::code::{
    MOVES, REMOVALS, assignment, creates_exclusively, has_any, statements, tokens, variables_for,
    with_variables,
};
use super::mkdir_calls::{MkdirCall, mkdir_calls};
use crate::base::{encoding, text};

pub(super) struct Script {
    /// From the root. Absolute for the script of a process that stands there, if it lies elsewhere.
    pub path: PathBuf,
    /// Without its comments.
    pub text: String,
    words: HashSet<String>,
    pub is_code: bool,
    pub mkdir_calls: Vec<MkdirCall>,
}

impl Script {
    pub fn new(path: PathBuf, bytes: &[u8], is_code: bool) -> Self {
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

    pub fn is_shell(&self) -> bool {
        self.path.extension().is_none_or(|extension| extension.to_string_lossy().ends_with("sh"))
    }

    /// The last words of its texts, or in a shell of its arguments, such as `done` in `"$f.done"`.
    pub fn path_ends(&self) -> impl Iterator<Item = &str> {
        let ends: &[char] = if self.is_shell() {
            &['"', '\'', ' ', '\n', ';', '/']
        } else {
            &['"', '\'', '`', '/']
        };
        let texts = self.text.split(ends).filter(|text| !text.contains([' ', '\n']));
        texts.filter_map(|text| text.trim_end_matches(".d").rsplit(['.', '_']).next())
    }

    pub fn moves_files(&self) -> bool {
        MOVES.iter().any(|word| self.words.contains(*word))
    }

    /// False if each move is plainly of another file than one with this suffix.
    pub fn may_move(&self, suffix: &str) -> bool {
        let mut names: Vec<&str> =
            statements(&self.text).flat_map(|statement| variables_for(statement, suffix)).collect();
        names.extend(tokens(suffix));
        // A variable may be set from another, as from a constant for the suffix.
        let derived: Vec<&str> = statements(&self.text)
            .filter_map(|statement| statement.split_once('='))
            .filter(|(_, value)| has_any(value, &names))
            .filter_map(|(variable, _)| tokens(variable).last())
            .collect();
        names.extend(derived);
        statements(&self.text)
            .any(|statement| has_any(statement, &MOVES) && has_any(statement, &names))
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
                && has_any(line, &REMOVALS)
        })
    }

    /// The variables of the environment by which its children may find their files.
    pub fn path_variables(&self) -> impl Iterator<Item = &str> {
        let exports = statements(&self.text).filter_map(|code| code.trim().strip_prefix("export "));
        let words = exports.filter(|rest| !rest.starts_with('-')).flat_map(str::split_whitespace);
        let names = words.filter_map(|word| word.split('=').next()).filter(|name| {
            *name != "PATH" && tokens(name).eq([*name]) && name.contains(char::is_uppercase)
        });
        names.chain(self.path.extension().filter(|word| *word == "py").map(|_| "PYTHONPATH"))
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

    /// Whether `name` stands in a text, a shell's assignment or its `mkdir`, and so is no field such as `self.lock`.
    pub fn quotes(&self, name: &str) -> bool {
        self.text.match_indices(name).any(|(at, _)| {
            self.text[..at].ends_with(['"', '\'', '`', '/', '=', '>'])
                || self.text[..at].ends_with("> ")
        }) || self.makes_folder(name)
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
            if has_any(statement, &MOVES) {
                let mut named: Vec<&str> = tokens(statement).filter_map(folder_of).collect();
                named.dedup();
                found.extend(named.first().copied().zip(named.get(1).copied()));
            } else if let Some((variable, value)) = assignment(statement) {
                match tokens(value).find_map(folder_of) {
                    Some(folder) => variables.insert(variable, folder),
                    None => variables.remove(variable),
                };
            }
        }
        found
    }

    /// Whether it makes a file in `folder` only if there is none, as one does for a lock.
    pub fn creates_exclusively_in(&self, folder: &str) -> bool {
        self.text.lines().any(|line| creates_exclusively(line) && has_any(line, &[folder]))
    }

    /// Whether it makes the file of this name or suffix only if there is none.
    pub fn creates_exclusively(&self, name: &str) -> bool {
        let statements: Vec<&str> = statements(&self.text).collect();
        let names = with_variables(&statements, name);
        let names_it = |line: &&str| line.contains(name) || has_any(line, &names);
        self.text.lines().filter(names_it).any(creates_exclusively)
    }

    /// Whether the file of this name or suffix may be that of a kernel lock.
    pub fn may_flock(&self, name: &str) -> bool {
        self.uses_kernel_locks() && !self.creates_exclusively(name)
    }

    /// Whether the word is more than the end of a shell's loop.
    pub fn writes_word(&self, word: &str) -> bool {
        statements(&self.text).any(|statement| tokens(statement).skip(1).any(|other| other == word))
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

    pub fn stem(&self) -> &str {
        self.path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }
}
