//! Whether a server answers.

use serde::Serialize;

use super::records::Records;

/// curl's exit status for a timeout.
const TIMED_OUT: u8 = 28;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub enum Probe<T> {
    Up(T),
    /// The server is absent, or says that it does not serve.
    #[default]
    Down,
    /// The answer was late or unreadable, so the server may well be serving.
    Unknown,
}

impl<T> Probe<T> {
    /// Classifies a request that got no usable answer. The record `name` holds the client's exit status, if the client
    /// failed.
    pub(super) fn of_failure(records: &Records, name: &str) -> Self {
        // kubectl exits with 1 whatever has gone wrong.
        match records.text(name).parse::<u8>() {
            Ok(0 | 1 | TIMED_OUT) | Err(_) => Self::Unknown,
            Ok(_) => Self::Down,
        }
    }

    pub fn up(self) -> Option<T> {
        if let Self::Up(answer) = self { Some(answer) } else { None }
    }

    pub fn is_up(self) -> bool {
        matches!(self, Self::Up(_))
    }

    /// True for `Unknown` too, because a server that may be serving must be stopped as carefully as one that is up.
    pub fn may_serve(self) -> bool {
        !matches!(self, Self::Down)
    }
}
