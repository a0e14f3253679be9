//! Brace expansion of `{a,b}` in patterns. Braces without a comma are literal.

const MOST_CHOICES: usize = 64;

/// The length of the character class `[…]` at the start of `text`. Its first member may be `]`.
pub(super) fn class_length(text: &str) -> Option<usize> {
    let members = text.strip_prefix("[!").or(text.strip_prefix('['))?;
    let (end, _) = members.char_indices().skip(1).find(|(_, letter)| *letter == ']')?;
    Some(text.len() - members.len() + end + 1)
}

/// The offsets of the opening brace, commas and closing brace of the first group that closes.
fn first_group(text: &str) -> Option<Vec<usize>> {
    let mut open = Vec::<Vec<usize>>::new();
    let mut class_end = 0;
    for (at, letter) in text.char_indices() {
        match letter {
            _ if at < class_end => {}
            '[' => class_end = at + class_length(&text[at..]).unwrap_or(0),
            '{' => open.push(vec![at]),
            ',' => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
            '}' => {
                if let Some(marks) = open.pop().filter(|marks| marks.len() > 1) {
                    return Some([marks, vec![at]].concat());
                }
            }
            _ => {}
        }
    }
    None
}

/// Expands all brace groups.
pub(super) fn expanded(text: &str) -> Result<Vec<String>, String> {
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(next) = pending.pop() {
        match first_group(&next) {
            Some(marks) => {
                let before = &next[..marks[0]];
                let after = &next[marks[marks.len() - 1] + 1..];
                let choices = marks.windows(2).rev().take(MOST_CHOICES + 1);
                pending.extend(
                    choices.map(|ends| [before, &next[ends[0] + 1..ends[1]], after].concat()),
                );
            }
            None => done.push(next),
        }
        if done.len() + pending.len() > MOST_CHOICES {
            return Err(format!("`{text}` stands for more than {MOST_CHOICES} patterns"));
        }
    }
    Ok(done)
}

#[test]
fn only_braces_with_a_comma_are_choices() {
    for (text, choices) in [
        ("a{,.b}{1,2}", "a1 a2 a.b1 a.b2"),
        ("{{id},x}", "{id} x"),
        ("[{,}]{a", "[{,}]{a"),
        ("{[,]}", "{[,]}"),
    ] {
        assert_eq!(expanded(text).unwrap().join(" "), choices);
    }
    assert!(expanded(&"{a,b}".repeat(40)).is_err());
}
