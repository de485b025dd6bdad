//! One OpenSSH master process, and scripts run through it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::Write;
use std::process::{Child, Stdio};
use std::time::Duration;

use openssh::Session;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use super::arguments::arguments;
use super::credentials::{Credentials, Question};
use super::password_attempts::{PasswordAttempt, PasswordAttempts};
use super::reaper::Reaper;
use super::{HostKeys, SshError};
use crate::model::Login;
use crate::support::shell::template;
use crate::support::terminal::printable;

/// Printed before the script's output, to separate it from whatever the login shell prints.
const BEGIN: &str = "--kubelift-begins--\n";
/// Written so that sh, csh and fish all read it alike.
const AS_ROOT: &str = r#"sh -c 'if [ "`id -u`" = 0 ]; then exec sh -s; else exec sudo -n sh -s; fi'"#;
/// sudo reads the password from the first line. If sudo needs no password, the loop skips that line, so that it is
/// never run as a command.
const WITH_PASSWORD: &str =
    r#"sudo -k -S -p '' sh -c 'until [ "$line" = --script-- ]; do read -r line || exit 0; done; exec sh -s'"#;
const OPTIONS: [&str; 11] = [
    "ControlPersist=no",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "PermitLocalCommand=no",
    "NumberOfPasswordPrompts=1",
    "LogLevel=ERROR",
];
pub const DEFAULT_MAX_SESSIONS: usize = 10;
const LINES_KEPT: usize = 20;
const LONGEST_LINE: u64 = 64 * 1024;
/// The time allowed for authentication. ssh's ConnectTimeout covers only the handshake.
const LOGIN_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(15);

#[derive(Debug, Default)]
pub struct Output {
    pub status: i32,
    pub last_lines: Vec<String>,
}

/// What all connections of a run share.
pub struct Dialer {
    pub reaper: Reaper,
    pub credentials: Credentials,
    pub host_keys: HostKeys,
    pub attempts: PasswordAttempts,
}

pub struct Connection {
    session: Session,
    /// How many scripts sshd allows at once on this connection, as far as is known.
    pub room: Cell<usize>,
    _master: Master,
    _dir: TempDir,
}

/// std's `Child` rather than tokio's, which would keep a file descriptor open for each process.
struct Master(Child);

impl Drop for Master {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Dialer {
    pub async fn open(&self, login: &Login, may_ask: bool) -> Result<Connection, SshError> {
        let mut attempt = None;
        let opened = self.log_in(login, may_ask, &mut attempt).await;
        attempt.into_iter().for_each(|attempt| attempt.end(&opened));
        opened
    }

    async fn log_in(
        &self,
        login: &Login,
        may_ask: bool,
        attempt: &mut Option<PasswordAttempt>,
    ) -> Result<Connection, SshError> {
        let cannot_run = |error: std::io::Error| SshError::Connect(format!("cannot run ssh: {error}"));
        let dir = TempDir::new_in(self.reaper.sockets()).map_err(cannot_run)?;
        let (socket, log) = (dir.path().join("socket"), dir.path().join("log"));
        let policy = match self.host_keys {
            HostKeys::Verify => "yes",
            HostKeys::AcceptNew => "accept-new",
        };
        let own = [
            format!("BatchMode={}", if may_ask { "no" } else { "yes" }),
            format!("StrictHostKeyChecking={policy}"),
            format!("ConnectTimeout={}", login.timeout.as_secs().max(1)),
        ];
        let (own, mut ssh) = (own.each_ref().map(String::as_str), self.reaper.ssh());
        let questions = Credentials::attach(&mut ssh, dir.path()).map_err(cannot_run)?;
        ssh.args(["-N", "-M", "-S"]).arg(&socket);
        ssh.args(OPTIONS.into_iter().chain(own).flat_map(|option| ["-o", option])).args(arguments(login, &own));
        ssh.stdin(Stdio::null()).stdout(Stdio::null()).stderr(std::fs::File::create(&log).map_err(cannot_run)?);
        let mut master = Master(ssh.spawn().map_err(cannot_run)?);
        drop(ssh);

        // The socket appears once ssh has logged in. Count polls rather than time, so that the operator's typing at a
        // prompt does not count.
        for _ in 0..login.timeout.saturating_add(LOGIN_TIME).div_duration_f64(POLL) as u64 {
            if socket.exists() {
                let (session, room) = (Session::resume_mux(socket.into(), None), DEFAULT_MAX_SESSIONS.into());
                return Ok(Connection { session, room, _master: master, _dir: dir });
            }
            if !matches!(master.0.try_wait(), Ok(None)) {
                break;
            }
            match Question::waiting(&questions) {
                Some(question) if question.is_for_the_nodes_password(login, master.0.id()) => {
                    let password = self.credentials.for_node(login);
                    if let Some(password) = password.as_ref().filter(|_| attempt.is_none()) {
                        // Kill ssh, because without an answer it would send an empty password.
                        let give_up = |_: &SshError| drop(master.0.kill());
                        *attempt = Some(self.attempts.begin(password).await.inspect_err(give_up)?);
                    }
                    question.answer(password);
                }
                Some(question) => {
                    let answer = self.credentials.for_other(&question, login);
                    question.answer(answer);
                }
                None => {}
            }
            tokio::time::sleep(POLL).await;
        }
        let said = String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).trim().replace('\r', "");
        Err(SshError::Connect(if said.is_empty() { "the login did not complete".into() } else { printable(&said) }))
    }
}

