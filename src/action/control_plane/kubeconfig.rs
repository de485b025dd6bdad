//! The administrator's kubeconfig, for use from outside the cluster.

use serde_json::{Value, json};

use crate::action::with_clients;
use crate::facts::API_PORT;
use crate::model::{Cluster, HostPort, Node};
use crate::support::shell::Script;

/// Prints admin.conf, if this node's API server is ready.
pub fn probe() -> Script {
    with_clients().include("api /readyz 5 >&2\ncat \"$KUBECONFIG\"\n")
}

/// The current context is the balanced address where there is one. Every control-plane node has a context too.
pub fn for_operator(admin: &Value, cluster: &Cluster, serving: &Node) -> Value {
    let (name, endpoint) = (cluster.name.to_string(), &cluster.endpoint);
    let direct = |node: &Node| HostPort { host: node.address.clone(), port: API_PORT };
    let main =
        endpoint.public.clone().map_or_else(|| direct(serving), |host| HostPort { host, port: endpoint.address.port });
    let servers: Vec<(String, HostPort)> = [(name.clone(), main)]
        .into_iter()
        .chain(cluster.masters().map(|node| (format!("{}.{name}", node.name), direct(node))))
        .collect();
    let user = format!("admin@{name}");
    let as_cluster = |(name, address): &(String, HostPort)| {
        json!({ "name": name, "cluster": {
            "server": format!("https://{address}"),
            // Every API server's certificate has this name, whichever addresses it was made for.
            "tls-server-name": "kubernetes",
            "certificate-authority-data": admin["clusters"][0]["cluster"]["certificate-authority-data"],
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
        "users": [{ "name": user, "user": admin["users"][0]["user"] }],
    })
}
