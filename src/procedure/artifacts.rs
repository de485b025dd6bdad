//! Lists what a deploy or an upgrade downloads, using the same functions as the plans' download checks.

use std::collections::{BTreeMap, BTreeSet};

use super::upgrade::{self, Mode, Options, Upgrade};
use super::{Window, deploy};
use crate::action::Target;
use crate::action::addons::charts;
use crate::action::host::{binaries, hosts, packages};
use crate::action::network::{self, probe};
use crate::facts::{Arch, Facts, Kind, Platform, Wanted};
use crate::model::{Addon, Cluster, Cni, OsFamily, Procedure};
use crate::plan::Drain;

#[derive(Default)]
pub struct Needs<'a> {
    /// Includes the checksum files.
    pub files: BTreeSet<Wanted>,
    /// The images that are known without asking kubeadm or Helm.
    pub images: BTreeSet<String>,
    /// The cluster at each version. That version's kubeadm chooses the tags of etcd and CoreDNS.
    pub versions: Vec<&'a Cluster>,
    pub addons: Vec<(&'a Cluster, Addon)>,
    /// The objects of plugins' files.
    pub manifests: Vec<&'a str>,
    pub packages: BTreeMap<OsFamily, BTreeSet<String>>,
}

/// What a deploy onto bare hosts downloads.
pub fn of_deploy<'a>(cluster: &'a Cluster, arches: &[Arch]) -> Needs<'a> {
    let mut needs = Needs { versions: vec![cluster], ..Needs::default() };
    // A plan checks no download on a host whose name resolution is about to change, so drop those settings.
    let mut named = cluster.clone();
    (named.hosts.resolver, named.hosts.names) = Default::default();
    for platform in platforms(arches) {
        let facts = on(Facts::of_bare_hosts(&named), platform);
        needs.add(&named, deploy::wanted(&named, &facts).into_values().flatten(), &deploy::due(&named, &facts));
        for target in Target::all(&named, &facts) {
            let names = packages::needed(target).chain(hosts::clock_package(target)).map(str::to_owned);
            needs.packages.entry(platform.family).or_default().extend(names);
        }
    }
    needs.addons =
        deploy::due(cluster, &Facts::of_bare_hosts(cluster)).into_iter().map(|addon| (cluster, addon)).collect();
    let files = cluster.plugins.iter().flat_map(|plugin| plugin.files()).filter(|file| file.apply.is_some());
    needs.manifests = files.map(|file| cluster.revealed(&file.content)).collect();
    needs
        .images
        .extend(matches!(cluster.network.cni, Some(Cni::Calico | Cni::Flannel)).then(|| probe::default_image(cluster)));
    needs
}

/// What an upgrade of a healthy cluster `from` downloads. `hops` is never empty.
pub fn of_upgrade<'a>(from: &Cluster, hops: &'a [Cluster], arches: &[Arch]) -> Needs<'a> {
    let mut needs = Needs { versions: hops.iter().collect(), ..Needs::default() };
    let Some(goal) = hops.last() else { return needs };
    let options = &Options {
        mode: Mode::Forward,
        window: Window::Percent(100),
        canaries: Vec::new(),
        only: Vec::new(),
        drain: Drain::of(from, Procedure::Upgrade),
        allow_removed_apis: false,
        adds_graceful_restarts: false,
        backups: Default::default(),
        edit: None,
    };
    for platform in platforms(arches) {
        let facts = &on(upgrade::assumed(from), platform);
        let upgrade = Upgrade { hops, goal, facts, options };
        needs.addons = hops
            .iter()
            .zip(upgrade.addons())
            .flat_map(|(hop, addons)| addons.into_iter().map(move |addon| (hop, addon)))
            .collect();
        let addons = Vec::from_iter(needs.addons.iter().map(|(_, addon)| addon.clone()));
        needs.add(goal, upgrade.wanted().into_values().flatten(), &addons);
        // The control plane that upgrades the pod network may not have Helm yet.
        let bare = on(Facts::of_bare_hosts(goal), platform);
        let helm = Target::all(goal, &bare).filter(|_| !addons.is_empty()).find_map(binaries::helm);
        needs.add(goal, helm.into_iter().flat_map(binaries::Download::wanted), &[]);
    }
    needs
}

impl Needs<'_> {
    /// Skips the charts of `addons`, which are listed separately.
    fn add(&mut self, cluster: &Cluster, wanted: impl Iterator<Item = Wanted>, addons: &[Addon]) {
        let charts = Vec::from_iter(addons.iter().filter_map(|addon| charts::wanted(cluster, addon)));
        for wanted in wanted.filter(|wanted| !charts.contains(wanted)) {
            match wanted.kind {
                Kind::File => _ = self.files.insert(wanted),
                Kind::Image(_) => _ = self.images.insert(wanted.what),
                Kind::Server => {}
            }
        }
        let of_calico = addons.iter().filter(|addon| addon.network() == Some(Cni::Calico));
        self.images.extend(of_calico.flat_map(network::calico::images));
    }
}

fn platforms(arches: &[Arch]) -> impl Iterator<Item = Platform> {
    arches.iter().flat_map(|&arch| [OsFamily::Debian, OsFamily::Rhel].map(|family| Platform { family, arch }))
}

fn on(mut facts: Facts, platform: Platform) -> Facts {
    facts.hosts.values_mut().for_each(|host| host.platform = platform);
    facts
}
