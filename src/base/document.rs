//! Reads and edits a pipeline's data files. Edits preserve the encoding and all unrelated bytes.

use std::ops::Range;

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::{Fields, ReadError, encoding, json, json_edit, text_counters, yaml, yaml_edit};

const MOST_REMAINS: usize = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    #[default]
    Json,
    Yaml,
    /// YAML between two lines of `---`, at the start of a text.
    FrontMatter,
    /// One whole number, whose name is `count`.
    Number,
    /// A `NAME=VALUE` on each line.
    KeyValue,
}

impl Format {
    pub fn parse(self, bytes: &[u8]) -> Result<Value, ReadError> {
        if self == Self::Json {
            return json::parse(bytes);
        }
        if let Some(syntax) = self.text_syntax() {
            return text_counters::parse(bytes, syntax);
        }
        let text = json::text_of(bytes)?;
        parse_yaml(&text[self.find_yaml(&text)?])
    }

    /// Like `parse`, but for large JSON only the `wanted` fields are guaranteed to be present.
    pub fn parse_fields(self, bytes: &[u8], wanted: &Fields) -> Result<Value, ReadError> {
        match self {
            Self::Json => wanted.parse(bytes),
            _ => self.parse(bytes),
        }
    }

    /// Sets numbers in the object at the dotted `path`.
    pub fn with_numbers(
        self,
        bytes: &[u8],
        path: &str,
        numbers: &[(&str, i64)],
    ) -> Result<Vec<u8>, ReadError> {
        let mut bytes = bytes.to_vec();
        for (name, number) in numbers {
            let path = steps(path, Some(name));
            match (self, self.text_syntax()) {
                (Self::Json, _) => json_edit::set(&mut bytes, &path, &Value::from(*number))?,
                (Self::Number, _) if bytes.trim_ascii().is_empty() => {
                    bytes = format!("{number}\n").into()
                }
                (_, Some(syntax)) => text_counters::set(&mut bytes, syntax, name, *number)?,
                _ => self.set_in_yaml(&mut bytes, &path, *number)?,
            }
        }
        Ok(bytes)
    }

    /// A new file of JSON or `NAME=VALUE` lines, with only these numbers in the object at the dotted `path`.
    pub fn of_numbers(self, path: &str, numbers: &[(&str, i64)]) -> Vec<u8> {
        if self == Self::KeyValue {
            let lines = numbers.iter().map(|(name, number)| format!("{name}={number}\n"));
            return lines.collect::<String>().into();
        }
        let counters = Value::from_iter(numbers.iter().copied());
        let outer = steps(path, None).into_iter().rev();
        format!("{}\n", outer.fold(counters, |inner, name| Value::from_iter([(name, inner)])))
            .into()
    }

    /// The names in a torn file of JSON or `NAME=VALUE` lines, each with its number if that is whole.
    pub fn remains(self, bytes: &[u8]) -> Vec<(String, Option<i64>)> {
        let member = match self {
            Self::KeyValue => r#"(?m)^(?:export )?([^#=\r\n]+)=["']?(?:(\d+)["'\r\n])?"#,
            _ => r#""([^"]*)"\s*:\s*(?:(\d+)[\s,}])?"#,
        };
        let member = Regex::new(member).expect("it is valid");
        let text = encoding::decode_lines(bytes);
        let pair = |groups: Captures<'_>| {
            let number = groups.get(2).and_then(|number| number.as_str().parse().ok());
            (groups[1].trim().to_owned(), number)
        };
        member.captures_iter(&text).take(MOST_REMAINS).map(pair).collect()
    }

    fn text_syntax(self) -> Option<text_counters::Syntax> {
        match self {
            Self::Number => Some(text_counters::lone_number),
            Self::KeyValue => Some(text_counters::assignments),
            Self::Json | Self::Yaml | Self::FrontMatter => None,
        }
    }

    fn find_yaml(self, text: &str) -> Result<Range<usize>, ReadError> {
        if self == Self::Yaml {
            return Ok(0..text.len());
        }
        let mut lines = text.split_inclusive('\n');
        let opening = lines.next().filter(|line| line.trim_end() == "---");
        let start = opening.ok_or(ReadError::NoFrontMatter)?.len();
        let end = start
            + lines
                .take_while(|line| !matches!(line.trim_end(), "---" | "..."))
                .map(str::len)
                .sum::<usize>();
        if end == text.len() {
            return Err(ReadError::content("its front matter is cut off: no line of --- ends it"));
        }
        Ok(start..end)
    }

    fn set_in_yaml(self, bytes: &mut Vec<u8>, path: &[&str], number: i64) -> Result<(), ReadError> {
        let text = json::text_of(bytes)?;
        let yaml_range = self.find_yaml(&text)?;
        let old = &text[yaml_range.clone()];
        let mut expected = parse_yaml(old)?;
        let set = path.iter().try_fold(&mut expected, |value, name| {
            Some(value.as_object_mut()?.entry(*name).or_insert(Value::Null))
        });
        let edit = set
            .map(|value| *value = number.into())
            .and_then(|()| yaml_edit::number_edit(old, path, number));
        let refusal = || {
            ReadError::Content(format!(
                "`{}` cannot be set without changing more; set it by hand",
                path.join(".")
            ))
        };
        let (replaced, new) = edit.ok_or_else(refusal)?;
        encoding::splice(
            bytes,
            yaml_range.start + replaced.start..yaml_range.start + replaced.end,
            &new,
        );
        // Parse the whole file again, since a splice can also remove the newline before a closing
        // `---`.
        let read_again = self.parse(bytes);
        read_again.is_ok_and(|value| value == expected).then_some(()).ok_or_else(refusal)
    }
}

fn parse_yaml(text: &str) -> Result<Value, ReadError> {
    yaml::parse(text).map_err(|fault| ReadError::Content(format!("it is not YAML: {fault}")))
}

fn steps<'a>(path: &'a str, last: Option<&'a str>) -> Vec<&'a str> {
    json::steps(path).chain(last).collect()
}

/// JSON with the fields at these dotted paths set or removed.
pub(crate) fn with_fields<'a>(
    bytes: &[u8],
    set: impl IntoIterator<Item = (&'a String, &'a Value)>,
    unset: &[String],
) -> Result<Vec<u8>, ReadError> {
    let mut bytes = bytes.to_vec();
    for (path, value) in set {
        json_edit::set(&mut bytes, &steps(path, None), value)?;
    }
    for path in unset {
        json_edit::unset(&mut bytes, &steps(path, None))?;
    }
    Ok(bytes)
}
