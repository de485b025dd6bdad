//! `kubelift kubeconfig`

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::session::Session;
use super::{Common, Exit, Output};
use crate::facts::API_PORT;
use crate::inventory::{Cluster, HostPort, Node};
use crate::shell::{Script, template};
use crate::ui::{self, Log};
use crate::yaml;

pub async fn run(common: &Common, log: &Log) -> Result<Exit> {
    let session = Session::open(common, log)?;
    let kubeconfig = fetch(&session, &session.described).await?;
    match common.output {
        Output::Text => ui::print(&yaml::emit(&kubeconfig)),
        Output::Json => ui::print_json(&kubeconfig)?,
    }
    Ok(Exit::Done)
}

/// admin.conf of the first control-plane node that serves, with addresses that work from outside.
pub async fn fetch(session: &Session<'_>, cluster: &Cluster) -> Result<Value> {
    let script =
        Script::new().include(template!("cluster/clients.sh")).include("api /readyz 5 >&2\ncat \"$KUBECONFIG\"\n");
    let mut reasons = String::new();
    for master in cluster.masters() {
        match session.fleet.read(&master.name, &script.to_string()).await {
            Ok(text) => {
                let admin: Value = serde_yaml::from_slice(&text)
                    .ok()
                    .with_context(|| format!("{}: admin.conf is damaged", master.name))?;
                return Ok(for_operator(&admin, cluster, master));
            }
            Err(error) => reasons += &format!("\n  {}: {error}", master.name),
        }
    }
    bail!("no control-plane node could give a kubeconfig:{reasons}")
}

/// The current context is the balanced address where there is one. Every control-plane node has a context too.
fn for_operator(admin: &Value, cluster: &Cluster, serving: &Node) -> Value {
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
