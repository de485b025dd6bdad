//! `kubelift deploy`

use anyhow::Result;
use clap::Args;

use super::change::{Change, Kind};
use super::rolling::Rolling;
use super::session::Session;
use super::{Common, Exit, Usage};
use crate::action::addons::{helm, plugins};
use crate::facts::{Admission, Blocked, Facts, Generated};
use crate::procedure::deploy::{self, Options};
use crate::procedure::ports;
use crate::ui::Log;

#[derive(Args)]
pub struct Deploy {
    /// Take over a cluster that kubelift did not deploy. --dry-run shows what that changes
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    rolling: Rolling,
    #[command(flatten)]
    pub change: Change,
}

impl Deploy {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, offline) = (Session::open(common, log)?, self.change.offline);
        let mut facts =
            if offline { Facts::of_bare_hosts(&session.described) } else { self.change.observe(&session).await? };
        self.rolling.prepare(&session, &mut facts)?;
        let live = facts.live();
        let mut cluster = session.inventory.enrich(&live)?;
        let asked = cluster.kubernetes.version;
        if let Some(running) = live.version.filter(|running| *running != asked) {
            cluster = session.inventory.enrich_at(&live, running)?;
        }
        cluster.warnings.extend(super::end_of_life(&cluster));
        plugins::keep_placements(&mut cluster, &facts);
        facts.read_charts(&cluster).map_err(|error| Usage(format!("{error:#}")))?;
        if !offline {
            let addons = helm::renderings(
                &cluster,
                &facts,
                deploy::due(&cluster, &facts).iter().filter(|_| facts.api.is_some()),
            )?;
            let (wanted, probes) = (deploy::wanted(&cluster, &facts), deploy::probes(&cluster, &facts));
            facts.admission = Admission::read(&cluster, facts.api.as_ref(), &session.fleet).await?;
            let trials = ports::trials(&cluster, &facts);
            let look = async {
                facts.look_for(&cluster, &wanted, &session.fleet).await;
                facts.preview(&cluster, addons, &session.fleet).await;
            };
            let (generated, blocked) =
                (Generated::read(probes, &session.fleet), Blocked::find(&trials, &session.fleet));
            ((), facts.generated, facts.blocked) = tokio::join!(look, generated, blocked);
        }
        let mut plan = deploy::plan(
            &cluster,
            &facts,
            &Options { asked, may_adopt: self.adopt || self.change.dry_run, backups: session.backups() },
        );
        plan.assumptions.extend(offline.then(|| Facts::BARE.to_owned()));
        let is_first = !facts.hosts.values().any(|host| host.is_control_plane());
        let kind = if is_first { Kind::Creation } else { Kind::Ordinary };
        self.change.carry_out(&session, &cluster, &facts, self.rolling.cut(plan), kind).await
    }
}
