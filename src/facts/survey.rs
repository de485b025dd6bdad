//! The additional facts that an upgrade reads. A drain needs only the workloads among them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;

use super::api_uses::{self, ApiUses};
use super::old_network::OldNetwork;
use super::pods::{Pod, Pods, UNFINISHED_PODS};
use super::records::{List, Records};
use super::workloads::{Controller, DisruptionBudget, Volume};
use super::{Facts, Probe, ask, downloads};
use crate::manifest::{Pipeline, StaticPod, kinds};
use crate::model::{Cluster, NodeName, Version, WorkloadName, version_in};
use crate::ssh::Fleet;
use crate::support::shell::{Script, template};

#[derive(Debug, Clone, Default)]
pub struct Survey {
    pub pods: Pods,
    pub budgets: Vec<DisruptionBudget>,
    pub deployments: BTreeMap<WorkloadName, Controller>,
    pub volumes: Vec<Volume>,
    pub api_uses: ApiUses,
    /// The latest patch release of each intermediate minor version, according to the download server.
    pub stable: BTreeMap<u32, Version>,
    /// The manifests that kubeadm would generate now for each control plane. Comparing with them shows manual edits.
    pub generated: BTreeMap<NodeName, BTreeMap<&'static str, StaticPod>>,
    pub old_network: OldNetwork,
    /// What could not be read, each with the reason.
    pub gaps: Vec<String>,
}

/// The start of a script that can have kubeadm make a node's manifests.
pub fn with_generator(script: Script, node: &NodeName, server: SocketAddr) -> Script {
    script
        .set("NODE", node)
        .set("ADDRESS", server.ip())
        .set("PORT", server.port())
        .include(template!("cluster/generate.sh"))
        .include(template!("cluster/manifests.sh"))
}

