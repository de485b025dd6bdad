//! Runs scripts as root on the nodes, over shared OpenSSH connections.

mod arguments;
mod connection;
mod credentials;
mod error;
mod guard;
mod pool;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Mutex, Semaphore};

pub use arguments::login_line;
pub use connection::Output;
use connection::{Connection, Dialer};
use credentials::Credentials;
pub use credentials::answer_ssh;
pub use error::SshError;
use guard::Guard;
use pool::Pool;

use crate::inventory::{Cluster, Login, NodeName};

/// With the lease's two, that is sshd's default MaxSessions.
const CHANNELS_PER_HOST: usize = 8;
/// Each running script takes four file descriptors. This many leave room under a limit of 1024 for seven control planes.
pub const MOST_PARALLEL: u16 = 160;
/// sshd frees a session a moment after its end has reached us.
const CROWDED_TRIES: usize = 20;
const CROWDED_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy)]
pub enum HostKeys {
    Verify,
    AcceptNew,
}

pub struct Fleet {
    hosts: BTreeMap<NodeName, Host>,
    pool: Pool,
    channels: Semaphore,
    /// sudo's verdict on each password. One at a time is tried, so that a wrong one locks no account.
    verdicts: Mutex<HashMap<String, Result<(), SshError>>>,
}

struct Host {
    login: Login,
    /// Their scripts wait for other hosts' work, so they must not take its turn.
    is_control_plane: bool,
    channels: Semaphore,
    sudo_password: RefCell<Option<String>>,
}

impl Fleet {
    /// Connects to nothing yet. At most `parallel` scripts run at once on hosts that are not control planes.
    pub fn new(cluster: &Cluster, host_keys: HostKeys, parallel: u16) -> Result<Self> {
        let hosts = cluster.nodes.iter().map(|node| {
            let (login, channels) = (node.login.clone(), Semaphore::new(CHANNELS_PER_HOST));
            let host = Host { login, is_control_plane: node.control_plane, channels, sudo_password: None.into() };
            (node.name.clone(), host)
        });
        let dialer = Dialer { guard: Guard::new()?, credentials: Credentials::new(&cluster.secrets), host_keys };
        Ok(Self {
            hosts: hosts.collect(),
            pool: Pool::new(dialer),
            channels: Semaphore::new(parallel.into()),
            verdicts: Mutex::default(),
        })
    }

    /// Runs `script` as root. Its output goes to `sink`, and each line of its standard error to `on_line`.
    pub async fn run(
        &self,
        node: &NodeName,
        script: &str,
        sink: &mut impl Write,
        on_line: impl FnMut(&str),
    ) -> Result<Output, SshError> {
        self.in_turn(node, self.run_at_once(node, script, sink, on_line)).await
    }

    /// The standard output of a script that has to succeed.
    pub async fn read(&self, node: &NodeName, script: &str) -> Result<Vec<u8>, SshError> {
        self.read_within(node, script, Duration::MAX).await
    }

    /// A frozen host may take a login and then never answer. The time counts from the script's turn.
    pub async fn read_within(&self, node: &NodeName, script: &str, time: Duration) -> Result<Vec<u8>, SshError> {
        let mut stdout = Vec::new();
        let timed = async {
            // Logging in has a deadline of its own, and may wait for the operator.
            self.pool.connection(node, &self.host(node)?.login).await?;
            let late = SshError::Lost(format!("the host gave no answer in {} s", time.as_secs()));
            tokio::time::timeout(time, self.run_at_once(node, script, &mut stdout, |_| {})).await.unwrap_or(Err(late))
        };
        match self.in_turn(node, timed).await? {
            Output { status: 0, .. } => Ok(stdout),
            Output { last_lines, .. } => Err(SshError::Script(last_lines.join("\n"))),
        }
    }

    /// Like `run`, but waits for no other script.
    pub async fn run_at_once(
        &self,
        node: &NodeName,
        script: &str,
        sink: &mut impl Write,
        mut on_line: impl FnMut(&str),
    ) -> Result<Output, SshError> {
        let (host, mut crowded) = (self.host(node)?, 0);
        loop {
            let (connection, password) =
                (self.pool.connection(node, &host.login).await?, host.sudo_password.borrow().clone());
            let outcome = match connection.run(script, password.as_deref(), sink, &mut on_line).await {
                Err(refusal) if refusal.wants_password() && password.is_none() => {
                    match self.learn_password(host, &connection, refusal).await {
                        Ok(()) => continue,
                        Err(error) => Err(error),
                    }
                }
                outcome => outcome,
            };
            match outcome {
                Err(SshError::Crowded) if crowded < CROWDED_TRIES => {
                    crowded += 1;
                    Pool::is_full(connection);
                    tokio::time::sleep(CROWDED_INTERVAL).await;
                }
                Err(SshError::Lost(_)) => {
                    self.pool.close(node, &connection);
                    return outcome;
                }
                _ => return outcome,
            }
        }
    }

    async fn in_turn<T>(
        &self,
        node: &NodeName,
        work: impl Future<Output = Result<T, SshError>>,
    ) -> Result<T, SshError> {
        let host = self.host(node)?;
        let _own = host.channels.acquire().await;
        let _shared = if host.is_control_plane { None } else { Some(self.channels.acquire().await) };
        Box::pin(work).await
    }

    async fn learn_password(&self, host: &Host, connection: &Connection, refusal: SshError) -> Result<(), SshError> {
        let mut verdicts = self.verdicts.lock().await;
        let password =
            self.pool.dialer.credentials.for_sudo(&host.login).filter(|text| !text.contains('\n')).ok_or(refusal)?;
        match verdicts.get(&password).cloned() {
            Some(Err(wrong)) => return Err(wrong),
            Some(Ok(())) => {
                drop(verdicts);
                connection.try_password(&password).await?;
            }
            None => match connection.try_password(&password).await {
                Err(other) if !matches!(other, SshError::Root(_)) => return Err(other),
                verdict => verdicts.entry(password.clone()).or_insert(verdict).clone()?,
            },
        }
        host.sudo_password.replace(Some(password));
        Ok(())
    }

    fn host(&self, node: &NodeName) -> Result<&Host, SshError> {
        self.hosts.get(node).ok_or_else(|| SshError::Script(format!("{node} is not in the inventory")))
    }
}
