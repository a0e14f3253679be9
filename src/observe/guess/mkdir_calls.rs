//! Finds the calls by which a script takes a mkdir lock, whatever the folder is named.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{REMOVALS, has_any, statements, tokens};

const HOLDER_FILES: [&str; 3] = ["pid", "owner", "holder"];
/// Tests and messages, which put nothing into a folder.
const MERE_MENTIONS: [&str; 8] =
    ["-d", "stat", "exists", "existsSync", "echo", "printf", "print", "log"];
const MOST_CALLS: usize = 20;
const MOST_CALLERS: usize = 8;
/// How many variables and arguments may lie between a call and its folder's name.
const MOST_STEPS: usize = 3;
/// How many statements after a call may handle its failure.
const HANDLER_LENGTH: usize = 5;

/// A call that fails if its folder exists, in a script that then waits or leaves the work to another.
pub(super) struct MkdirCall {
    pub statement: String,
    pub waits: bool,
    /// The names of the folders that are surely locks. `*.guard` stands for any name with that suffix.
    pub locks: Vec<String>,
}

/// The end of a path in code.
enum PathEnd<'t> {
    /// A name, or a variable outside a shell.
    Word(&'t str),
    ShellVariable(&'t str),
    /// As in `"$1.guard"` or `FILE + ".guard"`.
    Suffix(&'t str),
}

/// What one statement does with a folder.
#[derive(PartialEq)]
enum Use {
    Removes,
    NamesHolder,
    Mentions,
    GoesInside,
    Other,
}

fn is_in_a_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn path_end(code: &str) -> Option<PathEnd<'_>> {
    let piece = code
        .rsplit(|letter: char| !is_in_a_name(letter) && !".-${}".contains(letter))
        .find(|piece| piece.contains(is_in_a_name) && !piece.starts_with(char::is_numeric))?;
    let Some(variable) = piece.strip_prefix('$') else {
        let before = code[..code.rfind(piece)?].trim_end_matches(['"', '\'', ' ']);
        return match piece.starts_with('.') && before.ends_with('+') {
            _ if piece.contains(['$', '{', '}']) => None,
            true => Some(PathEnd::Suffix(piece)),
            false => Some(PathEnd::Word(piece)),
        };
    };
    let variable = variable.trim_start_matches('{');
    let rest = variable.trim_start_matches(is_in_a_name);
    match rest.trim_start_matches('}') {
        "" => Some(PathEnd::ShellVariable(&variable[..variable.len() - rest.len()])),
        suffix => {
            (suffix.starts_with('.') && !suffix.contains('$')).then_some(PathEnd::Suffix(suffix))
        }
    }
}

/// What the statement creates, unless an option allows that it exists.
fn operand(statement: &str) -> Option<&str> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(\w+)\.mkdir\(\)|\b[mM]kdir(?:Sync)?(?:\(([^)]+)\)| +((?:"[^"]*"|\S)+))"#)
            .expect("it is valid")
    });
    let may_exist = has_any(statement, &["-p", "exist_ok", "recursive"]);
    let groups = (statement.contains("kdir") && !may_exist).then(|| CALL.captures(statement))??;
    groups.iter().skip(1).flatten().next().map(|operand| operand.as_str())
}

/// The code that the statement assigns to `variable`.
fn assigned<'t>(statement: &'t str, variable: &str) -> Option<&'t str> {
    let value = statement.match_indices(variable).find_map(|(at, _)| {
        let value = statement[at + variable.len()..].trim_start().strip_prefix('=')?;
        (!statement[..at].ends_with(is_in_a_name) && !value.starts_with('=')).then_some(value)
    })?;
    // One statement may declare several.
    let next = value.find('=').and_then(|at| value[..at].rfind(','));
    Some(value[..next.unwrap_or(value.len())].trim())
}

