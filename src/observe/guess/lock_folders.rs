//! Finds the folders that a script uses as mkdir locks, whatever they are named.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::scripts::tokens;

const REMOVALS: [&str; 8] =
    ["rm", "rmdir", "rmdirSync", "rmSync", "rmtree", "rm_rf", "Remove", "RemoveAll"];
const HOLDER_FILES: [&str; 3] = ["pid", "owner", "holder"];
/// Tests and messages, which put nothing into a folder.
const MERE_MENTIONS: [&str; 8] =
    ["-d", "stat", "exists", "existsSync", "echo", "printf", "print", "log"];
const MOST_CALLS: usize = 20;

/// What one statement does with a folder.
#[derive(PartialEq)]
enum Use {
    Removes,
    NamesHolder,
    Mentions,
    /// The folder may hold results.
    Other,
}

fn has_any(statement: &str, words: &[&str]) -> bool {
    tokens(statement).any(|word| words.contains(&word))
}

/// The last part of a path in code, as in `"$dir/.gate"` or `join(ROOT, ".gate")`.
fn last_word(code: &str) -> Option<&str> {
    code.rsplit(|letter: char| !letter.is_alphanumeric() && !"._-".contains(letter))
        .find(|word| !word.is_empty() && !word.starts_with(|first: char| first.is_ascii_digit()))
}

/// What the statement creates, unless an option allows that it exists.
fn operand(statement: &str) -> Option<&str> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(\w+)\.mkdir\(\)|\b[mM]kdir(?:Sync)?(?:\(([^)]+)\)| +((?:"[^"]*"|[^\s|&])+))"#,
        )
        .expect("it is valid")
    });
    let may_exist = has_any(statement, &["-p", "exist_ok", "recursive"]);
    let groups = CALL.captures(statement).filter(|_| !may_exist)?;
    groups.iter().skip(1).flatten().next().map(|operand| operand.as_str())
}

/// The name at the end of the path that the statement assigns to `variable`.
fn assigned<'t>(statement: &'t str, variable: &str) -> Option<&'t str> {
    let (target, value) = statement.split_once('=')?;
    let value = value.trim();
    let bare = value.trim_matches('"');
    let is_output_of_a_command = bare.starts_with("$(") && bare.ends_with(')');
    let name = last_word(value).filter(|_| tokens(target).last() == Some(variable))?;
    let before = &value[..value.rfind(name)?];
    (!is_output_of_a_command && (before.is_empty() || before.ends_with(['"', '\'', '/'])))
        .then_some(name)
}

/// `word` is the folder's name, or the variable for it.
fn use_in(statement: &str, word: &str) -> Use {
    let goes_inside =
        ["/", "\"/", "}/"].iter().any(|end| statement.contains(&format!("{word}{end}")));
    if has_any(statement, &HOLDER_FILES) {
        Use::NamesHolder
    } else if goes_inside {
        Use::Other
    } else if has_any(statement, &REMOVALS) {
        Use::Removes
    } else if operand(statement).is_some()
        || assigned(statement, word).is_some()
        || has_any(statement, &MERE_MENTIONS)
    {
        Use::Mentions
    } else {
        Use::Other
    }
}

/// A lock is created by a call that fails if it exists, and is removed again. The script waits for it or notes
/// its holder in it, and puts nothing else there.
pub(super) fn lock_folders(text: &str) -> Vec<String> {
    let statements = || {
        text.split(['\n', ';']).flat_map(|line| line.split("&&")).flat_map(|part| part.split("||"))
    };
    let lock = |call: &str| {
        let operand = operand(call)?;
        let word = last_word(operand)?;
        let is_variable = operand[..operand.rfind(word)?].ends_with(['$', '{']);
        let name = statements()
            .find_map(|statement| assigned(statement, word))
            .or((!is_variable).then_some(word))?;
        let mentions = |statement: &str, text: &str| {
            statement.contains(text) && tokens(text).all(|part| has_any(statement, &[part]))
        };
        let uses: Vec<Use> = statements()
            .filter_map(|statement| {
                let word = [word, name].into_iter().find(|word| mentions(statement, word))?;
                Some(use_in(statement, word))
            })
            .collect();
        let waits = has_any(call, &["until"]) || call.contains("while !");
        let is_lock = uses.contains(&Use::Removes)
            && !uses.contains(&Use::Other)
            && (waits || uses.contains(&Use::NamesHolder));
        is_lock.then(|| name.to_owned())
    };
    let calls =
        statements().filter(|statement| statement.len() < 300 && statement.contains("kdir"));
    calls.take(MOST_CALLS).filter_map(lock).collect()
}

#[test]
fn a_lock_is_told_from_a_folder_for_scratch_files_or_results() {
    for (script, expected) in [
        ("until mkdir .gate 2>/dev/null; do echo waiting for .gate; done; rmdir .gate", ".gate"),
        ("G=\"$(dirname \"$0\")/.gate\"\nwhile ! mkdir \"$G\"; do :; done\nrm -rf \"$G\"", ".gate"),
        (
            "mkdir \"${d}/turn\" || exit; echo $$ >$d/turn/pid; trap 'rm -r \"$d/turn\"' EXIT",
            "turn",
        ),
        ("G = ROOT / 'gate'\nG.mkdir()\n(G / 'owner').write_text(me)\nshutil.rmtree(G)", "gate"),
        (
            "const g = join(r, 'gate');\nfs.mkdirSync(g); write(join(g, 'pid')); fs.rmSync(g)",
            "gate",
        ),
        ("try: os.mkdir('out', 0o700)\nexcept FileExistsError: shutil.rmtree('out')", ""),
        ("rm -rf build; if mkdir build; then make; fi", ""),
        ("rm -rf run; mkdir run; echo $$ >run/pid; work >run/result", ""),
        ("R = 'run'\nrmtree(R)\nos.mkdir(R)\nopen(join(R, 'pid'))\nopen(join(R, name))", ""),
        ("until mkdir -p out; do :; done; rm -r out", ""),
        ("if mkdir run; then echo $$ >run/pid; rm run/pid; fi", ""),
        ("id=$(cat state/next); until mkdir \"claims/$id\"; do :; done; rmdir \"claims/$id\"", ""),
    ] {
        assert_eq!(lock_folders(script).concat(), expected, "{script}");
    }
}
