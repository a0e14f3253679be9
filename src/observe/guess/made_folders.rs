//! Finds the folders that a script makes when it starts, which a pipeline lacks until it has run.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{assignment, has_any, statements};
use super::declarations::{declarations, tuple_parts};
use super::script::Script;
use super::survey::is_plain;

const MOST_MADE: usize = 30;
const MOST_PATHS: usize = 10;
/// How many variables may lie between a call and a name.
const MOST_STEPS: usize = 3;
const OUTSIDE: &str = "..";

struct Reader<'t> {
    /// Each variable with its value, and whether it loops over that.
    values: Vec<(&'t str, &'t str, bool)>,
    is_shell: bool,
}

impl Reader<'_> {
    /// The paths that `code` may stand for. An unknown start is taken for the root, and an unknown end is left off.
    fn paths(&self, code: &str, steps: usize) -> Vec<PathBuf> {
        static PIECE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"["'`]([^"'`]*)["'`]|([A-Za-z_][\w.]*)"#).expect("it is valid")
        });
        let parts: Vec<Vec<PathBuf>> = match self.is_shell {
            true => match code.rsplit_once(')') {
                Some((_, rest)) => self.parts(rest.trim_start_matches(['"', '/']), steps),
                None => self.parts(code, steps),
            },
            false => PIECE
                .captures_iter(code)
                .flat_map(|groups| match groups.get(1) {
                    Some(text) => self.parts(text.as_str(), steps),
                    None => vec![self.variable(&groups[2], steps)],
                })
                .collect(),
        };
        let known = parts.into_iter().skip_while(Vec::is_empty).take_while(|part| !part.is_empty());
        let joined = known.reduce(|starts, ends| {
            let all = starts.iter().flat_map(|start| ends.iter().map(|end| start.join(end)));
            all.take(MOST_PATHS).collect()
        });
        joined.unwrap_or_default()
    }

    /// For each part of a written path, the names that it may be. There are none for one that is not known.
    fn parts(&self, path: &str, steps: usize) -> Vec<Vec<PathBuf>> {
        let path = path.replace(['"', '\''], "");
        if path.starts_with(['/', '~']) || path.contains("..") || path.contains("HOME") {
            return vec![vec![OUTSIDE.into()]];
        }
        let is_a_name =
            |name: &&str| !name.is_empty() && is_plain(name) && !name.contains(['$', ' ']);
        let names = |part: &str| {
            let inner = part.trim_start_matches(['$', '{']).trim_end_matches('}');
            match inner.split_once(":-") {
                Some((_, default)) => Vec::from_iter(is_a_name(&default).then(|| default.into())),
                None if part.starts_with('$') || (part.starts_with('{') && !self.is_shell) => {
                    self.variable(inner, steps)
                }
                None => inner.split(',').filter(is_a_name).map(PathBuf::from).collect(),
            }
        };
        path.split('/').filter(|part| !["", "."].contains(part)).map(names).collect()
    }

    fn variable(&self, name: &str, steps: usize) -> Vec<PathBuf> {
        let found = self.values.iter().rfind(|(variable, ..)| *variable == name);
        let Some(&(_, value, is_a_loop)) = found.filter(|_| steps < MOST_STEPS) else {
            return Vec::new();
        };
        let value = value.trim();
        let entries: Vec<&str> = match (is_a_loop, self.is_shell) {
            (false, _) => vec![value],
            (true, true) if !value.contains(['*', '(']) => value.split(' ').collect(),
            (true, false) if value.starts_with(['[', '(']) => {
                value.split([']', ')']).take(1).flat_map(|list| list.split(',')).collect()
            }
            _ => Vec::new(),
        };
        entries.into_iter().take(MOST_PATHS).flat_map(|code| self.paths(code, steps + 1)).collect()
    }

    /// What the statement makes, if it allows that the folder exists. Any other call may take a lock.
    fn made_by(&self, statement: &str) -> Vec<PathBuf> {
        static CALL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"mkdir +-p +([^>|]*)|(\w+|\(.*\))\.mkdir\((?:parents|exist_ok)|(?:makedirs|mkdir|mkdirSync)\((.*?), *(?:exist_ok|\{)")
                .expect("it is valid")
        });
        let may_exist = has_any(statement, &["-p", "exist_ok", "recursive"]);
        let groups = may_exist.then(|| CALL.captures(statement)).flatten();
        let code = groups.and_then(|groups| groups.iter().skip(1).flatten().next());
        let operands = code.into_iter().flat_map(|code| {
            code.as_str().split(|letter: char| self.is_shell && letter.is_whitespace())
        });
        operands.filter(|code| *code != "2").flat_map(|code| self.paths(code, 0)).collect()
    }
}

/// From the pipeline's root.
pub(super) fn made_by(script: &Script) -> Vec<PathBuf> {
    let makes_folders = |code: &str| code.contains("kdir") || code.contains("makedirs");
    if !makes_folders(&script.text) {
        return Vec::new();
    }
    let mut reader = Reader { values: Vec::new(), is_shell: script.is_shell() };
    let mut made = Vec::new();
    for statement in statements(&script.text) {
        let parts = declarations(statement).into_iter().flat_map(tuple_parts);
        reader.values.extend(parts.filter_map(|(part, variable)| {
            let (variable, value) = variable.map(|name| (name, part)).or(assignment(part))?;
            Some((variable, value, part.trim_start().starts_with("for")))
        }));
        if made.len() < MOST_MADE && makes_folders(statement) {
            made.extend(reader.made_by(statement));
        }
    }
    made.retain(|path: &PathBuf| !path.iter().any(|part| part == OUTSIDE));
    made
}

#[test]
fn only_the_known_part_of_a_path_counts() {
    for (name, text, expected) in [
        ("a.sh", "mkdir -p working archive/ ./out 2>/dev/null", "working archive out"),
        ("a.sh", "Q=queue; mkdir -p \"$Q\"/{doing,done}", "queue/doing queue/done"),
        ("a.sh", "R=$(dirname \"$0\")\nO=\"${O:-out}\"\nmkdir -p \"$R/done\" $O", "done out"),
        ("a.sh", "for d in a b; do mkdir -p \"$1/$d\"; done", "a b"),
        ("a.sh", "for f in in/*; do mkdir -p out/$f doing/w$$; done", "out doing"),
        ("a.sh", "T=/tmp/t; mkdir gate; mkdir -p /var/x ../y ~/z \"$HOME/w\" $T/v", ""),
        ("a.py", "os.makedirs(os.path.join(BASE, 'out', name), exist_ok=True)", "out"),
        ("a.py", "A, B = R / 'a', R / 'b'\nfor d in (A, B):\n d.mkdir(exist_ok=True)", "a b"),
        ("a.py", "d = f()\nfor d in (R / 'a', R / 'b'): d.mkdir(exist_ok=True)", "a b"),
        ("a.py", "(R / 'out').mkdir(parents=True, exist_ok=True)\nos.mkdir('gate')", "out"),
        ("a.js", "for(const d of ['locks','out']) fs.mkdirSync(d,{recursive:true})", "locks out"),
        ("a.js", "await fs.mkdir(`out/${id}`, { recursive: true })", "out"),
    ] {
        let made = made_by(&Script::new(name.into(), text.as_bytes(), true));
        let expected: Vec<PathBuf> = expected.split_whitespace().map(PathBuf::from).collect();
        assert_eq!(made, expected, "{text}");
    }
}
