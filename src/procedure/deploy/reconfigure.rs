//! Brings a running cluster's components in line with the inventory. A setting is stored in the cluster only once every
//! node has accepted it, so a setting that a component refuses cannot break a later join or upgrade.

use super::Deploy;
use crate::action::Target;
use crate::action::api::stored;
use crate::action::control_plane::encryption::Encryption;
use crate::action::control_plane::{certificates, kubeadm, manifests, repair};
use crate::action::etcd::backup;
use crate::action::host::{kubelet_settings, reboot};
use crate::model::Procedure;

use crate::action::network::kube_proxy;
use crate::plan::{Drain, Job, JobId};
use crate::procedure::keys;
use crate::procedure::prepare::Prepared;
use crate::procedure::roll::{Roll, Turn};

impl Deploy<'_> {
    pub(super) fn reconfigure(&mut self, prepared: &Prepared, before: &[JobId]) -> Vec<JobId> {
        let (api_node, facts, count) = (self.api_node, self.facts, self.jobs.0.len());
        if facts.generated.shared.is_none() {
            return Vec::new();
        }
        let members = self.targets().filter(|target| target.host.is_member());
        let masters = members.clone().filter(|target| target.host.is_control_plane());
        let encryption = Encryption::of(api_node.cluster, facts).filter(Encryption::is_due);
        let is_final =
            encryption.as_ref().is_some_and(|it| !it.is_marked) || masters.clone().any(manifests::moves_etcd);
        let backup = is_final.then(|| backup::take_first(api_node, &self.options.backups));
        let backed_up = self.jobs.add(Job::new("backup", api_node.name(), backup).after(&prepared.of([api_node])));
        let files = self.write_files(prepared, &backed_up);
        let after = [before.to_vec(), prepared.of(masters.clone()), files.of(masters.clone())].concat();

        let restart = |target| Turn::new(target, manifests::reconfigure(target, facts));
        let after = Roll::new(facts).add_to(&mut self.jobs, "control-plane", masters.map(restart), &after);
        let restart = |target| Turn {
            after: files.of([target]),
            api_node,
            ..Turn::new(
                target,
                [repair::kubelet_kubeconfig(target), kubelet_settings::reconfigure(api_node, target, facts)].concat(),
            )
        };
        let (drained, others): (Vec<_>, Vec<_>) = members.partition(|target| kubelet_settings::needs_a_drain(*target));
        let draining = Roll { drain: Some(Drain::of(api_node.cluster, Procedure::Deploy)), ..Roll::new(facts) };
        let back = |target| {
            let turn = restart(target);
            Turn { work: [turn.work, vec![reboot::node_is_back(target)]].concat(), ..turn }
        };
        let after = draining.add_to(&mut self.jobs, "kubelet-policy", drained.into_iter().map(back), &after);
        let after =
            Roll::new(facts).add_to(&mut self.jobs, "kubelet-settings", others.into_iter().map(restart), &after);
        let proxy = Job::new("kube-proxy", api_node.name(), kube_proxy::reconfigure(api_node, facts));
        let after = self.jobs.add(proxy.after(&after));
        let stored = self.jobs.add(Job::new("store", api_node.name(), stored::update(api_node, facts)).after(&after));
        let last = encryption
            .into_iter()
            .fold(stored, |after, it| keys::complete(&mut self.jobs, &it, api_node, facts, &after));
        if self.jobs.0.len() == count { Vec::new() } else { last }
    }

    /// Writing these files restarts nothing, so all nodes go at once.
    fn write_files(&mut self, prepared: &Prepared, after: &[JobId]) -> Prepared {
        let members = self.targets().filter(|target| target.host.is_member());
        let encryption = Encryption::of(self.api_node.cluster, self.facts);
        let write = |target: Target<'_>| {
            let mut steps: Vec<_> = kubeadm::write_patches(target).chain(kubeadm::remove_patches(target)).collect();
            steps.extend(kubelet_settings::drop_redundant_kept_settings(target));
            steps.extend(repair::files(target));
            steps.extend(certificates::rename(target));
            steps.extend(encryption.as_ref().filter(|_| target.node.control_plane).and_then(|it| it.begin(target)));
            (
                target.name().clone(),
                self.jobs.add(Job::new("settings", target.name(), steps).after(&prepared.of([target])).after(after)),
            )
        };
        members.map(write).collect()
    }
}
