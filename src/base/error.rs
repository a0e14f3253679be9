//! Why no report could be made.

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
    /// The system did not let the call work. Exit 6.
    #[error("{0}")]
    Failed(String),
    /// Ended by this signal. Exit 128 plus its number.
    #[error("interrupted")]
    Interrupted(u8),
}

impl Error {
    #[cfg(not(feature = "network"))]
    pub(crate) fn without_network() -> Self {
        Self::Usage("this build of health lacks the feature `network`".to_owned())
    }

    /// The exit code of `health` for this error.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Refused(_) => 2,
            Self::Usage(_) => 4,
            Self::Failed(_) => 6,
            Self::Interrupted(signal) => signal.saturating_add(128),
        }
    }
}
