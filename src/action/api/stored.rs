//! kubeadm's stored configuration, which every later join and upgrade reads.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{node, objects};
use crate::action::control_plane::{manifests, static_pods};
use crate::action::host::images;
use crate::action::host::kubelet_settings::with_per_node_settings;
use crate::action::network::kube_proxy;
use crate::action::{Target, with_clients};
use crate::facts::{ApiFacts, Facts, manifest_path};
use crate::manifest::settings::plain;
use crate::model::Passthrough;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

/// A ConfigMap's name and its data key.
const CLUSTER: (&str, &str) = ("kubeadm-config", "ClusterConfiguration");
const KUBELET: (&str, &str) = ("kubelet-config", "kubelet");
const ALLOCATE: &str = "allocate-node-cidrs";

/// Sets the pod range and turns off node CIDR allocation. A Node's podCIDR is immutable, and a controller manager that
/// allocates from another range would crash on it.
pub fn with_pod_range(stored: &Passthrough, range: Ipv4Net) -> Passthrough {
    let mut new = stored.clone();
    section(&mut new, "networking")["podSubnet"] = json!(range);
    let arguments = &mut section(&mut new, "controllerManager")["extraArgs"];
    *arguments = match arguments.take() {
        // As kubeadm before 1.31 stored it.
        Value::Object(mut map) => {
            map.shift_remove("cluster-cidr");
            map.insert(ALLOCATE.into(), "false".into());
            map.into()
        }
        list => {
            let all = list.as_array().into_iter().flatten().cloned();
            let others = all.filter(|flag| flag["name"] != ALLOCATE && flag["name"] != "cluster-cidr");
            others.chain([json!({ "name": ALLOCATE, "value": "false" })]).collect()
        }
    };
    new
}

pub fn without_proxy(stored: &Passthrough) -> Passthrough {
    let mut new = stored.clone();
    section(&mut new, "proxy")["disabled"] = true.into();
    new
}

pub fn replace(api_node: Target<'_>, api: &ApiFacts, new: Passthrough) -> Vec<Step> {
    document(api_node, "kubeadm's stored configuration", CLUSTER, &api.cluster_configuration, new)
}

/// Brings both of kubeadm's ConfigMaps in line with the inventory, and the images that follow from them.
pub fn update(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let (Some(api), Some(shared)) = (&facts.api, &facts.generated.shared) else { return Vec::new() };
    // The order of certSANs follows the order of the nodes, and is not a difference.
    let comparable = |configuration: &Passthrough| {
        let mut whole = Value::from(plain(configuration));
        if let Some(Value::Array(names)) = whole.pointer_mut("/apiServer/certSANs") {
            names.sort_by_key(Value::to_string);
        }
        whole.as_object().cloned().unwrap_or_default()
    };
    let (old, new) = (comparable(&api.cluster_configuration), comparable(&shared.cluster_configuration));
    let mut steps = move_images(api_node, facts, &old, &new);
    steps.extend(document(api_node, "kubeadm's stored configuration", CLUSTER, &old, new));
    let kubelet = with_per_node_settings(shared.kubelet.clone(), &api.kubelet, &api_node.cluster.kubernetes.kubelet);
    steps.extend(document(
        api_node,
        "the stored settings of the kubelet",
        KUBELET,
        &plain(&api.kubelet),
        plain(&kubelet),
    ));
    steps
}

pub fn with_names(stored: &Passthrough, names: &[String]) -> Passthrough {
    let mut new = stored.clone();
    section(&mut new, "apiServer")["certSANs"] = json!(names);
    new
}

fn move_images(api_node: Target<'_>, facts: &Facts, old: &Passthrough, new: &Passthrough) -> Vec<Step> {
    let (Some(api), moves) = (&facts.api, |key: &str| old.get(key) != new.get(key)) else { return Vec::new() };
    let proxy = (moves("imageRepository") && api.daemon_set("kube-proxy").is_some()).then_some(node::PROXY);
    let dns = (images::of_dns(old) != images::of_dns(new) && api.coredns.is_some()).then_some(node::DNS);
    let of_one = |workload: &str| {
        let script = with_clients().include(template!("cluster/set-image.sh"));
        let set = api_node
            .run(
                format!("Give {workload} kubeadm's image"),
                script.command(["set_image", workload, manifests::CONFIGURATION]),
            )
            .disrupts(format!("the pods of {workload} are replaced, one at a time"))
            .leaves(Transition::PodsReplaced);
        let wait = if workload == node::DNS {
            Some(node::is_rolled_out(api_node, "kube-system", workload))
        } else {
            kube_proxy::is_rolled_out(api_node, facts)
        };
        [manifests::write_configuration(api_node), set].into_iter().chain(wait)
    };
    proxy.into_iter().chain(dns).flat_map(of_one).collect()
}

fn document(api_node: Target<'_>, what: &str, place: (&str, &str), old: &Passthrough, new: Passthrough) -> Vec<Step> {
    if *old == new {
        return Vec::new();
    }
    objects::replace_document(api_node, &format!("Change {what}"), place, (old, new.into()), &[]).into()
}

/// Edits the manifest as kubeadm would now write it, and leaves the rest of it alone.
pub fn controller_manager(target: Target<'_>, range: Ipv4Net) -> [Step; 2] {
    let edit = Script::new()
        .include(template!("host/pod-range.sh"))
        .note(format!("Edits {} for {range}", manifest_path("kube-controller-manager")))
        .command(["set_pod_range", &range.to_string()]);
    let runs = with_clients().set("NODE", target.name()).include(template!("cluster/controller-manager-up.sh"));
    [
        target
            .run("Give the controller manager the new range, with node ranges off", edit)
            .disrupts(static_pods::ELECTION)
            .leaves(Transition::ServiceRestarted),
        Step::wait("the controller manager runs with it", target.name(), 300, runs)
            .fix("see /var/log/pods on the node"),
    ]
}

fn section<'a>(stored: &'a mut Passthrough, key: &str) -> &'a mut Value {
    let section = stored.entry(key).or_insert(Value::Null);
    if !section.is_object() {
        *section = json!({});
    }
    section
}
