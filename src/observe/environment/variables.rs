//! The environment variables that a connector's Markdown needs, and its headings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex_lite::Regex;

use crate::model::VariableNeed;

/// Variables that a shell, awk or a query language defines itself.
const BUILT_IN: &[&str] = &[
    "BASH",
    "BASHPID",
    "BASH_REMATCH",
    "BASH_SOURCE",
    "BASH_VERSION",
    "COLUMNS",
    "EPOCHREALTIME",
    "EPOCHSECONDS",
    "EUID",
    "FNR",
    "FUNCNAME",
    "HOSTNAME",
    "IFS",
    "LINENO",
    "MAPFILE",
    "NF",
    "NR",
    "OLDPWD",
    "OPTARG",
    "OPTIND",
    "OSTYPE",
    "PIPESTATUS",
    "PPID",
    "PWD",
    "RANDOM",
    "REPLY",
    "SECONDS",
    "SHLVL",
    "UID",
];

pub(super) struct Document {
    /// In lower case.
    pub headings: Vec<String>,
    pub variables: BTreeMap<String, VariableNeed>,
}

struct Snippet {
    range: Range<usize>,
    is_example: bool,
}

enum Block {
    /// In lower case.
    Heading(String),
    Code,
    Html,
}

pub(super) fn parse(text: &str) -> Document {
    let mut headings = Vec::new();
    let mut snippets = Vec::new();
    // Whether the last line of text introduced an example. Remembered so that no line is searched
    // twice.
    let mut follows_example = false;
    let mut read_to = 0;
    for (block, range) in blocks(text) {
        match block {
            Block::Heading(words) => headings.push(words),
            Block::Code => {
                let mut above = text[read_to..range.start].lines().rev();
                if let Some(line) = above.find(|line| line.contains(char::is_alphanumeric)) {
                    follows_example = introduces_example(line);
                }
                read_to = range.start;
                let is_example = follows_example || says_it_is_example(&text[range.clone()]);
                snippets.push(Snippet { range, is_example });
            }
            Block::Html if text[range.clone()].trim_start().starts_with("<!--") => {
                snippets.push(Snippet { range, is_example: true });
            }
            Block::Html => {}
        }
    }
    Document { headings, variables: variables(text, &snippets) }
}

/// The Markdown parser uses up to 100 times the size of its input, so it is fed in chunks.
const MAX_CHUNK: usize = 1 << 20;

/// Each chunk ends before its last block, which may be cut off, unless that block fills most of the
/// chunk.
fn blocks(text: &str) -> impl Iterator<Item = (Block, Range<usize>)> {
    let mut next = 0;
    let chunks = std::iter::from_fn(move || {
        let start = next;
        let end = text.floor_char_boundary(next + MAX_CHUNK);
        let (mut blocks, last) = blocks_of_chunk(&text[start..end]);
        next = if end < text.len() && last > MAX_CHUNK / 2 { start + last } else { end };
        blocks.retain(|(_, range)| start + range.start < next);
        let in_text = move |range: Range<usize>| start + range.start..start + range.end;
        let blocks = blocks.into_iter().map(move |(block, range)| (block, in_text(range)));
        (start < next).then_some(blocks)
    });
    chunks.flatten()
}

/// Also returns the offset of the line on which the last top-level block of any kind starts.
fn blocks_of_chunk(chunk: &str) -> (Vec<(Block, Range<usize>)>, usize) {
    let mut blocks = Vec::new();
    let mut heading = None;
    let mut depth = 0_usize;
    let mut last = 0;
    for (event, range) in Parser::new(chunk).into_offset_iter() {
        last = if depth == 0 { range.start } else { last };
        depth += usize::from(matches!(event, Event::Start(_)));
        depth -= usize::from(matches!(event, Event::End(_)));
        match event {
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(words) | Event::Code(words) => {
                heading.iter_mut().for_each(|heading| heading.push_str(&words.to_lowercase()));
            }
            Event::End(TagEnd::Heading(_)) => {
                blocks.extend(heading.take().map(|words| (Block::Heading(words), range)));
            }
            Event::Start(Tag::CodeBlock(_)) => blocks.push((Block::Code, range)),
            Event::Start(Tag::HtmlBlock) => blocks.push((Block::Html, range)),
            _ => {}
        }
    }
    (blocks, chunk[..last].rfind('\n').map_or(0, |end| end + 1))
}

fn introduces_example(line: &str) -> bool {
    let mut words =
        line.split_whitespace().map(|word| word.trim_matches(|edge: char| !edge.is_alphanumeric()));
    words.any(|word| {
        ["example", "examples", "usage", "e.g"].iter().any(|known| word.eq_ignore_ascii_case(known))
    })
}

fn says_it_is_example(snippet: &str) -> bool {
    let mut comments = snippet.lines().filter_map(|line| {
        let line = line.trim_start_matches(['>', ' ', '\t']);
        let whole = ["#", "//", "-- "].iter().find_map(|mark| line.strip_prefix(mark));
        whole.or_else(|| Some(line.split_once(" # ")?.1))
    });
    comments.any(introduces_example)
}

fn variables(text: &str, snippets: &[Snippet]) -> BTreeMap<String, VariableNeed> {
    let mut needs = BTreeMap::<String, VariableNeed>::new();
    let mut assigned = BTreeSet::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        offset += line.len();
        let after = snippets.partition_point(|snippet| snippet.range.start < offset);
        let snippet =
            snippets[..after].last().filter(|snippet| snippet.range.end > offset - line.len());
        let uses = uses(line, snippet.is_some());
        let in_example = snippet.is_some_and(|snippet| snippet.is_example);
        for (name, need) in &uses {
            let need = if in_example { VariableNeed::Unclear.min(*need) } else { *need };
            let known = needs.entry((*name).to_owned()).or_insert(need);
            *known = need.max(*known);
        }
        // `URI="$URI?x"` still needs the variable, and an example may only show how to set it.
        if !in_example {
            let fresh = assignments(line).filter(|(name, value)| {
                !self::uses(value, true).contains(&(*name, VariableNeed::Yes))
            });
            assigned.extend(fresh.map(|(name, _)| name));
        }
    }
    for (name, need) in &mut needs {
        if assigned.contains(name.as_str()) || BUILT_IN.contains(&name.as_str()) {
            *need = VariableNeed::No;
        }
    }
    needs
}

