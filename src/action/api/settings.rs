//! What the inventory sets in the API: CoreDNS, and the cluster's id.

use serde_json::{Value, json};

use super::{built_in, node, objects};
use crate::action::{Target, with_clients};
use crate::facts::Facts;
use crate::facts::marks::{APPLIED_PREFIX, ID_ANNOTATION};
use crate::model::ClusterId;
use crate::plan::{Step, Transition, Write};
use crate::support::shell::Script;
use crate::support::{secrets, yaml};

pub fn cluster_id(api_node: Target<'_>, facts: &Facts, id: &ClusterId) -> Vec<Step> {
    if facts.api.as_ref().is_some_and(|api| api.id().is_some()) {
        return Vec::new();
    }
    let metadata = json!({ "name": "kube-system", "annotations": { ID_ANNOTATION: id } });
    let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
    objects::apply(api_node, "Record the cluster's id", "cluster-id", yaml::emit(&namespace)).into()
}

pub fn coredns(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let cluster = api_node.cluster;
    let Some(dns) = &cluster.dns else { return Vec::new() };
    let data = yaml::emit(&json!({ "data": dns.files }));
    let items: Vec<Value> = dns.files.keys().map(|name| json!({ "key": name, "path": name })).collect();
    let volume = json!({ "name": "config-volume", "configMap": { "name": "coredns", "items": items } });
    // New pods take the new files. If those are bad, the rollout stops with the old pods still serving.
    let metadata = json!({ "annotations": { format!("{APPLIED_PREFIX}coredns"): secrets::fingerprint(&cluster.secrets, &data, &cluster.name.to_string()).short() } });
    let ours =
        yaml::emit(&json!({ "spec": { "template": { "metadata": metadata, "spec": { "volumes": [volume] } } } }));
    let own =
        (!dns.deployment.is_empty()).then(|| ("deployment", "coredns-own", yaml::emit(&dns.deployment.clone().into())));
    let patches: Vec<_> =
        [("configmap", "coredns-files", data), ("deployment", "coredns-volume", ours)].into_iter().chain(own).collect();
    let (mut steps, mut script) = (Vec::new(), with_clients());
    for (kind, name, patch) in &patches {
        let path = objects::path(name);
        script = script.command(["kubectl", "-n", "kube-system", "patch", kind, "coredns", "--patch-file", &path]);
        steps.push(Step::write(api_node.name(), Write::new(path, patch)));
    }
    steps.push(
        api_node
            .run("Configure CoreDNS", script)
            .disrupts("CoreDNS's pods are replaced, one at a time")
            .leaves(Transition::PodsReplaced),
    );
    steps.push(
        node::is_rolled_out(api_node, "kube-system", node::DNS)
            .fix("see the new CoreDNS pods' logs, and services.coredns"),
    );
    // A CoreDNS that kubeadm has just recreated lacks these settings, even if they are recorded as applied.
    let unnoted = Facts::default();
    let noted = if built_in::remakes_dns(cluster, facts) { &unnoted } else { facts };
    once(api_node, noted, ("coredns", "CoreDNS's configuration"), &json!(patches).to_string(), steps)
}

/// Returns `steps` plus steps that record a digest of `inputs` in the cluster, or nothing if that digest is already
/// there.
pub fn once(
    api_node: Target<'_>,
    facts: &Facts,
    (name, what): (&str, &str),
    inputs: &str,
    mut steps: Vec<Step>,
) -> Vec<Step> {
    let digest = secrets::fingerprint(&api_node.cluster.secrets, inputs, &api_node.cluster.name.to_string()).short();
    let key = format!("{APPLIED_PREFIX}{name}");
    let annotate = |value: &str| annotate(&format!("{key}={value}"));
    match facts.api.as_ref().and_then(|api| api.applied.get(&key)) {
        Some(applied) if *applied == digest => return Vec::new(),
        // Invalidate the digest first. Otherwise, reverting the settings after a failure would look like no change.
        Some(_) => steps.insert(0, api_node.run(format!("Note that {what} is being changed"), annotate("partly"))),
        None => {}
    }
    steps.push(api_node.run(format!("Note that {what} is in place"), annotate(&digest)));
    steps
}

/// Annotates the namespace kube-system. `change` is in kubectl's syntax: `key=value` or `key-`.
pub fn annotate(change: &str) -> Script {
    with_clients().command(["kubectl", "annotate", "namespace", "kube-system", "--overwrite", change])
}
