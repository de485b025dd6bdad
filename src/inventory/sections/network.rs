//! The pod network: `plugins.cilium`, `calico` and `flannel`, or an add-on that says `cni: true`.

use std::path::Path;

use ipnet::IpNet;
use serde_json::Value;

use super::{access, addons, kubeadm, load_balancers};
use crate::inventory::yaml::field::Field;
use crate::model::{Cilium, Cni, CniChart, LiveNetwork, Network, Node};

const KEYS: [&str; 6] = ["install", "chart", "version", "namespace", "values", "installation"];
const CILIUM_KEYS: [&str; 4] = [load_balancers::KEY, "podSubnet", "kubeProxyReplacement", "egressGateway"];
/// Keys that configure KubeMarine's own manifests, which kubelift does not use.
const UNAPPLIED_CALICO_KEYS: [&str; 15] = [
    "mode",
    "crossSubnet",
    "natOutgoing",
    "mtu",
    "fullmesh",
    "announceServices",
    "defaultAsNumber",
    "globalBgpPeers",
    "typha",
    "env",
    "cni",
    "node",
    "kube-controllers",
    "flexvol",
    "apiserver",
];
/// Each of kubelift's switches, with the equivalent value of Cilium's chart.
const SWITCHES: [(&str, &str); 2] =
    [("kubeProxyReplacement", "kubeProxyReplacement"), ("egressGateway", "egressGateway.enabled")];
/// Cilium's values that rule out its egress gateway.
const NO_EGRESS: [(&str, &str); 8] = [
    ("enableMasqueradeRouteSource", "true"),
    ("bpf.masquerade", "false"),
    ("identityAllocationMode", "kvstore"),
    ("ciliumEndpointSlice.enabled", "true"),
    ("clustermesh.useAPIServer", "true"),
    ("clustermesh.config.enabled", "true"),
    ("enableIPv4Masquerade", "false"),
    ("ipv4.enabled", "false"),
];

pub fn read(root: &Field, dir: &Path, nodes: &[Node], live: Option<&LiveNetwork>) -> Option<Network> {
    let plugins = root.get("plugins");
    let named = named(&plugins);
    let declined = plugins.get("cilium").get("install").flag() == Some(false);
    let wanted = named.or((!declined).then_some(Cni::Cilium));
    let cni = live.and_then(|live| live.cni).or(wanted);
    let [cilium, calico, flannel] = [
        (Cni::Cilium, "kube-system", &CILIUM_KEYS[..], &[][..]),
        (Cni::Calico, "tigera-operator", &[], &UNAPPLIED_CALICO_KEYS),
        (Cni::Flannel, "kube-flannel", &[], &[]),
    ]
    .map(|(cni, namespace, own, unapplied)| {
        let field = plugins.get(cni.key()).keys(&[&KEYS, own, &access::KEYS].concat(), unapplied);
        chart(&field, dir, cni.official_chart(), namespace)
    });
    let kubeadm = root.get("services").get("kubeadm");
    let switches = switches(&plugins.get("cilium"), &kubeadm, nodes, cni == Some(Cni::Cilium), live);
    if named.is_none() && cni == Some(Cni::Cilium) {
        plugins.get("cilium").get("install").finalize(true);
    }
    Some(Network {
        cni,
        wanted,
        is_named: named.is_some(),
        cilium: switches(cilium?),
        calico: calico?,
        flannel: flannel?,
    })
}

/// The pod network that the inventory chooses. A section for Calico or Flannel is enough. Cilium needs `install: true`,
/// because its section may only hold settings for a later migration.
fn named(plugins: &Field) -> Option<Cni> {
    let chooses = |(name, field): &(&str, Field)| {
        let install = field.get("install").flag();
        match *name {
            "cilium" => install == Some(true),
            "calico" | "flannel" => install.unwrap_or(field.is_set()),
            _ => field.get("cni").flag() == Some(true) && install != Some(false),
        }
    };
    let chosen: Vec<_> = plugins.entries().into_iter().filter(chooses).collect();
    let ((first, _), others) = chosen.split_first()?;
    for (_, field) in others {
        field.fail_key(format!(
            "plugins.{first} is the pod network already; set `install: false` on one of the two. `kubelift \
             migrate-cni` moves a cluster to Cilium"
        ));
    }
    Some(Cni::of_key(first).unwrap_or(Cni::Other))
}

fn chart(field: &Field, dir: &Path, upstream: crate::model::Chart, namespace: &str) -> Option<CniChart> {
    let installation = field.get("installation").keys(&["priority"], &["registry", "procedures"]);
    // The priority is only validated: the pod network is always installed first.
    addons::priority(&installation, true);
    let version = field.get("version").parse();
    let namespace = addons::namespace(field).unwrap_or(namespace).to_owned();
    let (values, access) = (field.get("values").passthrough(), access::of_chart(field, "chart", dir));
    let chart = if field.get("chart").is_set() { addons::chart(&field.get("chart"), dir)? } else { upstream };
    Some(CniChart { chart, access, version, namespace, values })
}