/// `word` is the folder's name, or a variable for it.
fn use_in(statement: &str, word: &str) -> Use {
    if has_any(statement, &HOLDER_FILES) {
        Use::NamesHolder
    } else if ["/", "\"/", "}/"].iter().any(|end| statement.contains(&format!("{word}{end}"))) {
        Use::GoesInside
    } else if has_any(statement, &REMOVALS) {
        Use::Removes
    } else if operand(statement).or(assigned(statement, word)).is_some()
        || has_any(statement, &MERE_MENTIONS)
    {
        Use::Mentions
    } else {
        Use::Other
    }
}

struct Statements<'t>(Vec<&'t str>);

impl<'t> Statements<'t> {
    /// The names that `code` in the statement at `place` can end in. It adds each word on the way to `words`.
    fn names(
        &self,
        code: &'t str,
        place: usize,
        steps: usize,
        words: &mut Vec<&'t str>,
    ) -> Vec<String> {
        let (word, is_variable) = match path_end(code).filter(|_| steps <= MOST_STEPS) {
            None => return Vec::new(),
            Some(PathEnd::Suffix(suffix)) => return vec![format!("*{suffix}")],
            // Each function on the way multiplies the search.
            Some(PathEnd::ShellVariable("1")) if steps < 2 => {
                let arguments = self.first_arguments(place).into_iter();
                return arguments
                    .flat_map(|(at, code)| self.names(code, at, steps + 1, words))
                    .collect();
            }
            Some(PathEnd::ShellVariable(word)) => (word, true),
            Some(PathEnd::Word(word)) => (word, false),
        };
        words.push(word);
        let is_quoted =
            ["'", "\"", "/"].iter().any(|start| code.contains(&format!("{start}{word}")));
        let value = self
            .0
            .iter()
            .enumerate()
            .find_map(|(at, statement)| Some((at, assigned(statement, word)?)));
        let is_output_of_a_command = |value: &str| {
            let bare = value.trim_matches('"');
            bare.starts_with('`') || (bare.starts_with("$(") && bare.ends_with(')'))
        };
        match value.filter(|_| is_variable || !is_quoted) {
            Some((_, value)) if is_output_of_a_command(value) => Vec::new(),
            Some((at, value)) => self.names(value, at, steps + 1, words),
            // Outside a shell, a bare word is a parameter.
            None if is_variable || (!is_quoted && self.0[place].contains(&format!("({word}"))) => {
                Vec::new()
            }
            None => vec![word.to_owned()],
        }
    }

    /// What is passed to the shell function that holds the statement at `place`.
    fn first_arguments(&self, place: usize) -> Vec<(usize, &'t str)> {
        let defined = |statement: &&'t str| {
            let (before, after) = statement.split_once("()")?;
            tokens(before).last().filter(|_| after.trim_start().starts_with('{'))
        };
        let Some(function) = self.0[..=place].iter().rev().find_map(defined) else {
            return Vec::new();
        };
        let calls = self.0.iter().enumerate().filter_map(|(at, statement)| {
            let mut words = statement.split_whitespace().skip_while(|word| *word != function);
            Some((at, words.nth(1).filter(|word| *word != "()")?))
        });
        calls.take(MOST_CALLERS).collect()
    }

    fn uses(&self, words: &[&str]) -> Vec<Use> {
        let use_of = |statement: &&str| {
            let is_mentioned = |word: &&&str| {
                statement.contains(**word) && tokens(word).all(|part| has_any(statement, &[part]))
            };
            Some(use_in(statement, words.iter().find(is_mentioned)?))
        };
        self.0.iter().filter_map(use_of).collect()
    }

    /// A lock is waited for, or gets its holder's name and is removed again. Nothing else is put into it.
    fn call_at(&self, place: usize, operand: &'t str) -> Option<MkdirCall> {
        let statement = self.0[place];
        let mut handler = self.0[place + 1..].iter().take(HANDLER_LENGTH);
        let handler_has = |words: &[&str]| handler.clone().any(|next| has_any(next, words));
        let waits = has_any(statement, &["until"])
            || statement.contains("while !")
            || (handler_has(&["FileExistsError", "EEXIST"]) && handler_has(&["break", "sleep"]))
            || [&["break"][..], &["catch", "except"], &["sleep"]].into_iter().all(handler_has);
        let mut words = Vec::new();
        let mut locks = self.names(operand, place, 0, &mut words);
        let uses = self.uses(&words);
        let is_held = [Use::NamesHolder, Use::Removes].iter().all(|needed| uses.contains(needed))
            && !uses.contains(&Use::Other);
        let is_lock = (waits || is_held) && !uses.contains(&Use::GoesInside);
        locks.retain(|_| is_lock);
        let skips_the_work = handler.next().is_some_and(|next| next.trim() == "continue");
        (is_lock || waits || skips_the_work).then(|| MkdirCall {
            statement: statement.trim().to_owned(),
            waits,
            locks,
        })
    }
}

