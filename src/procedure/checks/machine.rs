//! Whether each machine is fit for its roles.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::clones::clones;
use super::{companions, or_ignore, versions};
use crate::action::Target;
use crate::action::host::{balancer, containerd_config, containerd_file, kubelet, os};
use crate::facts::{API_PORT, Facts, HAPROXY_CONFIG, Selinux, Standing};
use crate::model::{Cluster, OsFamily};
use crate::plan::Finding;
use std::collections::BTreeSet;

/// kubeadm's own minimums for a control-plane node.
const CPUS: u32 = 2;
const MEMORY_MIB: u64 = 1700;
const CLOCK_SECONDS: u64 = 30;

pub fn machines(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let of_one = |target: Target<'_>| {
        let mut findings: Vec<Finding> = [address(target), swap(target)].into_iter().flatten().collect();
        findings.extend(balancers(target));
        if target.node.runs_kubernetes() && target.host.standing() == Standing::Clean {
            findings.extend(size(target).chain(ports(target)).chain(stray_files(target)));
            findings.extend(versions::of_host(target).chain(second_address(target)).chain(selinux(target)));
        }
        if target.node.runs_kubernetes() {
            findings.extend([imports(target), runtime(target)].into_iter().flatten());
            findings.extend(companions::of_node(target));
        }
        findings.extend(limited_swap(target));
        findings.into_iter().map(|finding| finding.on(target.name())).collect::<Vec<_>>()
    };
    let between = [clocks(cluster, facts).collect(), clones(cluster, facts), super::ports::findings(cluster, facts)];
    Target::all(cluster, facts).flat_map(of_one).chain(between.concat()).collect()
}

fn address(target: Target<'_>) -> Option<Finding> {
    let (address, owned) = (target.node.internal_address, &target.host.network.addresses);
    (!owned.contains(&address)).then(|| {
        let usable =
            owned.iter().filter(|ip| !ip.is_loopback() && !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local()));
        let usable: Vec<String> = usable.map(ToString::to_string).collect();
        Finding::error(
            format!("the host does not have the address {address}"),
            format!("set internal_address to one of the host's addresses: {}", usable.join(", ")),
        )
    })
}

pub fn clocks<'a>(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = Finding> {
    let mut offsets = Vec::from_iter(facts.hosts.values().map(|host| host.clock_offset));
    offsets.sort_unstable();
    let usual = offsets.get(offsets.len() / 2).copied().unwrap_or_default();
    Target::all(cluster, facts).filter_map(move |target| Some(clock(target, usual)?.on(target.name())))
}

fn clock(target: Target<'_>, usual: i64) -> Option<Finding> {
    let (seconds, ahead) = (target.host.clock_offset.abs_diff(usual), target.host.clock_offset > usual);
    (seconds > CLOCK_SECONDS).then(|| {
        let message =
            format!("its clock is {seconds} s {} the other hosts'", if ahead { "ahead of" } else { "behind" });
        Finding::error(message, "synchronise the clocks: certificates and tokens depend on them")
    })
}

fn swap(target: Target<'_>) -> Option<Finding> {
    os::turns_swap_off(target).then(|| {
        Finding::warning("it has swap, which will be turned off for good")
            .fix("to keep swap, set services.kubeadm_kubelet.failSwapOn to false")
    })
}

fn limited_swap(target: Target<'_>) -> Option<Finding> {
    let is_limited =
        target.cluster.kubernetes.kubelet.get("memorySwap").is_some_and(|it| it["swapBehavior"] == "LimitedSwap");
    (is_limited && target.node.runs_kubernetes() && !target.host.cgroup_v2).then(|| {
        Finding::error(
            "it uses cgroup v1, on which the kubelet does not start with LimitedSwap",
            "move it to cgroup v2, or remove memorySwap",
        )
    })
}

/// Only a warning, because the operator may have a policy module that allows the kubelet.
fn selinux(target: Target<'_>) -> Option<Finding> {
    (target.host.selinux == Selinux::Enforcing && target.host.platform.family == OsFamily::Debian).then(|| {
        Finding::warning("it enforces SELinux, and Debian's default policy does not let the kubelet start")
            .fix("make SELinux permissive, with `setenforce 0` and in /etc/selinux/config")
    })
}

fn second_address(target: Target<'_>) -> Option<Finding> {
    let family = if target.node.internal_address.is_ipv6() { "IPv4" } else { "IPv6" };
    (target.cluster.kubernetes.is_dual_stack() && target.second_address().is_none()).then(|| {
        Finding::warning(format!("the cluster is dual-stack, and the node will have no {family} address"))
            .fix("give the host such an address, on the interface that has its internal_address")
    })
}

fn imports(target: Target<'_>) -> Option<Finding> {
    let imports = containerd_file::overriding_imports(target)?;
    let message = format!("containerd keeps importing {imports}, which may override its new settings");
    Some(
        Finding::warning(message)
            .fix("afterwards, rerun the tool that wrote the imported files, such as `nvidia-ctk runtime configure`"),
    )
}

fn runtime(target: Target<'_>) -> Option<Finding> {
    if containerd_config::is_unreadable(target) {
        let message =
            format!("its {} is in none of the formats 2 to 4, so it is left as it is", containerd_config::CONFIG);
        return Some(
            Finding::warning(message).fix("for services.cri to apply there, bring the file into one of those formats"),
        );
    }
    containerd_file::undefined_runtime(target).map(|name| {
        let fix = format!(
            "add the table `runtimes.{name}` to services.cri.containerdConfig, or leave default_runtime_name out"
        );
        Finding::error(format!("containerd's default runtime is {name}, which nothing defines"), fix)
    })
}

