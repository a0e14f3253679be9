//! Compares values by how they print, since few of the doctor's types can be hashed.

use std::fmt::Debug;

use crate::tests::memory::files::fingerprint;

/// What stands between braces has names, so its order does not count: a hash map has none.
pub fn fingerprint_of(value: &dyn Debug) -> u64 {
    let printed = format!("{value:?}");
    let (text, mut at, mut start) = (printed.as_bytes(), 0, 0);
    // For each open brace: the sum of its members, the member so far, and the brackets that are open in that.
    let (mut outer, (mut sum, mut member, mut depth)) = (Vec::new(), (0_u64, 0_u64, 0));
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b'"' => {
                while text[at] != b'"' {
                    at += 1 + usize::from(text[at] == b'\\');
                }
                at += 1;
            }
            b'[' | b'(' => depth += 1,
            b']' | b')' => depth -= 1,
            b'{' | b',' | b'}' if *byte == b'{' || (depth == 0 && !outer.is_empty()) => {
                member = fingerprint((member, text[start..at - 1].trim_ascii()));
                start = at;
                (sum, member, depth) = match byte {
                    b',' => (sum.wrapping_add(member), 0, 0),
                    b'{' => {
                        outer.push((sum, member, depth));
                        (0, 0, 0)
                    }
                    _ => {
                        let (above, before, depth) = outer.pop().unwrap();
                        (above, fingerprint((before, sum.wrapping_add(member))), depth)
                    }
                };
            }
            _ => {}
        }
    }
    fingerprint((member, &text[start..]))
}

#[test]
fn only_the_order_within_braces_is_lost() {
    let [one, reordered, others @ ..] = [
        r#"A { a: {1: [1, 2], 2: "}, \""}, b: 3 }"#,
        r#"A { b: 3, a: {2: "}, \"", 1: [1, 2]} }"#,
        r#"A { a: {1: [2, 1], 2: "}, \""}, b: 3 }"#,
        r#"A { a: {2: [1, 2], 1: "}, \""}, b: 3 }"#,
        r#"A { a: {1: [1, 2], 2: "},\""}, b: 3 }"#,
        r#"A { a: {1: [1, 2], b: 3}, 2: "}, \"" }"#,
        r#"B { a: {1: [1, 2], 2: "}, \""}, b: 3 }"#,
    ]
    .map(|text| fingerprint_of(&format_args!("{text}")));
    assert!(one == reordered && !others.contains(&one));
}
