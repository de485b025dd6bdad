//! Settings that an upgrade would trip over, or lose.

use std::collections::BTreeSet;

use crate::action::Target;
use crate::action::control_plane::kubeadm_config::PATCHES;
use crate::action::host::kubelet;
use crate::facts::ApiFacts;
use crate::inventory::STATIC_PODS;
use crate::manifest::{StaticPod, each, text};
use crate::model::known::{Kind, Known, Verdict};
use crate::model::{Passthrough, Patch, minors};
use crate::plan::Finding;
use crate::procedure::upgrade::Upgrade;

/// One flag or feature gate, and where it is set.
struct Setting {
    program: &'static str,
    flag: String,
    gate: Option<(String, Option<bool>)>,
    place: String,
}

pub fn removed(upgrade: &Upgrade<'_>, api: &ApiFacts) -> Vec<Finding> {
    let (origin, goal) = (upgrade.origin(), upgrade.goal.kubernetes.version);
    let stored = [
        ("kubeadm", Some(&api.cluster_configuration), "kubeadm-config"),
        ("kubelet", Some(&api.kubelet), "kubelet-config"),
        ("kube-proxy", api.kube_proxy.as_ref(), "kube-proxy"),
    ];
    let stored = stored
        .into_iter()
        .flat_map(|(program, settings, name)| gates(program, settings, format!("the ConfigMap {name}")))
        .chain(stored_flags(upgrade, api));
    let of_nodes =
        upgrade.rolled().flat_map(|target| of_node(target).into_iter().map(move |setting| (Some(target), setting)));
    let finding = |(target, Setting { program, flag, gate, place }): (Option<Target<'_>>, Setting)| {
        let from = target.and_then(|target| target.host.binary("kubelet")).or(origin)?;
        let (kind, name) = gate.as_ref().map_or((Kind::Flag, &flag), |(name, _)| (Kind::Gate, name));
        let [before, after] = [from, goal].map(|version| Known::of(program, kind, version.minor));
        let what = if kind == Kind::Flag { format!("the flag --{name}") } else { format!("the feature gate {name}") };
        let message = match (after.verdict(name), gate.as_ref().and_then(|(_, value)| *value)) {
            _ if program == "etcd" => return None,
            (Verdict::Removed(minor), _) if minor > from.minor => format!("{program} 1.{minor} no longer takes {what}"),
            (_, Some(value)) if after.locked(name) == Some(!value) && before.locked(name).is_none() => {
                format!("{program} 1.{} no longer lets {what} be {value}", goal.minor)
            }
            _ => return None,
        };
        let finding = Finding::error(message, format!("remove it from {place}"));
        Some(if let Some(target) = target { finding.on(target.name()) } else { finding })
    };
    let unmet = upgrade.rolled().flat_map(|target| unmet_dependencies(upgrade, target));
    stored.map(|setting| (None, setting)).chain(of_nodes).filter_map(finding).chain(unmet).collect()
}

/// The flags in the stored extraArgs, from which kubeadm writes the next manifests. A flag that is already in a
/// manifest is skipped here, and reported for that node.
fn stored_flags(upgrade: &Upgrade<'_>, api: &ApiFacts) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (key, component) in STATIC_PODS {
        let running = Vec::from_iter(upgrade.masters().filter_map(|target| target.host.static_pod(component)));
        for stored in api.cluster_configuration.get(key).into_iter().flat_map(|section| each(&section["extraArgs"])) {
            let (name, value) = (text(&stored["name"]), text(&stored["value"]));
            if running.iter().all(|pod| pod.flag(&name) != Some(&value)) {
                settings.extend(flag(component, &name, &value, "the inventory, and run `kubelift deploy`"));
            }
        }
    }
    settings
}

/// Finds feature gates that are on, but in the target version depend on a gate that is off.
fn unmet_dependencies(upgrade: &Upgrade<'_>, target: Target<'_>) -> Vec<Finding> {
    let (minor, settings) = (upgrade.goal.kubernetes.version.minor, of_node(target));
    let set = |program: &str, gate: &str| {
        let mut gates =
            settings.iter().filter(|setting| setting.program == program).filter_map(|setting| setting.gate.as_ref());
        gates.rfind(|(name, _)| name == gate).and_then(|(_, value)| *value)
    };
    let programs =
        BTreeSet::from_iter(settings.iter().filter(|setting| setting.gate.is_some()).map(|setting| setting.program));
    let mut findings = Vec::new();
    for program in programs.into_iter().filter(|program| *program != "etcd") {
        let is_on = |gate: &str| set(program, gate).or_else(|| Known::of(program, Kind::Gate, minor).default_of(gate));
        let dependencies = Known::of(program, Kind::Dependency, minor);
        let unmet = dependencies.with_types().filter(|(gate, other)| {
            dependencies.is_current() && is_on(gate) == Some(true) && is_on(other) == Some(false)
        });
        findings.extend(unmet.map(|(gate, other)| {
            let message = format!("{program} 1.{minor} does not start with the feature gate {gate} on and {other} off");
            Finding::error(message, format!("turn {other} on, and deploy that first")).on(target.name())
        }));
    }
    findings
}

