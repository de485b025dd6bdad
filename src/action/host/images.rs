//! Pulls Kubernetes' images before they are needed.

use serde_json::{Value, json};

use crate::action::Target;
use crate::action::control_plane::kubeadm_config;
use crate::action::host::registries;
use crate::facts::{Kind, Wanted};
use crate::model::{Cluster, ExternalEtcd, Passthrough, Version, containerd, minors};
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

pub const OFFICIAL: &str = "registry.k8s.io";
const REPOSITORY: &str = "services.kubeadm.imageRepository";
const DNS: &str = "services.kubeadm.dns.imageRepository";
pub const ETCD: &str = "services.kubeadm.etcd.local.imageRepository";

/// `configuration` is the ClusterConfiguration that says where the images are.
pub fn pull(target: Target<'_>, configuration: &Passthrough) -> [Step; 2] {
    let version = target.cluster.kubernetes.version;
    let pattern = if target.node.control_plane { "." } else { "/(kube-proxy|pause|coredns):" };
    let pace = if target.host.is_member() { "pull_gently" } else { "pull_images" };
    let known = wanted(target, configuration).into_iter().map(|image| image.what);
    let chosen = [of_etcd(configuration).filter(|_| target.node.control_plane), of_dns(configuration)];
    let chosen = chosen
        .into_iter()
        .flatten()
        .filter_map(|image| Some(format!("{}, at kubeadm's tag", image.strip_suffix(':')?)));
    let script = known.chain(chosen).fold(with_pull(Script::new()), Script::note);
    let script = script.command([pace, &configuration_file(version), pattern]);
    let content = kubeadm_config::for_phases(target, about_images(configuration, version));
    [
        Step::write(target.name(), Write::new(configuration_file(version), content)),
        target.run(format!("Pull the images of {version}"), script).fix(format!(
            "put the missing image in the registry, or check `registry` and {REPOSITORY}; for CoreDNS {DNS}; for etcd {ETCD}"
        )),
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
    let (version, repository) = (target.cluster.kubernetes.version, repository(configuration));
    let control_plane = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    let has_proxy = configuration.get("proxy").is_none_or(|proxy| proxy["disabled"] != true);
    let names =
        control_plane.into_iter().filter(|_| target.node.control_plane).chain(has_proxy.then_some("kube-proxy"));
    let tagged = names.map(|name| format!("{name}:{version}")).chain([format!("pause:{}", minors::of(version).pause)]);
    let pinned = [(of_etcd(configuration).filter(|_| target.node.control_plane), ETCD), (of_dns(configuration), DNS)];
    let pinned =
        pinned.into_iter().filter_map(|(image, setting)| Some((image.filter(|it| !it.ends_with(':'))?, setting)));
    let all = tagged.map(|name| (format!("{repository}/{name}"), REPOSITORY)).chain(pinned);
    let sandbox = containerd::text(target.containerd(), containerd::PAUSE);
    let all = all.chain(sandbox.map(|image| (image.into(), "services.cri.containerdConfig")));
    all.filter_map(|(name, setting)| image(target.cluster, &name, setting)).collect()
}

/// It ends at its colon where kubeadm chooses the tag.
pub fn of_etcd(configuration: &Passthrough) -> Option<String> {
    let own = configuration.get("etcd").map_or(&Value::Null, |etcd| &etcd["local"]);
    ExternalEtcd::of(configuration).is_none().then(|| own_image(own, repository(configuration), "etcd"))
}

/// So does this.
pub fn of_dns(configuration: &Passthrough) -> Option<String> {
    let (own, shared) = (configuration.get("dns").unwrap_or(&Value::Null), repository(configuration));
    let default = if shared == OFFICIAL { format!("{OFFICIAL}/coredns") } else { shared.into() };
    (own["disabled"] != true).then(|| own_image(own, &default, "coredns"))
}

fn own_image(section: &Value, repository: &str, name: &str) -> String {
    let (repository, tag) = (section["imageRepository"].as_str().unwrap_or(repository), section["imageTag"].as_str());
    format!("{repository}/{name}:{}", tag.unwrap_or_default())
}

pub fn repository(configuration: &Passthrough) -> &str {
    configuration.get("imageRepository").and_then(Value::as_str).unwrap_or(OFFICIAL)
}

/// `setting` decides its path.
pub fn image(cluster: &Cluster, image: &str, setting: &'static str) -> Option<Wanted> {
    let urls = registries::manifest_urls(cluster, image)?;
    Some(Wanted { what: image.to_owned(), urls, kind: Kind::Image(setting), checksum: None })
}

/// The rest of a running cluster's configuration may hold secrets, and is not needed.
pub fn about_images(configuration: &Passthrough, version: Version) -> Value {
    let whole = Value::Object(configuration.clone());
    let only = |section: &Value, keys: &[&str]| -> Passthrough {
        keys.iter().filter_map(|key| Some(((*key).to_owned(), section.get(key)?.clone()))).collect()
    };
    json!({
        "apiVersion": kubeadm_config::API_VERSION,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version,
        "imageRepository": repository(configuration),
        "etcd": match ExternalEtcd::of(configuration) {
            Some(_) => json!({ "external": whole["etcd"]["external"] }),
            None => json!({ "local": only(&whole["etcd"]["local"], &["imageRepository", "imageTag"]) }),
        },
        "dns": only(&whole["dns"], &["imageRepository", "imageTag", "disabled"]),
        "proxy": only(&whole["proxy"], &["disabled"]),
    })
}
