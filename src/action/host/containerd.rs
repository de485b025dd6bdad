//! containerd's settings and registry mirrors.

use toml::Table;

use super::containerd_config::{CONFIG, config_on_host, format_on_host};
use super::{containerd_additions, containerd_file};
use crate::action::Target;
use crate::action::control_plane::{next_manifests, static_pods, waits};
use crate::action::host::service;
use crate::facts::Facts;
use crate::facts::marks::HEADER;
use crate::manifest::StaticPod;
use crate::model::MIRROR_CA;
use crate::model::containerd::Format;
use crate::plan::{Step, Transition, Write};

use crate::support::shell::{Script, template};

pub fn configure(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    let mirrors = changed_mirrors(target);
    let authority =
        target.cluster.mirror_access.authority.as_ref().and_then(|pem| target.write(Write::new(MIRROR_CA, pem)));
    let is_up = target.host.is_member() && target.host.unit("containerd").active;
    let is_outdated = is_outdated(target);
    let is_due = containerd_file::is_changed(target) || is_outdated && !is_up;
    let (unit, before) = proxy(target).map_or((None, Script::new()), |(unit, before)| (Some(unit), before));
    let (configs, before) = if is_due { in_its_format(target, before) } else { (Vec::new(), before) };
    let reformat = if is_outdated && !is_due { reformat(target) } else { Vec::new() };
    let withdraws = is_up && target.host.is_control_plane() && restart_kills_pods(target);
    let load = match withdraws {
        true => {
            (static_pods::withdrawn(target, &StaticPod::COMPONENTS), "restart", &["runtime_serves", "bring_back"][..])
        }
        false => (before, "restart", &["runtime_serves"][..]),
    };
    let mut restart = service::configure(target, "containerd", configs.into_iter().chain(unit), load);
    if let Some(load) = restart.pop_if(|_| is_up) {
        let pods = if restart_kills_pods(target) { "on cgroup v1 some pods restart too" } else { "pods keep running" };
        let load = load
            .disrupts(format!("containerd restarts, one node at a time; {pods}"))
            .leaves(Transition::ServiceRestarted);
        let whole = waits::before_stopping(target, facts, &StaticPod::COMPONENTS);
        restart = match withdraws {
            true => {
                let load = load.leaves(Transition::Restarted(StaticPod::COMPONENTS.into()));
                [whole, vec![next_manifests::keep_manifests(target)], restart, vec![load]].concat()
            }
            false => [restart, vec![load], whole].concat(),
        };
    }
    authority
        .into_iter()
        .chain(mirrors)
        .chain(reformat)
        .chain(restart)
        .chain(containerd_additions::note_ours(target))
        .collect()
}

/// On a new host, containerd's version is unknown until it is installed. So the plan writes the file in every format,
/// and commands added to `before` choose one.
fn in_its_format(target: Target<'_>, before: Script) -> (Vec<Write>, Script) {
    let config = containerd_file::wanted(target);
    if let Some(format) = newest_format(target) {
        return (vec![file(CONFIG.into(), &format.write(&config))], before);
    }
    let drafts = [Format::Three, Format::Four].map(|format| draft(format, &config));
    let choose = before
        .include(template!("host/containerd-format.sh"))
        .note(format!("Puts the newest format that containerd knows in {CONFIG}"));
    let choose =
        choose.command(["take_newest_format"].into_iter().chain(drafts.iter().map(|draft| draft.path.as_str())));
    ([file(CONFIG.into(), &Format::Two.write(&config))].into_iter().chain(drafts).collect(), choose)
}

/// Whether the file must be converted to a newer format. A drop-in with a newer format than the main file would stop
/// containerd, or make it ignore the main file. Another tool's file that imports nothing is left as it is.
fn is_outdated(target: Target<'_>) -> bool {
    let is_older = format_on_host(target).zip(newest_format(target)).is_some_and(|(present, newest)| present < newest);
    is_older && (target.host.is_our_file(CONFIG) || config_on_host(target).contains_key("imports"))
}

/// Converts the file without changing any setting, so containerd needs no restart.
fn reformat(target: Target<'_>) -> Vec<Step> {
    let Some(format) = newest_format(target) else { return Vec::new() };
    let draft = draft(format, &containerd_file::wanted(target));
    let take = Script::new().include(template!("host/claim.sh")).include(template!("host/containerd-format.sh"));
    let take = take
        .command(["claim", CONFIG])
        .note(format!("Has containerd check the file, and puts it in {CONFIG}"))
        .command(["take_format", &draft.path]);
    vec![
        Step::write(target.name(), draft),
        target.run(format!("Bring containerd's settings into format {}", format.number()), take),
    ]
}

fn newest_format(target: Target<'_>) -> Option<Format> {
    target.host.binary("containerd").map(Format::newest_for)
}

fn draft(format: Format, config: &Table) -> Write {
    file(format!("/run/kubelift/containerd-{}.toml", format.number()), &format.write(config))
}

/// containerd reads these at every pull, so they need no restart.
pub fn changed_mirrors(target: Target<'_>) -> impl Iterator<Item = Step> {
    let mirrors = target.cluster.containerd.registries.iter();
    mirrors.filter_map(move |(name, hosts)| {
        target.write(file(format!("/etc/containerd/certs.d/{name}/hosts.toml"), hosts))
    })
}

fn file(path: String, table: &Table) -> Write {
    Write::new(path, format!("{HEADER}{table}"))
}

/// Gives a new node's containerd the host's HTTP proxy. A node that has joined can already pull, so it is left alone.
fn proxy(target: Target<'_>) -> Option<(Write, Script)> {
    const SETTINGS: &str = "/etc/kubelift/proxy/containerd.env";
    let (kubernetes, endpoint) = (&target.cluster.kubernetes, &target.cluster.endpoint.address.host);
    let ranges = kubernetes.service_subnets.iter().chain(&kubernetes.pod_subnets).map(ToString::to_string);
    let direct: Vec<String> = ranges.chain([endpoint.to_string(), ".svc".into()]).collect();
    let give = Script::new()
        .include(template!("host/proxy.sh"))
        .command(["mkdir", "-p", "/etc/kubelift/proxy"])
        .note(format!("Writes the host's proxy into {SETTINGS}"))
        .command(["give_containerd", SETTINGS, &direct.join(",")])
        .command(["systemctl", "daemon-reload"]);
    let unit = format!("{HEADER}[Service]\nEnvironmentFile=-{SETTINGS}\n");
    (target.host.has_proxy && !target.host.is_member())
        .then(|| (Write::new("/etc/systemd/system/containerd.service.d/kubelift-proxy.conf", unit), give))
}

/// Whether restarting containerd restarts pods. On cgroup v1, systemd moves some sandboxes out of their `devices`
/// cgroup, and a starting containerd kills those sandboxes as leaked.
fn restart_kills_pods(target: Target<'_>) -> bool {
    !target.host.cgroup_v2
}