fn of_node(target: Target<'_>) -> Vec<Setting> {
    let mut settings = gates("kubelet", Some(&kubelet::settings(target)), kubelet::settings_file(target).into());
    // The upgrade removes this flag from kubeadm's own flags file, but from no other file.
    let own = kubelet::flags(target)
        .filter(|(file, name, _)| (*file, *name) != (kubelet::KUBEADM_FLAGS, "pod-infra-container-image"));
    settings.extend(own.flat_map(|(file, name, value)| flag("kubelet", name, value, file)));
    for component in StaticPod::COMPONENTS {
        let flags = target.host.static_pod(component).unwrap_or_default().flags;
        settings.extend(flags.iter().flat_map(|(name, value)| {
            flag(component, name, value, "its manifest, the ConfigMap kubeadm-config and the inventory")
        }));
    }
    for patch in target.node.select(&target.cluster.kubernetes.patches) {
        let place = "services.kubeadm_patches";
        match patch {
            Patch::Kubelet(patch) => settings.extend(gates(
                "kubelet",
                Some(patch),
                target.node.pool.as_ref().map_or(place.into(), |pool| format!("pools.{pool}.kubelet or {place}")),
            )),
            Patch::Flags { component, flags } => {
                settings.extend(flags.iter().flat_map(|(name, value)| flag(component, name, value, place)))
            }
        }
    }
    settings
}

fn flag(program: &'static str, name: &str, value: &str, place: &str) -> Vec<Setting> {
    let setting = |gate| Setting { program, flag: name.into(), gate, place: place.into() };
    if name != "feature-gates" {
        return vec![setting(None)];
    }
    let gate = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some((name.rsplit(':').next().unwrap_or(name).trim().to_owned(), value.trim().parse().ok()))
    };
    value.split(',').map(gate).map(setting).collect()
}

fn gates(program: &'static str, settings: Option<&Passthrough>, place: String) -> Vec<Setting> {
    let gates = settings.and_then(|settings| settings.get("featureGates")?.as_object()).into_iter().flatten();
    gates.flat_map(|(name, value)| flag(program, "feature-gates", &format!("{name}={value}"), &place)).collect()
}

/// Finds hand edits that are lost when kubeadm regenerates the manifests. Losing a flag such as the one for encryption
/// at rest would break the cluster.
pub fn hand_edits(upgrade: &Upgrade<'_>, api: &ApiFacts) -> Vec<Finding> {
    let mut findings = Vec::new();
    let goal = Some(upgrade.goal.kubernetes.version);
    for target in upgrade.masters().filter(|target| target.host.control_plane_version() != goal) {
        for (component, generated) in upgrade.facts.survey.generated.get(target.name()).into_iter().flatten() {
            let lost = lost(target, component, generated);
            if !lost.is_empty() {
                let message =
                    format!("{component}'s manifest has edits that kubeadm would not write again: {}", lost.join(", "));
                let fix = format!(
                    "put those edits in the ConfigMap kubeadm-config, services.kubeadm_patches or a patch in \
                     {PATCHES}; or undo the edit"
                );
                findings.push(Finding::error(message, fix).on(target.name()));
            }
        }
    }
    for target in upgrade.rolled().filter(|target| kubelet::keep_tuned(*target, api).is_some()) {
        let keys: Vec<String> = kubelet::tuned(target, api).into_iter().map(|(key, _)| key).collect();
        let message =
            format!("its kubelet differs from the ConfigMap kubelet-config, and keeps its own {}", keys.join(", "));
        findings.push(
            Finding::warning(message)
                .fix(format!("to drop those settings later, delete {}", kubelet::kept_file()))
                .on(target.name()),
        );
    }
    findings
}

fn lost(target: Target<'_>, component: &str, generated: &StaticPod) -> Vec<String> {
    let live = target.host.static_pod(component).unwrap_or_default();
    let is_patched = |name: &String| {
        let sets = |patch: &Patch| matches!(patch, Patch::Flags { component: of, flags } if *of == component && flags.iter().any(|(flag, _)| flag == name));
        target.node.select(&target.cluster.kubernetes.patches).any(sets)
    };
    let flags = live.flags.iter().filter(|flag| {
        !generated.flags.contains(flag)
            && !StaticPod::ETCD_JOIN_FLAGS.contains(&flag.0.as_str())
            && !is_patched(&flag.0)
    });
    let (minor, flexvolume) = minors::NO_FLEXVOLUME_FROM;
    let retired = target.host.binary("kubeadm").filter(|kubeadm| kubeadm.minor >= minor).map(|_| flexvolume);
    let mounts =
        live.mounts.iter().filter(|mount| !generated.mounts.contains(mount) && Some(&*mount.on_host) != retired);
    let variables = live.variables.iter().filter(|name| !generated.variables.contains(name));
    let flags = flags.map(|(name, _)| format!("--{name}"));
    flags
        .chain(mounts.map(|mount| format!("the volume {}", mount.on_host)))
        .chain(variables.map(|name| format!("the variable {name}")))
        .collect()
}
