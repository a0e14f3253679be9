//! Finds where a script writes its bare pid, so that a lock that is free now is later judged by it.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{OWN_PID, has_any, statements, with_variables};
use super::script::Script;

/// Each has the group `target`, or else writes to what its statement or the one before has opened.
static WRITES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let host = r"(?<host>\$\(hostname[^)]*\):|\$\{?HOSTNAME\}?:)?";
    let shell_pid = format!(r#""?{host}\$(?:\$|\{{?BASHPID\}}?)"?"#);
    let pid = OWN_PID;
    let text = format!(
        r#"(?:str|String)\({pid}\)(?:\.encode\(\))?|{pid}\.to(?:String\(\)|_s)|f["']\{{{pid}\}}(?:\\n)?["']|`\$\{{{pid}\}}(?:\\n)?`"#
    );
    [
        format!(r#"\b(?:echo|printf +\S+) +{shell_pid} *> *(?<target>[^\s)]+)"#),
        format!(r#"\bln +-s\w* +{shell_pid} +(?<target>[^\s)]+)"#),
        format!(r"(?:(?:write|symlink)\w*\(|, *)(?:{text}) *[,)]"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("it is valid"))
});

/// Where in a lock the pid goes.
#[derive(Debug, PartialEq)]
pub(super) enum PidPlace {
    /// The lock's own text, or its link's target.
    Content,
    /// The file of this name in the lock's folder.
    File(String),
}

pub(super) fn pid_place(script: &Script, lock: &str) -> Option<PidPlace> {
    let statements: Vec<&str> = statements(&script.text).collect();
    let names = with_variables(&statements, lock);
    let may_write =
        |statement: &&&str| statement.contains("$$") || statement.to_lowercase().contains("pid");
    let mut writes = statements.iter().enumerate().filter(|(_, statement)| may_write(statement));
    writes.find_map(|(at, statement)| {
        let groups = WRITES.iter().find_map(|write| write.captures(statement))?;
        if let Some(target) = groups.name("target") {
            // Only `pid_file` reads `HOST:PID`.
            let can_be_read =
                |place: &PidPlace| groups.name("host").is_none() || *place != PidPlace::Content;
            return place_in(target.as_str(), &names).filter(can_be_read);
        }
        let opened = statements[..at]
            .iter()
            .rev()
            .take(2)
            .find(|before| has_any(before, &["open", "openSync"]));
        let writes_to_a_handle = has_any(statement, &["write", "writeSync"]);
        let call = statement.replace(&groups[0], " ");
        place_in(&call, &names).or_else(|| place_in(opened.filter(|_| writes_to_a_handle)?, &names))
    })
}

/// `code` has a path that ends in one of `names`, or in a file below it.
fn place_in(code: &str, names: &[&str]) -> Option<PidPlace> {
    static BELOW: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\A["'}]*(?:/|["'}]* *[/,] *["']/?|["'}]* *\+ *["']/)([\w.]+)"#)
            .expect("it is valid")
    });
    let is_in_a_name = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    let mut mentions = names.iter().flat_map(|name| code.match_indices(name));
    mentions.find_map(|(at, name)| {
        let after = &code[at + name.len()..];
        let goes_on = after.starts_with(is_in_a_name) && !after.starts_with(".write");
        // A suffix may follow a shell's variable.
        let is_a_suffix = name.starts_with('.')
            && code[..at]
                .trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_')
                .ends_with('$');
        if (code[..at].ends_with(is_in_a_name) && !is_a_suffix) || goes_on {
            return None;
        }
        // The second argument of `open` is its mode.
        let below = BELOW.captures(after).filter(|groups| groups[1].len() > 2);
        Some(below.map_or(PidPlace::Content, |groups| PidPlace::File(groups[1].to_owned())))
    })
}

#[test]
fn only_a_bare_pid_counts() {
    for (text, expected) in [
        ("L=a.lock\nwhile ! ( set -C; echo $$ > \"$L\" ) 2>/dev/null; do :; done", "itself"),
        ("ln -s $$ a.lock", "itself"),
        ("L=\"$HERE/a.lock\"; mkdir $L && printf '%s' \"$$\" >\"${L}/owner\"", "owner"),
        ("mkdir a.lock; echo $$ > a.lock/pid", "pid"),
        ("os.symlink(str(os.getpid()), 'a.lock')", "itself"),
        (
            "L = R / 'a.lock'\nfd = os.open(L, os.O_EXCL)\nos.write(fd, str(os.getpid()).encode())",
            "itself",
        ),
        ("with open('a.lock', 'x') as f:\n f.write(f'{os.getpid()}')", "itself"),
        ("L = R / 'a.lock'\nL.mkdir()\n(L / 'pid').write_text(str(os.getpid()))", "pid"),
        (
            "const D = 'd', L = join(D, 'a.lock')\nwriteFileSync(L, String(process.pid), {flag: 'wx'})",
            "itself",
        ),
        ("L = 'a.lock'; writeFileSync(join(L, 'holder'), `${process.pid}`)", "holder"),
        ("echo \"$(hostname):$$\" > a.lock/owner", "owner"),
        ("echo \"$(hostname):$$\" > a.lock", ""),
        ("L=a.lock; echo $N $$ > $L", ""),
        ("L=a.lock; touch $L; echo $$ > $LOG; echo $$ > a.lock.pid", ""),
        ("writeFileSync('a.lock', JSON.stringify({pid: String(process.pid)}))", ""),
        ("open('a.lock', 'x')\nprint('I am', str(os.getpid()))", ""),
    ] {
        let place = pid_place(&Script::new("a".into(), text.as_bytes(), true), "a.lock");
        let shown = match place {
            Some(PidPlace::Content) => "itself".to_owned(),
            Some(PidPlace::File(name)) => name,
            None => String::new(),
        };
        assert_eq!(shown, expected, "{text}");
    }
}
