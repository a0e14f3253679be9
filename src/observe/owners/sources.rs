//! An entry's name, path, content and JSON fields. Rules use them to select entries and find their
//! owners.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::Path;

use serde_json::Value;

use crate::base::document::Format;
use crate::base::encoding;
use crate::base::{Fact, Fields, ReadError, json, text};
use crate::layout::{LeftoverRule, PidSource, Source, When};
use crate::model::Holder;
use crate::sys::read::MIB;
use crate::sys::{FileKind, Stat, Symlink, System};

pub(crate) const LARGEST_CONTENT: u64 = 4 * MIB;
const LARGEST_PID_FILE: u64 = 4 << 10;

/// Reads the entry's content lazily, and at most once.
pub(super) struct Sources<'a> {
    system: &'a dyn System,
    root: &'a Path,
    path: &'a Path,
    stat: Stat,
    rule: Option<&'a LeftoverRule>,
    bytes: OnceCell<Result<Vec<u8>, ReadError>>,
    fields: OnceCell<Result<Value, ReadError>>,
}

impl<'a> Sources<'a> {
    pub fn new(
        system: &'a dyn System,
        root: &'a Path,
        path: &'a Path,
        stat: Stat,
        rule: Option<&'a LeftoverRule>,
    ) -> Self {
        Self { system, root, path, stat, rule, bytes: OnceCell::new(), fields: OnceCell::new() }
    }

    fn bytes(&self) -> Result<&[u8], ReadError> {
        let read = || match self.stat.stamp.kind {
            FileKind::File => {
                self.system.bytes(&self.root.join(self.path), LARGEST_CONTENT).required()
            }
            other => Err(ReadError::NotAFile(other.described())),
        };
        self.bytes.get_or_init(read).as_deref().map_err(ReadError::clone)
    }

    /// The entry's JSON, with at least the fields that its rule names.
    pub fn fields(&self) -> Result<&Value, ReadError> {
        let named = self.rule.into_iter().flat_map(|rule| {
            rule.when
                .iter()
                .flat_map(When::fields)
                .chain(&rule.owner.pid_field)
                .chain(&rule.owner.host_field)
        });
        self.fields
            .get_or_init(|| Format::Json.parse_fields(self.bytes()?, &Fields::of(named)))
            .as_ref()
            .map_err(ReadError::clone)
    }

