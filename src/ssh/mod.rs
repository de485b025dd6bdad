//! Runs scripts as root on the nodes, over one shared OpenSSH connection each.

mod connection;
mod error;

use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::sync::{Mutex, Semaphore};

use connection::Connection;
pub use connection::{Output, login_line};
pub use error::SshError;

use crate::inventory::{Login, Node, NodeName};

/// sshd's MaxSessions is 10 by default, and the connection itself takes one.
const CHANNELS_PER_HOST: usize = 8;
/// Each running script takes four file descriptors.
const CHANNELS: usize = 128;
/// sshd starts to drop connections at 10 unfinished handshakes, which matters behind a bastion.
const HANDSHAKES: usize = 8;

#[derive(Debug, Clone, Copy)]
pub enum HostKeys {
    Verify,
    AcceptNew,
}

pub struct Fleet {
    hosts: BTreeMap<NodeName, Host>,
    host_keys: HostKeys,
    channels: Semaphore,
    handshakes: Semaphore,
    sockets: TempDir,
}

struct Host {
    login: Login,
    connection: Mutex<Option<Rc<Connection>>>,
    channels: Semaphore,
}

impl Fleet {
    /// Connects to nothing yet.
    pub fn new(nodes: &[Node], host_keys: HostKeys) -> Result<Self> {
        let host = |node: &Node| Host {
            login: node.login.clone(),
            connection: Mutex::default(),
            channels: Semaphore::new(CHANNELS_PER_HOST),
        };
        // Not $TMPDIR: a socket's path has room for about 100 bytes.
        let sockets = tempfile::Builder::new().prefix("kubelift-").tempdir_in("/tmp");
        Ok(Self {
            hosts: nodes.iter().map(|node| (node.name.clone(), host(node))).collect(),
            host_keys,
            channels: Semaphore::new(CHANNELS),
            handshakes: Semaphore::new(HANDSHAKES),
            sockets: sockets.context("cannot make a folder for SSH sockets in /tmp")?,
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
        let host = self.hosts.get(node).ok_or_else(|| SshError::Connect(format!("{node} is not in the inventory")))?;
        let _permits = (host.channels.acquire().await, self.channels.acquire().await);
        let connection = self.connect(host).await?;
        let outcome = connection.run(script, sink, on_line).await;
        if matches!(outcome, Err(SshError::Lost(_))) {
            host.connection.lock().await.take_if(|current| Rc::ptr_eq(current, &connection));
        }
        outcome
    }

    /// The standard output of a script that has to succeed.
    pub async fn read(&self, node: &NodeName, script: &str) -> Result<Vec<u8>, SshError> {
        let mut stdout = Vec::new();
        let output = self.run(node, script, &mut stdout, |_| {}).await?;
        match output.status {
            0 => Ok(stdout),
            _ => Err(SshError::Script(output.last_lines.join("\n"))),
        }
    }

    async fn connect(&self, host: &Host) -> Result<Rc<Connection>, SshError> {
        let mut slot = host.connection.lock().await;
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let _permit = self.handshakes.acquire().await;
        let connection = Connection::open(&host.login, self.host_keys, self.sockets.path()).await?;
        Ok(slot.insert(Rc::new(connection)).clone())
    }
}
