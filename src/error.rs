//! What can go wrong, in words that carry the values.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The input breaks a rule. The text gives the rule and the value.
    Invalid(String),
    /// An allocation of this many bytes failed.
    Memory(usize),
    /// The caller's poll asked for the work to stop.
    Stopped,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(text) => f.write_str(text),
            Self::Memory(bytes) => write!(f, "unable to allocate {bytes} bytes"),
            Self::Stopped => f.write_str("the work was stopped"),
        }
    }
}

impl std::error::Error for Error {}

/// Returns `Error::Invalid` with a formatted text unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Invalid(format!($($text)+)));
        }
    };
}
pub(crate) use require;
