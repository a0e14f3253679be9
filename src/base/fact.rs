//! What a look at the disk yields.

use std::io;

/// An unreadable fact is never treated as an absent one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fact<T> {
    Present(T),
    Absent,
    /// With a cause that can follow the file's name.
    Unreadable(String),
}

impl<T> Fact<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Result<U, String>) -> Fact<U> {
        match self {
            Self::Present(value) => next(value).map_or_else(Fact::Unreadable, Fact::Present),
            Self::Absent => Fact::Absent,
            Self::Unreadable(cause) => Fact::Unreadable(cause),
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Fact<U> {
        self.and_then(|value| Ok(change(value)))
    }

    /// Why there is no value.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Present(_) => None,
            Self::Absent => Some("it does not exist"),
            Self::Unreadable(cause) => Some(cause),
        }
    }

    /// For a file that has to be there.
    pub fn required(self) -> Result<T, String> {
        match self {
            Self::Present(value) => Ok(value),
            other => Err(other.cause().unwrap_or_default().to_owned()),
        }
    }
}

impl<T> From<io::Result<T>> for Fact<T> {
    fn from(result: io::Result<T>) -> Self {
        match result {
            Ok(value) => Self::Present(value),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::Absent,
            Err(error) => Self::Unreadable(error.to_string()),
        }
    }
}
