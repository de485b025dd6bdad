//! What is checked before a stage of a migration.

use ipnet::IpNet;
use serde_json::Value;

use super::Migrate;
use crate::action::Target;
use crate::action::network::{self, cilium, kube_proxy};
use crate::facts::{ApiFacts, Facts, Migration, Stage};
use crate::model::{Cluster, Cni, Procedure};
use crate::plan::{Drain, Finding};
use crate::procedure::checks::{self, drains, pod_network, running};

/// The values without which two pod networks cannot share a cluster.
const NEEDED_VALUES: [(&str, &str); 3] =
    [("/routingMode", "tunnel"), ("/ipam/mode", "cluster-pool"), ("/cni/chainingMode", "portmap")];
const MOST_LISTED: usize = 50;

pub fn cluster_is_there(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<Finding> = checks::inventory(cluster).collect();
    findings.extend(running::no_cluster(cluster, facts).or_else(|| running::api_is_down(cluster, facts)));
    findings.extend(checks::gaps(facts));
    findings
}

pub fn all(migrate: &Migrate<'_>) -> Vec<Finding> {
    let Migrate { cluster, facts, route, .. } = *migrate;
    let mut findings = cluster_is_there(cluster, facts);
    let Some(api) = &facts.api else { return findings };
    findings.extend(nodes(migrate, api));
    findings.extend(checks::downloads(facts));
    if route.stages != [Stage::Finish] && facts.can_drain() {
        findings.extend(drains::obstacles(
            &facts.survey,
            &Vec::from_iter(migrate.nodes()),
            Drain::of(cluster, Procedure::MigrateCni),
        ));
        findings.extend(drains::hooks(cluster));
    } else if route.stages.iter().any(|stage| matches!(stage, Stage::Beside | Stage::Rollback)) {
        // A single node is not drained, but its pods are deleted to get their new addresses.
        findings.extend(drains::lost_pods(&facts.survey, Drain::of(cluster, Procedure::MigrateCni), |node| {
            !node.is_empty()
        }));
    }
    if route.has(Stage::Beside) {
        findings.extend(migrate.nodes().flat_map(|target| host(target, api, route.migration.from)));
        findings.extend(values(cluster).chain(old_network(cluster, facts, api, &route.migration)));
    }
    if route.has(Stage::Beside) || route.has(Stage::Finish) {
        findings.extend(policies(migrate));
        findings.extend(list(&facts.survey.old_network.dependants).map(|kinds| {
            Finding::error(
                format!("Calico cannot be removed while it serves objects of these kinds:{kinds}"),
                "replace those objects, and delete them first",
            )
        }));
    }
    if !route.has(Stage::Rollback) {
        let cilium = cilium::after(cluster, facts, &route.migration, Stage::Beside);
        let nodes = Target::all(cluster, facts).filter(|target| target.host.is_member());
        findings.extend(nodes.filter_map(|target| pod_network::lack_of_btf(target, cilium.as_ref()?)));
        findings.extend(conflicts(migrate).into_iter().chain(pod_network::version_jump(cluster, facts)));
    }
    if route.has(Stage::Ebpf) {
        findings.extend(sidecars(cluster, facts));
    }
    if route.stages == [Stage::Ebpf] && api.migration.is_none() {
        findings.extend(cilium_is_ours(cluster, facts));
    }
    findings
}

/// Every node takes part: one that stayed behind would keep a network that the others have left.
fn nodes(migrate: &Migrate<'_>, api: &ApiFacts) -> Vec<Finding> {
    let Migrate { cluster, facts, .. } = *migrate;
    let unlisted = running::unlisted(cluster, facts).into_iter();
    let mut findings: Vec<Finding> = unlisted
        .map(|name| {
            Finding::error("this Node is not in the inventory", "add it to `nodes`, or delete the Node").on(name)
        })
        .collect();
    for target in migrate.nodes() {
        let finding = match api.nodes.get(target.name()).filter(|_| target.host.is_member()) {
            None => Finding::error(
                "the host is not part of the cluster",
                "leave it out of the inventory until the migration is done",
            ),
            Some(live) if !live.ready && !live.is_in_turn() => {
                Finding::error("the node is not Ready", "bring it back first")
            }
            Some(_) => continue,
        };
        findings.push(finding.on(target.name()));
    }

    if api.migration.as_ref().is_some_and(|migration| migration.format > Migration::FORMAT) {
        findings.push(Finding::error("a newer kubelift began this migration", "use the newer kubelift"));
    }
    findings
}

