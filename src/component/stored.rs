//! kubeadm's stored configuration, which every later join and upgrade reads.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Target, objects, with_clients};
use crate::facts::ApiFacts;
use crate::inventory::Passthrough;
use crate::plan::Step;
use crate::shell::{Script, template};

const ALLOCATE: &str = "allocate-node-cidrs";

/// Nodes keep their old podCIDR for good, and a controller manager that allocates from another range dies of that.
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

pub fn replace(driver: Target<'_>, api: &ApiFacts, new: Passthrough) -> Vec<Step> {
    let old = &api.cluster_configuration;
    if *old == new {
        return Vec::new();
    }
    let title = "Change kubeadm's stored configuration";
    objects::replace_document(driver, title, ("kubeadm-config", "ClusterConfiguration"), (old, new.into()), &[]).into()
}

/// Edits the manifest as kubeadm would now write it, and leaves the rest of it alone.
pub fn controller_manager(target: Target<'_>, range: Ipv4Net) -> [Step; 2] {
    let edit = Script::new().include(template!("host/pod-range.sh")).command(["set_pod_range", &range.to_string()]);
    let runs = with_clients().set("NODE", target.name()).include(template!("cluster/controller-manager-up.sh"));
    [
        target.run("Give the controller manager the new range, with node ranges off", edit),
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
