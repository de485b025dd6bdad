//! Chooses the stages of a run. The progress is read from the cluster, so any run resumes an interrupted one.

use ipnet::Ipv4Net;

use super::{Goal, Options, ranges};
use crate::action::network::{calico, kube_proxy};
use crate::facts::{ApiFacts, Facts, Migration, Stage};
use crate::model::{Cluster, Cni};
use crate::plan::Finding;

pub struct Route {
    pub migration: Migration,
    /// In order, and never empty.
    pub stages: Vec<Stage>,
}

impl Route {
    /// `None` where there is nothing to do.
    pub fn find(cluster: &Cluster, facts: &Facts, options: &Options) -> Result<Option<Self>, Finding> {
        let Some(api) = &facts.api else { return Ok(None) };
        let stages = choose(remaining(cluster, api)?, api, options.goal)?;
        let Some(&first) = stages.first() else { return Ok(None) };
        let asked = options.pod_subnet.or_else(|| ranges::ipv4(&cluster.network.cilium.pod_subnets));
        let migration = match &api.migration {
            Some(recorded) => recorded.clone(),
            None => begin(cluster, facts, api, first, asked)?,
        };
        let range = migration.new_range;
        if let Some(other) = asked.filter(|asked| *asked != range && first != Stage::Rollback) {
            let message = format!("Cilium's pod range is {range}, and cannot become {other}");
            return Err(Finding::error(message, format!("use {range}, or leave the range out")));
        }
        Ok(Some(Self { migration, stages }))
    }

    pub fn has(&self, stage: Stage) -> bool {
        self.stages.contains(&stage)
    }
}

fn remaining(cluster: &Cluster, api: &ApiFacts) -> Result<Vec<Stage>, Finding> {
    let is_asked = cluster.network.cilium.asked_replacement == Some(true);
    let ebpf = (is_asked && api.daemon_set("kube-proxy").is_some()).then_some(Stage::Ebpf);
    let before: &[Stage] = match (api.unfinished_stage(), api.cni()) {
        (Some(Stage::Ebpf), _) => return Ok(vec![Stage::Ebpf]),
        (Some(Stage::Rollback), _) => return Ok(vec![Stage::Rollback]),
        (Some(Stage::Beside), _) => &[Stage::Beside, Stage::Finish],
        _ if api.migration.is_some() => &[Stage::Finish],
        (_, Some(Cni::Calico | Cni::Flannel)) => &[Stage::Beside, Stage::Finish],
        (_, Some(Cni::Cilium)) => &[],
        (_, Some(Cni::Other) | None) => {
            let fix = "migrate-cni migrates only from Calico or Flannel; `kubelift deploy` gives Cilium to a cluster \
                with no pod network";
            return Err(Finding::error("the cluster runs neither Calico nor Flannel", fix));
        }
    };
    Ok(before.iter().copied().chain(ebpf).collect())
}

fn choose(mut remaining: Vec<Stage>, api: &ApiFacts, goal: Goal) -> Result<Vec<Stage>, Finding> {
    let recorded = api.migration.as_ref().map(|migration| migration.stage);
    let refuse = |message: String, fix: &str| Err(Finding::error(message, fix));
    match (goal, remaining.first().copied()) {
        (Goal::Only(Stage::Rollback), _) => match recorded {
            Some(Stage::Beside | Stage::Rollback) => Ok(vec![Stage::Rollback]),
            None if api.cni() != Some(Cni::Cilium) => Ok(Vec::new()),
            _ => {
                refuse("there is no way back once stage 2 has begun".into(), "`kubelift migrate-cni` does what remains")
            }
        },
        (_, Some(Stage::Rollback)) => {
            refuse("a rollback is unfinished".into(), "run `kubelift migrate-cni --rollback`")
        }
        (Goal::All, _) => Ok(remaining),
        (Goal::Only(stage), Some(next)) if next < stage => {
            let late = api.nodes.iter().filter(|(_, node)| next == Stage::Beside && !node.has_passed(next));
            let finding = Finding::error(
                format!("{stage} cannot begin before {next} is complete on every node"),
                "run `kubelift migrate-cni`",
            );
            Err(Finding { nodes: late.map(|(name, _)| name.clone()).collect(), ..finding })
        }
        (Goal::Only(Stage::Ebpf), None) if api.daemon_set("kube-proxy").is_some() => {
            refuse("the inventory does not ask for stage 3".into(), "set plugins.cilium.kubeProxyReplacement to true")
        }
        (Goal::Only(stage), next) if next != Some(stage) => Ok(Vec::new()),
        _ => {
            remaining.truncate(1);
            Ok(remaining)
        }
    }
}

fn begin(
    cluster: &Cluster,
    facts: &Facts,
    api: &ApiFacts,
    stage: Stage,
    asked: Option<Ipv4Net>,
) -> Result<Migration, Finding> {
    let old = &facts.survey.old_network;
    let old_range = ranges::in_use(facts, api, stage)?;
    let new_range = if stage == Stage::Ebpf { old_range } else { ranges::checked(cluster, facts, old_range, asked)? };
    Ok(Migration {
        format: Migration::FORMAT,
        stage,
        complete: false,
        from: api.cni().unwrap_or(Cni::Other),
        old_range,
        new_range,
        proxy_range: kube_proxy::range(api).to_owned(),
        detection: calico::detection(old),
    })
}
