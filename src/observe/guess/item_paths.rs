//! Reads from a script the paths that it forms for each item, such as `"$f.done"` or `out/$name.txt`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{
    MOVES, OWN_PID, REMOVALS, assignment, creates_exclusively, has_any, statements, tokens,
};
use super::declarations::{declarations, tuple_parts};
use super::script::Script;
use super::survey::Survey;
use super::words;

pub(super) const TESTS: [&str; 12] = [
    "-f",
    "-e",
    "-s",
    "-d",
    "exists",
    "existsSync",
    "exist",
    "isfile",
    "is_file",
    "isdir",
    "is_dir",
    "access",
];
/// After these, a variable holds a file's content and not its path.
const READS: [&str; 7] = ["for", "cat", "open", "read", "read_text", "readFile", "readFileSync"];
const LISTINGS: [&str; 11] = [
    "ls",
    "find",
    "glob",
    "iglob",
    "globSync",
    "listdir",
    "iterdir",
    "scandir",
    "readdir",
    "readdirSync",
    "ReadDir",
];

/// A value in a shell or a template, a suffix or a name in quotes, or a word. The group `tail` is the text that follows a value.
static PIECES: LazyLock<Regex> = LazyLock::new(|| {
    let tail = r"(?:[._/][\w.-]*\w)";
    Regex::new(&format!(
        r#"(?:\$(?<shell>\w+|\$)|\$?\{{(?<braced>[^{{}}]*)\}}|(?<call>\))"?)"?(?<tail>\.[\w.-]*\w|/[\w.-]*\w)?|(?<joined>[/,] *)?["'`](?<quoted>{tail}|[\w.-]+)["'`]|(?<word>[\w.-]+)"#
    ))
    .expect("it is valid")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PathForm<'a> {
    /// None if it lies beside the item.
    pub folder: Option<&'a Path>,
    /// What follows the item's name. With a `/`, it lies inside the item.
    pub tail: &'a str,
    /// Whether the tail is another part of the path, as in `join(job, ".done")`.
    pub is_joined: bool,
}

/// What a script does with one form of path.
#[derive(Debug)]
pub(super) struct PathUse<'a> {
    pub form: PathForm<'a>,
    pub statements: Vec<&'a str>,
}

impl PathUse<'_> {
    fn has_any(&self, words: &[&str]) -> bool {
        self.statements.iter().any(|statement| has_any(statement, words))
    }

    pub fn is_tested(&self) -> bool {
        let is_a_test =
            |statement: &&str| has_any(statement, &TESTS) && !has_any(statement, &REMOVALS);
        self.statements.iter().any(is_a_test)
    }

    pub fn is_removed(&self) -> bool {
        self.has_any(&REMOVALS)
    }

    pub fn is_moved(&self) -> bool {
        // `replace` is also a method of texts.
        let is_a_move = |statement: &&str| {
            has_any(statement, &MOVES)
                && (!statement.contains(".replace(")
                    || statement.contains("os.replace(")
                    || assignment(statement).is_none())
        };
        self.statements.iter().any(is_a_move)
    }

    /// Whether a temporary file is moved onto it.
    pub fn is_renamed_into_place(&self) -> bool {
        let is_such_a_move = |statement: &&str| {
            has_any(statement, &MOVES) && words::has_any(statement, words::TEMPORARY)
        };
        self.is_moved() && self.statements.iter().any(is_such_a_move)
    }

    pub fn is_touched(&self) -> bool {
        self.has_any(&["touch"])
    }

    /// Whether it is made by a `mkdir` that fails if it exists.
    pub fn is_a_mkdir_lock(&self) -> bool {
        self.statements.iter().any(|statement| {
            has_any(statement, &["mkdir", "mkdirSync", "Mkdir"])
                && !has_any(statement, &["-p", "recursive", "exist_ok"])
        })
    }

    pub fn is_made_exclusively(&self) -> bool {
        self.is_a_mkdir_lock()
            || self.statements.iter().any(|statement| creates_exclusively(statement))
    }

    pub fn is_flocked(&self) -> bool {
        self.has_any(&["flock", "FileLock"])
            || self.statements.iter().any(|statement| statement.trim_start().starts_with("exec "))
    }

    /// Whether another value stands before the tail, as the pid does in `"$f.$$.wip"`.
    pub fn has_a_tag(&self) -> bool {
        static TAG: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&format!(r#"[\w}}"][._@-](?:\$|\{{)|["'][._@-]["'] *\+|\$\$|{OWN_PID}"#))
                .expect("it is valid")
        });
        self.statements.iter().any(|statement| TAG.is_match(statement))
    }
}

