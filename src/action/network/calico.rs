//! Calico's Helm values, and what it needs to run beside Cilium during a migration.

use serde_json::{Value, json};

use super::agents;
use crate::action::addons::charts;
use crate::action::api::{node, objects};
use crate::action::{Target, with_clients};
use crate::facts::{Facts, Migration, OldNetwork, Release};
use crate::model::{Addon, Chart, Cluster, Cni, Version, version_in};
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};
use crate::support::yaml;

const POOL: &str = "kubelift-cilium";
/// From this version on, Calico's CRDs are a separate chart.
const SEPARATE_DEFINITIONS: Version = Version::new(3, 32, 0);
const DEFINITIONS: &str = "crd.projectcalico.org.v1";
const VARIABLE: &str = "IP_AUTODETECTION_METHOD";
const BY_NODE_ADDRESS: &str = "kubernetes-internal-ip";

pub(super) fn values(cluster: &Cluster, release: Option<&Release>) -> Value {
    let pools: Vec<Value> = cluster.kubernetes.pod_subnets.iter().map(|range| json!({ "cidr": range })).collect();
    let mut values = json!({ "installation": { "calicoNetwork": { "ipPools": pools } } });
    // By default Calico takes the first interface that has an address. Pin the method, unless a running Calico or the
    // inventory has another: only one method may be set.
    let key = detection_key(cluster);
    let method = |values: &Value| values["installation"]["calicoNetwork"][key].clone();
    let pinned = json!({ "kubernetes": "NodeInternalIP" });
    if release.is_none_or(|release| method(&release.values) == pinned)
        && method(&cluster.network.calico.values.clone().into()).is_null()
    {
        values["installation"]["calicoNetwork"][key] = pinned;
    }
    if let Some(mirror) = &cluster.mirror {
        values["installation"]["registry"] = format!("{mirror}/").into();
        values["tigeraOperator"] = json!({ "registry": mirror });
        values["calicoctl"] = json!({ "image": format!("{mirror}/calico/ctl") });
    }
    values
}

/// The kubelet reports only the internal address, so only that address's family can be pinned.
fn detection_key(cluster: &Cluster) -> &'static str {
    let is_ipv6 = cluster.nodes.iter().all(|node| node.internal_address.is_ipv6());
    if is_ipv6 { "nodeAddressAutodetectionV6" } else { "nodeAddressAutodetectionV4" }
}

/// The images that Calico's operator runs. No chart names them.
pub fn images(addon: &Addon) -> Vec<String> {
    let values = Value::from(addon.values.clone());
    let registry = values["installation"]["registry"].as_str().unwrap_or("quay.io").trim_end_matches('/');
    let always = ["node", "cni", "typha", "kube-controllers", "pod2daemon-flexvol", "csi", "node-driver-registrar"];
    let optional =
        [("apiserver", "apiServer"), ("goldmane", "goldmane"), ("whisker", "whisker"), ("whisker-backend", "whisker")];
    let optional = optional.into_iter().filter(|(_, key)| values[key]["enabled"] != false).map(|(name, _)| name);
    let names = always.into_iter().chain(optional);
    addon
        .version
        .iter()
        .flat_map(|tag| names.clone().map(move |name| format!("{registry}/calico/{name}:{tag}")))
        .collect()
}

/// The chart of Calico's CRDs, in the same repository as the operator's chart.
pub fn definitions_chart(addon: &Addon) -> Option<Chart> {
    version_in(addon.version.as_ref()?).filter(|version| *version >= SEPARATE_DEFINITIONS)?;
    Some(match &addon.chart {
        Chart::Repository { url, .. } => Chart::Repository { url: url.clone(), name: DEFINITIONS.into() },
        Chart::Address(address) => Chart::Address(format!("{}/{DEFINITIONS}", address.rsplit_once('/')?.0)),
        Chart::Local(_) => return None,
    })
}

pub(super) fn definitions(api_node: Target<'_>, addon: &Addon) -> Option<Vec<Step>> {
    let chart = definitions_chart(addon)?;
    let dir = "/run/kubelift/addons/calico-definitions";
    let script =
        with_clients().set("CHART", dir).include(template!("host/proxy.sh")).include(template!("cluster/chart.sh"));
    let script = charts::pull(script, api_node.cluster, addon, &chart, dir).command(["apply_rendered"]);
    let login = charts::login(addon, dir).map(|file| Step::write(api_node.name(), file));
    Some(login.chain([api_node.run("Apply Calico's definitions", script)]).collect())
}

/// Calico's IP autodetection method, in the form that [`restore_detection`] takes.
pub fn detection(old: &OldNetwork) -> Value {
    match &old.installation {
        Some(spec) => spec["calicoNetwork"]["nodeAddressAutodetectionV4"].clone(),
        None => json!(old.detection),
    }
}

/// Whether Calico takes the first interface with an address, and so might take Cilium's. Any other method is left
/// alone.
fn may_pick_cilium_interface(detection: &Value) -> bool {
    match detection {
        Value::Object(method) => {
            ["kubernetes", "interface", "canReach", "cidrs"].iter().all(|key| !method.contains_key(*key))
        }
        Value::String(method) => method.is_empty() || method == "first-found" || method.starts_with("skip-interface="),
        _ => true,
    }
}

