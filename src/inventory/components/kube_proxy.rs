//! kube-proxy's configuration.

use super::settings::{NOT_NEGATIVE, Settings};
use super::{Context, values};
use crate::inventory::yaml::field::Field;
use crate::support::yaml::tree::truth;

/// Each kube-proxy setting, with the equivalent value of Cilium's chart.
const IN_CILIUM: [(&str, &str); 3] = [
    ("nodePortAddresses", "nodePort.addresses"),
    ("healthzBindAddress", "kubeProxyReplacementHealthzBindAddr"),
    ("ipvs", "loadBalancer.algorithm"),
];

pub fn check(services: &Field, minor: u32, context: &Context) {
    let section = services.get("kubeadm_kube-proxy");
    let settings = Settings::of_keys("kube-proxy", minor, [section.clone()].into_iter());
    let is_replaced = context.cilium().is_some_and(|cilium| cilium.replaces_kube_proxy);
    let is_disabled = services.tree.find(&["kubeadm", "proxy", "disabled"]).as_text().and_then(truth) == Some(true);
    if !is_replaced && !is_disabled {
        return rules(&settings);
    }
    for (key, field) in section.entries().into_iter().filter(|(key, _)| !["apiVersion", "kind"].contains(key)) {
        let instead = IN_CILIUM.iter().find(|(own, _)| *own == key && is_replaced);
        let instead = instead.map(|(_, value)| format!("; set plugins.cilium.values.{value}")).unwrap_or_default();
        let why = if is_replaced { "Cilium takes kube-proxy's place" } else { "kube-proxy is disabled" };
        field.warn(format!("not applied, because {why}{instead}"));
    }
}

fn rules(settings: &Settings) {
    settings.one_of("apiVersion", &["kubeproxy.config.k8s.io/v1alpha1"]);
    settings.one_of("kind", &["KubeProxyConfiguration"]);
    settings.check_common(["", "", "logging.format", "showHiddenMetricsForVersion"]);
    settings.one_of("mode", &["iptables", "ipvs", "nftables"]);
    let mode = settings.text("mode").unwrap_or("iptables");
    settings.needs_gate(mode == "nftables", "mode", "NFTablesProxyMode");
    let [period, least] = ["syncPeriod", "minSyncPeriod"].map(|key| format!("{mode}.{key}"));
    settings.within(&[&period, &least, "configSyncPeriod", "clientConnection.burst"], NOT_NEGATIVE);
    let default = if mode == "ipvs" { 0.0 } else { 1.0 };
    settings.compare((&least, default), |a, b| a <= if b == 0.0 { 30.0 } else { b }, (&period, 30.0), "at most");
    settings.within(&["iptables.masqueradeBit", "nftables.masqueradeBit"], 0.0..=31.0);
    settings.within(&["ipvs.tcpTimeout", "ipvs.tcpFinTimeout", "ipvs.udpTimeout"], NOT_NEGATIVE);
    settings.within(&Vec::from_iter(settings.under("conntrack").into_values()), NOT_NEGATIVE);
    settings.within(&["oomScoreAdj"], -1000.0..=1000.0);
    settings.expect("bindAddress", values::is_ip, "an IP address");
    for name in ["healthzBindAddress", "metricsBindAddress"] {
        settings.expect(name, values::is_address, "an IP address and a port, such as 0.0.0.0:10249");
    }
    if settings.items("nodePortAddresses") != Some(vec!["primary"]) {
        settings.expect_each("nodePortAddresses", values::is_range, "a range such as 192.0.2.0/24, or only `primary`");
    }
    for name in ["ipvs.excludeCIDRs", "clusterCIDR"] {
        settings.expect_each(name, values::is_range, "a range, such as 192.0.2.0/24");
    }
    settings.one_of("detectLocalMode", &["ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix"]);
    for (mode, key) in [("BridgeInterface", "bridgeInterface"), ("InterfaceNamePrefix", "interfaceNamePrefix")] {
        if settings.text("detectLocalMode") == Some(mode) {
            settings.needs("detectLocalMode", &format!("detectLocal.{key}"));
        }
    }
}
