//! kubelift's commands, planned from the world as its command line would plan them from hosts.

use crate::world::{CA, COMPONENTS, World, manifest};
use anyhow::{Context, Result};
use kubelift::inventory::{Inventory, Live};
use kubelift::model::{Cluster, Cni, LiveNetwork, NodeName, Version};
use kubelift::planning::*;
use kubelift::support::digest::Digest;
use std::path::Path;
use std::rc::Rc;

#[derive(Debug, Clone)]
pub enum Command {
    Deploy,
    Upgrade { to: Version, window: usize, canaries: Vec<NodeName> },
    Migrate { goal: migrate_cni::Goal, window: usize, reboot: bool },
    Remove(Vec<NodeName>),
    RenewCertificates,
    Backup,
    Restore,
    Reset,
}

const BACKUPS: &str = "backups";

impl Command {
    pub fn upgrade(to: &str) -> Result<Self> {
        Ok(Self::Upgrade { to: to.parse()?, window: 1, canaries: Vec::new() })
    }

    pub fn remove(name: &str) -> Result<Self> {
        Ok(Self::Remove(vec![name.parse()?]))
    }

    /// These do their work again whenever they are asked.
    pub(crate) fn is_never_done(&self) -> bool {
        matches!(self, Self::RenewCertificates | Self::Backup | Self::Restore)
    }

    pub(crate) fn window(&self) -> usize {
        if let Self::Upgrade { window, .. } | Self::Migrate { window, .. } = self { *window } else { 1 }
    }

    /// With the cluster that it is planned for.
    pub(crate) fn plan(&self, world: &World) -> Result<(Plan, Rc<Cluster>)> {
        let (mut facts, inventory) = (world.observe()?, &*world.inventory);
        let live = facts.live();
        let cluster = world.enrich(inventory, &live, live.version)?;
        facts.read_charts(&cluster)?;
        let window = Window::Count(self.window().try_into()?);
        let plan = match self {
            Self::Deploy => {
                generate(&cluster, &mut facts);
                let asked = world.enrich(inventory, &live, None)?.kubernetes.version;
                deploy::plan(&cluster, &facts, &deploy::Options { asked, may_adopt: false, backups: BACKUPS.into() })
            }
            Self::Upgrade { to, canaries, .. } => {
                let goal = world.enrich(inventory, &live, Some(*to))?;
                let hops = upgrade::route::hops(&goal, &facts, &[*to]).into_iter();
                let hops: Vec<Cluster> = hops
                    .map(|hop| Ok(Cluster::clone(&*world.enrich(inventory, &live, Some(hop))?)))
                    .collect::<Result<_>>()?;
                let options = upgrade::Options {
                    window,
                    canaries: canaries.clone(),
                    only: Vec::new(),
                    drain: Drain::default(),
                    allow_removed_apis: false,
                    backups: BACKUPS.into(),
                    edit: edit(inventory, &inventory.with_version(*to)?),
                };
                upgrade::Upgrade { hops: &hops, goal: &goal, facts: &facts, options: &options }.plan()
            }
            Self::Migrate { goal, reboot, .. } => {
                let options = &migrate_cni::Options {
                    goal: *goal,
                    pod_subnet: Some("10.132.0.0/14".parse()?),
                    allow_policy_gap: false,
                    reboot: *reboot,
                    window,
                    probe_image: "busybox".into(),
                    backups: BACKUPS.into(),
                };
                match &migrate_cni::Route::find(&cluster, &facts, options) {
                    Ok(Some(route)) => {
                        let migrate = migrate_cni::Migrate { cluster: &cluster, facts: &facts, options, route };
                        migrate.plan(migrate.edited(inventory)?.and_then(|edited| edit(inventory, &edited)).as_ref())
                    }
                    other => migrate_cni::empty_plan(&cluster, &facts, other.as_ref().err().cloned()),
                }
            }
            Self::Remove(names) => {
                let mut places = (0..cluster.nodes.len()).rev().filter(|at| names.contains(&cluster.nodes[*at].name));
                let edited = places.try_fold(inventory.clone(), |inventory, at| inventory.without_node(at))?;
                let (before, after, facts) = (&*cluster, &*world.enrich(&edited, &live, live.version)?, &facts);
                let removal = remove_node::Removal {
                    before,
                    after,
                    facts,
                    names,
                    allow_unreachable: false,
                    backups: Path::new(BACKUPS),
                };
                removal.plan(edit(inventory, &edited).as_ref())
            }
            Self::RenewCertificates => certs::renew(&cluster, &facts),
            Self::Backup => backup::plan(&cluster, &facts, Path::new(BACKUPS), None),
            Self::Reset => reset::plan(&cluster, &facts),
            Self::Restore => {
                let backup = archive(world, &cluster)?;
                let cni = cluster.network.wanted.or(Some(Cni::Other));
                let network = Some(LiveNetwork { cni, has_kube_proxy: backup.has_kube_proxy, egress_gateway: false });
                let cluster =
                    world.enrich(inventory, &Live { network, ..backup.live.clone() }, Some(backup.version))?;
                return Ok((restore::plan(&cluster, &facts, &backup), cluster));
            }
        };
        Ok((plan, cluster))
    }
}

fn edit(before: &Inventory, after: &Inventory) -> Option<Edit> {
    let (path, before, after) = (before.path().into(), before.bytes().to_vec(), after.bytes().to_vec());
    (before != after).then(|| Edit { path, diff: String::new(), before, after })
}

/// In place of asking kubeadm on the hosts that a deploy would ask.
fn generate(cluster: &Cluster, facts: &mut Facts) {
    let kubernetes = &cluster.kubernetes;
    let Some(api) = &facts.api else { return };
    let asked: Vec<NodeName> = deploy::asked_for_manifests(cluster, facts).iter().map(|it| it.name().clone()).collect();
    if asked.contains(&api.via) {
        let (cluster_configuration, kubelet) = (kubernetes.cluster_configuration.clone(), kubernetes.kubelet.clone());
        facts.generated.shared = Some(Shared { cluster_configuration, kubelet, kube_proxy: None });
    }
    for node in cluster.masters().filter(|node| asked.contains(&node.name)) {
        let made =
            COMPONENTS.map(|name| (name, manifest(name, &kubernetes.cluster_configuration, kubernetes.version, node)));
        facts.generated.manifests.insert(node.name.clone(), made.into());
    }
}

fn archive(world: &World, cluster: &Cluster) -> Result<Verified> {
    let api = world.backup.as_ref().context("there is no backup")?;
    let live = Live::of_stored(&api.cluster_configuration, &api.kubelet);
    Ok(Verified {
        path: "backup.tar.gz".into(),
        digest: Digest::default(),
        cluster: cluster.name.to_string(),
        id: api.id(),
        bytes: 0,
        version: live.version.context("no version is stored")?,
        node: api.via.clone(),
        created: "then".into(),
        files: Vec::new(),
        ca: Digest::of(CA),
        etcd_image: "etcd".into(),
        has_kube_proxy: api.daemon_set("kube-proxy").is_some(),
        live,
    })
}
