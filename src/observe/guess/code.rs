//! The words by which a guess reads source code in any language.

use std::sync::LazyLock;

use regex_lite::Regex;

const CODE: [&str; 23] = [
    "sh", "bash", "zsh", "ksh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "pm", "php",
    "go", "rs", "c", "cpp", "java", "lua", "ps1", "R", "jl",
];

pub(super) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter))
        // As in `left-=1`.
        .map(|word| word.trim_end_matches('-'))
        .filter(|word| !word.is_empty())
}

pub(super) fn is_code(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| CODE.contains(&extension))
}

/// A pattern for a program's own pid, in Python, Node and Ruby.
pub(super) const OWN_PID: &str = r"(?:os\.getpid\(\)|[pP]rocess\.pid)";

pub(super) const MOVES: [&str; 8] =
    ["mv", "rename", "Rename", "renameSync", "replace", "move", "Move", "Move-Item"];

/// Calls and modes that write a whole file.
pub(super) const WRITES: [&str; 5] = ["w", "wb", "writeFile", "writeFileSync", "write_text"];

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

/// Whether the statement makes a file only if there is none.
pub(super) fn creates_exclusively(statement: &str) -> bool {
    static MODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\bopen\((?:[^()]*, *)?(?:mode=)?["']x[bt]?["']"#).expect("it is valid")
    });
    statement.contains("set -C")
        || (statement.contains("open(") && MODE.is_match(statement))
        || has_any(statement, &["noclobber", "O_EXCL", "wx"])
}

pub(super) fn has_any(code: &str, words: &[&str]) -> bool {
    tokens(code).any(|word| words.contains(&word))
}

/// Leaves out long ones, such as minified code.
pub(super) fn statements(text: &str) -> impl Iterator<Item = &str> {
    const LONGEST: usize = 300;
    let parts = text.split(['\n', ';']).flat_map(|line| line.split("&&"));
    parts.flat_map(|part| part.split("||")).filter(|statement| statement.len() < LONGEST)
}

/// The variable that the statement sets or loops with, and its value.
pub(super) fn assignment(statement: &str) -> Option<(&str, &str)> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*(?:(?:export|local|readonly|const|let|var|my|for|foreach)\W+)*\$?(\w+)\s*(:?=|\bin\b|\bof\b)([^=].*)").expect("it is valid")
    });
    let groups = ASSIGNMENT.captures(statement)?;
    // `mkdir in/7` is no loop.
    let is_one = groups[2].ends_with('=') || statement.trim_start().starts_with("for");
    is_one.then_some((groups.get(1)?.as_str(), groups.get(3)?.as_str()))
}

/// `name`, and each variable that is set to a path that ends in it.
pub(super) fn with_variables<'t>(statements: &[&'t str], name: &'t str) -> Vec<&'t str> {
    let variables = statements.iter().flat_map(|statement| variables_for(statement, name));
    [name].into_iter().chain(variables).collect()
}

/// The variables that the statement sets to a path that ends in `name`.
pub(super) fn variables_for<'t>(
    statement: &'t str,
    name: &'t str,
) -> impl Iterator<Item = &'t str> {
    statement.match_indices(name).filter_map(move |(at, _)| {
        let (before, _) = statement[..at].rsplit_once('=')?;
        let is_the_end = !statement[at + name.len()..]
            .starts_with(|next: char| next.is_alphanumeric() || "/._-".contains(next));
        tokens(before).last().filter(|_| is_the_end)
    })
}
