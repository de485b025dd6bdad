//! A kubeconfig of an operator or of another person, for use from outside the cluster.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::action::with_clients;
use crate::facts::{API_PORT, first_ca};
use crate::manifest::each;
use crate::model::{Cluster, HostPort, Node};
use crate::support::certificate::Certificate;
use crate::support::digest::Digest;
use crate::support::shell::{Script, template};

/// What an operator's kubeconfig calls its user. The certificate has the operator's own name.
pub const ADMINISTRATOR: &str = "admin";

pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    /// How long the certificate is valid.
    pub seconds: u32,
}

impl Person {
    /// Prints a kubeconfig with a new key, of which the host keeps nothing.
    pub fn issue(&self) -> Script {
        let own = [format!("--client-name={}", self.name), format!("--validity-period={}s", self.seconds)];
        let groups = self.groups.iter().map(|group| format!("--org={group}"));
        let kubeadm = ["with_own_configuration", "kubeadm", "kubeconfig", "user"]
            .map(String::from)
            .into_iter()
            .chain(own)
            .chain(groups);
        server_is_ready().include(template!("cluster/own-configuration.sh")).command(kubeadm)
    }
}

/// Succeeds if this node's API server is ready.
pub fn server_is_ready() -> Script {
    with_clients().include("api /readyz 5 >/dev/null\n")
}

/// Rewrites a kubeconfig for use from outside. The current context is the load-balanced address, if there is one. Every
/// control-plane node also gets a context.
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
            // Every API server's certificate has this name, whichever addresses it was issued for.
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

/// The cluster's original CA, as `first_ca` identifies it. `None` unless this is an operator's kubeconfig from
/// `for_operator` with nothing added.
pub fn authority(kubeconfig: &Value, cluster: &Cluster) -> Option<String> {
    let users = Vec::from_iter(each(&kubeconfig["users"]).map(|user| &user["name"]));
    let authorities = each(&kubeconfig["clusters"]).map(|it| it["cluster"]["certificate-authority-data"].as_str());
    let [Some(authority)] = Vec::from_iter(BTreeSet::from_iter(authorities))[..] else { return None };
    let is_ours = users == [&json!(format!("{ADMINISTRATOR}@{}", cluster.name))];
    Some(first_ca(&BASE64_STANDARD.decode(authority).ok().filter(|_| is_ours)?))
}

/// The digest of the user's certificate.
pub fn certificate(kubeconfig: &Value) -> Option<Digest> {
    let pem = BASE64_STANDARD.decode(kubeconfig["users"][0]["user"]["client-certificate-data"].as_str()?).ok()?;
    Some(Certificate::all_in(&pem).into_iter().next()?.digest)
}
