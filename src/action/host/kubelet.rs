//! The kubelet: its systemd unit, its settings and its upgrade.

use serde_json::{Value, json};

use super::binaries;
use crate::action::control_plane::endpoint;
use crate::action::control_plane::kubeadm_config::{self, PATCHES, ignore_flag};
use crate::action::{Target, render, with_clients};
use crate::facts::ApiFacts;
use crate::manifest::settings::plain;
use crate::model::{Measure, Passthrough, Patch, minors};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};
use crate::support::yaml;

pub const RESTART: &str = "the kubelet restarts; pods keep running";
pub const SETTINGS: &str = "/var/lib/kubelet/config.yaml";
pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
/// Kubespray's environment file, which holds the kubelet's flags, and the configuration file that those flags name.
const KUBESPRAY_FILES: [&str; 2] = ["/etc/kubernetes/kubelet.env", "/etc/kubernetes/kubelet-config.yaml"];
const UNIT: &str = "/etc/systemd/system/kubelet.service";
/// The `resolvConf` values that kubeadm itself chooses from, for each node.
pub const RESOLVERS: [&str; 2] = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];

pub fn unit(target: Target<'_>) -> Vec<Step> {
    let is_private = target
        .cluster
        .hardening
        .has(Measure::PrivateKubeletFiles, !target.host.is_member() || has_private_unit(target));
    let values = json!({ "bin_dir": target.host.bin_dir, "has_private_files": is_private, "tolerates_swap": tolerates_swap(target), "restores_hosts": endpoint::leads_to(target.cluster).is_some() });
    let file = Write { private: is_private, ..Write::new(UNIT, render(template!("files/kubelet.service"), values)) };
    let unit = target.host.unit("kubelet");
    let stopped = target.host.is_member() && !unit.active;
    let is_readable = target.host.files.get(SETTINGS).is_some_and(|file| !file.private);
    let hide = (is_private && is_readable && target.host.is_member()).then_some(["chmod", "600", SETTINGS]);
    // Enabling a unit reloads systemd too.
    let enable = ["systemctl", "enable", "--quiet"].into_iter().chain(stopped.then_some("--now")).chain(["kubelet"]);
    target.configure(
        "kubelet-unit",
        (!has_foreign_unit(target)).then_some(file),
        stopped || !unit.enabled,
        "Enable the kubelet",
        hide.into_iter().fold(Script::new(), Script::command).command(enable),
    )
}

fn has_private_unit(target: Target<'_>) -> bool {
    target.host.is_our_file(UNIT) && target.host.files.get(UNIT).is_some_and(|file| file.private)
}

pub fn has_private_files(target: Target<'_>) -> bool {
    [UNIT, settings_file(target)].iter().all(|path| target.host.files.get(*path).is_none_or(|file| file.private))
}

/// Whether another tool wrote the kubelet's unit. Such a unit is kept, because it may hold the node's name and address.
pub fn has_foreign_unit(target: Target<'_>) -> bool {
    let has_one = target.host.files.keys().any(|path| path.ends_with("/kubelet.service"));
    target.host.is_member() && has_one && !target.host.is_our_file(UNIT)
}

/// The configuration file that the kubelet reads. kubeadm writes only `SETTINGS`.
pub fn settings_file(target: Target<'_>) -> &'static str {
    let is_named = flags(target).any(|(_, name, value)| (name, value) == ("config", KUBESPRAY_FILES[1]));
    if is_named && has_foreign_unit(target) { KUBESPRAY_FILES[1] } else { SETTINGS }
}

/// Each flag in the kubelet's units and environment files: the file, its name and its value.
pub fn flags<'a>(target: Target<'a>) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
    let files = target.host.files.iter().filter(|(path, _)| {
        path.contains("/kubelet.service")
            || ["/etc/default/kubelet", "/etc/sysconfig/kubelet", KUBEADM_FLAGS, KUBESPRAY_FILES[0]]
                .contains(&path.as_str())
    });
    files.flat_map(|(path, file)| {
        let lines = file.content.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words =
            lines.flat_map(|line| line.split([' ', '\t', '"', '\''])).filter_map(|word| Some(word.split_once("--")?.1));
        words.map(|word| word.split_once('=').unwrap_or((word, ""))).map(|(name, value)| (path.as_str(), name, value))
    })
}

pub fn root_dir<'a>(target: Target<'a>) -> &'a str {
    flags(target)
        .filter(|(_, name, dir)| *name == "root-dir" && dir.starts_with('/'))
        .last()
        .map_or("/var/lib/kubelet", |(.., dir)| dir)
}

pub fn port(target: Target<'_>) -> u16 {
    let port = target.cluster.kubernetes.kubelet_setting(target.node, "port").and_then(Value::as_u64);
    port.and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0).unwrap_or(10250)
}

/// Whether the inventory, a patch or a flag lets the kubelet run with swap on.
pub fn tolerates_swap(target: Target<'_>) -> bool {
    let patches = kubeadm_config::all_patches(target);
    let mut patches = patches.iter().filter(|(path, _)| path.contains("/kubeletconfiguration"));
    target.cluster.kubernetes.kubelet.get("failSwapOn").is_some_and(|fail| *fail == false)
        || patches.any(|(_, patch)| patch.replace([' ', '"'], "").contains("failSwapOn:false"))
        || flags(target).any(|(_, name, value)| (name, value) == ("fail-swap-on", "false"))
}

