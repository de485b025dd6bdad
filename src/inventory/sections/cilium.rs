//! Cilium's datapath values, and the combinations of values with which Cilium fails at startup. The rules come from the
//! agent and operator of 1.18 and 1.19, and cover what the chart itself does not reject.

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::inventory::yaml::field::Field;
use crate::model::{Cilium, Passthrough, Version};
use crate::support::yaml::overlay;

const MAGLEV_SIZES: [u64; 10] = [251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521, 131_071];

pub struct Conflict {
    /// A dotted path under `plugins.cilium.values`.
    pub key: &'static str,
    pub problem: &'static str,
}

impl Cilium {
    /// kubelift's default values for a cluster whose pod CIDRs are `ranges`. The inventory's values are merged over
    /// them.
    pub fn datapath(&self, ranges: &[IpNet]) -> Passthrough {
        let alone = self.replaces_kube_proxy;
        let is_masqueraded = |range: &IpNet| {
            let key = if range.addr().is_ipv4() { "enableIPv4Masquerade" } else { "enableIPv6Masquerade" };
            self.chart.values.get(key).is_none_or(|on| *on != false)
        };
        let own = Values(self.chart.values.clone().into());
        let needs_iptables = own.has("egressMasqueradeInterfaces") || own.is_on("enableMasqueradeRouteSource");
        let mut values = Passthrough::new();
        let mut set = |more: Value| overlay(&mut values, more);
        set(json!({
            "kubeProxyReplacement": alone,
            "egressGateway": { "enabled": self.egress_gateway },
            "bpf": { "masquerade": alone && !needs_iptables && ranges.iter().any(is_masqueraded), "hostLegacyRouting": !alone },
            "routingMode": "tunnel",
            "tunnelProtocol": "vxlan",
            "ipam": { "mode": "cluster-pool" },
        }));
        if !alone {
            // While kube-proxy runs, hostPorts work only through the portmap plugin.
            set(json!({ "cni": { "chainingMode": "portmap" } }));
        }
        ranges.iter().map(|range| pool(*range)).for_each(&mut set);
        if ranges.iter().all(|range| range.addr().is_ipv6()) {
            set(json!({ "ipv4": { "enabled": false }, "underlayProtocol": "ipv6" }));
        }
        values
    }

    /// `values` are the chart's complete values. Nothing is reported if `extraConfig` or `extraArgs` is set, because
    /// those can override any value.
    pub fn conflicts(values: &Passthrough, version: Option<Version>) -> Vec<Conflict> {
        let values = Values(Value::Object(values.clone()));
        if values.has("extraConfig") || values.has("extraArgs") {
            return Vec::new();
        }
        let is_1_18 = version.is_some_and(|version| version < Version::new(1, 19, 0));
        let rules = [
            values.routing(version),
            values.masquerading(is_1_18),
            values.services(is_1_18),
            values.encryption(is_1_18),
        ];
        let broken = rules.into_iter().flatten().filter(|(is_broken, ..)| *is_broken);
        broken.map(|(_, key, problem)| Conflict { key, problem }).collect()
    }

    pub(crate) fn check(&self, own_values: &Field, ranges: &[IpNet]) {
        let mut values = self.datapath(ranges);
        overlay(&mut values, self.chart.values.clone().into());
        for Conflict { key, problem } in Self::conflicts(&values, self.chart.version) {
            let field = key.split('.').fold(own_values.clone(), |parent, key| parent.get(key));
            field.fail_key(format!("Cilium would not start: this {problem}"));
        }
    }
}

fn pool(range: IpNet) -> Value {
    match range {
        IpNet::V4(_) => json!({ "ipam": { "operator": { "clusterPoolIPv4PodCIDRList": [range] } } }),
        IpNet::V6(_) => {
            // Cilium cuts a pool into at most 2^16 parts.
            let size = (range.prefix_len() + 16).min(120);
            let pool = json!({ "clusterPoolIPv6PodCIDRList": [range], "clusterPoolIPv6MaskSize": size });
            json!({ "ipv6": { "enabled": true }, "ipam": { "operator": pool } })
        }
    }
}

/// Whether the rule is broken, the key on which to report that, and the message.
type Rule = (bool, &'static str, &'static str);

struct Values(Value);

