//! Why a host could not be used, and what to do about it.

use std::fmt;

const NO_TERMINAL: &str = "must have a tty";

#[derive(Debug, Clone)]
pub enum SshError {
    /// What `ssh` said.
    Connect(String),
    /// What sudo or the login shell said.
    Root(String),
    /// sudo exited with status 1 when given no password. Only the status counts, because sudo implementations word
    /// their messages differently.
    Sudo(String),
    /// sudo exited with status 1 although it was given a password.
    SudoPassword(String),
    /// The script may or may not have run.
    Lost(String),
    /// sshd allows no further session on this connection.
    SessionRefused,
    /// The last lines of a script that had to succeed.
    Script(String),
}

impl SshError {
    /// Classifies the failure of a script that never started.
    pub(super) fn of_refusal(status: i32, lines: &[String], had_password: bool) -> Self {
        match (status, had_password) {
            (1, false) => Self::Sudo(lines.join(" ")),
            (1, true) => Self::SudoPassword(lines.join(" ")),
            _ => Self::Root(lines.join(" ")),
        }
    }

    /// Whether the host may come back by itself. A denied login is not an outage: retrying it could lock the account.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Lost(_))
            || matches!(self, Self::Connect(_)) && !self.is_denial() && !self.says(&["Host key", "cannot run ssh"])
    }

    /// Whether sshd or sudo refused the user.
    pub(super) fn is_refusal(&self) -> bool {
        self.is_denial() || matches!(self, Self::Root(_) | Self::Sudo(_) | Self::SudoPassword(_))
    }

    pub(super) fn is_denial(&self) -> bool {
        matches!(self, Self::Connect(_)) && self.says(&["Permission denied", "Too many authentication failures"])
    }

    /// sshd drops some connections while more than MaxStartups logins are unfinished.
    pub(super) fn is_max_startups_drop(&self) -> bool {
        matches!(self, Self::Connect(_))
            && self.says(&["kex_exchange_identification", "Connection closed by", "Connection reset by"])
            && !self.says(&["open failed", "connect to host", "timed out", "Permission denied", "Host key"])
    }

    pub(super) fn wants_password(&self) -> bool {
        matches!(self, Self::Sudo(_)) && !self.says(&[NO_TERMINAL])
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::Connect(_) if self.says(&["IDENTIFICATION HAS CHANGED"]) => {
                "find out why its host key changed; if the host was reinstalled, remove the old key with ssh-keygen -R"
            }
            Self::Connect(_) if self.says(&["Host key verification failed"]) => {
                "add the host's key to known_hosts, or pass --accept-new-host-keys to trust it on first contact"
            }
            Self::Connect(_) if self.is_denial() => {
                "check username, keyfile and password; without a terminal, a key's passphrase needs ssh-agent or \
                 KUBELIFT_SSH_PASSPHRASE, and a password KUBELIFT_SSH_PASSWORD"
            }
            Self::Connect(_) if self.says(&["cannot run ssh"]) => "install the OpenSSH client on this machine",
            Self::Connect(_) | Self::Lost(_) => {
                "check that the host is up, and that its address and connection_port are right"
            }
            Self::SessionRefused => "raise MaxSessions in the host's sshd_config",
            Self::Sudo(_) | Self::SudoPassword(_) if self.says(&[NO_TERMINAL]) => {
                "turn off requiretty for this user in sudoers"
            }
            Self::Sudo(_) => "run this on a terminal, or set KUBELIFT_SUDO_PASSWORD",
            Self::SudoPassword(_) => {
                "check KUBELIFT_SUDO_PASSWORD or the node's password, and that sudoers lets the user run all commands"
            }
            Self::Root(_) => "give the user rights to all commands in sudoers, or log in as root",
            Self::Script(_) => "log in to the host and see why",
        }
    }

    fn says(&self, any: &[&str]) -> bool {
        match self {
            Self::Connect(said)
            | Self::Root(said)
            | Self::Sudo(said)
            | Self::SudoPassword(said)
            | Self::Lost(said)
            | Self::Script(said) => any.iter().any(|words| said.contains(words)),
            Self::SessionRefused => false,
        }
    }
}

impl fmt::Display for SshError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connect(said) if said.contains("IDENTIFICATION HAS CHANGED") => {
                f.write_str("cannot connect over SSH: the host key has changed")
            }
            Self::Connect(said) => write!(f, "cannot connect over SSH: {}", said.replace('\n', " ")),
            Self::Root(said) | Self::Sudo(said) | Self::SudoPassword(said) => {
                write!(f, "cannot become root with sudo: {said}")
            }
            Self::Lost(said) => write!(f, "lost the SSH connection: {said}"),
            Self::SessionRefused => f.write_str("sshd refuses to start a session"),
            Self::Script(said) => f.write_str(said),
        }
    }
}

impl std::error::Error for SshError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sudo_is_understood_by_its_status_whatever_its_words() {
        let refusal = |status, said: &str, had_password| SshError::of_refusal(status, &[said.into()], had_password);
        for said in ["sudo: a password is required", "sudo: interactive authentication is required"] {
            assert!(refusal(1, said, false).wants_password(), "{said}");
        }
        assert!(refusal(1, "sudo: Authentication failed, try again.", true).fix().starts_with("check KUBELIFT_SUDO"));
        assert!(!refusal(127, "sh: sudo: not found", false).wants_password());
        assert!(!refusal(1, "sudo: sorry, you must have a tty to run sudo", false).wants_password());
    }
}
