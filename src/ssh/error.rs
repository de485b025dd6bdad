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
    /// The last lines of a script that had to succeed.
    Script(String),
}

impl SshError {
    pub fn fix(&self) -> &'static str {
        let (Self::Connect(said) | Self::Root(said) | Self::Lost(said) | Self::Script(said)) = self;
        match self {
            Self::Connect(_) if said.contains("IDENTIFICATION HAS CHANGED") => {
                "find out why its host key changed; if the host was reinstalled, remove the old key with ssh-keygen -R"
            }
            Self::Connect(_) if said.contains("Host key verification failed") => {
                "add its key to known_hosts, or pass --accept-new-host-keys to trust it on first contact"
            }
            Self::Connect(_) if said.contains("Permission denied") => {
                "check username and keyfile; a key with a passphrase must be in ssh-agent"
            }
            Self::Connect(_) if said.contains("cannot run ssh") => "install the OpenSSH client on this machine",
            Self::Connect(_) | Self::Lost(_) => "check that the host is up, and its address and connection_port",
            Self::Root(_) if said.contains("tty") => "turn off requiretty for this user in sudoers",
            Self::Root(_) => "give the user NOPASSWD rights in sudoers, or log in as root",
            Self::Script(_) => "log in to the host and see why",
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
            Self::Script(said) => f.write_str(said),
        }
    }
}

impl std::error::Error for SshError {}
