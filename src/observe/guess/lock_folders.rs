//! Finds the folders that a script uses as mkdir locks, whatever they are named.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::scripts::tokens;

const REMOVALS: [&str; 8] =
    ["rm", "rmdir", "rmdirSync", "rmSync", "rmtree", "rm_rf", "Remove", "RemoveAll"];
const MOST_CALLS: usize = 20;

/// A folder that a script creates with a call that fails if it exists, and that it removes again.
pub(super) struct ExclusiveFolder {
    pub name: String,
    /// Whether the script goes on when the call fails. Otherwise the folder may be for temporary files.
    pub is_contended: bool,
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
    let may_exist = tokens(statement).any(|word| ["-p", "exist_ok", "recursive"].contains(&word));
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

pub(super) fn exclusive_folders(text: &str) -> Vec<ExclusiveFolder> {
    let statements = || text.split(['\n', ';']);
    let expects_to_exist = text.contains("FileExistsError") || text.contains("EEXIST");
    let folder = |statement: &str| {
        let operand = operand(statement)?;
        let word = last_word(operand)?;
        let is_variable = operand[..operand.rfind(word)?].ends_with(['$', '{']);
        let name = statements()
            .find_map(|statement| assigned(statement, word))
            .or((!is_variable).then_some(word))?;
        let removes_it = |statement: &str| {
            let mut parts = statement.split(['|', '&']).filter(|part| part.contains(word));
            parts.any(|part| {
                let is_file_inside =
                    part.contains(&format!("{word}/")) || part.contains(&format!("{word}\"/"));
                !is_file_inside && tokens(part).any(|word| REMOVALS.contains(&word))
            })
        };
        let is_condition = tokens(statement)
            .take_while(|word| *word != "mkdir")
            .any(|word| ["until", "while", "if"].contains(&word));
        statements().any(removes_it).then(|| ExclusiveFolder {
            name: name.to_owned(),
            is_contended: is_condition || expects_to_exist,
        })
    };
    let calls =
        statements().filter(|statement| statement.len() < 300 && statement.contains("kdir"));
    calls.take(MOST_CALLS).filter_map(folder).collect()
}

#[test]
fn a_lock_is_told_from_a_scratch_folder_and_from_one_that_stays() {
    for (script, expected) in [
        ("until mkdir .gate 2>/dev/null; do sleep 1; done; rmdir .gate", ".gate true"),
        (
            "G=\"$(dirname \"$0\")/.gate\"\nwhile ! mkdir \"$G\"; do :; done\nrm -rf \"$G\"",
            ".gate true",
        ),
        ("if mkdir \"${dir}/turn\"; then trap 'rm -r \"$dir/turn\"' EXIT; fi", "turn true"),
        (
            "G = ROOT / 'gate'\ntry:\n  G.mkdir()\nexcept FileExistsError: pass\nG.rmdir()",
            "gate true",
        ),
        (
            "const g = join(root, 'gate');\nfs.mkdirSync(g); e.code == 'EEXIST'; fs.rmSync(g)",
            "gate true",
        ),
        ("os.mkdir('gate', 0o700)\nshutil.rmtree('gate')", "gate false"),
        ("mkdir tmp || exit 1; rm -r tmp", "tmp false"),
        ("if mkdir -p out; then rm -r out; fi", ""),
        ("os.mkdir('out'); Path('a').mkdir(exist_ok=True)", ""),
        ("if mkdir run; then echo $$ >run/pid; rm run/pid; fi", ""),
        ("id=$(cat state/next); if mkdir \"claims/$id\"; then rmdir \"claims/$id\"; fi", ""),
    ] {
        let found = exclusive_folders(script);
        let found = found.iter().map(|folder| format!("{} {}", folder.name, folder.is_contended));
        assert_eq!(found.collect::<String>(), expected, "{script}");
    }
}
