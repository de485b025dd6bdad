//! Compares the control plane's manifests with those that kubeadm generates from the inventory.

use serde_json::Value;

use super::files;
use super::kubeadm_config::{self, PATCHES};
use crate::action::Target;
use crate::action::control_plane::{next_manifests, repair, static_pods};
use crate::action::host::images;
use crate::facts::{Facts, GeneratorProbe, Records};
use crate::manifest::StaticPod;
use crate::plan::{Step, Transition, Write};

use crate::support::shell::template;
use crate::support::{diff, redact, secrets, yaml};

pub const CONFIGURATION: &str = "/run/kubelift/kubeadm.yaml";

/// Reads what kubeadm would write for this node. With `shared`, also what it would store in the cluster.
pub fn probe(target: Target<'_>, shared: bool) -> GeneratorProbe {
    let script = Records::script().include(template!("cluster/generate.sh")).include("mkdir patches\n");
    // The stored settings of the kubelet are those before any node's patches.
    let patches = kubeadm_config::all_patches(target).into_iter();
    let patches = patches.filter(|(path, _)| !path.starts_with(&format!("{PATCHES}/kubeletconfiguration")));
    let cluster = kubeadm_config::for_phases(target, target.cluster.kubernetes.cluster_configuration.clone().into());
    let whole =
        [("kubeadm.yaml".to_owned(), kubeadm_config::whole(target, "patches")), ("cluster.yaml".into(), cluster)];
    let filled = |content: String| secrets::fill(&target.cluster.secrets, &content).unwrap_or(content);
    let script = patches
        .chain(whole)
        .fold(script, |script, (path, content)| {
            script.file(&path.replace(PATCHES, "patches"), filled(content).as_bytes())
        })
        .set("MINOR", target.cluster.kubernetes.version.minor)
        .set("SHARED", if shared { "yes" } else { "" })
        .include(template!("cluster/etcd-version.sh"))
        .include(template!("probe/generated.sh"));
    GeneratorProbe {
        node: target.name().clone(),
        script,
        components: target.among(&StaticPod::COMPONENTS),
        has_shared: shared,
    }
}

pub fn write_configuration(target: Target<'_>) -> Step {
    Step::write(target.name(), Write::new(CONFIGURATION, kubeadm_config::whole(target, PATCHES)))
}

/// Restarts only the components whose manifests or files differ. The patches must already be on the host.
pub fn reconfigure(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    let (changed, restarted) = (changes(target, facts), restarted(target, facts));
    if restarted.is_empty() {
        return Vec::new();
    }
    let mut steps = Vec::new();
    let image = |manifest: Option<&str>| Some(StaticPod::parse(manifest?)?.image);
    let moves = |name: &&str| image(target.host.manifest(name)) != image(facts.wanted_manifest(target.name(), name));
    if changed.iter().map(|(name, _)| name).any(moves) {
        steps.extend(images::pull(target, &target.cluster.kubernetes.cluster_configuration));
    }
    if changed.is_empty() {
        steps.push(next_manifests::keep_manifests(target));
    } else {
        let script = next_manifests::script().set("PATCHES", PATCHES).include(
            "mkdir -p \"$PATCHES\"
",
        );
        let names: Vec<&str> = changed.iter().map(|(name, _)| *name).collect();
        let script = next_manifests::generate(script.include(template!("cluster/generate.sh")), CONFIGURATION, &names);
        let changes = changed.iter().map(|(name, diff)| format!("{name}.yaml:\n{diff}")).collect();
        steps.extend([
            write_configuration(target),
            Step {
                changes,
                ..target
                    .run("Have kubeadm make the new manifests", script)
                    .leaves(Transition::Generated(target.cluster.kubernetes.version))
            },
        ]);
    }
    steps
        .into_iter()
        .chain(files::write(target, facts))
        .chain(static_pods::restart(target, facts, &restarted))
        .collect()
}

/// Whether etcd's version changes. A later etcd may convert its data so that an earlier etcd cannot read it.
pub fn moves_etcd(target: Target<'_>) -> bool {
    let tag = |manifest: Option<&str>| Some(StaticPod::parse(manifest?)?.tag().to_owned());
    tag(target.facts.wanted_manifest(target.name(), "etcd"))
        .zip(tag(target.host.manifest("etcd")))
        .is_some_and(|(wanted, present)| wanted != present)
}

pub fn restarted(target: Target<'_>, facts: &Facts) -> Vec<&'static str> {
    let changed: Vec<&str> = changes(target, facts).into_iter().map(|(name, _)| name).collect();
    static_pods::restarted_with(target, &[changed, files::readers(target, facts), repair::readers(target)].concat())
}

/// Each component whose manifest differs, and how.
fn changes(target: Target<'_>, facts: &Facts) -> Vec<(&'static str, String)> {
    let of_one = |name: &'static str| {
        let present = target.host.manifest(name).and_then(comparable).unwrap_or_default();
        let mut wanted = comparable(facts.wanted_manifest(target.name(), name)?).filter(|wanted| *wanted != present)?;
        let (secrets, settings) = (&target.cluster.secrets, &target.cluster.kubernetes.cluster_configuration);
        secrets::conceal(secrets, &mut wanted);
        let wanted = redact::guessing(&wanted, &settings.clone().into());
        Some((name, diff::unified(&yaml::emit(&redact::document(&present, &wanted, secrets)), &yaml::emit(&wanted), 1)))
    };
    // A lost manifest is recreated before any restart, so it does not count as a change.
    let lost = target.damage().manifests;
    StaticPod::COMPONENTS.into_iter().filter(|name| !lost.contains(name)).filter_map(of_one).collect()
}

/// Normalises a manifest for comparison. Ignores empty values, the order of flags and volumes, a certificate flag that
/// a later one overrides, and the flags that etcd reads only when it joins.
fn comparable(manifest: &str) -> Option<Value> {
    let mut pod: Value = serde_yaml::from_str(manifest).ok()?;
    let name =
        |word: &Value| word.as_str().and_then(|word| word.strip_prefix("--")?.split('=').next()).map(str::to_owned);
    let command = pod.pointer_mut("/spec/containers/0/command")?.as_array_mut()?;
    command.retain(|word| name(word).is_none_or(|name| !StaticPod::ETCD_JOIN_FLAGS.contains(&name.as_str())));
    command.sort_by_key(name);
    command.dedup_by(|later, earlier| {
        let is_replaced =
            name(later) == name(earlier) && matches!(name(later).as_deref(), Some("etcd-certfile" | "etcd-keyfile"));
        is_replaced.then(|| std::mem::swap(later, earlier)).is_some()
    });
    for path in ["/spec/volumes", "/spec/containers/0/volumeMounts"] {
        let lists = pod.pointer_mut(path).and_then(Value::as_array_mut).into_iter();
        lists.for_each(|list| list.sort_by_key(|item| item["name"].to_string()));
    }
    drop_empty(&mut pod);
    pod.sort_all_objects();
    Some(pod)
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(map) => map.retain(|key, value| {
            drop_empty(value);
            let is_unset = value.is_null() || key == "type" && *value == "" || key == "readOnly" && *value == false;
            let is_hollow =
                ["status", "resources"].contains(&key.as_str()) && value.as_object().is_some_and(|it| it.is_empty());
            !is_unset && !is_hollow
        }),
        _ => {}
    }
}