impl Facts {
    pub fn with_helm<'a>(&self, cluster: &'a Cluster) -> Option<&'a NodeName> {
        cluster
            .masters()
            .map(|node| &node.name)
            .find(|name| self.hosts.get(name).is_some_and(|host| host.binary("helm").is_some()))
    }

    pub async fn survey_network(&mut self, fleet: &Fleet) {
        let Some(api) = &self.api else { return };
        let script = Records::script().include(template!("probe/old-network.sh"));
        let old = async { OldNetwork::parse(&ask(fleet, &api.via, script).await?) };
        let (old, workloads) = tokio::join!(old, workloads(fleet, &api.via, Records::script()));
        match workloads.and_then(|survey| Ok((survey, old?))).context("the pod network") {
            Ok((survey, old)) => self.survey = Survey { old_network: old, ..survey },
            Err(error) => self.survey.gaps.push(format!("{error:#}")),
        }
    }

    /// Reads only what a drain needs: pods, Deployments, disruption budgets and volumes.
    pub async fn survey_workloads(&mut self, fleet: Option<&Fleet>) {
        let (Some(api), Some(fleet)) = (&self.api, fleet) else { return };
        let (answer, mut gaps) = (workloads(fleet, &api.via, Records::script()).await, Vec::new());
        let survey = ok_or_note_gap(answer.context("pods and disruption budgets"), &mut gaps).unwrap_or_default();
        self.survey = Survey { gaps, ..survey };
    }

    /// Each of `addons` is a name, a script that prints its objects for the `target` version, and its pipeline.
    pub async fn take_survey(
        &mut self,
        cluster: &Cluster,
        target: Version,
        addons: &[(String, Script, Pipeline)],
        fleet: &Fleet,
    ) {
        let Some(api) = &self.api else { return };
        let from = api.live().version.unwrap_or(target);
        let (via, servers) = (&api.via, self.api_servers(cluster, true));

        let on_the_way = downloads::with_logins(Records::script(), cluster, [&cluster.downloads.kubernetes])
            .set("DOWNLOADS", &cluster.downloads.kubernetes)
            .set_lines("MINORS", from.minor + 1..target.minor.min(from.minor + 20));
        let workloads = workloads(fleet, via, on_the_way);
        let uses = async { ApiUses::parse(&fleet.read(via, &api_uses::probe(&servers, target).to_string()).await?) };
        let helm = self.with_helm(cluster);
        let rendered = join_all(addons.iter().filter_map(|addon| Some((helm?, addon))).map(
            async |(via, (name, script, pipeline))| -> Result<(String, String)> {
                let objects = fleet
                    .read(via, &script.to_string())
                    .await
                    .with_context(|| format!("the add-on {name} for {target}"))?;
                // Run the pipeline first, because a removed API version that it converts does not block the upgrade.
                Ok((pipeline.run(&String::from_utf8_lossy(&objects)).text, format!("plugins.{name}")))
            },
        ));
        // If binaries are staged, an upgrade has already begun, and passed this check then.
        let untouched = cluster.masters().filter_map(|node| {
            let host = self.hosts.get(&node.name).filter(|host| host.api_server == Probe::Up(from))?;
            let is_staged = host.has_staged && host.binary("kubeadm")?.minor != from.minor;
            (!is_staged).then(|| (&node.name, host.api_address(node)))
        });
        let generated = join_all(untouched.map(async |(name, server)| -> Result<_> {
            let script = with_generator(Records::script(), name, server)
                .set("VERSION", from)
                .include(template!("probe/manifests.sh"));
            let records = ask(fleet, name, script).await.with_context(|| format!("kubeadm's manifests for {name}"))?;
            let pod = |component| Some((component, StaticPod::parse(records.text(&format!("{component}.yaml")))?));
            let pods = BTreeMap::from_iter(StaticPod::COMPONENTS.into_iter().filter_map(pod));
            ensure!(
                StaticPod::KUBERNETES.iter().all(|it| pods.contains_key(it)),
                "kubeadm's manifests for {name}: kubeadm did not generate them"
            );
            Ok((name.clone(), pods))
        }));
        let (workloads, uses, rendered, generated) = tokio::join!(workloads, uses, rendered, generated);

        let mut gaps = Vec::new();
        let mut survey =
            ok_or_note_gap(workloads.context("pods and disruption budgets"), &mut gaps).unwrap_or_default();
        survey.api_uses = ok_or_note_gap(uses.context("the use of removed APIs"), &mut gaps).unwrap_or_default();
        for (manifest, source) in rendered.into_iter().filter_map(|addon| ok_or_note_gap(addon, &mut gaps)) {
            survey.api_uses.add_manifest(&manifest, &source);
        }
        survey.generated = generated.into_iter().filter_map(|pods| ok_or_note_gap(pods, &mut gaps)).collect();
        self.survey = Survey { gaps, ..survey };
    }
}

async fn workloads(fleet: &Fleet, via: &NodeName, start: Script) -> Result<Survey> {
    let records = ask(
        fleet,
        via,
        start.set("PODS", UNFINISHED_PODS).include(template!("host/proxy.sh")).include(template!("probe/workloads.sh")),
    )
    .await?;
    let stable = records.under("stable ").filter_map(|(_, version)| version_in(version));
    let deployments = records.json::<kinds::List<Controller>>("deployments")?.items;
    Ok(Survey {
        pods: records.json::<kinds::List<Pod>>("pods")?.items.into(),
        deployments: deployments.into_iter().map(|it| (it.as_deployment(), it)).collect(),
        volumes: records.json::<List>("volumes")?.items.iter().filter_map(Volume::parse).collect(),
        budgets: records.json::<List>("budgets")?.items.iter().map(DisruptionBudget::parse).collect(),
        stable: stable.map(|version| (version.minor, version)).collect(),
        ..Survey::default()
    })
}

fn ok_or_note_gap<T>(answer: Result<T>, gaps: &mut Vec<String>) -> Option<T> {
    answer.map_err(|error| gaps.push(format!("{error:#}"))).ok()
}