/// What a variable stands for.
#[derive(Clone, Copy)]
enum Meaning<'a> {
    Folder(&'a Path),
    /// One file of the run, such as the state file.
    File,
    Path(PathForm<'a>),
}

#[derive(Default)]
pub(super) struct ItemPaths<'a> {
    pub uses: Vec<PathUse<'a>>,
    /// The folders whose entries the script goes through.
    pub listed: BTreeSet<&'a Path>,
}

struct Reader<'a> {
    survey: &'a Survey<'a>,
    /// By their last names.
    folders: HashMap<&'a str, Vec<&'a Path>>,
    variables: HashMap<&'a str, Meaning<'a>>,
    is_shell: bool,
}

/// What one statement has shown so far.
#[derive(Default)]
struct Reading<'a> {
    forms: Vec<PathForm<'a>>,
    folders: Vec<&'a Path>,
    /// The folder of the path that is being read, and whether a value has followed it.
    open: Option<(&'a Path, bool)>,
    is_after_a_file: bool,
}

impl<'a> Reading<'a> {
    fn close(&mut self) {
        if let Some((folder, true)) = self.open.take() {
            self.forms.push(PathForm { folder: Some(folder), tail: "", is_joined: false });
        }
    }

    fn add_tail(&mut self, tail: &'a str, is_joined: bool) {
        let open = self.open.take();
        // A name right below a folder is that of one file.
        let is_one_file =
            open.is_some_and(|(_, has_value)| !has_value) && (is_joined || tail.starts_with('/'));
        // As in `name.replace(".jpg", ".png")`.
        let replaced = self
            .forms
            .last()
            .filter(|last| is_joined && last.tail.starts_with('.') && tail.starts_with('.'));
        let folder = open.map(|(folder, _)| folder).or_else(|| replaced?.folder);
        if !self.is_after_a_file && !is_one_file {
            self.forms.push(PathForm { folder, tail, is_joined });
        }
    }
}