pub fn settings(target: Target<'_>) -> Passthrough {
    target.host.content(settings_file(target)).and_then(|text| serde_yaml::from_str(text).ok()).unwrap_or_default()
}

/// This kubelet's hand-made settings: those that neither the cluster's stored configuration nor a patch would restore.
pub fn tuned(target: Target<'_>, api: &ApiFacts) -> Passthrough {
    let on_host = target
        .host
        .files
        .iter()
        .filter(|(path, _)| path.starts_with(&format!("{PATCHES}/kubeletconfiguration")) && **path != kept_file());
    let on_host: Vec<&str> = on_host.map(|(_, file)| file.content.as_str()).collect();
    let is_patched = |key: &String| {
        let in_inventory = |patch: &Patch| matches!(patch, Patch::Kubelet(settings) if settings.contains_key(key));
        target.node.select(&target.cluster.kubernetes.patches).any(in_inventory)
            || on_host.iter().any(|patch| patch.contains(key.as_str()))
    };
    let stored = plain(&api.kubelet);
    let differs = |key: &String, value: &Value| {
        let is_kubeadms =
            key == "containerRuntimeEndpoint" || key == "resolvConf" && RESOLVERS.iter().any(|path| value == path);
        stored.get(key) != Some(value) && !is_kubeadms
    };
    // Skip a kubelet that is ahead of the stored configuration: its settings were saved when it was upgraded. A kubelet
    // that is behind was left out of an earlier run, and is compared.
    let comparable =
        target.host.binary("kubelet").map(|version| version.minor) <= api.live().version.map(|version| version.minor);
    let comparable = comparable && settings_file(target) == SETTINGS;
    plain(&settings(target))
        .into_iter()
        .filter(|(key, value)| comparable && differs(key, value) && !is_patched(key))
        .collect()
}

/// Saves the hand-made settings as a patch, because kubeadm rewrites the kubelet's file at every upgrade.
pub fn keep_tuned(target: Target<'_>, api: &ApiFacts) -> Option<Step> {
    let tuned = tuned(target, api);
    (!tuned.is_empty()).then(|| target.write(Write::new(kept_file(), yaml::emit(&tuned.into()))))?
}

pub fn kept_file() -> String {
    format!("{PATCHES}/kubeletconfiguration-kept+merge.yaml")
}

pub fn check_with_kubeadm(target: Target<'_>) -> Step {
    let script =
        Script::new().command(["kubeadm", "upgrade", "node", "phase", "preflight", &ignore_flag(target.cluster)]);
    target.run("Run kubeadm's own checks", script).only_reads()
}

/// Has kubeadm update the kubelet's settings. The kubelet is not restarted.
pub fn reconfigure(target: Target<'_>) -> Step {
    let has_addon_phase = target.cluster.kubernetes.version.minor >= minors::UPGRADE_PHASES_FROM;
    // The control-plane restart and `kubeadm upgrade apply` cover these phases.
    let skip = target
        .node
        .control_plane
        .then(|| format!("--skip-phases=control-plane{}", if has_addon_phase { ",addon" } else { "" }));
    let kubeadm = ["kubeadm", "upgrade", "node", &ignore_flag(target.cluster), "--patches", PATCHES].map(String::from);
    let mut script = Script::new()
        .set("PATCHES", PATCHES)
        .include("mkdir -p \"$PATCHES\"\n")
        .command(kubeadm.into_iter().chain(skip));
    if target.cluster.kubernetes.version.minor >= minors::NO_PAUSE_FLAG_FROM {
        script = script.include(template!("host/kubelet-flags.sh"));
        script = script.note(format!("Takes --pod-infra-container-image out of {KUBEADM_FLAGS}"));
        script = script.command(["drop_pause_flag", KUBEADM_FLAGS]);
    }
    target.run("Bring the kubelet's settings up to date", script)
}

/// For a worker. A control plane's kubelet is replaced together with its static pods.
pub fn replace(target: Target<'_>) -> Step {
    let version = target.cluster.kubernetes.version;
    let script = Script::new()
        .include(template!("host/replace.sh"))
        .note(format!("Replaces {}/kubelet", target.host.bin_dir))
        .command(["replace", &format!("{}/kubelet", target.host.bin_dir), &binaries::staged(version, "kubelet")])
        .command(["systemctl", "restart", "kubelet"])
        .command(["rm", "-rf", &binaries::staging_dir(version)]);
    target
        .run(format!("Restart the kubelet at {version}"), script)
        .disrupts(RESTART)
        .leaves(Transition::KubeletReplaced(version))
}

pub fn is_upgraded(api_node: Target<'_>, target: Target<'_>) -> Step {
    let version = target.cluster.kubernetes.version;
    let script = with_clients()
        .set("NODE", target.name())
        .set("VERSION", version)
        .set("ENDPOINT", crate::action::api::node::any_server(api_node))
        .include(template!("cluster/kubelet-upgraded.sh"));
    Step::wait(format!("the node is Ready at {version}"), api_node.name(), 300, script)
        .fix("see `journalctl -u kubelet` on that node, which stays cordoned")
        .leaves(Transition::NodeReady(target.name().clone()))
}

pub fn restart(target: Target<'_>) -> Step {
    let restart = target.run("Restart the kubelet", Script::new().command(["systemctl", "restart", "kubelet"]));
    restart.disrupts(RESTART).leaves(Transition::ServiceRestarted)
}
