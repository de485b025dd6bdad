//! The inventory's Kubernetes settings against those that kubeadm has stored in the cluster.

use jiff::SignedDuration;
use serde_json::Value;

use crate::facts::ApiFacts;
use crate::inventory::Cluster;
use crate::plan::Finding;

/// Other checks speak of these. Certificate names follow the nodes, and kubeadm adds a joining node's own.
const APART: [&str; 7] = [
    "apiVersion",
    "kubernetesVersion",
    "controlPlaneEndpoint",
    "podSubnet",
    "serviceSubnet",
    "clusterCIDR",
    "certSANs",
];

pub fn unapplied(cluster: &Cluster, api: &ApiFacts) -> Option<Finding> {
    let wanted = &cluster.kubernetes;
    let sections = [
        ("kubeadm", &wanted.cluster_configuration, Some(&api.cluster_configuration)),
        ("kubeadm_kubelet", &wanted.kubelet, Some(&api.kubelet)),
        ("kubeadm_kube-proxy", &wanted.kube_proxy, api.kube_proxy.as_ref()),
    ];
    let mut paths = Vec::new();
    for (name, wanted, stored) in sections {
        if let Some(stored) = stored {
            paths.extend(differences(format!("services.{name}"), &wanted.clone().into(), &stored.clone().into()));
        }
    }
    (!paths.is_empty()).then(|| {
        let message = "these differ from the cluster's stored configuration, and are not applied";
        Finding::warning(format!("{message}: {}", paths.join(", ")))
            .fix("deploy does not reconfigure a running cluster: follow kubeadm's guide to that, or undo the change")
    })
}

/// kubeadm adds defaults, leaves out what is zero, and spells durations its own way.
fn differences(path: String, wanted: &Value, stored: &Value) -> Vec<String> {
    let duration = |value: &Value| value.as_str()?.parse::<SignedDuration>().ok();
    let same = match wanted {
        Value::Object(map) => {
            let compared = map.iter().filter(|(key, _)| !APART.contains(&key.as_str()));
            return compared
                .flat_map(|(key, value)| differences(format!("{path}.{key}"), value, &stored[key]))
                .collect();
        }
        Value::Array(items) => items.iter().all(|item| {
            let mut stored = stored.as_array().into_iter().flatten();
            stored.any(|stored| differences(String::new(), item, stored).is_empty())
        }),
        _ if stored.is_null() => *wanted == false || *wanted == 0 || *wanted == "" || wanted.is_null(),
        _ => wanted == stored || duration(wanted).is_some_and(|wanted| Some(wanted) == duration(stored)),
    };
    Vec::from_iter((!same).then_some(path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn kubeadms_own_spelling_is_no_difference() {
        let wanted = json!({ "wait": "90s", "off": false, "list": [{ "name": "a" }], "changed": 1, "new": "x" });
        let stored = json!({ "wait": "1m30s", "list": [{ "name": "b" }, { "name": "a", "more": 1 }], "changed": 2 });
        assert_eq!(super::differences("top".into(), &wanted, &stored), ["top.changed", "top.new"]);
    }
}