impl Values {
    fn routing(&self, version: Option<Version>) -> Vec<Rule> {
        let (tunnel, legacy) = (self.tunnels(), self.is_on("bpf.hostLegacyRouting"));
        let has_clouds_range = ["eni", "alibabacloud"].iter().any(|mode| self.get("ipam.mode") == mode);
        let lacks_range =
            |key: &str| !tunnel && !has_clouds_range && !self.is_on("ipMasqAgent.enabled") && !self.has(key);
        // From 1.19.6, the agent detects whether the kernel supports BIG TCP in a tunnel.
        let has_to_be_told = version.is_some_and(|version| version < Version::new(1, 19, 6));
        let no_big_tcp =
            tunnel && has_to_be_told && !self.is_on("enableTunnelBIGTCP") || legacy || self.encrypts_with("ipsec");
        let big_tcp = "needs routingMode: native, kubeProxyReplacement, and no IPsec";
        let is_pure_bpf = self.is_on("kubeProxyReplacement") && (self.is_on("bpf.masquerade") || !self.masquerades());
        let bbr = |key: &str| self.is_on("bandwidthManager.enabled") && self.is_on(&format!("bandwidthManager.{key}"));
        vec![
            (
                self.masquerades_ipv4() && lacks_range("ipv4NativeRoutingCIDR"),
                "routingMode",
                "needs ipv4NativeRoutingCIDR",
            ),
            (
                self.masquerades_ipv6() && lacks_range("ipv6NativeRoutingCIDR"),
                "routingMode",
                "needs ipv6NativeRoutingCIDR",
            ),
            (tunnel && self.is_on("autoDirectNodeRoutes"), "autoDirectNodeRoutes", "needs routingMode: native"),
            (
                self.is_on("directRoutingSkipUnreachable") && !self.is_on("autoDirectNodeRoutes"),
                "directRoutingSkipUnreachable",
                "needs autoDirectNodeRoutes",
            ),
            (
                self.is_on("installNoConntrackIptablesRules")
                    && !self.is_chained()
                    && (tunnel || !self.has_ipv4() || !is_pure_bpf),
                "installNoConntrackIptablesRules",
                "needs routingMode: native, IPv4, kubeProxyReplacement and bpf.masquerade",
            ),
            (self.is_on("enableIPv4BIGTCP") && no_big_tcp, "enableIPv4BIGTCP", big_tcp),
            (self.is_on("enableIPv6BIGTCP") && no_big_tcp, "enableIPv6BIGTCP", big_tcp),
            (
                bbr("bbr") && legacy && !bbr("bbrHostNamespaceOnly"),
                "bandwidthManager.bbr",
                "needs eBPF host routing, which comes with kubeProxyReplacement",
            ),
            (bbr("bbrHostNamespaceOnly") && !bbr("bbr"), "bandwidthManager.bbrHostNamespaceOnly", "needs bbr"),
            (
                self.is_on("nat46x64Gateway.enabled") && !(self.has_ipv4() && self.is_on("ipv6.enabled")),
                "nat46x64Gateway.enabled",
                "needs an IPv4 and an IPv6 pod range",
            ),
        ]
    }

    fn masquerading(&self, is_1_18: bool) -> Vec<Rule> {
        let (by_bpf, any) = (self.is_on("bpf.masquerade"), self.masquerades());
        let needs_iptables = "needs bpf.masquerade: false";
        let (egress, no_egress) = (self.is_on("egressGateway.enabled"), "needs plugins.cilium.egressGateway: false");
        vec![
            (egress && !self.masquerades_ipv4(), "enableIPv4Masquerade", no_egress),
            (egress && self.masquerades_ipv4() && !by_bpf, "bpf.masquerade", no_egress),
            (egress && self.is_on("ciliumEndpointSlice.enabled"), "ciliumEndpointSlice.enabled", no_egress),
            (egress && !is_1_18 && self.get("underlayProtocol") == "ipv6", "underlayProtocol", no_egress),
            (by_bpf && !any, "bpf.masquerade", "needs enableIPv4Masquerade or enableIPv6Masquerade"),
            (by_bpf && any && is_1_18 && !self.serves_node_ports(true), "bpf.masquerade", "needs kubeProxyReplacement"),
            (by_bpf && any && self.has("egressMasqueradeInterfaces"), "egressMasqueradeInterfaces", needs_iptables),
            (by_bpf && any && self.is_on("enableMasqueradeRouteSource"), "enableMasqueradeRouteSource", needs_iptables),
            (self.is_on("ipMasqAgent.enabled") && !(by_bpf && any), "ipMasqAgent.enabled", "needs bpf.masquerade"),
        ]
    }

