//! Why a host could not be used, and what to do about it.

use std::fmt;

#[derive(Debug, Clone)]
pub enum SshError {
    /// What `ssh` said.
    Connect(String),
    /// What sudo or the login shell said.
    Root(String),
    /// The script may or may not have run.
    Lost(String),
    /// sshd takes no further session on this connection.
    Crowded,
    /// The last lines of a script that had to succeed.
    Script(String),
}

impl SshError {
    /// Whether the host may come back by itself. Trying a refused login again could lock the account.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Lost(_))
            || matches!(self, Self::Connect(_)) && !self.is_denial() && !self.says(&["Host key", "cannot run ssh"])
    }

    /// By sshd or by sudo.
    pub(super) fn is_refusal(&self) -> bool {
        self.is_denial() || matches!(self, Self::Root(_))
    }

    pub(super) fn is_denial(&self) -> bool {
        matches!(self, Self::Connect(_)) && self.says(&["Permission denied", "Too many authentication failures"])
    }

    /// sshd hangs up on some connections while more than MaxStartups are logging in.
    pub(super) fn is_rush(&self) -> bool {
        matches!(self, Self::Connect(_))
            && self.says(&["kex_exchange_identification", "Connection closed by", "Connection reset by"])
            && !self.says(&["open failed", "connect to host", "timed out", "Permission denied", "Host key"])
    }

    pub(super) fn wants_password(&self) -> bool {
        matches!(self, Self::Root(_)) && self.says(&["password is required"])
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::Connect(_) if self.says(&["IDENTIFICATION HAS CHANGED"]) => {
                "find out why its host key changed; if the host was reinstalled, remove the old key with ssh-keygen -R"
            }
            Self::Connect(_) if self.says(&["Host key verification failed"]) => {
                "add its key to known_hosts, or pass --accept-new-host-keys to trust it on first contact"
            }
            Self::Connect(_) if self.is_denial() => {
                "check username, keyfile and password; without a terminal, a key's passphrase needs ssh-agent or \
                 KUBELIFT_SSH_PASSPHRASE, and a password KUBELIFT_SSH_PASSWORD"
            }
            Self::Connect(_) if self.says(&["cannot run ssh"]) => "install the OpenSSH client on this machine",
            Self::Connect(_) | Self::Lost(_) => "check that the host is up, and its address and connection_port",
            Self::Crowded => "raise MaxSessions in its sshd_config",
            Self::Root(_) if self.says(&["must have a tty"]) => "turn off requiretty for this user in sudoers",
            Self::Root(_) if self.wants_password() => "run this on a terminal, or set KUBELIFT_SUDO_PASSWORD",
            Self::Root(_) if self.says(&["incorrect password"]) => {
                "check KUBELIFT_SUDO_PASSWORD, or the node's password"
            }
            Self::Root(_) => "give the user rights to all commands in sudoers, or log in as root",
            Self::Script(_) => "log in to the host and see why",
        }
    }

    fn says(&self, any: &[&str]) -> bool {
        match self {
            Self::Connect(said) | Self::Root(said) | Self::Lost(said) | Self::Script(said) => {
                any.iter().any(|words| said.contains(words))
            }
            Self::Crowded => false,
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
            Self::Root(said) => write!(f, "cannot become root with sudo: {said}"),
            Self::Lost(said) => write!(f, "lost the SSH connection: {said}"),
            Self::Crowded => f.write_str("sshd refuses to start a session"),
            Self::Script(said) => f.write_str(said),
        }
    }
}

impl std::error::Error for SshError {}
