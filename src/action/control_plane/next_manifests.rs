//! Prepares the manifests that a control plane gets at its next restart. Nothing here disturbs what runs.

use super::certificates;
use crate::action::host::images;
use crate::action::{Target, with_clients};
use crate::facts::marks::SWAP_DIR;
use crate::facts::{marks, with_generator};
use crate::manifest::StaticPod;
use crate::model::Version;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

/// Does not affect running pods, so all nodes can do this at once.
pub fn prepare(target: Target<'_>) -> Step {
    let version = target.cluster.kubernetes.version;
    let script = with_generator(script(), target.name(), target.host.api_address(target.node))
        .note("Reads kubeadm's stored configuration into kubeadm.yaml, in a scratch directory")
        .command(["write_configuration", &version.to_string()]);
    let script = certificates::renew_all(
        generate(script, "kubeadm.yaml", &target.among(&StaticPod::COMPONENTS)),
        "kubeadm.yaml",
    );
    let title = format!("Have kubeadm make the manifests of {version} and renew the certificates");
    target.run(title, script).leaves(Transition::Generated(version))
}

/// Stages the manifests that kubeadm generates from `configuration`, for the next restart of `components`.
pub(super) fn generate(script: Script, configuration: &str, components: &[&str]) -> Script {
    let phase = |words: [&'static str; 2]| {
        ["generate", "kubeadm", "init", "phase"].into_iter().chain(words).chain([
            "--config",
            configuration,
            "--dry-run",
        ])
    };
    script
        .command(phase(["control-plane", "all"]))
        .command(phase(["etcd", "local"]))
        .note(format!("Keeps their manifests in {SWAP_DIR}/new, for the restart"))
        .command(["same_manifests"])
        .command(["take"].iter().chain(components))
}

pub fn prepare_etcd(target: Target<'_>, version: Version) -> Step {
    let (image, tag) = (etcd_image(target, version), etcd_tag(version));
    let script = images::with_pull(script()).note(format!("Pulls {image}"));
    target
        .run(
            format!("Make manifests with etcd {tag} or later"),
            script.command(["pull", &image]).command(["raise_etcd", &tag]),
        )
        .fix(format!("put {image} in the registry"))
        .leaves(Transition::EtcdRaised(version))
}

/// etcd's image at `version`, from the same repository as the node's current image.
pub fn etcd_image(target: Target<'_>, version: Version) -> String {
    image(target, "etcd", &etcd_tag(version))
}

pub(super) fn image(target: Target<'_>, component: &str, tag: &str) -> String {
    let name = target.host.static_pod(component).map(|pod| pod.image.replace(&format!(":{}", pod.tag()), ""));
    format!("{}:{tag}", name.unwrap_or_else(|| format!("{}/{component}", target.cluster.kubernetes.image_repository)))
}

pub fn etcd_tag(version: Version) -> String {
    format!("{}.{}.{}-0", version.major, version.minor, version.patch)
}

/// Stages the current manifests, for a restart that changes none of them.
pub fn keep_manifests(target: Target<'_>) -> Step {
    target.run("Keep a copy of the manifests", script().command(["same_manifests"]))
}

pub(super) fn script() -> Script {
    swap_paths().include(template!("cluster/etcd-version.sh")).include(template!("cluster/next-manifests.sh"))
}

pub(super) fn swap_paths() -> Script {
    with_clients().set("WORK", SWAP_DIR).set("MARKER", marks::pending(marks::SWAP))
}
