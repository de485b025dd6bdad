//! `kubelift migrate-cni`

use anyhow::Result;
use clap::{Args, ValueEnum};
use ipnet::Ipv4Net;

use super::change::{Change, Draining, Kind, Rolling};
use super::session::Session;
use super::{Common, Exit};
use crate::action::network::probe;
use crate::facts::{Facts, Stage};
use crate::inventory::Live;
use crate::model::{Cluster, Cni, LiveNetwork};
use crate::procedure::migrate_cni::{self, Goal, Options};
use crate::procedure::{Site, Window};
use crate::ui::Log;

#[derive(Args)]
pub struct MigrateCni {
    /// What to do in this run
    #[arg(long, default_value = "next")]
    stage: Choice,
    /// Go back to the old pod network, at any point before stage 2
    #[arg(long, conflicts_with = "stage")]
    rollback: bool,
    /// Cilium's pod range [default: plugins.cilium.podSubnet]
    #[arg(long, value_name = "CIDR")]
    pod_subnet: Option<Ipv4Net>,
    /// Continue even though network policies are not enforced until stage 2
    #[arg(long)]
    allow_policy_gap: bool,
    /// Let stage 2 delete Calico's own policies, which Cilium does not read
    #[arg(long)]
    allow_policy_loss: bool,
    /// Reboot each node, instead of recreating the pods that remain on it after the drain
    #[arg(long)]
    reboot: bool,
    /// How many workers may be out of service at once: a count or a percentage
    #[arg(long, value_name = "N", default_value = "10%")]
    max_unavailable: Window,
    /// A busybox image for the pods that test each node's network [default: e2e-test-images/busybox in kubeadm's imageRepository]
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    probe_image: Option<String>,
    #[command(flatten)]
    rolling: Rolling,
    #[command(flatten)]
    draining: Draining,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    /// The first stage that is not complete
    Next,
    /// Every stage that remains
    All,
    /// Stage 1 only: move each node to Cilium, beside the old network
    #[value(alias = "1")]
    Beside,
    /// Stage 2 only: enforce policies, and remove the old network
    #[value(alias = "2")]
    Finish,
    /// Stage 3 only: replace kube-proxy, if the inventory asks for that
    #[value(alias = "3")]
    Ebpf,
}

impl MigrateCni {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, offline) =
            (self.draining.applied_to(self.change.open(Some(&self.rolling), common, log)?), self.change.offline);
        let mut facts = if offline { assumed(&session)? } else { self.change.observe(&session).await? };
        let options = self.options(&session, &session.as_it_runs(&session.inventory, &facts)?);
        let mut proposal = migrate_cni::propose(&session, &mut facts, &options).await?;
        proposal
            .plan
            .assumptions
            .extend([Facts::HEALTHY, Facts::ON_CALICO].map(String::from).into_iter().filter(|_| offline));
        self.change.carry_out(&session, &facts, proposal, Kind::Ordinary).await
    }

    fn options(&self, session: &Session<'_>, cluster: &Cluster) -> Options {
        Options {
            goal: match self.stage {
                _ if self.rollback => Goal::Only(Stage::Rollback),
                Choice::Next => Goal::Next,
                Choice::All => Goal::All,
                Choice::Beside => Goal::Only(Stage::Beside),
                Choice::Finish => Goal::Only(Stage::Finish),
                Choice::Ebpf => Goal::Only(Stage::Ebpf),
            },
            pod_subnet: self.pod_subnet.map(|range| range.trunc()),
            allow_policy_gap: self.allow_policy_gap,
            allow_policy_loss: self.allow_policy_loss,
            reboot: self.reboot,
            window: self.max_unavailable,
            probe_image: self.probe_image.clone().unwrap_or_else(|| probe::default_image(cluster)),
            backups: session.backups(),
        }
    }
}

fn assumed(session: &Session<'_>) -> Result<Facts> {
    let cni = session.described.network.wanted.filter(|cni| *cni == Cni::Flannel).or(Some(Cni::Calico));
    let network = Some(LiveNetwork { cni, has_kube_proxy: true, egress_gateway: false });
    Ok(Facts::of_cluster_to_migrate(&session.inventory.enrich(&Live { network, ..Live::default() })?))
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    is_name.then(|| text.to_owned()).ok_or("expected an image's name, such as registry.example.com/busybox:1.36")
}
