//! How many scripts may run at once, on each host and in all.

use std::collections::BTreeMap;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::{Cluster, NodeName};

/// With the lease's two, that is sshd's default MaxSessions.
const PER_HOST: usize = 8;

pub struct Places {
    hosts: BTreeMap<NodeName, Host>,
    shared: Semaphore,
    /// Every drain of a window runs on one control plane, which may borrow up to half of the shared places for them.
    lendable: Semaphore,
}

struct Host {
    /// Its scripts wait for other hosts' work, so its own places do not count among the shared ones.
    is_control_plane: bool,
    own: Semaphore,
}

/// The right to run one script on a host.
pub struct Place<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Places {
    pub fn new(cluster: &Cluster, parallel: u16) -> Self {
        let hosts = cluster.nodes.iter().map(|node| {
            (node.name.clone(), Host { is_control_plane: node.control_plane, own: Semaphore::new(PER_HOST) })
        });
        let parallel = usize::from(parallel);
        Self { hosts: hosts.collect(), shared: Semaphore::new(parallel), lendable: Semaphore::new(parallel / 2) }
    }

    /// Waits until there is room for another script on `node`, whose sshd takes `max_sessions` on a connection.
    pub async fn take(&self, node: &NodeName, max_sessions: usize) -> Place<'_> {
        let permits = match self.hosts.get(node) {
            None => [None, None],
            Some(host) if host.is_control_plane => tokio::select! {
                biased;
                own = host.own.acquire() => [own.ok(), None],
                // With a login for nearly every script, the lease's heartbeat would wait behind them for too long.
                borrowed = self.with_shared(&self.lendable), if max_sessions >= PER_HOST / 2 => borrowed,
            },
            Some(host) => self.with_shared(&host.own).await,
        };
        Place { _permits: permits }
    }

    async fn with_shared<'a>(&'a self, first: &'a Semaphore) -> [Option<SemaphorePermit<'a>>; 2] {
        [first.acquire().await.ok(), self.shared.acquire().await.ok()]
    }
}
