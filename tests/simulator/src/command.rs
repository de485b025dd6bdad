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
    Trial { to: Version },
    Rollback,
    Maintain { window: usize },
    Refound(NodeName),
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
        matches!(self, Self::RenewCertificates | Self::Backup | Self::Restore | Self::Maintain { .. })
    }

    pub(crate) fn window(&self) -> usize {
        if let Self::Upgrade { window, .. } | Self::Migrate { window, .. } | Self::Maintain { window } = self {
            *window
        } else {
            1
        }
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
            Self::Upgrade { to, .. } | Self::Trial { to } => self.upgrade_to(*to, world, &facts)?,
            Self::Rollback => match upgrade::rollback::destination(&cluster, &facts, None) {
                Err(refusal) => upgrade::rollback::refused(&cluster, &facts, refusal),
                Ok(to) if upgrade::rollback::needs_restore(&cluster, &facts, to) => {
                    let (backup, goal) = restored(world, &cluster)?;
                    let (hops, options) = (std::slice::from_ref(&*goal), &self.options(inventory, &goal)?);
                    let upgrade = upgrade::Upgrade { hops, goal: &goal, facts: &facts, options };
                    return Ok((upgrade::rollback::by_restore(&upgrade, &backup, true), goal.clone()));
                }
                Ok(to) => self.upgrade_to(to, world, &facts)?,
            },
            Self::Maintain { .. } => {
                let reboot = maintain::Reboot::Always;
                let request =
                    maintain::Request { nodes: Vec::new(), upgrade_packages: true, script: None, reboot, window };
                maintain::Maintain { cluster: &cluster, facts: &facts, request: &request }.plan()
            }
            Self::Refound(survivor) => {
                quorum::Refounding { cluster: &cluster, facts: &facts, survivor, allow_unreachable: false }.plan()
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
            Self::Backup => backup::plan(&cluster, &facts, &backup::Request::dated_in(Path::new(BACKUPS))),
            Self::Reset => reset::plan(&cluster, &facts),
            Self::Restore => {
                let (backup, cluster) = restored(world, &cluster)?;
                return Ok((restore::plan(&cluster, &facts, &backup), cluster));
            }
        };
        Ok((plan, cluster))
    }

    fn upgrade_to(&self, to: Version, world: &World, facts: &Facts) -> Result<Plan> {
        let at = |version| Ok(Cluster::clone(&*world.enrich(&world.inventory, &facts.live(), Some(version))?));
        let goal = &at(to)?;
        let options = &self.options(&world.inventory, goal)?;
        let hops =
            if options.mode == upgrade::Mode::Forward { upgrade::route::hops(goal, facts, &[to]) } else { vec![to] };
        let hops = &hops.into_iter().map(at).collect::<Result<Vec<_>>>()?;
        Ok(upgrade::Upgrade { hops, goal, facts, options }.plan())
    }

    fn options(&self, inventory: &Inventory, goal: &Cluster) -> Result<upgrade::Options> {
        let (mode, canaries) = match self {
            Self::Upgrade { canaries, .. } => (upgrade::Mode::Forward, canaries.clone()),
            Self::Trial { .. } => (upgrade::Mode::Trial, Vec::new()),
            _ => (upgrade::Mode::Back, Vec::new()),
        };
        Ok(upgrade::Options {
            mode,
            window: Window::Count(self.window().try_into()?),
            canaries,
            only: Vec::new(),
            drain: Drain::of(goal),
            allow_removed_apis: false,
            backups: BACKUPS.into(),
            edit: edit(inventory, &inventory.with_version(goal.kubernetes.version)?),
        })
    }
}

/// The world's backup, and the cluster as that has it.
fn restored(world: &World, cluster: &Cluster) -> Result<(Verified, Rc<Cluster>)> {
    let (backup, cni) = (archive(world, cluster)?, cluster.network.wanted.or(Some(Cni::Other)));
    let network = Some(LiveNetwork { cni, has_kube_proxy: backup.has_kube_proxy, egress_gateway: false });
    let cluster = world.enrich(&world.inventory, &Live { network, ..backup.live.clone() }, Some(backup.version))?;
    Ok((backup, cluster))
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
        identity: None,
        upgrading_to: None,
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
