//! Finds the members of a list or map deep in a JSON text, in one pass over it.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{ReadError, json};

/// Slices of the source text.
pub(super) struct Member<'a> {
    /// Its key in a map, or else its value.
    pub first: &'a str,
    pub value: &'a str,
}

pub(super) fn too_many(most: usize) -> ReadError {
    ReadError::Content(format!("it has more than {most} records"))
}

/// Returns `None` if `steps` lead to no list or map. The whole text must be valid.
pub(super) fn members_at<'a>(
    text: &'a str,
    steps: &[&str],
    most: usize,
) -> Result<Option<Vec<Member<'a>>>, ReadError> {
    let mut input = serde_json::Deserializer::from_str(text);
    let members = Descent { rest: text, steps, most }
        .deserialize(&mut input)
        .and_then(|members| input.end().map(|()| members))
        .map_err(|error| json::describe(text, error))?;
    match members {
        Some(members) if members.len() > most => Err(too_many(most)),
        members => Ok(members),
    }
}

#[derive(Clone, Copy)]
struct Descent<'a, 's> {
    /// The text from before the next value to the end.
    rest: &'a str,
    steps: &'s [&'s str],
    /// One member more than this is kept, which shows that there are too many.
    most: usize,
}

impl<'a> Descent<'a, '_> {
    /// One step down, into the value that follows `read`.
    fn after(self, read: &str) -> Self {
        let rest = &self.rest[json::place(self.rest, read).end..];
        Self { rest, steps: &self.steps[1..], ..self }
    }

    fn add(self, members: &mut Vec<Member<'a>>, first: &'a RawValue, value: &'a RawValue) {
        if members.len() <= self.most {
            members.push(Member { first: first.get(), value: value.get() });
        }
    }
}

impl<'a> DeserializeSeed<'a> for Descent<'a, '_> {
    type Value = Option<Vec<Member<'a>>>;

    fn deserialize<D: Deserializer<'a>>(self, input: D) -> Result<Self::Value, D::Error> {
        // Other values are skipped, since serde_json refuses some that jq reads, such as 1e999.
        match self.rest.bytes().find(|byte| !b":, \t\r\n".contains(byte)) {
            Some(b'{' | b'[') => input.deserialize_any(self),
            _ => input.deserialize_ignored_any(IgnoredAny).map(|_| None),
        }
    }
}

impl<'a> Visitor<'a> for Descent<'a, '_> {
    type Value = Option<Vec<Member<'a>>>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list or an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let mut found = self.steps.is_empty().then(Vec::new);
        while let Some(key) = input.next_key::<&RawValue>()? {
            match (self.steps.first(), &mut found) {
                (None, Some(members)) => self.add(members, key, input.next_value()?),
                // Of two equal keys the last counts, as in jq.
                (Some(step), _) if json::string(key.get()).as_deref() == Some(step) => {
                    found = input.next_value_seed(self.after(key.get()))?;
                }
                _ => drop(input.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let mut found = self.steps.is_empty().then(Vec::new);
        let wanted = self.steps.first().and_then(|step| step.parse::<usize>().ok());
        let mut read = &self.rest[..self.rest.find('[').map_or(0, |at| at + 1)];
        for index in 0.. {
            if Some(index) == wanted {
                let Some(inner) = input.next_element_seed(self.after(read))? else { break };
                found = inner;
            } else {
                let Some(entry) = input.next_element::<&RawValue>()? else { break };
                read = entry.get();
                if let (None, Some(members)) = (self.steps.first(), &mut found) {
                    self.add(members, entry, entry);
                }
            }
        }
        Ok(found)
    }
}

#[test]
fn members_are_those_that_jq_finds() {
    let text = r#"{"a": [1], "n": 1e999, "s": "\ud800", "\u0061" : [[2], {"k": [3, 4]}, 5]}"#;
    let values = |path| {
        let steps: Vec<&str> = json::steps(path).collect();
        let members = members_at(text, &steps, 4).unwrap()?;
        Some(members.iter().map(|member| member.value).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(values("a.0").unwrap(), "2");
    assert_eq!(values("a.1.k").unwrap(), "3 4");
    assert_eq!(["n", "s", "a.2", "a.3", "a.k", "b"].map(values), [const { None }; 6]);
    assert_eq!(members_at(text, &["a"], 2).err(), Some(too_many(2)));
}
