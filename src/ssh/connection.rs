//! One OpenSSH master process, and scripts run through it.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use openssh::Session;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};

use super::{HostKeys, SshError};
use crate::inventory::Login;
use crate::shell;

/// Printed before our own output, which tells it from whatever the login shell prints.
const BEGIN: &str = "--kubelift-begins--\n";
/// The same words mean the same to sh, csh and fish.
const AS_ROOT: &str = r#"sh -c 'if [ "`id -u`" = 0 ]; then exec sh -s; else exec sudo -n sh -s; fi'"#;
const ENVIRONMENT: &str =
    "export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin LC_ALL=C HOME=/root; umask 022; cd /";
const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ControlPersist=no",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "LogLevel=ERROR",
];
const LINES_KEPT: usize = 20;
const LONGEST_LINE: u64 = 64 * 1024;
/// For authentication and the login shell, after ssh's own timeout has covered the handshake.
const LOGIN_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Output {
    pub status: i32,
    pub last_lines: Vec<String>,
}

pub struct Connection {
    session: Session,
    /// The master ends when this pipe closes, so it cannot outlive us even after SIGKILL.
    _lifeline: Option<ChildStdin>,
    _master: Child,
    _folder: TempDir,
}

impl Connection {
    pub async fn open(login: &Login, host_keys: HostKeys, sockets: &Path) -> Result<Self, SshError> {
        let cannot_run = |error: std::io::Error| SshError::Connect(format!("cannot run ssh: {error}"));
        let folder = TempDir::new_in(sockets).map_err(cannot_run)?;
        let (socket, log) = (folder.path().join("socket"), folder.path().join("log"));
        let policy = match host_keys {
            HostKeys::Verify => "yes",
            HostKeys::AcceptNew => "accept-new",
        };
        let own =
            [format!("StrictHostKeyChecking={policy}"), format!("ConnectTimeout={}", login.timeout.as_secs().max(1))];
        let mut master = Command::new("ssh")
            .args(["-M", "-S"])
            .arg(&socket)
            .args(OPTIONS.into_iter().chain(own.iter().map(String::as_str)).flat_map(|option| ["-o", option]))
            .args(arguments(login, &["BatchMode=yes", &own[0], &own[1]]))
            .arg(format!("echo {}; exec cat >/dev/null", BEGIN.trim_end()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&log).map_err(cannot_run)?)
            .process_group(0) // Ctrl-C is for us to handle
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_run)?;
        let lifeline = master.stdin.take();
        let mut stdout =
            master.stdout.take().map(BufReader::new).ok_or_else(|| SshError::Connect("no pipe from ssh".into()))?;
        let greeted = tokio::time::timeout(login.timeout.saturating_add(LOGIN_TIME), begins(&mut stdout));
        if greeted.await != Ok(true) {
            let said = String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).trim().replace('\r', "");
            return Err(SshError::Connect(if said.is_empty() { "the login gave no shell".into() } else { said }));
        }
        let session = Session::resume_mux(socket.into(), None);
        Ok(Self { session, _lifeline: lifeline, _master: master, _folder: folder })
    }

    pub async fn run(
        &self,
        script: &str,
        sink: &mut impl Write,
        on_line: impl FnMut(&str),
    ) -> Result<Output, SshError> {
        let lost = |error: openssh::Error| SshError::Lost(error.to_string());
        let mut command = self.session.raw_command(AS_ROOT);
        command.stdin(openssh::Stdio::piped()).stdout(openssh::Stdio::piped()).stderr(openssh::Stdio::piped());
        let mut child = command.spawn().await.map_err(lost)?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(SshError::Lost("no pipes to the host".into()));
        };
        // In braces, a script that was cut off on its way is a syntax error, and none of it runs.
        let whole = format!("{{ {ENVIRONMENT}; echo {BEGIN}{script}\n}} </dev/null\n");
        let send = async move { stdin.write_all(whole.as_bytes()).await };
        // Broken pipes show in the exit status, with a better message.
        let (_, began, last_lines) = tokio::join!(send, receive(stdout, sink), follow(stderr, on_line));
        let status = match child.wait().await {
            Ok(status) => status.code().unwrap_or(-1),
            Err(openssh::Error::Remote(_)) => 127,
            Err(error) => return Err(lost(error)),
        };
        match began {
            Ok(true) => Ok(Output { status, last_lines }),
            Ok(false) => Err(SshError::Root(last_lines.join(" "))),
            Err(error) => Err(SshError::Script(format!("cannot keep what the host sent: {error}"))),
        }
    }
}

/// The command with which an operator reaches the node.
pub fn login_line(login: &Login) -> String {
    format!("ssh {}", shell::join(arguments(login, &[])))
}

/// ssh hands none of its own options to the ssh that reaches a gateway, so that one gets `for_gateway`.
fn arguments(login: &Login, for_gateway: &[&str]) -> Vec<String> {
    let proxy = |gateway: &Login| {
        let options = for_gateway.iter().flat_map(|option| ["-o", option]).map(str::to_owned);
        let words = shell::join(options.chain(arguments(gateway, &[]))).replace('%', "%%");
        format!("ProxyCommand=ssh -W '[%h]:%p' {words}")
    };
    let literal = |path: &Path| {
        let escaped = path.to_string_lossy().replace('%', "%%").replace('\\', "\\\\").replace('"', "\\\"");
        if escaped.contains([' ', '\t', '\'', '#', '\\']) { format!("\"{escaped}\"") } else { escaped }
    };
    let options = [
        ("-o", login.gateway.as_deref().map(proxy)),
        ("-l", login.username.clone()),
        ("-p", login.port.map(|port| port.to_string())),
        ("-o", login.keyfile.as_deref().map(|path| format!("IdentityFile={}", literal(path)))),
        ("-o", login.keyfile.as_ref().map(|_| "IdentitiesOnly=yes".to_owned())),
        ("-o", login.known_hosts.as_deref().map(|path| format!("UserKnownHostsFile={}", literal(path)))),
    ];
    let given = options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    given.flatten().chain([login.host.to_string()]).collect()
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
        // A host must not be able to steer the operator's terminal.
        let line: String = String::from_utf8_lossy(&bytes).chars().filter(|c| *c == '\t' || !c.is_control()).collect();
        bytes.clear();
        if !line.trim().is_empty() {
            on_line(&line);
            kept.push_back(line);
            kept.drain(..kept.len().saturating_sub(LINES_KEPT));
        }
    }
    kept.into()
}