pub fn pin_detection(api_node: Target<'_>, facts: &Facts, migration: &Migration) -> Vec<Step> {
    if !may_pick_cilium_interface(&migration.detection) {
        return Vec::new();
    }
    let by_operator = facts.survey.old_network.installation.is_some();
    let pinned = if by_operator { json!({ "kubernetes": "NodeInternalIP" }) } else { BY_NODE_ADDRESS.into() };
    let namespace = namespace(facts);
    let has_it = with_clients().set("NAMESPACE", namespace).set("METHOD", BY_NODE_ADDRESS);
    let has_it = has_it.include(template!("cluster/calico-detects.sh"));
    let waits =
        [Step::wait("calico-node has that setting", api_node.name(), 300, has_it), is_rolled_out(api_node, facts)];
    set_detection(api_node, facts, "Have Calico take each node's own address", &pinned)
        .into_iter()
        .chain(waits)
        .collect()
}

pub fn restore_detection(api_node: Target<'_>, facts: &Facts, migration: &Migration) -> Option<Step> {
    set_detection(api_node, facts, "Put back how Calico finds each node's address", &migration.detection)
}

fn set_detection(api_node: Target<'_>, facts: &Facts, title: &str, wanted: &Value) -> Option<Step> {
    let (old, present) = (&facts.survey.old_network, detection(&facts.survey.old_network));
    let script = if old.installation.is_some() {
        // Only one method may be set, so the others are cleared.
        let cleared = present.as_object().into_iter().flatten().map(|(key, _)| (key.clone(), Value::Null));
        let method = wanted.as_object().map(|method| cleared.chain(method.clone()).collect::<serde_json::Map<_, _>>());
        let patch = json!({ "spec": { "calicoNetwork": { "nodeAddressAutodetectionV4": method } } }).to_string();
        with_clients().command([
            "kubectl",
            "patch",
            "installations.operator.tigera.io",
            "default",
            "--type=merge",
            "--patch",
            &patch,
        ])
    } else {
        let setting = wanted.as_str().map_or(format!("{VARIABLE}-"), |method| format!("{VARIABLE}={method}"));
        let set = ["set", "env", "daemonset/calico-node", "--containers=calico-node", &setting];
        with_clients().command(["kubectl", "-n", namespace(facts)].into_iter().chain(set))
    };
    (present != *wanted).then(|| {
        api_node
            .run(title, script)
            .disrupts("Calico's agents restart, one node at a time")
            .leaves(Transition::PodsReplaced)
    })
}

/// Waits for Calico's components, because Helm waits only for the operator. Skipped if a node is down: it would never
/// end.
pub(super) fn await_components(api_node: Target<'_>, facts: &Facts, addon: &Addon) -> Vec<Step> {
    let is_installed = addon.values.get("installation").is_none_or(|it| it["enabled"] != false);
    if !facts.unusable.is_empty() || !is_installed {
        return Vec::new();
    }
    let wait = |condition: String, script: Script| {
        Step::wait(condition, api_node.name(), node::rollout_seconds(api_node.cluster), script)
            .fix(agents::fix(Cni::Calico))
    };
    let watching = || agents::watching(with_clients(), Cni::Calico);
    let running = facts.release(addon).map(|release| &release.chart_version);
    let has_version = addon.version.as_ref().filter(|version| running.is_some_and(|running| running != *version));
    let has_version = has_version.map(|version| {
        let reported = format!("--for=jsonpath={{.status.calicoVersion}}={version}");
        let command =
            ["or_stuck", "kubectl", "wait", "installations.operator.tigera.io/default", &reported, "--timeout=10s"];
        wait(format!("Calico is at {version}"), watching().command(command))
    });
    let reconciled =
        watching().include(template!("cluster/calico-reconciled.sh")).command(["or_stuck", "is_reconciled"]);
    let reconciled = wait("Calico's operator has taken up the values".into(), reconciled);
    has_version.into_iter().chain([reconciled, is_rolled_out(api_node, facts)]).collect()
}

/// Waits for a rollout that an interrupted run left unfinished. Skipped if a node is down, which explains a missing
/// agent.
pub fn await_unfinished_rollout(api_node: Target<'_>, facts: &Facts) -> Option<Step> {
    let api = facts.api.as_ref().filter(|_| super::managed(api_node.cluster, facts) == Some(Cni::Calico))?;
    let all_are_up = facts.unusable.is_empty() && api.nodes.values().all(|node| node.ready);
    (all_are_up && api.agents(Cni::Calico)?.is_rolling).then(|| is_rolled_out(api_node, facts))
}

fn is_rolled_out(api_node: Target<'_>, facts: &Facts) -> Step {
    agents::are_rolled_out(api_node, Cni::Calico, namespace(facts), "calico-node")
}

/// Calico masquerades traffic to anything outside its pools, so add a pool for Cilium's range. The pool assigns no
/// addresses and exports no routes.
pub fn exempt(api_node: Target<'_>, migration: &Migration) -> [Step; 2] {
    let pool = json!({
        "apiVersion": "crd.projectcalico.org/v1",
        "kind": "IPPool",
        "metadata": { "name": POOL },
        "spec": {
            "cidr": migration.new_range,
            "disabled": true,
            "disableBGPExport": true,
            "natOutgoing": false,
            "ipipMode": "Never",
            "vxlanMode": "Never",
            "nodeSelector": "!all()",
        },
    });
    objects::apply(api_node, "Exempt the new range from Calico's NAT", POOL, yaml::emit(&pool))
}

pub fn end_exemption(api_node: Target<'_>) -> Step {
    let delete = ["kubectl", "delete", "ippools.crd.projectcalico.org", POOL, "--ignore-not-found"];
    api_node.run("End the new range's exemption from Calico's NAT", with_clients().command(delete))
}

fn namespace(facts: &Facts) -> &str {
    facts.api.as_ref().and_then(|api| api.agents(Cni::Calico)).map_or("calico-system", |agents| &agents.namespace)
}
