//! Reads from a script what a worker adds to an item's path when it claims or ends it.
//!
//! A folder with nothing in progress does not show that, and a requeue must take it off again.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{MOVES, OWN_PID, has_any, statements, tokens, with_variables};
use super::script::Script;
use super::words;
use crate::base::text;

/// Stand for the folder, a pid and any other value in a simplified statement.
const FOLDER: &str = "\u{1}";
const PID: &str = "\u{2}";
const VALUE: &str = "\u{3}";

#[derive(Debug, PartialEq)]
pub(super) enum Addition {
    /// Each with the text between the pid and the name.
    PidBefore(String),
    PidAfter(String),
    /// A folder for each worker, with or without the pid at the end of its name.
    PidFolder,
    OtherFolder,
    /// Several values make up the name, such as a worker's id and the item's name.
    Other,
}

static PID_IN_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let pid = OWN_PID;
    Regex::new(&format!(r"\$\$|\$\{{?BASHPID\}}?|(?:str|String)\({pid}\)|[$#]?\{{{pid}\}}|{pid}"))
        .expect("it is valid")
});

/// Where a move puts an item, in the marks of a simplified statement.
struct Target<'a> {
    statement: &'a str,
    path: String,
    /// Whether the script makes that path as a folder.
    is_a_folder: bool,
}

/// By the first move into the folder.
pub(super) fn addition(script: &Script, folder: &str) -> Option<Addition> {
    let Target { path, is_a_folder, .. } = targets(script, folder).into_iter().next()?;
    if is_a_folder { Some(worker_folder(&path)) } else { addition_in(&path) }
}

/// Whether all that is moved there gets another ending than those of `extensions`, as in `done/$name.ok`.
pub(super) fn gets_another_ending(script: &Script, folder: &str, extensions: &[&str]) -> bool {
    let targets = targets(script, folder);
    !targets.is_empty()
        && targets.into_iter().all(|Target { statement, path, is_a_folder }| {
            let ending = path.strip_prefix(VALUE).and_then(|rest| rest.rsplit_once('.'));
            !is_a_folder
                && ending.is_some_and(|(_, ending)| match ending {
                    // Any other value may be the item's own extension.
                    VALUE => words::has_any(statement, "date time timestamp now"),
                    _ => !extensions.contains(&ending) && !words::has_any(ending, words::TEMPORARY),
                })
        })
}

/// Of each move that names `folder`, by itself or through a variable.
fn targets<'a>(script: &'a Script, folder: &str) -> Vec<Target<'a>> {
    let statements: Vec<&str> = statements(&script.text).collect();
    let names = with_variables(&statements, folder);
    let any_name = text::joined(names.iter().map(|name| regex_lite::escape(name)), "|");
    let mention = Regex::new(&format!(r"\$?\{{(?:{any_name})\}}|\$?\b(?:{any_name})\b"));
    let Ok(mention) = mention else { return Vec::new() };
    let mut targets = Vec::new();
    let mut paths: Vec<(&str, String)> = Vec::new();
    let is_made = |variable: &str| {
        statements.iter().any(|statement| {
            has_any(statement, &["mkdir", "mkdirSync", "makedirs", "Mkdir", "MkdirAll", "mkdir_p"])
                && has_any(statement, &[variable])
                && !has_any(statement, &["dirname", "parent", "Dir"])
        })
    };
    for &statement in &statements {
        let path = names
            .iter()
            .any(|name| statement.contains(name))
            .then(|| path_below(statement, &mention))
            .flatten();
        if has_any(statement, &MOVES) {
            let by_variable =
                || paths.iter().rev().find(|(variable, _)| has_any(statement, &[variable]));
            let (path, is_a_folder) = match (path, by_variable()) {
                (Some(path), _) => (path, false),
                (None, Some((variable, path))) => (path.clone(), is_made(variable)),
                (None, None) => continue,
            };
            targets.push(Target { statement, path, is_a_folder });
        } else if let Some((before, _)) = statement.split_once('=') {
            paths.extend(tokens(before).last().zip(path));
        }
    }
    targets
}

