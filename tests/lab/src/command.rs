//! Running programs, with errors that say what failed.

use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

pub trait Run {
    /// Runs to the end and returns stdout. A failure carries stderr.
    fn run(&mut self) -> Result<String>;
    /// The same, with `input` on stdin.
    fn run_with(&mut self, input: &[u8]) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        stdout_of(self, output)
    }

    fn run_with(&mut self, input: &[u8]) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| cannot_start(self))?;
        let mut stdin = child.stdin.take().context("no stdin")?;
        let output = std::thread::scope(|scope| {
            // A program that stops reading tells why by its exit status.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output()
        })?;
        stdout_of(self, output)
    }
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {} (tests/lab/setup installs what the lab needs)", command.get_program().display())
}

fn stdout_of(command: &Command, output: Output) -> Result<String> {
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{}` ended with {}\n{stdout}{stderr}", summary(command), output.status);
    Ok(stdout.into_owned())
}

/// The command line, with each script cut to its first line.
fn summary(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy().lines().next().unwrap_or("").to_owned()).collect();
    words.join(" ")
}

/// Repeats `attempt` until it succeeds. After `seconds` it gives up with the last error.
pub fn eventually<T>(what: &str, seconds: u64, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(250)),
            result => return result.with_context(|| format!("waited {seconds} s for {what}")),
        }
    }
}