fn host(target: Target<'_>, api: &ApiFacts, from: Cni) -> impl Iterator<Item = Finding> {
    let port = cilium::tunnel_port(target.cluster);
    let taken = (api.agents(Cni::Cilium).is_none() && target.host.network.udp_ports.contains(&port)).then(|| {
        Finding::error(
            format!("UDP port {port}, for Cilium's tunnel, is in use"),
            "set another port in plugins.cilium.values.tunnelPort",
        )
    });
    let strict = target.host.strict_rp_filter.then(|| {
        Finding::warning(
            "rp_filter is strict, and may drop traffic between the two networks, because replies arrive on \
             another interface",
        )
        .fix(
            "if the first node's network test fails, set rp_filter to 2 on each node for the old network's \
            interface, such as tunl0",
        )
    });
    let first = target
        .host
        .cni_configs
        .first()
        .filter(|_| target.host.cni().is_some_and(|cni| cni != from && cni != Cni::Cilium));
    let wrapped = first.map(|file| {
        Finding::error(
            format!("pods get their network through {file}, which Cilium would switch off"),
            "migrate such a cluster by hand",
        )
    });
    let chained =
        ["istio-cni", "linkerd-cni"].into_iter().find(|name| target.host.cni_plugins.contains(*name)).map(|name| {
            Finding::warning(format!(
                "{name} adds itself to the CNI configuration, but Cilium takes exclusive control of that configuration"
            ))
            .fix("set plugins.cilium.values.cni.exclusive to false")
        });
    pod_network::old_kernel(target).into_iter().chain(
        taken.into_iter().chain(strict).chain(wrapped).chain(chained).map(move |finding| finding.on(target.name())),
    )
}

fn values(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let values = Value::from(cluster.network.cilium.chart.values.clone());
    let other = NEEDED_VALUES
        .into_iter()
        .filter(move |(path, needed)| values.pointer(path).is_some_and(|value| value != needed));
    other.map(|(path, needed)| {
        let key = format!("plugins.cilium.values{}", path.replace('/', "."));
        Finding::error(format!("a migration needs {key} to be {needed}"), "remove that value from the inventory")
    })
}

/// Stage 1 also checks the values of stage 2, because stage 2 cannot be rolled back.
fn conflicts(migrate: &Migrate<'_>) -> Vec<Finding> {
    let Migrate { cluster, facts, route, .. } = *migrate;
    let stages = route.stages.iter().copied().chain(route.has(Stage::Beside).then_some(Stage::Finish));
    let addons = stages.filter_map(|stage| cilium::after(cluster, facts, &route.migration, stage));
    addons.map(|addon| pod_network::conflicts(&addon)).find(|found| !found.is_empty()).unwrap_or_default()
}

fn sidecars(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let mesh = facts
        .survey
        .old_network
        .mesh
        .filter(|_| !cilium::limits_socket_lb_to_host(&cluster.network.cilium.chart.values))?;
    Some(Finding::error(
        format!("without kube-proxy, requests to Services would bypass {mesh}'s proxies"),
        "set plugins.cilium.values.socketLB.hostNamespaceOnly to true",
    ))
}

