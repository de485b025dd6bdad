//! Imports kubeadm's stored configuration, and the hand edits in the manifests.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Import;
use super::differences::{against, replacing, without_empty};
use crate::action::Target;
use crate::action::host::images;
use crate::facts::{HostFacts, Installation};
use crate::inventory::STATIC_PODS;
use crate::manifest::settings::plain;
use crate::manifest::{StaticPod, each};
use crate::model::{ENCRYPTION_FLAG, NodeName, POLICY_DIR, Passthrough};

type Flags = Vec<(String, String)>;
/// etcd flags that always differ between members.
const PER_MEMBER_FLAGS: [&str; 3] = ["name", "initial-cluster", "initial-cluster-state"];

/// The stored ClusterConfiguration, in the form that an inventory takes.
pub fn stored(import: &Import<'_>) -> Passthrough {
    let mut stored = Value::from(plain(&import.api.cluster_configuration));
    stored["controlPlaneEndpoint"] = json!(import.facts.live().endpoint.map(|endpoint| endpoint.to_string()));
    stored["kubernetesVersion"] = json!(import.facts.live().version);
    // Name CoreDNS's repository explicitly, because kubelift's default would add a subdirectory.
    let repository = images::repository(&import.api.cluster_configuration);
    if repository != images::OFFICIAL && stored["dns"]["imageRepository"].is_null() {
        stored["dns"]["imageRepository"] = repository.into();
    }
    stored.as_object().map(plain).unwrap_or_default()
}

/// Returns the configuration with the hand edits that all control planes share, and by component the patches for edits
/// that only some control planes have.
pub fn settings(import: &Import<'_>, target: Target<'_>, installation: &Installation) -> (Value, Passthrough) {
    let (mut kubeadm, mut patches) = (Value::from(stored(import)), Passthrough::new());
    for (key, component) in STATIC_PODS {
        let made = import.facts.generated.manifests.values().find_map(|made| made.get(component));
        let Some((present, made)) = import.host.manifest(component).zip(made) else { continue };
        let (Some(own), Some(plain)) = (StaticPod::parse(present), StaticPod::parse(made)) else { continue };
        let own_section = if component == "etcd" { &kubeadm[key]["local"] } else { &kubeadm[key] };
        let given = Vec::from_iter(each(&own_section["extraArgs"]).map(|flag| flag["name"].clone()));
        let mut pods = installation.pods.get(component).cloned().unwrap_or_default();
        pods.insert(import.node.clone(), own);
        let masters = target.cluster.masters().filter_map(|node| Some((node, pods.get(&node.name)?)));
        let extras = masters.map(|(node, pod)| {
            let addresses = [target.node, node].map(|node| node.internal_address.to_string());
            (&node.name, extra_flags(pod, &plain, &addresses, &given))
        });
        let (shared, of_nodes) = split(&Vec::from_iter(extras), &pods);
        let section = if component == "etcd" { &mut kubeadm[key]["local"] } else { &mut kubeadm[key] };
        let [present, made]: [Value; 2] = [present, made].map(|text| serde_yaml::from_str(text).unwrap_or_default());
        add(section, "extraArgs", shared.iter().map(|(name, value)| json!({ "name": name, "value": value })));
        add(
            section,
            "extraEnvs",
            variables(&present).filter(|variable| variables(&made).all(|made| made != *variable)).cloned(),
        );
        add(section, "extraVolumes", volumes(&present).filter(|volume| volumes(&made).all(|made| made != *volume)));
        patches.extend((!of_nodes.is_empty()).then(|| (key.to_owned(), of_nodes.into())));
    }
    (kubeadm, patches)
}

/// The flags of `pod` that kubeadm would not write. `made` was generated for the address `own`, and `pod` runs at
/// `other`. Flags in `given` come from extraArgs, and are compared without translating the address.
fn extra_flags(pod: &StaticPod, made: &StaticPod, [own, other]: &[String; 2], given: &[Value]) -> Flags {
    let is_made = |(name, value): &(String, String)| {
        made.flags.iter().any(|(flag, made)| {
            flag == name && (made == value || !given.contains(&json!(name)) && made.replace(own, other) == *value)
        })
    };
    pod.flags.iter().filter(|flag| !is_made(flag) && !PER_MEMBER_FLAGS.contains(&flag.0.as_str())).cloned().collect()
}

/// Splits the flags into those that every node has, and patches for the rest. A flag that appears twice came from a
/// patch.
fn split(extras: &[(&NodeName, Flags)], pods: &BTreeMap<NodeName, StaticPod>) -> (Flags, Vec<Value>) {
    let is_shared = |flag: &(String, String)| {
        let is_single = |pod: &StaticPod| pod.flags.iter().filter(|(name, _)| *name == flag.0).count() == 1;
        extras.iter().all(|(_, flags)| flags.contains(flag)) && pods.values().all(is_single)
    };
    let mut nodes = IndexMap::<Flags, Vec<&NodeName>>::new();
    for (node, flags) in extras {
        nodes.entry(flags.iter().filter(|flag| !is_shared(flag)).cloned().collect()).or_default().push(node);
    }
    let patch = |(flags, nodes): (Flags, _)| json!({ "nodes": nodes, "patch": Value::from_iter(flags) });
    let shared = extras.first().into_iter().flat_map(|(_, flags)| flags).filter(|flag| is_shared(flag)).cloned();
    (shared.collect(), nodes.into_iter().filter(|(flags, _)| !flags.is_empty()).map(patch).collect())
}