impl Connection {
    pub async fn run(
        &self,
        script: &str,
        password: Option<&str>,
        sink: &mut impl Write,
        on_line: impl FnMut(&str),
    ) -> Result<Output, SshError> {
        // The braces make a truncated script a syntax error, so that no part of it runs.
        let whole = format!("{{ {}echo {BEGIN}{script}\n}} </dev/null\n", template!("run/environment.sh"));
        let (began, output) = match password {
            Some(password) => {
                self.exchange(WITH_PASSWORD, format!("{password}\n--script--\n{whole}"), sink, on_line).await?
            }
            None => self.exchange(AS_ROOT, whole, sink, on_line).await?,
        };
        if began {
            Ok(output)
        } else {
            Err(SshError::of_refusal(output.status, &output.last_lines, password.is_some()))
        }
    }

    /// Sends the password alone. sudo would read a script's lines as further passwords, and count three failed
    /// attempts.
    pub async fn try_password(&self, password: &str) -> Result<(), SshError> {
        match self.exchange(WITH_PASSWORD, format!("{password}\n"), &mut Vec::new(), |_| {}).await?.1 {
            Output { status: 0, .. } => Ok(()),
            Output { status, last_lines } => Err(SshError::of_refusal(status, &last_lines, true)),
        }
    }

    /// Returns whether the script started (`BEGIN` was seen), and its output.
    async fn exchange(
        &self,
        command: &str,
        input: String,
        sink: &mut impl Write,
        on_line: impl FnMut(&str),
    ) -> Result<(bool, Output), SshError> {
        let lost = |error: openssh::Error| match format!("{:#}", anyhow::Error::from(error)) {
            said if said.contains("Session open refused") => SshError::SessionRefused,
            said => SshError::Lost(said),
        };
        let mut command = self.session.raw_command(command);
        command.stdin(openssh::Stdio::piped()).stdout(openssh::Stdio::piped()).stderr(openssh::Stdio::piped());
        let mut child = command.spawn().await.map_err(lost)?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(SshError::Lost("no pipes to the host".into()));
        };
        let send = async move { stdin.write_all(input.as_bytes()).await };
        // Ignore a failed write: a broken pipe also shows in the exit status, with a better message.
        let (_, began, last_lines) = tokio::join!(send, receive(stdout, sink), follow(stderr, on_line));
        let began = began.map_err(|error| SshError::Script(format!("cannot store the host's output: {error}")))?;
        let status = match child.wait().await {
            Ok(status) => status.code().unwrap_or(-1),
            Err(openssh::Error::Remote(_)) => 127,
            Err(error) => return Err(lost(error)),
        };
        Ok((began, Output { status, last_lines }))
    }
}

/// Reads up to and including `BEGIN`, if it comes.
async fn begins(stdout: &mut BufReader<impl AsyncRead + Unpin>) -> bool {
    let mut line = Vec::new();
    while matches!(stdout.take(LONGEST_LINE).read_until(b'\n', &mut line).await, Ok(1..)) {
        if std::mem::take(&mut line).ends_with(BEGIN.as_bytes()) {
            return true;
        }
    }
    false
}

async fn receive(stdout: impl AsyncRead + Unpin, sink: &mut impl Write) -> std::io::Result<bool> {
    let (mut stdout, mut chunk) = (BufReader::new(stdout), Vec::with_capacity(64 << 10));
    let began = begins(&mut stdout).await;
    while stdout.read_buf(&mut chunk).await? > 0 {
        sink.write_all(&chunk)?;
        chunk.clear();
    }
    Ok(began)
}

async fn follow(stream: impl AsyncRead + Unpin, mut on_line: impl FnMut(&str)) -> Vec<String> {
    let (mut stream, mut bytes, mut kept) = (BufReader::new(stream), Vec::new(), VecDeque::new());
    while matches!((&mut stream).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await, Ok(1..)) {
        let line = printable(String::from_utf8_lossy(&bytes).trim_end_matches('\n'));
        bytes.clear();
        if !line.trim().is_empty() {
            on_line(&line);
            kept.push_back(line);
            kept.drain(..kept.len().saturating_sub(LINES_KEPT));
        }
    }
    kept.into()
}
