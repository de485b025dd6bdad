//! Limits how many scripts run at once, on each host and in total.

use std::collections::BTreeMap;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::{Cluster, NodeName};

/// With the lease's two sessions, this makes sshd's default MaxSessions of 10.
const PER_HOST: usize = 8;

pub struct Places {
    hosts: BTreeMap<NodeName, Host>,
    shared: Semaphore,
    /// All concurrent drains run on one control plane, so a control plane may borrow up to half of the shared places.
    lendable: Semaphore,
}

struct Host {
    /// A control plane's scripts wait for work on other hosts, so they must not use up the shared places.
    is_control_plane: bool,
    own: Semaphore,
}

/// A permit to run one script on a host.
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

    /// Waits until another script may run on `node`, whose sshd allows `max_sessions` on one connection.
    pub async fn take(&self, node: &NodeName, max_sessions: usize) -> Place<'_> {
        let permits = match self.hosts.get(node) {
            None => [None, None],
            Some(host) if host.is_control_plane => tokio::select! {
                biased;
                own = host.own.acquire() => [own.ok(), None],
                // With a low MaxSessions, nearly every extra script needs its own login, which would delay the lease's
                // heartbeat for too long.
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
