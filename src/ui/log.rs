//! Messages for stderr, and the same for a run's log file.

use std::cell::RefCell;
use std::fs::File;
use std::io::{IsTerminal, Write};

use indicatif::{MultiProgress, ProgressDrawTarget};
use serde::Serialize;

use crate::model::NodeName;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

pub struct Log {
    format: LogFormat,
    verbose: bool,
    pub(super) bars: MultiProgress,
    file: RefCell<Option<File>>,
}

#[derive(Serialize)]
pub(super) struct Entry<'a> {
    time: String,
    level: Level,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a NodeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<&'a str>,
}

impl<'a> Entry<'a> {
    pub fn new(level: Level, message: &'a str, node: Option<&'a NodeName>, step: Option<&'a str>) -> Self {
        Self { time: format!("{:.3}", jiff::Timestamp::now()), level, message, node, step }
    }
}

impl Log {
    pub fn new(format: LogFormat, verbose: bool) -> Self {
        let draws = format == LogFormat::Text && std::io::stderr().is_terminal();
        let target = if draws { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Self { format, verbose, bars: MultiProgress::with_draw_target(target), file: RefCell::default() }
    }

    #[cfg(test)]
    pub fn on_a_screen() -> (Self, indicatif::InMemoryTerm) {
        let screen = indicatif::InMemoryTerm::new(200, 100);
        let bars = MultiProgress::with_draw_target(ProgressDrawTarget::term_like_with_hz(Box::new(screen.clone()), 20));
        (Self { bars, ..Self::new(LogFormat::Text, false) }, screen)
    }

    /// From now on everything, at every level, is also written to `file` as JSON lines.
    pub fn copy_to(&self, file: File) {
        self.file.replace(Some(file));
    }

    pub fn say(&self, level: Level, message: &str) {
        self.write(&Entry::new(level, message.trim_end(), None, None), true);
    }

    pub fn info(&self, message: &str) {
        self.say(Level::Info, message);
    }

    pub(super) fn write(&self, entry: &Entry<'_>, on_screen: bool) {
        let json = serde_json::to_string(entry).unwrap_or_default();
        // A log that cannot be written must not stop a run half way.
        if let Some(file) = self.file.borrow_mut().as_mut() {
            let _ = file.write_all(format!("{json}\n").as_bytes());
        }
        let line = match (self.format, entry.node) {
            _ if !(self.verbose || on_screen && entry.level != Level::Debug) => return,
            (LogFormat::Json, _) => json,
            (LogFormat::Text, Some(node)) => format!("{node}: {}", entry.message),
            (LogFormat::Text, None) => entry.message.to_owned(),
        };
        self.bars.suspend(|| drop(writeln!(std::io::stderr(), "{line}")));
    }
}