/// The `$NAME` and `${NAME…}` of one line.
fn uses(line: &str, is_code: bool) -> Vec<(&str, VariableNeed)> {
    let mut found = Vec::new();
    let mut quote = None;
    let mut previous = ' ';
    for (at, character) in line.char_indices() {
        match character {
            _ if previous == '\\' => {
                previous = ' ';
                continue;
            }
            '\'' | '"' if is_code && quote.is_none() => quote = Some(character),
            '\'' | '"' if quote == Some(character) => quote = None,
            '$' if previous != '$' => {
                found.extend(reference(&line[at + 1..]).map(|(name, need)| {
                    (name, if quote == Some('\'') { need.min(VariableNeed::Unclear) } else { need })
                }))
            }
            _ => {}
        }
        previous = character;
    }
    found
}

fn reference(after_dollar: &str) -> Option<(&str, VariableNeed)> {
    let braced = after_dollar.strip_prefix('{');
    let text = braced.unwrap_or(after_dollar);
    let length = text.find(|next: char| !next.is_ascii_alphanumeric() && next != '_');
    let (name, rest) = text.split_at(length.unwrap_or(text.len()));
    let is_variable = name.len() > 1
        && !name.starts_with(|first: char| first.is_ascii_digit())
        && name.contains(|letter: char| letter.is_ascii_uppercase())
        && !name.contains(|letter: char| letter.is_ascii_lowercase());
    let has_default = braced.is_some() && rest.trim_start_matches(':').starts_with(['-', '=', '+']);
    is_variable.then_some((name, if has_default { VariableNeed::No } else { VariableNeed::Yes }))
}

/// The names that a line of shell sets, each with the text of its value.
fn assignments(line: &str) -> impl Iterator<Item = (&str, &str)> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r"(?:^[>\s]*|[;&|(]\s+|\b(?:then|do)\s+)(?:(?:export|local|readonly|declare)\s+(?:-\w+\s+)*)?",
            r"([A-Z_][A-Z0-9_]*)=([^;\s]*)",
            r"|\bfor\s+([A-Z_][A-Z0-9_]*)\s+in\b",
            r"|\bread\s+(?:-\w+\s+)*([A-Z_][A-Z0-9_ ]*)",
            r"|\$\{([A-Z_][A-Z0-9_]*):?=",
        );
        Regex::new(pattern).expect("the pattern is valid")
    });
    // The pattern is slow, and most lines set nothing.
    let may_assign = ["=", "for ", "read -"].iter().any(|word| line.contains(word));
    let found = may_assign.then(|| ASSIGNMENT.captures_iter(line)).into_iter().flatten();
    found.flat_map(|parts| {
        let names = [1, 3, 4, 5].into_iter().find_map(|group| parts.get(group));
        let value = parts.get(2).map_or("", |value| value.as_str());
        let names = names.map_or("", |names| names.as_str()).split_whitespace();
        names.map(move |name| (name, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(need: VariableNeed, text: &str) -> Vec<String> {
        let variables = parse(text).variables.into_iter();
        variables.filter(|(_, found)| *found == need).map(|(name, _)| name).collect()
    }

    #[test]
    fn plain_and_braced_names_are_needed() {
        let text = "Use `$AA`, ${BB} and ${CC:?}.\n```sh\nDD=\"$DD/x\"; get \"u?EE=$EE\" \"it's $FF\"\n```";
        assert_eq!(with(VariableNeed::Yes, text), ["AA", "BB", "CC", "DD", "EE", "FF"]);
    }

    #[test]
    fn a_snippet_across_a_chunk_boundary_is_not_split() {
        let before = "word\n\n".repeat(MAX_CHUNK / 6 - 3);
        let text = before + "Usage:\n```\n# no heading\n$AA\n```\n# Last\n$BB\n";
        assert_eq!(parse(&text).headings, ["last"]);
        assert_eq!(with(VariableNeed::Yes, &text), ["BB"]);
    }

    #[test]
    fn a_heading_across_a_chunk_boundary_counts_once() {
        let text = "word\n\n".repeat(MAX_CHUNK / 6 - 1) + "# Cut in `the` middle\n";
        assert_eq!(parse(&text).headings, ["cut in the middle"]);
    }

    #[test]
    fn other_dollar_signs_are_not_needed_variables() {
        let text = "$lookup \\$SAMPLE $1 $5.00 $(date) $$ROOT ${SIZE:-1} $PWD $Mixed\n\
                    ```sh\nexport URI=x\nfor ROW in a; do echo $ROW $URI; done\n\
                    while read -r ONE TWO; do echo $ONE $TWO; done\n```";
        assert_eq!(with(VariableNeed::Yes, text), [""; 0]);
    }

    #[test]
    fn names_in_examples_alone_are_unclear() {
        let text = "An example:\n\n```\n$AA $DD\n```\nThen\n```\n# Usage:\n$BB\n```\n\
                    Ask example.com\n```\n$DD '$CC'\n```";
        assert_eq!(with(VariableNeed::Unclear, text), ["AA", "BB", "CC"]);
        assert_eq!(with(VariableNeed::Yes, text), ["DD"]);
    }
}
