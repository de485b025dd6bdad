//! Where each artifact comes from, and where it belongs in a mirror.

use super::{File, Image, ListedChart};
use crate::action::host::{images, registries};
use crate::facts::Wanted;
use crate::inventory::{official_downloads, preset_chart};
use crate::model::{Addon, Chart, Cluster, Cni};

/// Path prefixes in a mirror, each with the registry that such images come from.
const REGISTRIES: [(&str, &str); 8] = [
    ("calico/", "quay.io"),
    ("cilium/", "quay.io"),
    ("coredns/", images::OFFICIAL),
    ("e2e-test-images/", images::OFFICIAL),
    ("flannel-io/", "ghcr.io"),
    ("ingress-nginx/", images::OFFICIAL),
    ("openkruise/", "docker.io"),
    ("tigera/", "quay.io"),
];

pub fn file(cluster: &Cluster, wanted: &Wanted) -> File {
    let (source, path) = place(cluster, &wanted.what);
    let (checksum_url, checksum) = match wanted.checksum.clone() {
        Some(url) if url.starts_with("http") => (Some(url), None),
        given => (None, given),
    };
    File { url: wanted.what.clone(), source, path, checksum, checksum_url }
}

/// The upstream URL that corresponds to `url`, and the file's path below a mirror's root.
pub fn place(cluster: &Cluster, url: &str) -> (String, String) {
    let downloads = &cluster.downloads;
    let bases =
        [("kubernetes", &downloads.kubernetes), ("helm", &downloads.helm), ("cni-plugins", &downloads.cni_plugins)];
    let below = |base: &str| url.strip_prefix(base)?.strip_prefix('/');
    let known = bases.into_iter().find_map(|(name, base)| Some((name, below(base)?)));
    let own =
        || downloads.mirror.as_deref().and_then(below).or(url.split_once("://").map(|(_, rest)| rest)).unwrap_or(url);
    known.map_or_else(
        || (url.into(), own().into()),
        |(name, rest)| (format!("{}/{rest}", official_downloads(name)), format!("{name}/{rest}")),
    )
}

pub fn image(cluster: &Cluster, name: String) -> Image {
    let whole = registries::qualified(&name);
    let (registry, path) = whole.split_once('/').unwrap_or_default();
    let server = registries::servers(cluster, registry).into_iter().next().unwrap_or_default();
    let server = server.split("://").last().unwrap_or_default().replacen("/v2", "", 1);
    let served = if server == registries::DOCKER_HUB.1 { whole.clone() } else { format!("{server}/{path}") };
    let source = source(cluster, &whole);
    Image { name, mirror: Some(served).filter(|served| Some(served) != source.as_ref()), source }
}

fn source(cluster: &Cluster, image: &str) -> Option<String> {
    let configuration = &cluster.kubernetes.cluster_configuration;
    for (own, official) in
        [(images::of_etcd(configuration), "etcd"), (images::of_dns(configuration), "coredns/coredns")]
    {
        if let Some(tag) = own.as_ref().and_then(|own| image.strip_prefix(own.rsplit_once(':')?.0)?.strip_prefix(':')) {
            return Some(format!("{}/{official}:{tag}", images::OFFICIAL));
        }
    }
    let below = |prefix: &String| image.strip_prefix(prefix.as_str())?.strip_prefix('/');
    let Some(path) = [&cluster.kubernetes.image_repository].into_iter().chain(&cluster.mirror).find_map(below) else {
        return Some(image.into());
    };
    let is_kubernetes = path.starts_with("pause:") || path.starts_with("kube-") && !path.contains('/');
    let known = REGISTRIES.into_iter().find(|(start, _)| path.starts_with(start)).map(|(_, registry)| registry);
    let is_official = image.starts_with(&format!("{}/", images::OFFICIAL));
    Some(format!("{}/{path}", (is_kubernetes || is_official).then_some(images::OFFICIAL).or(known)?))
}

/// `None` for a chart on the operator's machine.
pub fn chart(addon: &Addon) -> Option<ListedChart> {
    let url = address(&addon.chart)?;
    let source = official_chart(addon).and_then(|chart| address(&chart)).unwrap_or(url.clone());
    Some(ListedChart { name: addon.name.clone(), version: addon.version.clone(), url, source })
}

/// The upstream chart of an add-on that kubelift knows, if the inventory's chart is in a repository or registry.
pub fn official_chart(addon: &Addon) -> Option<Chart> {
    let Chart::Repository { url, .. } =
        addon.network().map(Cni::official_chart).or_else(|| preset_chart(&addon.name))?
    else {
        return None;
    };
    let name = address(&addon.chart).filter(|_| addon.chart.has_versions())?.rsplit('/').next()?.into();
    Some(Chart::Repository { url, name })
}

fn address(chart: &Chart) -> Option<String> {
    match chart {
        Chart::Repository { url, name } => Some(format!("{url}/{name}")),
        Chart::Address(address) => Some(address.clone()),
        Chart::Local(_) => None,
    }
}
