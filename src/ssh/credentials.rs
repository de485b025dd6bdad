//! Passwords and passphrases: from the inventory, the environment, or the terminal, where each is asked for once.
//!
//! ssh takes one only from a program that it starts. That program is kubelift again, which fetches it from us through a
//! socket, so it is in nobody's arguments or environment.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, IsTerminal, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::inventory::Login;
use crate::plan::Holes;

const SOCKET: &str = "KUBELIFT_ASKPASS_SOCKET";
const PASSWORD: &str = "KUBELIFT_SSH_PASSWORD";
const PASSPHRASE: &str = "KUBELIFT_SSH_PASSPHRASE";
const SUDO: &str = "KUBELIFT_SUDO_PASSWORD";

pub struct Credentials {
    secrets: Holes,
    /// By the question.
    typed: RefCell<HashMap<String, Option<String>>>,
}

/// If ssh has started this process to ask for something, answers it.
pub fn answer_ssh() -> Option<ExitCode> {
    let (socket, prompt) = (std::env::var_os(SOCKET)?, std::env::args_os().nth(1)?);
    let fetch = || -> io::Result<u64> {
        let mut parent = UnixStream::connect(socket)?;
        parent.write_all(prompt.as_encoded_bytes())?;
        parent.shutdown(Shutdown::Write)?;
        io::copy(&mut parent, &mut io::stdout())
    };
    Some(if matches!(fetch(), Ok(1..)) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Credentials {
    pub fn new(secrets: &BTreeMap<String, String>) -> Self {
        Self { secrets: Holes::of_secrets(secrets), typed: RefCell::default() }
    }

    /// Whether there is something to answer ssh with, short of asking the operator.
    pub fn are_given(&self, login: &Login) -> bool {
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        [Some(login), login.gateway.as_deref()].into_iter().flatten().any(|login| login.password.is_some())
            || [PASSWORD, PASSPHRASE].iter().any(is_set)
    }

    pub fn can_ask() -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    pub fn for_sudo(&self, login: &Login) -> Option<String> {
        variable(SUDO).or_else(|| self.written(login)).or_else(|| self.ask_once("The password for sudo on the hosts"))
    }

    /// Has `ssh` ask through a socket in `folder`, if it `may_ask` at all.
    pub fn attach(ssh: &mut Command, folder: &Path, may_ask: bool) -> io::Result<Option<UnixListener>> {
        ssh.env_remove(PASSWORD).env_remove(PASSPHRASE).env_remove(SUDO);
        if !may_ask {
            return Ok(None);
        }
        let (socket, program) = (folder.join("ask"), std::env::current_exe()?);
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;
        ssh.env("SSH_ASKPASS", program).env("SSH_ASKPASS_REQUIRE", "force").env(SOCKET, socket);
        Ok(Some(listener))
    }

    /// Answers a question that is waiting, if there is one.
    pub fn serve(&self, listener: &UnixListener, login: &Login) -> io::Result<()> {
        let ((mut asker, _), mut prompt) = (listener.accept()?, String::new());
        asker.set_nonblocking(false)?;
        (&asker).take(4096).read_to_string(&mut prompt)?;
        self.answer(&prompt, login).map_or(Ok(()), |answer| writeln!(asker, "{answer}"))
    }

    fn answer(&self, prompt: &str, login: &Login) -> Option<String> {
        // A server words its own questions, and must not be able to steer the terminal with them.
        let question: String = prompt.trim_end_matches([' ', ':']).chars().filter(|c| !c.is_control()).collect();
        if question.starts_with("Enter passphrase for") {
            return variable(PASSPHRASE).or_else(|| self.ask_once(&question));
        }
        if !question.to_lowercase().ends_with("password") {
            return ask(&question);
        }
        // ssh itself puts `user@host` first.
        let asker = question.split([')', '\'']).next().and_then(|start| start.rsplit('@').next()).unwrap_or_default();
        match login.gateway.as_deref().filter(|gateway| gateway.host.to_string().eq_ignore_ascii_case(asker)) {
            Some(gateway) => self.written(gateway).or_else(|| variable(PASSWORD)).or_else(|| self.ask_once(&question)),
            None => self
                .written(login)
                .or_else(|| variable(PASSWORD))
                .or_else(|| self.ask_once("The SSH password of the hosts")),
        }
    }

    fn written(&self, login: &Login) -> Option<String> {
        self.secrets.get(login.password.as_deref()?).map(str::to_owned)
    }

    fn ask_once(&self, question: &str) -> Option<String> {
        self.typed.borrow_mut().entry(question.to_owned()).or_insert_with(|| ask(question)).clone()
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn ask(question: &str) -> Option<String> {
    let prompt = dialoguer::Password::new().with_prompt(question).allow_empty_password(true).report(false);
    Credentials::can_ask().then(|| prompt.interact().ok())?
}
