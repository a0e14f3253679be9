//! A pipeline's own data files. A change keeps their encoding, and every byte that it is not about.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::{Fields, ReadError, json, json_edit, yaml, yaml_edit};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    #[default]
    Json,
    Yaml,
    /// YAML between two lines of `---`, at the start of a text.
    FrontMatter,
}

#[derive(Clone, Copy)]
enum Encoding {
    /// Also any other that has ASCII in it, whose bytes are left as they are.
    Utf8,
    Utf16 {
        is_big_endian: bool,
    },
}

impl Encoding {
    fn of(bytes: &[u8]) -> Self {
        let kind = super::text::utf16_kind(bytes);
        kind.map_or(Self::Utf8, |kind| Self::Utf16 { is_big_endian: kind == encoding_rs::UTF_16BE })
    }

    /// A byte order mark becomes that of UTF-8.
    fn decode(self, bytes: &[u8]) -> Result<Cow<'_, [u8]>, ReadError> {
        let Self::Utf16 { is_big_endian } = self else { return Ok(bytes.into()) };
        let unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let (pairs, rest) = bytes.as_chunks();
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        let text = text.ok().filter(|_| rest.is_empty());
        text.map(|text| text.into_bytes().into())
            .ok_or_else(|| ReadError::content("it is UTF-16 that is cut off or damaged"))
    }

    fn encode(self, bytes: Vec<u8>) -> Vec<u8> {
        let Self::Utf16 { is_big_endian } = self else { return bytes };
        let pair = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(&bytes).encode_utf16().flat_map(pair).collect()
    }
}

fn changed(
    bytes: &[u8],
    change: impl FnOnce(&mut Vec<u8>) -> Result<(), ReadError>,
) -> Result<Vec<u8>, ReadError> {
    let encoding = Encoding::of(bytes);
    let mut text = encoding.decode(bytes)?.into_owned();
    change(&mut text)?;
    Ok(encoding.encode(text))
}

impl Format {
    pub fn parse(self, bytes: &[u8]) -> Result<Value, ReadError> {
        let bytes = Encoding::of(bytes).decode(bytes)?;
        if self == Self::Json {
            return json::parse(&bytes);
        }
        let (text, place) = self.find_yaml(&bytes)?;
        parse_yaml(&text[place])
    }

    /// Of large JSON, only the `wanted` fields are sure to be there.
    pub fn parse_fields(self, bytes: &[u8], wanted: &Fields) -> Result<Value, ReadError> {
        match self {
            Self::Json => wanted.parse(&Encoding::of(bytes).decode(bytes)?),
            Self::Yaml | Self::FrontMatter => self.parse(bytes),
        }
    }

    /// Sets numbers in the object at the dotted `path`.
    pub fn with_numbers(
        self,
        bytes: &[u8],
        path: &str,
        numbers: &[(&str, i64)],
    ) -> Result<Vec<u8>, ReadError> {
        changed(bytes, |bytes| {
            numbers.iter().try_for_each(|(name, number)| match self {
                Self::Json => {
                    json_edit::set(bytes, &steps(path, Some(name)), &Value::from(*number))
                }
                Self::Yaml | Self::FrontMatter => {
                    self.set_in_yaml(bytes, &steps(path, Some(name)), *number)
                }
            })
        })
    }

    /// The text, which is as long as the bytes, and the place of its YAML.
    fn find_yaml(self, bytes: &[u8]) -> Result<(Cow<'_, str>, Range<usize>), ReadError> {
        let text = json::text_of(bytes)?;
        let first =
            if bytes.starts_with(json::BYTE_ORDER_MARK) { json::BYTE_ORDER_MARK.len() } else { 0 };
        if self == Self::Yaml {
            return Ok((text, first..bytes.len()));
        }
        let mut lines = text[first..].split_inclusive('\n');
        let opening = lines.next().filter(|line| line.trim_end() == "---");
        let start = first
            + opening
                .ok_or_else(|| {
                    ReadError::content("it has no front matter: its first line is not ---")
                })?
                .len();
        let end = start
            + lines
                .take_while(|line| !matches!(line.trim_end(), "---" | "..."))
                .map(str::len)
                .sum::<usize>();
        if end == text.len() {
            return Err(ReadError::content("its front matter is cut off: no line of --- ends it"));
        }
        Ok((text, start..end))
    }

    fn set_in_yaml(self, bytes: &mut Vec<u8>, path: &[&str], number: i64) -> Result<(), ReadError> {
        let (text, place) = self.find_yaml(bytes)?;
        let old = &text[place.clone()];
        let mut expected = parse_yaml(old)?;
        let set = path.iter().try_fold(&mut expected, |value, name| {
            Some(value.as_object_mut()?.entry(*name).or_insert(Value::Null))
        });
        let new = set
            .map(|value| *value = number.into())
            .and_then(|()| yaml_edit::with_number(old, path, number));
        let refusal = || {
            ReadError::Content(format!(
                "`{}` cannot be set without changing more; set it by hand",
                path.join(".")
            ))
        };
        let new = new.ok_or_else(refusal)?;
        // `old` has a `?` for each byte that is not UTF-8, so only what differs is put in.
        let same_start = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
        let (old, new) = (&old.as_bytes()[same_start..], &new.as_bytes()[same_start..]);
        let same_end =
            old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
        bytes.splice(
            place.start + same_start..place.end - same_end,
            new[..new.len() - same_end].iter().copied(),
        );
        // The whole is read again, since a splice can also take the line end before a closing `---`.
        let read_again = self.find_yaml(bytes).and_then(|(text, place)| parse_yaml(&text[place]));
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
    changed(bytes, |bytes| {
        set.into_iter()
            .try_for_each(|(path, value)| json_edit::set(bytes, &steps(path, None), value))?;
        unset.iter().try_for_each(|path| json_edit::unset(bytes, &steps(path, None)))
    })
}
