//! Pulls Kubernetes' images before they are needed.

use serde_json::{Value, json};

use super::containerd;
use crate::action::Target;
use crate::action::control_plane::kubeadm_config;
use crate::facts::{Kind, Wanted};
use crate::model::{Cluster, Passthrough, Version, minors};
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

/// `configuration` is the ClusterConfiguration that says where the images are.
pub fn pull(target: Target<'_>, configuration: &Passthrough) -> [Step; 2] {
    let version = target.cluster.kubernetes.version;
    let pattern = if target.node.control_plane { "." } else { "/(kube-proxy|pause|coredns):" };
    let pace = if target.host.is_member() { "pull_gently" } else { "pull_images" };
    let script = with_pull(Script::new()).command([pace, &configuration_file(version), pattern]);
    let content = kubeadm_config::for_phases(target, about_images(configuration, version));
    [
        Step::write(target.name(), Write::new(configuration_file(version), content)),
        target
            .run(format!("Pull the images of {version}"), script)
            .fix("check `registry` and services.kubeadm.imageRepository"),
    ]
}

pub fn with_pull(script: Script) -> Script {
    script.include(template!("host/images.sh"))
}

pub fn configuration_file(version: Version) -> String {
    format!("/run/kubelift/images-{version}.yaml")
}

/// The images whose tags are known without kubeadm.
pub fn wanted(target: Target<'_>, configuration: &Passthrough) -> Vec<Wanted> {
    let version = target.cluster.kubernetes.version;
    let control_plane = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    let names = control_plane.into_iter().filter(|_| target.node.control_plane).chain(["kube-proxy"]);
    let tagged = names.map(|name| format!("{name}:{version}")).chain([format!("pause:{}", minors::of(version).pause)]);
    tagged.filter_map(|name| image(target.cluster, &format!("{}/{name}", repository(configuration)))).collect()
}

pub fn repository(configuration: &Passthrough) -> &str {
    configuration.get("imageRepository").and_then(Value::as_str).unwrap_or("registry.k8s.io")
}

pub fn image(cluster: &Cluster, image: &str) -> Option<Wanted> {
    let (registry, tagged) = image.split_once('/')?;
    let (name, tag) = tagged.split_once('@').or_else(|| tagged.rsplit_once(':'))?;
    let urls =
        containerd::servers(cluster, registry).into_iter().map(|server| format!("{server}/{name}/manifests/{tag}"));
    Some(Wanted { what: image.to_owned(), urls: urls.collect(), kind: Kind::Image })
}

/// The rest of a running cluster's configuration may hold secrets, and is not needed.
fn about_images(configuration: &Passthrough, version: Version) -> Value {
    let whole = Value::Object(configuration.clone());
    let only = |section: &Value, keys: &[&str]| -> Passthrough {
        keys.iter().filter_map(|key| Some(((*key).to_owned(), section.get(key)?.clone()))).collect()
    };
    json!({
        "apiVersion": kubeadm_config::API_VERSION,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version,
        "imageRepository": repository(configuration),
        "etcd": { "local": only(&whole["etcd"]["local"], &["imageRepository", "imageTag"]) },
        "dns": only(&whole["dns"], &["imageRepository", "imageTag", "disabled"]),
        "proxy": only(&whole["proxy"], &["disabled"]),
    })
}