impl<'a> Reader<'a> {
    /// The subfolder of the open one, or else the folder nearest to the root.
    fn folder_named(&self, name: &str, open: Option<(&Path, bool)>) -> Option<&'a Path> {
        let named = self.folders.get(name)?;
        let parent = open.filter(|(_, has_value)| !has_value).map(|(folder, _)| folder);
        let below = named.iter().find(|folder| parent.is_some() && folder.parent() == parent);
        below.or_else(|| named.iter().min_by_key(|folder| folder.iter().count())).copied()
    }

    fn read_word(&self, word: &'a str, is_a_name: bool, reading: &mut Reading<'a>) -> bool {
        let as_folder = || self.folder_named(word, reading.open).map(Meaning::Folder);
        let as_file = || self.survey.has(Path::new(""), word).then_some(Meaning::File);
        let meaning = match is_a_name {
            true => {
                word.contains(char::is_alphanumeric).then(|| as_folder().or_else(as_file)).flatten()
            }
            false => self.variables.get(word).copied(),
        };
        match meaning {
            Some(Meaning::Folder(folder)) => {
                reading.close();
                reading.folders.push(folder);
                reading.open = Some((folder, false));
                reading.is_after_a_file = false;
            }
            Some(Meaning::File) => reading.is_after_a_file = true,
            Some(Meaning::Path(form)) => {
                reading.forms.push(form);
                reading.open.iter_mut().for_each(|(_, has_value)| *has_value = true);
            }
            None if !is_a_name => {
                reading.open.iter_mut().for_each(|(_, has_value)| *has_value = true)
            }
            None => {}
        }
        meaning.is_some()
    }

    fn read(&self, statement: &'a str) -> Reading<'a> {
        let mut reading = Reading::default();
        for groups in PIECES.captures_iter(statement) {
            let group = |name| groups.name(name).map(|found| found.as_str());
            if let Some(value) = group("shell").or(group("braced")) {
                self.read_word(tokens(value).next().unwrap_or(value), false, &mut reading);
            }
            // Outside a shell, what follows a call is a method.
            match group("tail").filter(|_| self.is_shell || group("call").is_none()) {
                Some(tail)
                    if tail.starts_with('/') && self.read_word(&tail[1..], true, &mut reading) => {}
                Some(tail) => reading.add_tail(tail, false),
                None => {}
            }
            if let Some(text) = group("quoted")
                .filter(|text| !self.read_word(text.trim_start_matches('/'), true, &mut reading))
            {
                let is_joined = group("joined").is_some();
                if is_joined || text.starts_with(['.', '_', '/']) {
                    reading.add_tail(text, is_joined);
                }
            }
            if let Some(word) = group("word") {
                let is_in_a_path =
                    statement[groups.get(0).map_or(0, |found| found.end())..].starts_with('/');
                // In `DONE/name`, the slash is Python's operator.
                match self.is_shell || (is_in_a_path && !self.variables.contains_key(word)) {
                    true => drop(self.read_word(word, true, &mut reading)),
                    false => drop(self.read_word(
                        word.split('.').next().unwrap_or(word),
                        false,
                        &mut reading,
                    )),
                }
            }
        }
        reading
    }
}

pub(super) fn item_paths<'a>(survey: &'a Survey<'a>, script: &'a Script) -> ItemPaths<'a> {
    let mut folders = HashMap::<&str, Vec<&Path>>::new();
    for folder in survey.folders.keys() {
        let name = folder.file_name().and_then(|name| name.to_str());
        name.into_iter().for_each(|name| folders.entry(name).or_default().push(folder));
    }
    let mut reader =
        Reader { survey, folders, variables: HashMap::new(), is_shell: script.is_shell() };
    let mut found = ItemPaths::default();
    for (statement, variable) in
        statements(&script.text).flat_map(declarations).flat_map(tuple_parts)
    {
        // The patterns are slow, and most statements have no path.
        let is_known = |word| reader.variables.contains_key(word);
        if !reader.is_shell
            && !statement.contains(['"', '\'', '`'])
            && !tokens(statement).any(is_known)
        {
            continue;
        }
        let assigned =
            variable.map(|variable| (variable, statement)).or_else(|| assignment(statement));
        let mut reading = reader.read(assigned.map_or(statement, |(_, value)| value));
        if ["/*", "\"*", "'*", " *."].iter().any(|glob| statement.contains(glob))
            || has_any(statement, &LISTINGS)
        {
            found.listed.extend(
                reading
                    .folders
                    .last()
                    .copied()
                    .or(statement.contains("*.").then_some(Path::new(""))),
            );
            assigned.map(|(variable, _)| reader.variables.remove(variable));
            continue;
        }
        let folder = reading
            .open
            .filter(|(_, has_value)| !has_value)
            .map(|(folder, _)| Meaning::Folder(folder));
        reading.close();
        if let Some((variable, _)) = assigned {
            let file =
                (reading.is_after_a_file && !has_any(statement, &READS)).then_some(Meaning::File);
            match reading.forms.last().copied().map(Meaning::Path).or(folder).or(file) {
                Some(meaning) => reader.variables.insert(variable, meaning),
                None => reader.variables.remove(variable),
            };
        }
        for form in reading.forms {
            match found.uses.iter_mut().find(|known| known.form == form) {
                Some(known) => known.statements.push(statement),
                None => found.uses.push(PathUse { form, statements: vec![statement] }),
            }
        }
    }
    found
}
