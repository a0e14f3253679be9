//! What a script does with the file of counters.

use regex_lite::Regex;

use super::code::{MOVES, WRITES, assignment, has_any, statements, with_variables};
use super::item_paths::TESTS;
use super::script::Script;
use super::words;

/// The fields that the script sets in the object that holds `counter`, which a new file may still lack.
pub(super) fn fields_beside<'s>(script: &'s Script, counter: &str) -> Vec<&'s str> {
    let found = |pattern: String, text: &'s str| -> Vec<&'s str> {
        let Ok(pattern) = Regex::new(&pattern) else { return Vec::new() };
        let group = |groups: regex_lite::Captures<'s>| groups.iter().skip(1).flatten().next();
        pattern.captures_iter(text).filter_map(group).map(|found| found.as_str()).collect()
    };
    let field = regex_lite::escape(counter);
    if script.is_shell() {
        let filters = script.text.split('\'').flat_map(str::lines);
        let filters = filters.filter(|filter| filter.contains(&format!(".{counter}")));
        let assigned = || r"\.(\w+)(?:\[[^\]]*\])? *[-+|]?=[^=]".to_owned();
        return filters.flat_map(|filter| found(assigned(), filter)).collect();
    }
    let mut objects = found(format!(r#"(\w+)(?:\.|\[["']){field}\b"#), &script.text);
    objects.sort_unstable();
    objects.dedup();
    let of_object = |object: &str| {
        let member =
            r#"\[["'](\w+)["']\]|\.(?:setdefault|update)\(\{?["']?(\w+)|\.(\w+) *[-+|?]*=[^=]"#;
        found(format!(r"\b{object}(?:{member})"), &script.text)
    };
    objects.into_iter().flat_map(of_object).collect()
}

/// Whether the script writes the file, and gets on without one: it never reads it, or has a default.
pub(super) fn makes(script: &Script, file: &str) -> bool {
    let all: Vec<&str> = statements(&script.text).collect();
    let names = with_variables(&all, file);
    let names_it = |code: &&str| code.contains(file) || has_any(code, &names);
    let reads = |code: &str| {
        words::has_any(code, "jq cat source load loads read") || code.trim_start().starts_with(". ")
    };
    let writes = |code: &str| {
        has_any(code, &WRITES) || has_any(code, &MOVES) || (script.is_shell() && code.contains('>'))
    };
    let only_names_it = |code: &str| assignment(code).is_some() && !has_any(code, &["open"]);
    let has_a_default = |line: &str| {
        (has_any(line, &TESTS) || has_any(line, &["catch"]) || line.contains("|| echo"))
            && !has_any(line, &["exit", "raise", "throw", "die"])
    };
    let mut uses = all.iter().copied().filter(names_it);
    uses.clone().any(writes)
        && (uses.all(|code| !reads(code) && (writes(code) || only_names_it(code)))
            || script.text.lines().filter(names_it).any(has_a_default))
}

#[test]
fn a_script_shows_the_fields_that_it_adds_and_whether_it_needs_the_file() {
    for (name, text, fields, is_made) in [
        ("a.sh", "jq '.done += 1 | .cursor = $n' s.json >t; mv t s.json", "done cursor", false),
        ("a.sh", "[ -f s.json ] || echo {} >s.json\njq '.done+=1' s.json", "done", true),
        ("a.sh", "[ -f s.json ] || exit 1\njq '.done+=1' s.json >t", "done", false),
        (
            "a.py",
            "s = load(open('s.json'))\ns['done'] += 1\ns.setdefault('log', [])",
            "done log",
            false,
        ),
        ("a.py", "S = 's.json'\nwith open(S) as f: s = load(f)\ndump(s, open(S, 'w'))", "", false),
        ("a.py", "S = 's.json'\ns = load(S) if exists(S) else {}\ndump(s, open(S, 'w'))", "", true),
        ("a.js", "s.done++; s.last = id; job.status = 1\nwriteFileSync('s.json', t)", "last", true),
    ] {
        let script = Script::new(name.into(), text.as_bytes(), true);
        assert_eq!(fields_beside(&script, "done").join(" "), fields, "{text}");
        assert_eq!(makes(&script, "s.json"), is_made, "{text}");
    }
}
