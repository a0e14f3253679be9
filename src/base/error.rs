//! Why a call failed, why a file gave no value, and what is wrong with a layout.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use super::text;

/// A failure of the call itself. What is wrong with a run is a finding, never an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage, an unknown run, or an invalid file. Exit 4.
    #[error("{0}")]
    Usage(String),
    /// The job was not done, and the text says why. Exit 2.
    #[error("{0}")]
    Refused(String),
    /// A system error made the call fail. Exit 6.
    #[error("{0}")]
    Failed(String),
    /// This folder, or a mount in it, does not answer. Exit 5.
    #[error("{} does not answer: a mount may hang", text::of_path(.0))]
    Unresponsive(PathBuf),
    /// Ended by this signal. Exit 128 plus its number.
    #[error("interrupted")]
    Interrupted(u8),
}

impl Error {
    #[cfg(not(feature = "network"))]
    pub(crate) fn without_network() -> Self {
        Self::Usage("this build of health lacks the feature `network`".to_owned())
    }

    /// Turns a panic in `work` into an error, after everything that `work` owns has been dropped.
    pub(crate) fn catching_panics<T>(work: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
            Err(Self::Failed("health panicked; this is a bug in health".to_owned()))
        })
    }

    /// The exit code of `health` for this error.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Refused(_) => 2,
            Self::Usage(_) => 4,
            Self::Unresponsive(_) => 5,
            Self::Failed(_) => 6,
            Self::Interrupted(signal) => signal.saturating_add(128),
        }
    }
}

/// Why a file could not be read or parsed. The message can follow the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("it does not exist")]
    Missing,
    /// An I/O error, with the system's message.
    #[error("{1}")]
    System(ErrorKind, String),
    #[error("it is a symlink to nothing")]
    DanglingSymlink,
    /// Holds the actual type, such as "a folder".
    #[error("it is {0}")]
    NotAFile(&'static str),
    #[error("it is over the limit of {}", indicatif::BinaryBytes(*.0))]
    TooLarge(u64),
    #[error("it is empty")]
    Empty,
    #[error("it holds only zero bytes, as after a power cut")]
    ZeroBytes,
    #[error("it is UTF-16, which the pipeline cannot read; save it as UTF-8")]
    Utf16,
    #[error("it is nested deeper than {0} levels")]
    TooDeep(usize),
    #[error("it is cut off at line {line} column {column}")]
    CutOff { line: usize, column: usize },
    #[error("pid {0} is still writing it")]
    BeingWritten(u32),
    #[error("it is not JSON: {0}")]
    NotJson(String),
    #[error("it has version {found}, and this release reads version {newest}")]
    Version { found: String, newest: u32 },
    #[error("it has no front matter: its first line is not ---")]
    NoFrontMatter,
    #[error("it has no field `{0}`")]
    NoField(String),
    /// The content breaks a rule of the file's format.
    #[error("{0}")]
    Content(String),
}

impl ReadError {
    pub fn content(rule: impl ToString) -> Self {
        Self::Content(rule.to_string())
    }

    /// Whether the file was read, and what it holds is at fault.
    pub fn is_about_content(&self) -> bool {
        !matches!(
            self,
            Self::Missing
                | Self::System(..)
                | Self::DanglingSymlink
                | Self::NotAFile(_)
                | Self::TooLarge(_)
                | Self::BeingWritten(_)
        )
    }

    /// Whether a write that is under way, or was interrupted, would explain it.
    pub fn may_be_torn(&self) -> bool {
        matches!(self, Self::Empty | Self::ZeroBytes | Self::CutOff { .. } | Self::NotJson(_))
    }

    pub fn at(self, path: impl Into<PathBuf>) -> Unreadable {
        Unreadable { path: path.into(), cause: self }
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::System(error.kind(), error.to_string())
    }
}

/// A file or folder that could not be read or parsed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} cannot be read: {cause}", text::of_path(.path))]
pub(crate) struct Unreadable {
    pub path: PathBuf,
    pub cause: ReadError,
}

impl Unreadable {
    /// Whether a parent of the path is a file (ENOTDIR), so that the path cannot exist.
    pub fn is_below_a_file(&self) -> bool {
        matches!(self.cause, ReadError::System(ErrorKind::NotADirectory, _))
    }
}

/// An error in a layout, a configuration or a targets file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}{cause}", if .place.is_empty() { "" } else { ": " })]
pub(crate) struct Invalid {
    /// A key such as `locks[0].owner`, or a line and column. Empty if the cause names it.
    pub place: String,
    pub cause: String,
}

impl Invalid {
    pub fn new(place: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { place: place.into(), cause: cause.into() }
    }
}

/// Findings take their texts as `impl Into<String>`.
macro_rules! into_text {
    ($($source:ty),*) => {$(
        impl From<$source> for String {
            fn from(error: $source) -> Self {
                error.to_string()
            }
        }
    )*};
}

into_text!(&ReadError, Unreadable, &Unreadable);