pub(super) fn mkdir_calls(text: &str) -> Vec<MkdirCall> {
    let statements = Statements(statements(text).collect());
    let calls = statements
        .0
        .iter()
        .enumerate()
        .filter_map(|(place, statement)| Some((place, operand(statement)?)));
    calls
        .take(MOST_CALLS)
        .filter_map(|(place, operand)| statements.call_at(place, operand))
        .collect()
}

#[test]
fn a_lock_is_told_from_a_folder_for_scratch_files_or_results() {
    // `?` is a call that may take a lock, whose folder is not known or not surely one.
    for (script, expected) in [
        ("until mkdir .gate 2>/dev/null; do echo waiting for .gate; done; rmdir .gate", ".gate"),
        ("G=\"$(dirname \"$0\")/.gate\"\nwhile ! mkdir \"$G\"; do :; done", ".gate"),
        (
            "mkdir \"${d}/turn\" || exit; echo $$ >$d/turn/pid; trap 'rm -r \"$d/turn\"' EXIT",
            "turn",
        ),
        (
            "G=.gate\ntake() { until mkdir \"$1\"; do :; done; }\ntake \"$G\"\ntake turn",
            ".gate turn",
        ),
        ("take() {\n local d=\"$VAR/$1.excl\"\n until mkdir \"$d\"; do :; done\n}", "*.excl"),
        ("G = ROOT / 'gate'\nG.mkdir()\n(G / 'owner').write_text(me)\nshutil.rmtree(G)", "gate"),
        ("g = B/'gpu0'\nwhile 1:\n try: g.mkdir(); break\n except FileExistsError: pass", "gpu0"),
        (
            "let G = DB + '.guard', n = 'x'\ntry { mkdirSync(G); break } catch { 'EEXIST' }",
            "*.guard",
        ),
        (
            "const g = join(r, 'gate');\nfs.mkdirSync(g); write(join(g, 'pid')); fs.rmSync(g)",
            "gate",
        ),
        ("for (;;) { try { fs.mkdirSync('.gate'); break } catch { await sleep(9) } }", ".gate"),
        ("def take(path):\n try: os.mkdir(path)\n except FileExistsError: sleep(1)", "?"),
        ("take() { until mkdir \"$1\"; do :; done; }", "?"),
        ("mkdir \"$job/sent\" || continue; send || rmdir \"$job/sent\"", "?"),
        ("id=$(cat state/next); until mkdir \"claims/$id\"; do :; done", "?"),
        ("until mkdir out; do :; done; work >out/1", "?"),
        ("try: os.mkdir('out', 0o700)\nexcept FileExistsError: shutil.rmtree('out')", ""),
        ("rm -rf build; if mkdir build; then make; fi", ""),
        ("rm -rf run; mkdir run; echo $$ >run/pid; work >run/result", ""),
        ("R = 'run'\nrmtree(R)\nos.mkdir(R)\nopen(join(R, 'pid'))\nopen(join(R, name))", ""),
        ("until mkdir -p out; do :; done; rm -r out", ""),
        ("if mkdir run; then echo $$ >run/pid; rm run/pid; fi", ""),
    ] {
        let shown = |call: MkdirCall| {
            if call.locks.is_empty() { "?".to_owned() } else { call.locks.join(" ") }
        };
        assert_eq!(
            mkdir_calls(script).into_iter().map(shown).collect::<String>(),
            expected,
            "{script}"
        );
    }
}