    pub fn text(&self, source: Source) -> Result<Cow<'_, str>, ReadError> {
        Ok(match source {
            Source::Name => self.path.file_name().unwrap_or_default().to_string_lossy(),
            Source::Path => text::of_path(self.path).into(),
            Source::Content if self.stat.stamp.kind == FileKind::Symlink => {
                text::of_path(&self.system.read_link(&self.root.join(self.path))?).into()
            }
            Source::Content => encoding::decode_lines(self.bytes()?).into(),
        })
    }

    /// Only files and symlinks have text to match.
    pub fn starts_with(&self, pattern: &regex_lite::Regex) -> Result<bool, ReadError> {
        Ok(match self.stat.stamp.kind {
            FileKind::File if self.stat.size > LARGEST_PID_FILE => {
                pattern.is_match(&encoding::decode_lines(
                    &self.system.read_start(&self.root.join(self.path), LARGEST_PID_FILE)?,
                ))
            }
            FileKind::File | FileKind::Symlink => pattern.is_match(&self.text(Source::Content)?),
            FileKind::Folder | FileKind::Special => false,
        })
    }

    /// For a file over the size limit, only the last lines are searched. They can prove a match,
    /// but not its absence.
    pub fn content_matches(&self, pattern: &regex_lite::Regex) -> Result<bool, ReadError> {
        match self.text(Source::Content) {
            Err(cause @ ReadError::TooLarge(_)) => {
                let (end, _) = self.system.read(
                    &self.root.join(self.path),
                    self.stat.size.saturating_sub(MIB),
                    MIB,
                )?;
                let end = encoding::decode_lines(&end);
                end.split_once('\n')
                    .is_some_and(|(_, lines)| pattern.is_match(lines))
                    .then_some(true)
                    .ok_or(cause)
            }
            text => Ok(pattern.is_match(&text?)),
        }
    }

    /// Empty if the source is optional and names no holder. A pattern may name several.
    pub fn holders(&self, source: PidSource<'_>) -> Result<Vec<Holder>, ReadError> {
        let host = self.system.host();
        let holder =
            |pid: Option<&str>, name: Option<&str>| Holder::new(pid, name, &self.stat, &host);
        let mut holders = match source {
            PidSource::File(file) => Vec::from_iter(self.by_pid_file(file.path()).optional()?),
            PidSource::Lines => Vec::from_iter(self.pid_file(self.path).optional()?),
            PidSource::Pattern(source, pattern) => {
                let holder_from_match = |groups: regex_lite::Captures<'_>| {
                    let group = |name| groups.name(name).map(|found| found.as_str());
                    // Keep invalid hex as it is: it still does not name this host.
                    let decoded = group("host_hex")
                        .map(|hex| text::from_hex(hex).unwrap_or_else(|| hex.to_owned()));
                    holder(group("pid"), group("host").or(decoded.as_deref()))
                };
                pattern.captures_iter(&self.text(source)?).map(holder_from_match).collect()
            }
            PidSource::Fields { pid, host } => {
                let pid = self.field(pid)?;
                let host = host.map(|host| self.field(host)).transpose()?;
                vec![holder(Some(&pid), host.as_deref())]
            }
        };
        if holders.iter().any(|holder| holder.pid.is_some()) {
            holders.retain(|holder| holder.pid.is_some());
        } else if source.is_certain() {
            return Err(ReadError::Content(format!(
                "`{}` finds no number from 1 to {}, the highest pid of this system",
                source.key(),
                host.highest_pid
            )));
        }
        Ok(holders)
    }

    fn field(&self, path: &str) -> Result<String, ReadError> {
        let value = json::field(self.fields()?, path).filter(|value| !value.is_null());
        let value = value.ok_or_else(|| ReadError::Content(format!("it has no field `{path}`")))?;
        Ok(json::integer(value)
            .map_or_else(|| json::plain_text(value), |number| number.to_string()))
    }

    /// A lock folder contains its pid file. For a lock file, try the file itself, then a pid file
    /// next to it, then one in the run's folder.
    fn by_pid_file(&self, file: &Path) -> Fact<Holder> {
        if self.stat.stamp.kind == FileKind::Folder {
            return self.pid_file(&self.path.join(file));
        }
        let itself = (self.stat.stamp.kind == FileKind::File).then(|| self.path.to_owned());
        let candidates =
            itself.into_iter().chain([self.path.with_file_name(file), file.to_owned()]);
        let may_name_holder = |holder: &Fact<Holder>| {
            holder.present().map_or(!holder.is_absent(), |holder| holder.pid.is_some())
        };
        candidates
            .map(|candidate| self.pid_file(&candidate))
            .find(may_name_holder)
            .unwrap_or(Fact::Absent)
    }

    fn pid_file(&self, path: &Path) -> Fact<Holder> {
        let system = self.system;
        let path = self.root.join(path);
        // A FIFO or an oversized file names no holder, whereas an unreadable file might.
        let is_not_pid_file = system
            .stat(&path, Symlink::Follow)
            .is_ok_and(|file| file.stamp.kind != FileKind::File || file.size > LARGEST_PID_FILE);
        if is_not_pid_file {
            return Fact::Absent;
        }
        system.bytes_and_stat(&path, LARGEST_PID_FILE).map(|(bytes, stat)| {
            let text = encoding::decode_lines(&bytes);
            let mut lines = text.trim().lines();
            Holder::new(lines.next(), lines.next(), &stat, &system.host())
        })
    }
}