fn variables(pod: &Value) -> impl Iterator<Item = &Value> {
    each(&pod["spec"]["containers"][0]["env"])
}

/// The pod's hostPath volumes, in the form of `extraVolumes`.
fn volumes(pod: &Value) -> impl Iterator<Item = Value> {
    each(&pod["spec"]["containers"][0]["volumeMounts"]).filter_map(move |mount| {
        let on_host = &each(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"])?["hostPath"];
        Some(without_empty(json!({
            "name": mount["name"], "hostPath": on_host["path"].as_str()?, "mountPath": mount["mountPath"],
            "readOnly": mount["readOnly"].as_bool().filter(|it| *it), "pathType": on_host["type"].as_str().filter(|it| !it.is_empty()),
        })))
    })
}

/// Adds `items` to the list, replacing any entry of the same name.
fn add(section: &mut Value, list: &str, items: impl Iterator<Item = Value>) {
    for item in items {
        let others = each(&section[list]).filter(|other| other["name"] != item["name"]).cloned();
        section[list] = Vec::from_iter(others.chain([item.clone()])).into();
    }
}

/// Removes the values that kubeadm or kubelift would fill in. `ours` is the configuration of an inventory that sets
/// nothing.
pub fn shortened(mut found: Value, ours: &Value) -> Value {
    let kubeadms = json!({
        "caCertificateValidityPeriod": "87600h0m0s", "certificateValidityPeriod": "8760h0m0s",
        "certificatesDir": "/etc/kubernetes/pki", "clusterName": "kubernetes",
        "etcd": { "local": { "dataDir": "/var/lib/etcd" } },
    });
    let mut ours = ours.clone();
    for configuration in [&mut found, &mut ours] {
        ["/apiServer", "/controllerManager", "/scheduler", "/etcd/local"]
            .iter()
            .for_each(|at| flags_as_a_map(configuration, at));
    }
    let derived =
        ours["apiServer"].as_object_mut().and_then(|server| server.shift_remove("certSANs")).unwrap_or_default();
    if let Some(server) = found["apiServer"].as_object_mut() {
        let names = server.shift_remove("certSANs").unwrap_or_default();
        let names = Vec::from_iter(each(&names).filter(|name| each(&derived).all(|other| other != *name)).cloned());
        server.extend((!names.is_empty()).then(|| ("certSANs".into(), names.into())));
    }
    let mut short = against(&found, &kubeadms, &ours);
    // Always write the pod and Service ranges out, because a reader will want to see them.
    let ranges = json!({ "podSubnet": "", "serviceSubnet": "" });
    short["networking"] = replacing(&found["networking"], &json!({ "dnsDomain": "cluster.local" }), &ranges);
    short["apiServer"] = replacing(&found["apiServer"], &Value::Null, &ours["apiServer"]);
    let first = ["kubernetesVersion", "controlPlaneEndpoint"].map(|key| (key.to_owned(), found[key].clone()));
    without_empty(Value::Object(first.into_iter().chain(short.as_object().cloned().unwrap_or_default()).collect()))
}

/// Turns the `extraArgs` list into a map, unless a flag appears twice.
fn flags_as_a_map(configuration: &mut Value, component: &str) {
    let Some(flags) = configuration.pointer_mut(&format!("{component}/extraArgs")).filter(|flags| flags.is_array())
    else {
        return;
    };
    let named = each(flags).filter_map(|flag| {
        Some((flag["name"].as_str()?.to_owned(), flag["value"].as_str().unwrap_or_default().into()))
    });
    let map = Passthrough::from_iter(named);
    if map.len() == each(flags).count() {
        *flags = map.into();
    }
}

/// Recovers the inventory's sections from the policy files that kubelift wrote for the API server.
pub fn policies(host: &HostFacts, inventory: &mut Value) {
    let server = host.static_pod("kube-apiserver").unwrap_or_default();
    let file = |flag: &str| -> Option<Value> {
        serde_yaml::from_str(host.content(server.flag(flag).filter(|path| path.starts_with(POLICY_DIR))?)?).ok()
    };
    if let Some(policy) = file("audit-policy-file") {
        inventory["services"]["audit"]["cluster_policy"] = policy;
    }
    if let Some(admission) = file("admission-control-config-file") {
        inventory["rbac"]["pss"]["pod-security"] = "disabled".into();
        for plugin in each(&admission["plugins"]) {
            let (name, settings) = (plugin["name"].as_str().unwrap_or_default(), &plugin["configuration"]);
            match name {
                "PodSecurity" => {
                    inventory["rbac"]["pss"] =
                        json!({ "defaults": settings["defaults"], "exemptions": settings["exemptions"] })
                }
                _ => inventory["rbac"]["admission_plugins"][name] = settings.clone(),
            }
        }
    }
    if let Some((ring, _)) = host.key_ring().filter(|_| file(ENCRYPTION_FLAG).is_some()) {
        inventory["services"]["encryption"]["resources"] = json!(ring.encrypted);
    }
}
