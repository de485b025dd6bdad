//! What is wrong with a file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

const MOST_SHOWN: usize = 100;
const LONGEST_QUOTE: usize = 100;

/// Every error found in one file, in the order of its lines.
#[derive(Debug, Clone)]
pub struct InventoryErrors {
    file: PathBuf,
    list: Vec<InventoryError>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InventoryError {
    pub line: Option<usize>,
    pub path: String,
    pub text: Option<String>,
    pub problem: String,
}

impl InventoryErrors {
    pub(crate) fn new(file: &Path, mut list: Vec<InventoryError>) -> InventoryErrors {
        list.sort();
        list.dedup();
        InventoryErrors { file: file.to_owned(), list }
    }

    /// The first error, for text that starts on `line` of a longer file.
    pub(crate) fn first_from(&self, line: usize) -> String {
        let describe = |first: &InventoryError| {
            format!("line {}: {}", line + first.line.unwrap_or(1) - 1, printable(&first.problem))
        };
        self.list.first().map(describe).unwrap_or_default()
    }
}

impl InventoryError {
    pub fn in_file(line: Option<usize>, problem: impl Into<String>) -> InventoryError {
        InventoryError { line, path: String::new(), text: None, problem: problem.into() }
    }

    pub fn alone(self, file: &Path) -> InventoryErrors {
        InventoryErrors::new(file, vec![self])
    }
}

/// A hint for a mistyped word: the closest of `choices`, or else a list of them.
pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    let word: String = word.chars().take(LONGEST_QUOTE).collect::<String>().to_lowercase();
    let distances = choices.iter().map(|choice| (strsim::osa_distance(&word, &choice.to_lowercase()), choice));
    match distances.min() {
        Some((distance, choice)) if distance <= 1 + choice.len() / 4 => format!("did you mean `{choice}`?"),
        _ if choices.len() > 20 => format!("use one of the {} that exist", choices.len()),
        _ => format!("use one of: {}", choices.join(", ")),
    }
}

impl fmt::Display for InventoryErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.display();
        let mut lines = Vec::new();
        if self.list.len() != 1 {
            lines.push(format!("{file} has {} errors", self.list.len()));
        }
        lines.extend(self.list.iter().take(MOST_SHOWN).map(|error| format!("{file}{error}")));
        if self.list.len() > MOST_SHOWN {
            lines.push(format!("and {} more", self.list.len() - MOST_SHOWN));
        }
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Display for InventoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.path.is_empty() {
            write!(f, ": {}", printable(&self.path))?;
        }
        if let Some(text) = &self.text {
            let start: String = text.chars().take(LONGEST_QUOTE).collect();
            write!(f, ": `{}{}`", printable(&start), if start.len() < text.len() { "…" } else { "" })?;
        }
        write!(f, ": {}", printable(&self.problem))
    }
}

fn printable(text: &str) -> String {
    let is_invisible =
        |c: char| c.is_control() || c != ' ' && c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    text.chars().map(|c| if is_invisible(c) { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

impl std::error::Error for InventoryErrors {}