/// On a running cluster, whether Cilium replaces kube-proxy follows from whether kube-proxy is installed, because only
/// `migrate-cni` changes that.
fn switches(
    field: &Field,
    kubeadm: &Field,
    nodes: &[Node],
    in_use: bool,
    live: Option<&LiveNetwork>,
) -> impl FnOnce(CniChart) -> Cilium + use<> {
    let value = |path: &'static str| path.split('.').fold(field.get("values"), |parent, key| parent.get(key));
    // The chart's value may be used in place of the switch.
    let [replacement, egress] = SWITCHES.map(|(switch, path)| {
        let (switch, value) = (field.get(switch), value(path));
        if switch.flag().zip(value.flag()).is_some_and(|(switch, value)| switch != value) {
            value.fail(format!("contradicts {}; keep one of them", switch.path()));
        }
        if value.is_set() { switch.or(value) } else { switch }
    });
    let (asked_replacement, asked_egress) = (replacement.flag(), egress.flag());
    let is = |value: Value, text: &str| value == text || text.parse::<bool>().is_ok_and(|flag| value == flag);
    let obstacle = NO_EGRESS.into_iter().find(|(path, text)| is(value(path).tree.to_json(), text));
    let ranges = field.get("podSubnet").or(kubeadm.get("networking").get("podSubnet"));
    let lacks_ipv4 = ranges.tree.as_text().is_some_and(|ranges| ranges.split(',').all(|range| range.contains(':')));
    let obstacle = obstacle.map(|(path, text)| format!("with values.{path}: {text}"));
    let names_interfaces = value("egressMasqueradeInterfaces").tree.as_text().is_some_and(|names| !names.is_empty());
    let obstacle = obstacle.or(names_interfaces.then(|| "with values.egressMasqueradeInterfaces".to_owned()));
    let obstacle = obstacle.or(lacks_ipv4.then(|| "without an IPv4 pod range".to_owned()));
    match (asked_egress, asked_replacement, &obstacle) {
        (Some(true), Some(false), _) => {
            egress.fail("needs kubeProxyReplacement; turn that on, or turn egressGateway off")
        }
        (Some(true), _, Some(obstacle)) => egress.fail(format!("cannot work {obstacle}")),
        _ => {}
    }
    // The conflict was reported above. Turning the gateway off keeps the check of the values from reporting it again.
    let asked_egress = asked_egress.map(|on| on && obstacle.is_none());
    let asked_replacement = asked_replacement.or(asked_egress.filter(|on| *on));
    let proxy_disabled = kubeadm.get("proxy").get("disabled");
    let without_proxy = proxy_disabled.flag();
    if in_use && live.is_none() && asked_replacement.zip(without_proxy).is_some_and(|(asked, without)| asked != without)
    {
        proxy_disabled.fail("contradicts plugins.cilium.kubeProxyReplacement; leave it out");
    }
    let replaces_kube_proxy =
        in_use && live.map_or(asked_replacement.or(without_proxy).unwrap_or(true), |live| !live.has_kube_proxy);
    let observed_egress = live.filter(|live| live.cni.is_some() && !lacks_ipv4).map(|live| live.egress_gateway);
    // Cilium 1.18 can run the egress gateway over an IPv6 underlay, so that underlay only turns the default off.
    let can_work = obstacle.is_none() && !is(value("underlayProtocol").tree.to_json(), "ipv6");
    let egress_gateway = replaces_kube_proxy && asked_egress.or(observed_egress).unwrap_or(can_work);
    if in_use {
        field.get("kubeProxyReplacement").finalize(asked_replacement.unwrap_or(replaces_kube_proxy));
        field.get("egressGateway").finalize(asked_egress.unwrap_or(egress_gateway));
    }
    let pod_subnets: Vec<IpNet> = kubeadm::subnets(&field.get("podSubnet"), nodes);
    let load_balancer_addresses = load_balancers::read(field);
    move |mut chart| {
        // These values must not override what kubelift decides for a running cluster, or for a stage of a migration.
        chart.values.shift_remove("kubeProxyReplacement");
        chart
            .values
            .get_mut("egressGateway")
            .and_then(Value::as_object_mut)
            .and_then(|egress| egress.shift_remove("enabled"));
        Cilium {
            chart,
            pod_subnets,
            load_balancer_addresses,
            replaces_kube_proxy,
            egress_gateway,
            asked_replacement,
            asked_egress,
        }
    }
}
