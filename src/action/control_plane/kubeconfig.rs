//! A kubeconfig of the administrator or of a person, for use from outside the cluster.

use serde_json::{Value, json};

use crate::action::with_clients;
use crate::facts::API_PORT;
use crate::model::{Cluster, HostPort, Node};
use crate::support::shell::Script;

pub const ADMINISTRATOR: &str = "admin";

pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    /// For which their certificate is valid.
    pub seconds: u32,
}

impl Person {
    /// Prints a kubeconfig with a new key, of which the host keeps nothing.
    pub fn issue(&self) -> Script {
        let own = [format!("--client-name={}", self.name), format!("--validity-period={}s", self.seconds)];
        let groups = self.groups.iter().map(|group| format!("--org={group}"));
        let kubeadm = ["kubeadm", "kubeconfig", "user"].map(String::from).into_iter().chain(own).chain(groups);
        with_clients().include("api /readyz 5 >/dev/null\n").command(kubeadm)
    }
}

/// Prints admin.conf, if this node's API server is ready.
pub fn probe() -> Script {
    with_clients().include("api /readyz 5 >/dev/null\ncat \"$KUBECONFIG\"\n")
}

/// The current context is the balanced address where there is one. Every control-plane node has a context too.
pub fn for_operator(own: &Value, cluster: &Cluster, serving: &Node, user: &str) -> Value {
    let (name, endpoint) = (cluster.name.to_string(), &cluster.endpoint);
    let direct = |node: &Node| HostPort { host: node.address.clone(), port: API_PORT };
    let main =
        endpoint.public.clone().map_or_else(|| direct(serving), |host| HostPort { host, port: endpoint.address.port });
    let servers: Vec<(String, HostPort)> = [(name.clone(), main)]
        .into_iter()
        .chain(cluster.masters().map(|node| (format!("{}.{name}", node.name), direct(node))))
        .collect();
    let user = format!("{user}@{name}");
    let as_cluster = |(name, address): &(String, HostPort)| {
        json!({ "name": name, "cluster": {
            "server": format!("https://{address}"),
            // Every API server's certificate has this name, whichever addresses it was made for.
            "tls-server-name": "kubernetes",
            "certificate-authority-data": own["clusters"][0]["cluster"]["certificate-authority-data"],
        } })
    };
    let as_context =
        |(name, _): &(String, HostPort)| json!({ "name": name, "context": { "cluster": name, "user": user } });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": servers.iter().map(as_cluster).collect::<Vec<_>>(),
        "contexts": servers.iter().map(as_context).collect::<Vec<_>>(),
        "users": [{ "name": user, "user": own["users"][0]["user"] }],
    })
}
