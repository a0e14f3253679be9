//! An entry's name, path, content and JSON fields. Rules use them to select entries and find their
//! owners.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use crate::base::document::Format;
use crate::base::encoding;
use crate::base::{Fact, Fields, ReadError, json, text, time};
use crate::layout::{LeftoverRule, OwnerEvidence, PidSource, RunPath, Source, When};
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
    /// The name of the record, if the content is one record of the file.
    record: Option<&'a str>,
}

impl<'a> Sources<'a> {
    pub fn new(
        system: &'a dyn System,
        root: &'a Path,
        path: &'a Path,
        stat: Stat,
        rule: Option<&'a LeftoverRule>,
    ) -> Self {
        Self {
            system,
            root,
            path,
            stat,
            rule,
            bytes: OnceCell::new(),
            fields: OnceCell::new(),
            record: None,
        }
    }

    pub fn of_record(self, name: &'a str, text: &str) -> Self {
        Self { bytes: OnceCell::from(Ok(text.into())), record: Some(name), ..self }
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
            let fields = rule.when.iter().flat_map(When::fields).chain(rule.owner.fields());
            fields.map(String::as_str).chain(rule.owner.fields_in_file_name())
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
            FileKind::File if self.stat.size > LARGEST_PID_FILE && self.record.is_none() => pattern
                .is_match(&encoding::decode_lines(
                    &self.system.read_start(&self.root.join(self.path), LARGEST_PID_FILE)?,
                )),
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
            PidSource::Fields(owner) => {
                let pid = self.first_field(&owner.pid_field)?;
                let host = match self.first_field(&owner.host_field) {
                    Err(ReadError::NoField(_)) if owner.host_field.len() != 1 => None,
                    host => Some(host?),
                };
                let ticks = owner
                    .start_ticks_field
                    .as_ref()
                    .and_then(|field| start_ticks(&self.field(field).ok()?));
                vec![Holder { start_ticks: ticks, ..holder(Some(&pid), host.as_deref()) }]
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

    /// The end of the lease, if the field is there.
    pub fn lease(&self, field: &str) -> Option<Result<SystemTime, ReadError>> {
        let is_no_time = || ReadError::Content(format!("`{field}` is not a time"));
        match self.field(field) {
            Err(ReadError::NoField(_)) => None,
            text => Some(text.and_then(|text| time::parse_moment(&text).ok_or_else(is_no_time))),
        }
    }

    /// The path that `owner.file` gives for this entry. `id` stands for `{id}`.
    pub fn owner_file(
        &self,
        owner: &OwnerEvidence,
        template: &RunPath,
        id: &str,
    ) -> Result<PathBuf, ReadError> {
        let fields = owner
            .fields_in_file_name()
            .map(|name| Ok((format!("field.{name}"), self.field(name)?)));
        let fields = fields.collect::<Result<Vec<_>, ReadError>>()?;
        let values: Vec<(&str, &str)> =
            fields.iter().map(|(name, value)| (&**name, &**value)).chain([("id", id)]).collect();
        let filled = text::filled(template.as_str(), &values);
        let leaves = || {
            ReadError::Content(format!(
                "`{}` would lead outside the run",
                text::shortened(&filled, 100)
            ))
        };
        let path = RunPath::try_from(filled.clone()).map_err(|_| leaves())?.path().to_owned();
        if self.system.is_linked_outside(self.root, &path) { Err(leaves()) } else { Ok(path) }
    }

    fn first_field(&self, paths: &[String]) -> Result<String, ReadError> {
        let mut values = paths.iter().map(|path| self.field(path));
        let first = values.find(|value| !matches!(value, Err(ReadError::NoField(_))));
        first.unwrap_or_else(|| Err(ReadError::NoField(paths.join("` or `"))))
    }

    fn field(&self, path: &str) -> Result<String, ReadError> {
        let value = json::field(self.fields()?, path).filter(|value| !value.is_null());
        let value = value.ok_or_else(|| ReadError::NoField(path.to_owned()))?;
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
        let mut garbled = Fact::Absent;
        for holder in candidates.map(|candidate| self.pid_file(&candidate)) {
            if may_name_holder(&holder) {
                return holder;
            }
            if holder.present().is_some_and(|holder| holder.is_garbled) {
                garbled = holder;
            }
        }
        garbled
    }

    fn pid_file(&self, path: &Path) -> Fact<Holder> {
        let system = self.system;
        let file = (path != self.path).then(|| path.to_owned());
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
            let first = lines.next();
            let after_host = first.and_then(|line| line.split_once(':')).filter(|(host, pid)| {
                file.is_some()
                    && !host.eq_ignore_ascii_case("pid")
                    && !host.contains(' ')
                    && pid.parse::<u32>().is_ok()
                    && host.starts_with(|first: char| first.is_ascii_alphabetic())
            });
            let (pid, host) =
                after_host.map_or((first, lines.next()), |(host, pid)| (Some(pid), Some(host)));
            let holder = Holder::new(pid, host, &stat, &system.host());
            // A power cut leaves zero bytes.
            let is_blank = text.chars().all(|letter| letter.is_whitespace() || letter == '\0');
            Holder { file, is_garbled: holder.pid.is_none() && !is_blank, ..holder }
        })
    }
}

/// A number, or `linux:` and a number. A larger one may be a date, which would make every pid seem reused.
fn start_ticks(text: &str) -> Option<u64> {
    text.strip_prefix("linux:")
        .unwrap_or(text)
        .parse()
        .ok()
        .filter(|ticks| (1..1_000_000_000).contains(ticks))
}
