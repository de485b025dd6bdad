//! Runs scripts as root on the nodes, over shared OpenSSH connections.

mod arguments;
mod connection;
mod credentials;
mod error;
mod password_attempts;
mod places;
mod pool;
mod reaper;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::OnceCell;

pub use arguments::login_line;
pub use connection::Output;
use connection::{Connection, Dialer};
use credentials::Credentials;
pub use credentials::answer_ssh;
pub use error::SshError;
use password_attempts::PasswordAttempts;
pub use places::{Place, Places};
use pool::Pool;
use reaper::Reaper;

use crate::model::{Cluster, Login, NodeName};

/// Each running script takes four file descriptors. This many leave room under `OPEN_FILES` for seven control planes.
pub const MOST_PARALLEL: u16 = 160;
const OPEN_FILES: u64 = 1024;
/// sshd frees a session only a moment after we see it end, so a refused session is retried.
const SESSION_TRIES: usize = 20;
const SESSION_RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy)]
pub enum HostKeys {
    Verify,
    AcceptNew,
}

pub struct Fleet {
    hosts: BTreeMap<NodeName, Host>,
    pool: Pool,
    places: Places,
    sudo_attempts: PasswordAttempts,
}

struct Host {
    login: Login,
    /// Set once sudo has asked for a password: the password that sudo accepted, or its refusal.
    sudo_password: OnceCell<Result<String, SshError>>,
}

impl Fleet {
    /// Connects to nothing yet. At most `parallel` scripts run at once on hosts that are not control planes.
    pub fn new(cluster: &Cluster, host_keys: HostKeys, parallel: u16) -> Result<Self> {
        let hosts = cluster
            .nodes
            .iter()
            .map(|node| (node.name.clone(), Host { login: node.login.clone(), sudo_password: OnceCell::new() }));
        raise_file_limit();
        let (reaper, credentials) = (Reaper::new()?, Credentials::new(&cluster.secrets));
        let dialer = Dialer { reaper, credentials, host_keys, attempts: PasswordAttempts::default() };
        Ok(Self {
            hosts: hosts.collect(),
            pool: Pool::new(dialer),
            places: Places::new(cluster, parallel),
            sudo_attempts: PasswordAttempts::default(),
        })
    }

    pub async fn place(&self, node: &NodeName) -> Place<'_> {
        self.places.take(node, self.pool.room(node)).await
    }

    /// The standard output of a script that has to succeed.
    pub async fn read(&self, node: &NodeName, script: &str) -> Result<Vec<u8>, SshError> {
        self.read_within(node, script, Duration::MAX).await
    }

    /// Has a timeout, because a frozen host may accept a login and never answer. Waiting for a place does not count.
    pub async fn read_within(&self, node: &NodeName, script: &str, time: Duration) -> Result<Vec<u8>, SshError> {
        let (_place, mut stdout) = (self.place(node).await, Vec::new());
        let output = tokio::select! {
            biased;
            output = Box::pin(self.run(node, script, &mut stdout, |_| {})) => output?,
            late = Box::pin(self.deadline(node, time)) => return Err(late),
        };
        if output.status == 0 { Ok(stdout) } else { Err(SshError::Script(output.last_lines.join("\n"))) }
    }

    /// Returns `time` after the login, which has its own timeout. Counts ticks rather than elapsed time, so that the
    /// operator's typing at a prompt does not count.
    pub async fn deadline(&self, node: &NodeName, time: Duration) -> SshError {
        if let Err(error) = async { self.pool.connection(node, &self.host(node)?.login).await.map(drop) }.await {
            return error;
        }
        for _ in 0..time.as_secs() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        SshError::Lost(format!("the host gave no answer in {} s", time.as_secs()))
    }

    /// Runs `script` as root, at once. Its output goes to `sink`, and each line of its standard error to `on_line`.
    pub async fn run(
        &self,
        node: &NodeName,
        script: &str,
        sink: &mut impl Write,
        mut on_line: impl FnMut(&str),
    ) -> Result<Output, SshError> {
        let (host, mut refusals) = (self.host(node)?, 0);
        loop {
            let connection = self.pool.connection(node, &host.login).await?;
            let password = host.sudo_password.get().cloned().transpose()?;
            let outcome = match connection.run(script, password.as_deref(), sink, &mut on_line).await {
                Err(refusal) if refusal.wants_password() && password.is_none() => {
                    match host.sudo_password.get_or_try_init(|| self.learn_password(host, &connection, refusal)).await {
                        Ok(_) => continue,
                        Err(error) => Err(error),
                    }
                }
                outcome => outcome,
            };
            match outcome {
                // Other scripts are using this connection's sessions, so try another connection.
                Err(SshError::SessionRefused) if Pool::has_other_users(&connection) => Pool::mark_full(connection),
                Err(SshError::SessionRefused) if refusals < SESSION_TRIES => {
                    refusals += 1;
                    // A script that we have abandoned may hold its session forever, so reconnect.
                    if refusals == SESSION_TRIES / 2 {
                        self.pool.close(node, &connection);
                    }
                    Pool::mark_full(connection);
                    tokio::time::sleep(SESSION_RETRY_INTERVAL).await;
                }
                Err(SshError::Lost(_)) => {
                    self.pool.close(node, &connection);
                    return outcome;
                }
                _ => return outcome,
            }
        }
    }

    /// The outer error means that the password could not be tried. The inner result says whether sudo accepted it.
    async fn learn_password(
        &self,
        host: &Host,
        connection: &Connection,
        refusal: SshError,
    ) -> Result<Result<String, SshError>, SshError> {
        let password = self.pool.dialer.credentials.for_sudo(&host.login);
        let password = password.filter(|text| !text.contains('\n')).ok_or(refusal)?;
        let attempt = self.sudo_attempts.begin(&password).await?;
        let outcome = connection.try_password(&password).await;
        attempt.end(&outcome);
        match outcome {
            Err(other) if !other.is_refusal() => Err(other),
            verdict => Ok(verdict.map(|()| password)),
        }
    }

    fn host(&self, node: &NodeName) -> Result<&Host, SshError> {
        self.hosts.get(node).ok_or_else(|| SshError::Script(format!("{node} is not in the inventory")))
    }
}

/// macOS limits a shell to 256 open files. Where the limit cannot be raised, the operator can lower `--parallel`.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(OPEN_FILES, |most| most.min(OPEN_FILES));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|now| now.max(wanted)), ..limit });
}
