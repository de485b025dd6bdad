//! The operator's terminal.

use std::io::{self, IsTerminal};

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// A host must not be able to steer it.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| matches!(c, '\t' | '\n') || !c.is_control()).collect()
}
