//! The list of what a cluster downloads, completed by asking the servers, kubeadm and Helm from the operator's machine.

mod local_tools;
mod origins;
mod save;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use crate::action::host::images;
use crate::action::network::calico;
use crate::manifest;
use crate::model::{Addon, Chart, Cluster, Cni, OsFamily, is_word};
use crate::procedure::artifacts::Needs;
pub use local_tools::LocalTools;
pub use save::save;

#[derive(Default, Serialize)]
pub struct Artifacts {
    pub files: Vec<File>,
    pub images: BTreeSet<Image>,
    pub charts: Vec<ListedChart>,
    pub packages: BTreeMap<OsFamily, BTreeSet<String>>,
    /// What could not be found out.
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
pub struct File {
    /// Where the hosts ask for it.
    pub url: String,
    /// The upstream URL.
    pub source: String,
    /// Its path below a mirror's root.
    pub path: String,
    /// `sha256:HEX` or `sha1:HEX`.
    pub checksum: Option<String>,
    /// The file beside it that holds its checksum.
    pub checksum_url: Option<String>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// The name by which pods refer to it.
    pub name: String,
    /// The upstream image. `None` if, as far as kubelift knows, it exists only in the mirror.
    pub source: Option<String>,
    /// `None` where the hosts pull it from its source.
    pub mirror: Option<String>,
}

#[derive(Serialize)]
pub struct ListedChart {
    pub name: String,
    pub version: Option<String>,
    pub url: String,
    pub source: String,
}

impl Artifacts {
    /// Without `tools`, nothing is downloaded or run. If `charts` is given, each chart's archive is saved in that
    /// directory.
    pub fn list(cluster: &Cluster, needs: Needs<'_>, tools: Option<&LocalTools<'_>>, charts: Option<&Path>) -> Self {
        let mut list = Self { packages: needs.packages, ..Self::default() };
        let sums = BTreeSet::from_iter(needs.files.iter().filter_map(|file| file.checksum.as_ref()));
        for wanted in needs.files.iter().filter(|file| !sums.contains(&file.what)) {
            let mut file = origins::file(cluster, wanted);
            if let Some((tools, url)) = tools.zip(file.checksum_url.as_ref()) {
                file.checksum = list.or_record_gap(tools.checksum(url));
            }
            list.files.push(file);
        }
        let mut names = needs.images;
        for hop in needs.versions {
            names.extend(list.chosen_by_kubeadm(hop, tools));
        }
        for (hop, addon) in
            needs.addons.iter().flat_map(|(hop, addon)| with_definitions(addon).map(move |it| (*hop, it)))
        {
            list.charts.extend(origins::chart(&addon));
            let unknown = || anyhow::bail!("the images of plugins.{} are known only from its chart", addon.name);
            let objects = list.or_record_gap(tools.map_or_else(unknown, |tools| tools.render(hop, &addon, charts)));
            names.extend(objects.as_deref().into_iter().flat_map(images_in));
        }
        names.extend(needs.manifests.into_iter().flat_map(images_in));
        list.images = names.into_iter().map(|name| origins::image(cluster, name)).collect();
        list
    }

    fn chosen_by_kubeadm(&mut self, cluster: &Cluster, tools: Option<&LocalTools<'_>>) -> Vec<String> {
        let (configuration, version) = (&cluster.kubernetes.cluster_configuration, cluster.kubernetes.version);
        let both = [images::of_etcd(configuration), images::of_dns(configuration)].into_iter().flatten();
        let untagged = Vec::from_iter(both.filter_map(|image| Some(image.strip_suffix(':')?.to_owned())));
        let listed = match tools {
            Some(tools) => tools.kubeadms_images(cluster),
            None if untagged.is_empty() => Ok(Vec::new()),
            None => Err(anyhow::anyhow!("only kubeadm {version} knows the tag of {}", untagged.join(" and "))),
        };
        self.or_record_gap(listed).unwrap_or_default()
    }

    fn or_record_gap<T>(&mut self, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.gaps.push(format!("{error:#}"))).ok()
    }
}

fn with_definitions(addon: &Addon) -> impl Iterator<Item = Addon> {
    let chart: Option<Chart> = calico::definitions_chart(addon).filter(|_| addon.network() == Some(Cni::Calico));
    [addon.clone()].into_iter().chain(chart.map(|chart| Addon { chart, values: Default::default(), ..addon.clone() }))
}

/// The images of every container in any kind of object, including manifests embedded in a ConfigMap.
fn images_in(objects: &str) -> Vec<String> {
    fn within(value: &Value) -> Vec<String> {
        if let Some(text) = value.as_str() {
            return if text.contains("containers:") { images_in_yaml(text) } else { Vec::new() };
        }
        let own = ["containers", "initContainers"].into_iter().flat_map(|key| manifest::each(&value[key]));
        let own = own.filter_map(|container| Some(container["image"].as_str()?.to_owned()));
        let inner = value.as_object().into_iter().flat_map(|map| map.values()).chain(manifest::each(value));
        own.chain(inner.flat_map(within)).collect()
    }
    fn images_in_yaml(text: &str) -> Vec<String> {
        // Keep only objects. A string that is not a document parses as itself, and would recurse forever.
        manifest::each_object(text).iter().flatten().filter(|object| object.is_object()).flat_map(within).collect()
    }
    // Skip names that are still templates for a controller to fill in.
    images_in_yaml(objects).into_iter().filter(|image| is_word(image, "._-/:@[]")).collect()
}
