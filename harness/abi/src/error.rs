use std::fmt;
use std::time::Duration;

/// Why a call or a request failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The downstream gave up on the call: queueing plus service reached its timeout.
    Timeout {
        /// How much of that time the call spent waiting for a place.
        queue_wait: Duration,
    },
    /// The program's own error, from [`Error::other`].
    Other(String),
}

impl Error {
    /// An error of the program's own.
    pub fn other(message: impl fmt::Display) -> Self {
        Self::Other(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout { queue_wait } => {
                write!(f, "timed out, after {queue_wait:?} in the queue")
            }
            Self::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}
