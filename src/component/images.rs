//! Pulls Kubernetes' images before they are needed.

use super::{Target, containerd, kubeadm_config};
use crate::facts::{Kind, Wanted};
use crate::inventory::{Cluster, Passthrough};
use crate::plan::{Step, Write};
use crate::shell::{Script, template};

/// `kubeadm` is the program that says which images, and `configuration` the ClusterConfiguration it reads for that.
pub fn pull(target: Target<'_>, kubeadm: &str, configuration: &Passthrough) -> [Step; 2] {
    let version = target.cluster.kubernetes.version;
    let path = format!("/run/kubelift/images-{version}.yaml");
    let pattern = if target.node.control_plane { "." } else { "/(kube-proxy|pause|coredns):" };
    let script = Script::new().include(template!("host/cri.sh")).include(template!("host/images.sh")).command([
        "pull_images",
        kubeadm,
        &path,
        pattern,
    ]);
    [
        Step::write(target.name(), Write::new(path, kubeadm_config::for_phases(target, configuration))),
        target
            .run(format!("Pull the images of {version}"), script)
            .fix("check `registry` and services.kubeadm.imageRepository"),
    ]
}

/// The images whose tags are known without kubeadm.
pub fn wanted(target: Target<'_>, configuration: &Passthrough) -> Vec<Wanted> {
    let (cluster, version) = (target.cluster, target.cluster.kubernetes.version);
    let repository = configuration.get("imageRepository").and_then(|name| name.as_str()).unwrap_or("registry.k8s.io");
    let control_plane = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    let names = control_plane.into_iter().filter(|_| target.node.control_plane).chain(["kube-proxy"]);
    names.filter_map(|name| image(cluster, &format!("{repository}/{name}:{version}"))).collect()
}

pub fn image(cluster: &Cluster, image: &str) -> Option<Wanted> {
    let (registry, tagged) = image.split_once('/')?;
    let (name, tag) = tagged.split_once('@').or_else(|| tagged.rsplit_once(':'))?;
    let urls =
        containerd::servers(cluster, registry).into_iter().map(|server| format!("{server}/{name}/manifests/{tag}"));
    Some(Wanted { what: image.to_owned(), urls: urls.collect(), kind: Kind::Image })
}