    fn services(&self, is_1_18: bool) -> Vec<Rule> {
        let is_direct = ["dsr", "hybrid"].iter().any(|mode| self.get("loadBalancer.mode") == mode);
        let dsr = self.serves_node_ports(is_1_18) && (is_direct || self.is_on("bpf.lbModeAnnotation"));
        let (dispatch, protocol) = (self.get("loadBalancer.dsrDispatch"), self.get("tunnelProtocol"));
        let is_port_range = |text: &str| {
            let ports = Vec::from_iter(text.split(',').map(|port| port.trim().parse::<u16>()));
            matches!(ports[..], [Ok(low), Ok(high)] if low < high)
        };
        vec![
            (
                dsr && self.tunnels() && dispatch != "geneve",
                if is_direct { "loadBalancer.mode" } else { "bpf.lbModeAnnotation" },
                "needs routingMode: native, or geneve as both tunnelProtocol and loadBalancer.dsrDispatch",
            ),
            (
                dsr && dispatch == "geneve" && protocol != "geneve",
                "loadBalancer.dsrDispatch",
                "needs tunnelProtocol: geneve",
            ),
            (
                self.get("maglev.tableSize").as_u64().is_some_and(|size| size != 0 && !MAGLEV_SIZES.contains(&size)),
                "maglev.tableSize",
                "must be 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521 or 131071",
            ),
            (
                self.get("nodePort.range").as_str().is_some_and(|range| !range.is_empty() && !is_port_range(range)),
                "nodePort.range",
                "must be two ports with a comma, as in \"30000,32767\"",
            ),
        ]
    }

    fn encryption(&self, is_1_18: bool) -> Vec<Rule> {
        let transparent = self.get("dnsProxy.enableTransparentMode").as_bool().unwrap_or(!self.is_chained());
        let ipsec = self.encrypts_with("ipsec");
        vec![
            (
                ipsec && self.get("l7Proxy") != false && !transparent,
                "encryption.enabled",
                "needs dnsProxy.enableTransparentMode: true with IPsec, or l7Proxy: false",
            ),
            (ipsec && self.is_on("hostFirewall.enabled"), "hostFirewall.enabled", "cannot work with IPsec"),
            (
                self.encrypts_with("wireguard") && is_1_18 && self.tunnels() && self.get("underlayProtocol") == "ipv6",
                "encryption.type",
                "needs IPv4 between the nodes before Cilium 1.19",
            ),
            (
                self.is_on("encryption.strictMode.enabled")
                    && !self.has("encryption.strictMode.cidr")
                    && !self.is_on("encryption.strictMode.egress.enabled"),
                "encryption.strictMode.enabled",
                "needs encryption.strictMode.cidr",
            ),
        ]
    }

    fn get(&self, key: &str) -> &Value {
        key.split('.').fold(&self.0, |parent, key| &parent[key])
    }

    fn is_on(&self, key: &str) -> bool {
        self.get(key) == true || self.get(key) == "true"
    }

    fn has(&self, key: &str) -> bool {
        ![Value::Null, json!(""), json!([]), json!({})].contains(self.get(key))
    }

    fn tunnels(&self) -> bool {
        self.get("routingMode") != "native"
    }

    fn is_chained(&self) -> bool {
        self.has("cni.chainingMode") && self.get("cni.chainingMode") != "none"
    }

    fn has_ipv4(&self) -> bool {
        self.get("ipv4.enabled") != false
    }

    fn masquerades_ipv4(&self) -> bool {
        self.has_ipv4() && self.get("enableIPv4Masquerade") != false
    }

    fn masquerades_ipv6(&self) -> bool {
        self.is_on("ipv6.enabled") && self.get("enableIPv6Masquerade") != false
    }

    fn masquerades(&self) -> bool {
        self.masquerades_ipv4() || self.masquerades_ipv6()
    }

    fn serves_node_ports(&self, is_1_18: bool) -> bool {
        self.is_on("kubeProxyReplacement") || is_1_18 && self.is_on("nodePort.enabled")
    }

    fn encrypts_with(&self, kind: &str) -> bool {
        self.is_on("encryption.enabled") && self.get("encryption.type").as_str().unwrap_or("ipsec") == kind
    }
}
