//! Failures that end a call. A failed replicate is a status in the output, not an error.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the computation was cancelled")]
    Cancelled,
    #[error("could not start worker threads ({0}); lower n_jobs")]
    Threads(String),
    #[error("{0}")]
    Invalid(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Turns a broken precondition into [`Error::Invalid`].
pub fn require(condition: bool, message: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message)) }
}
