//! Passwords and passphrases, from the inventory, the environment or the terminal. Each is asked for only once.
//!
//! ssh accepts a password only from its SSH_ASKPASS program. That program is kubelift itself, which fetches the
//! password from the main process over a socket. So the password is in no process's arguments or environment.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::model::Login;
use crate::support::secrets::Secrets;
use crate::support::terminal::{self, printable};

const SOCKET: &str = "KUBELIFT_ASKPASS_SOCKET";
const PASSWORD: &str = "KUBELIFT_SSH_PASSWORD";
const PASSPHRASE: &str = "KUBELIFT_SSH_PASSPHRASE";
const SUDO: &str = "KUBELIFT_SUDO_PASSWORD";

pub struct Credentials {
    secrets: Secrets,
    /// What the operator has typed, by prompt.
    typed: RefCell<HashMap<String, Option<String>>>,
}

/// A prompt for which ssh is awaiting an answer.
pub struct Question {
    asker: UnixStream,
    /// The id of the ssh process that asks.
    process: Option<u32>,
    text: String,
}

/// If ssh has started this process as its SSH_ASKPASS program, answers the prompt.
pub fn answer_ssh() -> Option<ExitCode> {
    let (socket, prompt) = (std::env::var_os(SOCKET)?, std::env::args_os().nth(1)?);
    let fetch = || -> io::Result<u64> {
        let mut parent = UnixStream::connect(socket)?;
        write!(parent, "{} ", std::os::unix::process::parent_id())?;
        parent.write_all(prompt.as_encoded_bytes())?;
        parent.shutdown(Shutdown::Write)?;
        io::copy(&mut parent, &mut io::stdout())
    };
    Some(if matches!(fetch(), Ok(1..)) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Credentials {
    pub fn new(secrets: &BTreeMap<String, String>) -> Self {
        Self { secrets: Secrets::new(secrets), typed: RefCell::default() }
    }

    /// Whether the inventory or the environment supplies a password or passphrase.
    pub fn are_given(&self, login: &Login) -> bool {
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        [Some(login), login.gateway.as_deref()].into_iter().flatten().any(|login| login.password.is_some())
            || [PASSWORD, PASSPHRASE].iter().any(is_set)
    }

    pub fn for_sudo(&self, login: &Login) -> Option<String> {
        variable(SUDO).or_else(|| self.written(login)).or_else(|| self.ask_once("The password for sudo on the hosts"))
    }

    /// Routes the prompts of `ssh` through a socket in `dir`. This is needed even in batch mode: a second ssh, started
    /// for a `ProxyJump`, would read from the terminal and be suspended for that.
    pub fn attach(ssh: &mut Command, dir: &Path) -> io::Result<UnixListener> {
        let (socket, program) = (dir.join("ask"), std::env::current_exe()?);
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;
        ssh.env_remove(PASSWORD).env_remove(PASSPHRASE).env_remove(SUDO);
        ssh.env("SSH_ASKPASS", program).env("SSH_ASKPASS_REQUIRE", "force").env(SOCKET, socket);
        Ok(listener)
    }

    pub fn for_node(&self, login: &Login) -> Option<String> {
        self.written(login).or_else(|| variable(PASSWORD)).or_else(|| self.ask_once("The SSH password of the hosts"))
    }

    /// Answers any prompt other than the one for the node's password.
    pub fn for_other(&self, question: &Question, login: &Login) -> Option<String> {
        let text = &question.text;
        if text.starts_with("Enter passphrase for") {
            variable(PASSPHRASE).or_else(|| self.ask_once(text))
        } else if question.is_for_a_password() {
            let written = login.gateway.as_deref().and_then(|gateway| self.written(gateway));
            written.or_else(|| variable(PASSWORD)).or_else(|| self.ask_once(text))
        } else {
            ask(text)
        }
    }

    fn written(&self, login: &Login) -> Option<String> {
        self.secrets.get(login.password.as_deref()?).map(str::to_owned)
    }

    fn ask_once(&self, question: &str) -> Option<String> {
        self.typed.borrow_mut().entry(question.to_owned()).or_insert_with(|| ask(question)).clone()
    }
}

impl Question {
    pub fn waiting(listener: &UnixListener) -> Option<Self> {
        let ((asker, _), mut sent) = (listener.accept().ok()?, String::new());
        asker.set_nonblocking(false).ok()?;
        (&asker).take(4096).read_to_string(&mut sent).ok()?;
        let (process, prompt) = sent.split_once(' ')?;
        Some(Self { process: process.parse().ok(), text: printable(prompt.trim_end_matches([' ', ':'])), asker })
    }

    /// A bastion must not get the node's password. Its prompt comes from a process other than `master`.
    pub fn is_for_the_nodes_password(&self, login: &Login, master: u32) -> bool {
        // The prompt's first `user@host` comes from ssh itself, not from the server.
        let host = self.text.split([')', '\'']).next().and_then(|start| start.rsplit('@').next()).unwrap_or_default();
        let is_direct = login.gateway.is_none() && login.host.to_string().eq_ignore_ascii_case(host);
        self.is_for_a_password() && (self.process == Some(master) || is_direct)
    }

    pub fn answer(mut self, answer: Option<String>) {
        answer.into_iter().for_each(|answer| drop(writeln!(self.asker, "{answer}")));
    }

    fn is_for_a_password(&self) -> bool {
        self.text.to_lowercase().ends_with("password")
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn ask(question: &str) -> Option<String> {
    let prompt = dialoguer::Password::new().with_prompt(question).allow_empty_password(true).report(false);
    terminal::can_ask().then(|| prompt.interact().ok())?
}
