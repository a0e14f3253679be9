//! The result of reading from disk: present, absent or unreadable.

use std::io;

use super::ReadError;

/// An unreadable fact is never treated as an absent one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fact<T> {
    Present(T),
    Absent,
    Unreadable(ReadError),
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

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Result<U, ReadError>) -> Fact<U> {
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
    pub fn cause(&self) -> Option<&ReadError> {
        match self {
            Self::Present(_) => None,
            Self::Absent => Some(&ReadError::Missing),
            Self::Unreadable(cause) => Some(cause),
        }
    }

    /// Treats an absent file as an error.
    pub fn required(self) -> Result<T, ReadError> {
        self.optional()?.ok_or(ReadError::Missing)
    }

    /// Treats an absent file as `None`.
    pub fn optional(self) -> Result<Option<T>, ReadError> {
        match self {
            Self::Present(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
            Self::Unreadable(cause) => Err(cause),
        }
    }
}

impl<T> From<io::Result<T>> for Fact<T> {
    fn from(result: io::Result<T>) -> Self {
        match result {
            Ok(value) => Self::Present(value),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::Absent,
            Err(error) => Self::Unreadable(error.into()),
        }
    }
}
