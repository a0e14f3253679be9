//! Reads a process's command line, and picks the parts that are safe to show.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;

use crate::base::text;
use crate::sys::Process;

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];
const OTHER_INTERPRETERS: &[&str] = &[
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

/// The file name, without `.exe`.
pub(crate) fn program_name(argument: &OsStr) -> String {
    let name = Path::new(argument).file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".exe").to_owned()
}

pub(crate) fn is_interpreter(program: &str) -> bool {
    let program =
        program.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.').to_lowercase();
    SHELLS.contains(&&*program) || OTHER_INTERPRETERS.contains(&&*program)
}

/// The program and its script's file name. Other arguments are left out, because they can hold
/// secrets.
pub(crate) fn shown_command(process: &Process) -> String {
    let Some((first, rest)) = process.arguments.split_first() else { return "?".to_owned() };
    // A program that sets its own title puts its arguments into the first one.
    let program = program_name(
        first.to_string_lossy().split_whitespace().next().unwrap_or_default().as_ref(),
    );
    // Flags that take no value, and do not make the next word the code to run.
    let plain_flags = if SHELLS.contains(&&*program) { "eluvx" } else { "BOuv" };
    let is_plain_flag = |word: &Cow<'_, str>| {
        word.strip_prefix('-').is_some_and(|flags| {
            !flags.is_empty() && flags.chars().all(|flag| plain_flags.contains(flag))
        })
    };
    let next = rest.iter().map(|word| word.to_string_lossy()).find(|word| !is_plain_flag(word));
    let is_file_name = |name: &String| {
        name.chars().all(|letter| letter.is_alphanumeric() || "._-+".contains(letter))
    };
    let script = next
        .filter(|word| is_interpreter(&program) && !word.starts_with('-'))
        .map(|word| program_name(OsStr::new(&*word)));
    text::shortened(
        &text::joined([program].into_iter().chain(script.filter(is_file_name)), " "),
        100,
    )
}