fn size(target: Target<'_>) -> impl Iterator<Item = Finding> {
    let host = target.host;
    let checks = [
        ("NumCPU", host.cpus < CPUS, format!("it has {} CPU, and a control plane needs {CPUS}", host.cpus)),
        (
            "Mem",
            host.memory_mib < MEMORY_MIB,
            format!("it has {} MiB of memory, and a control plane needs {MEMORY_MIB}", host.memory_mib),
        ),
    ];
    let failed = checks
        .into_iter()
        .filter(move |(name, small, _)| *small && target.node.control_plane && !ignored(target, name));
    failed.map(|(name, _, message)| Finding::error(message, or_ignore("use a larger machine", name)))
}

fn ports(target: Target<'_>) -> impl Iterator<Item = Finding> {
    let (any, own) = (IpAddr::from(Ipv4Addr::UNSPECIFIED), target.node.internal_address);
    let control_plane = [(own, API_PORT), (any, 2379), (any, 2380), (any, 10257), (any, 10259)];
    let is_stacked = !target.has_external_etcd();
    let needed = control_plane
        .into_iter()
        .filter(move |(_, port)| target.node.control_plane && (is_stacked || *port > 2380))
        .chain([(any, kubelet::port(target))]);
    needed.filter(move |address| target.host.network.is_taken((*address).into())).filter_map(move |(_, port)| {
        let (check, fix) = (format!("Port-{port}"), "stop the process that listens on that port");
        // Port-6443 may be ignored for a balancer's sake, but nothing can share that port on the node's own address.
        let fix = if port == API_PORT { fix.to_owned() } else { or_ignore(fix, &check) };
        (port == API_PORT || !ignored(target, &check)).then(|| Finding::error(format!("port {port} is in use"), fix))
    })
}

fn stray_files(target: Target<'_>) -> Option<Finding> {
    let (dir, entries) = (target.etcd_dir(), &target.host.etcd_entries);
    let check = format!("DirAvailable-{}", dir.replace('/', "-"));
    (target.node.control_plane && !entries.is_empty() && !ignored(target, &check)).then(|| {
        let some: Vec<&str> = entries.iter().take(5).map(String::as_str).collect();
        Finding::error(
            format!("{dir} is not empty: {}", some.join(", ")),
            or_ignore("move those files elsewhere", &check),
        )
    })
}

/// kubelift must not take over a haproxy or keepalived that serves something else.
fn balancers(target: Target<'_>) -> Vec<Finding> {
    let host = target.host;
    let services = [
        ("haproxy", balancer::runs_haproxy(target), HAPROXY_CONFIG, &["listen", "frontend"][..]),
        (
            "keepalived",
            balancer::runs_keepalived(target),
            balancer::KEEPALIVED_CONFIG,
            &["vrrp_instance", "virtual_server"],
        ),
    ];
    let mut findings = Vec::new();
    for (service, needed, path, sections) in services {
        let mut first_words =
            host.content(path).unwrap_or_default().lines().filter_map(|line| line.split_whitespace().next());
        if needed
            && host.unit(service).active
            && !host.is_our_file(path)
            && first_words.any(|word| sections.contains(&word))
        {
            let fix =
                format!("stop {service} there, or use a balancer of your own and name it in control_plane.internal");
            findings.push(Finding::error(
                format!("{service} already serves something else, and {path} would be replaced"),
                fix,
            ));
        }
    }
    let taken = |address: &SocketAddr| host.network.is_taken(*address) && !host.is_our_file(HAPROXY_CONFIG);
    let taken = balancer::binds(target).into_iter().filter(taken);
    let fix = match host.is_control_plane() {
        true => "its API server listens on every address: name the cluster's own balancer in control_plane.internal",
        false => "stop the process that listens on that port",
    };
    findings.extend(taken.map(|address| Finding::error(format!("port {} is in use", address.port()), fix)));
    if balancer::lacks_interface(target) {
        findings
            .push(Finding::error("cannot tell which interface is for the virtual IP", "set `interface` in vrrp_ips"));
    }
    findings
}

fn ignored(target: Target<'_>, check: &str) -> bool {
    target.cluster.kubernetes.ignored_checks.covers(check)
}

/// Checks a new cluster's ranges, which cannot be changed later, against the hosts' routes. A route through one of the
/// nodes is taken to be for that node's pods.
pub fn routes(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    const CHECK: &str = "RouteOverlap";
    let nodes = Target::all(cluster, facts).filter(|target| target.node.runs_kubernetes());
    if nodes.clone().any(|target| target.host.standing() != Standing::Clean || ignored(target, CHECK)) {
        return Vec::new();
    }
    let own = BTreeSet::from_iter(
        nodes.clone().flat_map(|target| &target.host.network.addresses).filter(|ip| !ip.is_unspecified()),
    );
    let ranges =
        [("podSubnet", &cluster.kubernetes.pod_subnets), ("serviceSubnet", &cluster.kubernetes.service_subnets)];
    let mut findings = Vec::new();
    for (target, (key, ranges)) in nodes.flat_map(|target| ranges.map(|ranges| (target, ranges))) {
        let mut routes = target.host.network.routes.iter().filter(|(_, gateway)| !own.contains(gateway));
        let overlap = routes
            .find_map(|(route, _)| Some((route, ranges.iter().find(|it| it.contains(route) || route.contains(*it))?)));
        findings.extend(overlap.map(|(route, range)| {
            let message = format!("it has a route to {route}, which overlaps the cluster's range {range}");
            let fix = format!("set services.kubeadm.networking.{key} to a range that your network does not use");
            Finding::error(message, or_ignore(&fix, CHECK)).on(target.name())
        }));
    }
    findings
}
