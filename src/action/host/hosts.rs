//! A host's name resolution and time synchronisation.

use crate::action::Target;
use crate::action::control_plane::endpoint;
use crate::action::host::service;
use crate::facts::marks::HEADER;
use crate::model::{Clock, OsFamily, Resolver};
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

const BLOCK: &str = "/etc/kubelift/hosts";
const RESTORE: &str = "/etc/kubelift/restore-hosts.sh";

/// kubelift's block in /etc/hosts: the API endpoint's address, and the inventory's own names.
pub fn block(target: Target<'_>) -> Vec<Step> {
    let (cluster, name) = (target.cluster, &target.cluster.endpoint.address.host);
    let address = endpoint::leads_to(cluster).filter(|_| target.node.runs_kubernetes());
    let own = cluster.hosts.names.iter().map(|(address, names)| format!("{address} {}\n", names.join(" ")));
    let lines: String = address.map(|address| format!("{address} {name}\n")).into_iter().chain(own).collect();
    if lines.is_empty() && target.host.content(BLOCK).is_none() {
        return Vec::new();
    }
    let block = format!("# BEGIN kubelift\n{lines}# END kubelift\n");
    let absent = !target.host.content("/etc/hosts").is_some_and(|hosts| hosts.contains(&block));
    let files = [Write::new(BLOCK, block), Write::new(RESTORE, template!("files/restore-hosts.sh"))];
    let title =
        address.map_or("Update /etc/hosts".into(), |address| format!("Point {name} at {address} in /etc/hosts"));
    let mut load = Script::new().command(["sh", RESTORE]);
    if target.host.is_member() {
        load = load
            .set("ROOT", super::kubelet::root_dir(target))
            .include(template!("host/pod-hosts.sh"))
            .note(format!("Edits the pods' copies of it, {}/pods/*/etc-hosts", super::kubelet::root_dir(target)))
            .command(["update_pods", BLOCK]);
    }
    target.configure("hosts", files, absent, &title, load)
}

/// Waits for the endpoint's new address. Any HTTP response counts, because a worker has no credentials for this check.
pub fn new_endpoint_answers(target: Target<'_>) -> Option<Step> {
    let (endpoint, address) = (&target.cluster.endpoint.address, endpoint::leads_to(target.cluster)?);
    let is_there =
        target.host.content(BLOCK).is_some_and(|block| block.contains(&format!("\n{address} {}\n", endpoint.host)));
    let server = std::net::SocketAddr::new(address, endpoint.port);
    let ask =
        ["curl", "-sSgk", "--noproxy", "*", "--max-time", "3", "-o", "/dev/null", &format!("https://{server}/readyz")];
    let wait = Step::wait(format!("an API server answers at {server}"), target.name(), 60, Script::new().command(ask));
    (!is_there).then(|| {
        wait.fix(
            "the node keeps its current address for the API; check control_plane.internal, vrrp_ips and the balancers",
        )
    })
}

pub fn resolver(target: Target<'_>) -> Option<Step> {
    let Resolver { search, servers } = target.cluster.hosts.resolver.as_ref()?;
    let search = (!search.is_empty()).then(|| format!("search {}\n", search.join(" ")));
    let lines: String =
        search.into_iter().chain(servers.iter().map(|server| format!("nameserver {server}\n"))).collect();
    target.write(Write::new("/etc/resolv.conf", format!("{HEADER}{lines}")))
}

/// Stops NetworkManager from rewriting /etc/resolv.conf at the next lease or boot.
pub fn network_manager(target: Target<'_>) -> Vec<Step> {
    if target.cluster.hosts.resolver.is_none() || !target.host.unit("NetworkManager").active {
        return Vec::new();
    }
    let file = Write::new("/etc/NetworkManager/conf.d/kubelift.conf", format!("{HEADER}[main]\ndns=none\n"));
    let reload = Script::new().command(["systemctl", "reload", "NetworkManager"]);
    target.configure("network-manager", [file], false, "Have NetworkManager leave /etc/resolv.conf alone", reload)
}

/// Whether this run changes name resolution. Until it has, the host may not resolve the mirrors' names.
pub fn names_will_change(target: Target<'_>) -> bool {
    resolver(target).is_some() || !target.cluster.hosts.names.is_empty() && !block(target).is_empty()
}

pub fn clock_package(target: Target<'_>) -> Option<&'static str> {
    target.cluster.hosts.clock.as_ref().map(|clock| match clock {
        Clock::Chrony { .. } => "chrony",
        Clock::Timesyncd(_) => "systemd-timesyncd",
    })
}

pub fn clock(target: Target<'_>) -> Vec<Step> {
    let (service, path, lines): (_, _, Vec<String>) = match &target.cluster.hosts.clock {
        None => return Vec::new(),
        Some(Clock::Chrony { servers, makestep, rtcsync }) => {
            let servers = servers.iter().map(|server| format!("server {server}"));
            let rest = ["driftfile /var/lib/chrony/drift".into(), format!("makestep {makestep}")];
            let lines = servers.chain(rest).chain(rtcsync.then(|| "rtcsync".into())).collect();
            match target.host.platform.family {
                OsFamily::Debian => ("chrony", "/etc/chrony/chrony.conf", lines),
                OsFamily::Rhel => ("chronyd", "/etc/chrony.conf", lines),
            }
        }
        Some(Clock::Timesyncd(settings)) => {
            let lines =
                ["[Time]".into()].into_iter().chain(settings.iter().map(|(key, value)| format!("{key}={value}")));
            ("systemd-timesyncd", "/etc/systemd/timesyncd.conf.d/kubelift.conf", lines.collect())
        }
    };
    service::configure(
        target,
        service,
        [Write::new(path, format!("{HEADER}{}\n", lines.join("\n")))],
        (Script::new(), "restart", &[]),
    )
}