/// What follows the folder in a path, with no quotes, and with a mark for each value.
fn path_below(statement: &str, folder: &Regex) -> Option<String> {
    static VALUES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\([^)]*\)|\$?\{[^}]*\}|\$\w+").expect("it is valid"));
    static BELOW: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"{FOLDER}(?: */ *|, *)([^\s)]*)")).expect("it is valid")
    });
    static QUOTES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\bf["']|["'`]| *\+ *"#).expect("it is valid"));
    let simple = folder.replace_all(statement, FOLDER);
    let simple = PID_IN_CODE.replace_all(&simple, PID);
    let simple = VALUES.replace_all(&simple, VALUE);
    let simple = QUOTES.replace_all(&simple, "");
    let path = BELOW.captures(&simple)?.get(1)?.as_str().trim_end_matches(',');
    // The item keeps its name if the move's other path ends alike.
    Some(if simple.matches(path).count() > 1 { VALUE } else { path }.to_owned())
}

fn worker_folder(name: &str) -> Addition {
    if name.ends_with(PID) { Addition::PidFolder } else { Addition::OtherFolder }
}

fn addition_in(path: &str) -> Option<Addition> {
    let is_separator = |letter: char| "._-@".contains(letter);
    let between = |text: &str, rest: &str| {
        (rest.len() < text.len() && !rest.contains(PID) && !rest.contains('/'))
            .then_some(text.len() - rest.len())
    };
    if let Some(after) = path.strip_prefix(PID) {
        if after.is_empty() || after.starts_with('/') {
            return Some(Addition::PidFolder);
        }
        if let Some(length) = between(after, after.trim_start_matches(is_separator)) {
            return Some(Addition::PidBefore(after[..length].to_owned()));
        }
    }
    if let Some((folder, _)) =
        path.split_once('/').filter(|(folder, _)| folder.contains(PID) || folder.contains(VALUE))
    {
        return Some(worker_folder(folder));
    }
    if let Some(before) = path.strip_suffix(PID)
        && let Some(length) = between(before, before.trim_end_matches(is_separator))
        && before.matches(VALUE).count() < 2
    {
        return Some(Addition::PidAfter(before[before.len() - length..].to_owned()));
    }
    // `$stem.$extension` is one name.
    let values = path.replace(&format!("{VALUE}.{VALUE}"), VALUE).matches(VALUE).count();
    (path.contains(PID) || values > 1).then_some(Addition::Other)
}

#[test]
fn the_claim_is_the_first_move_into_the_folder() {
    for (text, expected) in [
        ("mine=\"doing/$$-$f\"\nmv \"todo/$f\" \"$mine\"", r#"Some(PidBefore("-"))"#),
        ("W=$ROOT/doing; mv \"$f\" \"${W}/$(basename \"$f\").$$\"", r#"Some(PidAfter("."))"#),
        ("os.rename(src, f'doing/{os.getpid()}__{name}')", r#"Some(PidBefore("__"))"#),
        (
            "D = B / 'doing'\nto = D / f'{f.name}.{os.getpid()}'\nf.rename(to)",
            r#"Some(PidAfter("."))"#,
        ),
        ("os.rename(a, join('doing', name + '@' + str(os.getpid())))", r#"Some(PidAfter("@"))"#),
        ("renameSync(a, join(root, 'doing', `${process.pid}_${f}`))", r#"Some(PidBefore("_"))"#),
        ("mine=doing/$$; mkdir -p $mine; mv $f $mine/", "Some(PidFolder)"),
        (
            "me = `doing/w-${process.pid}`; mkdirSync(me); renameSync(f, `${me}/${n}`)",
            "Some(PidFolder)",
        ),
        ("mv $f doing/worker-$$/$name", "Some(PidFolder)"),
        ("me=doing/$1; mkdir -p $me; mv $f $me/", "Some(OtherFolder)"),
        ("mv $f doing/$WORKER-$name", "Some(Other)"),
        ("mv $f doing/$name.$HOST.$$", "Some(Other)"),
        ("mv $f doing/$name.$$.csv", "Some(Other)"),
        ("mv $f doing/$stem.$ext", "None"),
        ("mv todo/${id}_$try.job doing/${id}_$try.job", "None"),
        ("log=doing/$f.$$.log; mv $f doing/; mv doing/$f.$$.out done/", "None"),
        ("shutil.move(os.path.join('todo', f), os.path.join('doing', f))", "None"),
    ] {
        let found = addition(&Script::new("a".into(), text.as_bytes(), true), "doing");
        assert_eq!(format!("{found:?}"), expected, "{text}");
    }
}