fn old_network(cluster: &Cluster, facts: &Facts, api: &ApiFacts, migration: &Migration) -> Vec<Finding> {
    let (old, mut findings) = (&facts.survey.old_network, Vec::new());
    if api.migration.is_none() && api.agents(Cni::Cilium).is_some() {
        let message = format!("Cilium runs beside {} already, and kubelift did not install it", migration.from);
        findings.push(Finding::error(message, "finish or undo that migration by hand"));
    }
    if old.uses_bpf || api.daemon_set("kube-proxy").is_none() {
        let message = "a migration needs kube-proxy, and an old network that uses the kernel's own routing";
        findings.push(Finding::error(message, "turn Calico's eBPF dataplane off, and bring kube-proxy back"));
    }
    if old.is_encrypted
        && cluster.network.cilium.chart.values.get("encryption").is_none_or(|it| it["enabled"].is_null())
    {
        let fix = "set plugins.cilium.values.encryption.enabled: to true with a `type`, or to false to accept \
            unencrypted traffic";
        findings
            .push(Finding::error(format!("{} encrypts the pods' traffic, and Cilium would not", migration.from), fix));
    }
    if old.flannel_uses_nftables {
        let message = "Flannel's nftables rules would hide the source of traffic between the two networks";
        findings.push(Finding::error(message, "turn Flannel's EnableNFTables off first"));
    }
    let mode = kube_proxy::setting(api, "detectLocalMode");
    if !matches!(mode, "" | "ClusterCIDR") {
        let message =
            format!("kube-proxy's detectLocalMode is {mode}, so it would treat Cilium's pods as outside clients");
        findings.push(Finding::error(message, "set it to ClusterCIDR in the ConfigMap kube-proxy"));
    }
    let is_outside = |peer: &&std::net::IpAddr| cluster.nodes.iter().all(|node| node.internal_address != **peer);
    if let Some(peers) = list(old.peers.iter().filter(is_outside)) {
        let message =
            format!("Calico announces its pods by BGP to routers outside the cluster, and Cilium will not:{peers}");
        findings.push(Finding::error(message, "once nothing outside needs those routes, delete these BGPPeers"));
    }
    if old.pools.iter().any(|pool| pool.serves_pods && !pool.is_tunnelled) {
        let message = "Calico routes some traffic without a tunnel, by BGP, and the Cilium project has not tested a \
            migration from that mode";
        findings.push(Finding::warning(message).fix("rehearse on a staging cluster"));
    }
    if let Some(pods) = list(&old.host_ports) {
        findings.push(Finding::warning(format!(
            "these pods' hostPorts close while their node is moved, and portmap then serves them:{pods}"
        )));
    }
    findings
}

fn policies(migrate: &Migrate<'_>) -> Vec<Finding> {
    let (policies, migration) = (&migrate.facts.survey.old_network.policies, &migrate.route.migration);
    let mut findings = Vec::new();
    if let Some(all) = list(policies.iter().map(|policy| &policy.name)).filter(|_| migrate.route.has(Stage::Beside)) {
        let message = format!(
            "until stage 2 these policies are not enforced on moved nodes, and may wrongly deny traffic on the \
             others:{all}"
        );
        findings.push(if migrate.options.allow_policy_gap {
            Finding::warning(message)
        } else {
            Finding::error(message, "pass --allow-policy-gap to accept that")
        });
    }
    if let Some(own) = list(policies.iter().filter(|policy| policy.is_calicos).map(|policy| &policy.name)) {
        let message =
            format!("Cilium does not read these policies, so they are no longer enforced from stage 2 on:{own}");
        let fix = "write them as NetworkPolicies or CiliumNetworkPolicies before stage 2";
        findings.push(match migrate.route.has(Stage::Finish) && !migrate.options.allow_policy_loss {
            true => Finding::error(message, format!("{fix}, and then pass --allow-policy-loss")),
            false => Finding::warning(message).fix(fix),
        });
    }
    let nodes = migrate.cluster.nodes.iter().map(|node| IpNet::from(node.internal_address));
    let inside: Vec<IpNet> = nodes.chain([migration.old_range.into()]).collect();
    let is_inside = |block: &IpNet| inside.iter().any(|range| block.contains(range) || range.contains(block));
    if let Some(blocks) =
        list(policies.iter().filter(|policy| policy.blocks.iter().any(is_inside)).map(|policy| &policy.name))
    {
        let message = format!(
            "under Cilium an ipBlock matches no pod, nor by default a node, and these policies rely on such an \
             ipBlock:{blocks}"
        );
        findings.push(
            Finding::warning(message)
                .fix("select pods by label; for nodes, set plugins.cilium.values.policyCIDRMatchMode to nodes"),
        );
    }
    findings
}

fn cilium_is_ours(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    network::managed(cluster, facts).is_none().then(|| {
        Finding::error(
            "kubelift did not install this Cilium, so it does not know its values",
            "replace kube-proxy by hand, following Cilium's own guide",
        )
    })
}

/// One item on each line. `None` if there are no items.
fn list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> Option<String> {
    let lines: Vec<String> = items.into_iter().map(|item| format!("\n    {item}")).collect();
    let more =
        lines.len().checked_sub(MOST_LISTED).filter(|more| *more > 0).map(|more| format!("\n    and {more} more"));
    (!lines.is_empty()).then(|| lines.into_iter().take(MOST_LISTED).chain(more).collect())
}
