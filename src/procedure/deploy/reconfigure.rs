//! Brings a running cluster's components in line with the inventory. The cluster stores a setting only once every node
//! has taken it, so one that a component refuses reaches no later join or upgrade.

use super::Deploy;
use crate::action::Target;
use crate::action::api::stored;
use crate::action::control_plane::{self, certificates, kubeadm, manifests};
use crate::action::host::kubelet_settings;
use crate::action::network::kube_proxy;
use crate::plan::{Job, JobId};
use crate::procedure::Window;
use crate::procedure::prepare::Prepared;

impl Deploy<'_> {
    pub(super) fn reconfigure(&mut self, prepared: &Prepared, evicted: &[JobId]) -> Vec<JobId> {
        let (api_node, facts) = (self.api_node, self.facts);
        if facts.generated.shared.is_none() {
            return Vec::new();
        }
        let count = self.jobs.count();
        let masters = self.targets().filter(|target| target.host.is_control_plane());
        let files = self.write_files(prepared);
        let after = [evicted.to_vec(), prepared.of(masters.clone()), files.of(masters)].concat();
        let after = self.roll_control_plane(after);
        let after = self.roll_kubelets(after, &files);
        let proxy = Job::new("kube-proxy", api_node.name(), kube_proxy::reconfigure(api_node, facts));
        let after =
            self.jobs.add(proxy.impact("kube-proxy's pods are replaced, one at a time".to_owned()).after(&after));
        let stored = self.jobs.add(Job::new("store", api_node.name(), stored::update(api_node, facts)).after(&after));
        if self.jobs.count() == count { Vec::new() } else { stored }
    }

    /// These restart nothing, so all nodes go at once.
    fn write_files(&mut self, prepared: &Prepared) -> Prepared {
        let members = self.targets().filter(|target| target.host.is_member());
        let write = |target: Target<'_>| {
            let mut steps: Vec<_> = kubeadm::write_patches(target).chain(kubeadm::remove_patches(target)).collect();
            steps.extend(certificates::rename(target));
            (
                target.name().clone(),
                self.jobs.add(Job::new("settings", target.name(), steps).after(&prepared.of([target]))),
            )
        };
        members.map(write).collect()
    }

    /// One that is out of service comes first. etcd's leader comes last, so that the lead moves only once.
    fn roll_control_plane(&mut self, after: Vec<JobId>) -> Vec<JobId> {
        let mut masters: Vec<_> = self.targets().filter(|target| target.host.is_control_plane()).collect();
        masters.sort_by_key(|target| {
            (target.host.etcd.healthy, target.host.api_server.is_some(), target.host.etcd.leader)
        });
        masters.into_iter().fold(after, |after, target| {
            let stops_api = manifests::restarted(target, self.facts).contains(&"kube-apiserver");
            let impact = stops_api.then(|| control_plane::impact(self.facts));
            let job = Job::new("control-plane", target.name(), manifests::reconfigure(target, self.facts));
            self.jobs.add(job.impact(impact).after(&after))
        })
    }

    /// The first node goes alone, and shows that the settings work.
    fn roll_kubelets(&mut self, mut after: Vec<JobId>, files: &Prepared) -> Vec<JobId> {
        let (window, mut rolled, mut is_tried) = (Window::Percent(10).budget(self.api_node.cluster), Vec::new(), false);
        let mut members: Vec<_> = self.targets().filter(|target| target.host.is_member()).collect();
        members.sort_by_key(|target| !target.node.control_plane);
        for target in members {
            let steps = kubelet_settings::reconfigure(self.api_node, target, self.facts);
            if steps.is_empty() {
                continue;
            }
            let job = Job::new("kubelet-settings", target.name(), steps).after(&after).after(&files.of([target]));
            let added =
                self.jobs.add(job.within(window.clone()).impact("the kubelet restarts; pods keep running".to_owned()));
            if !std::mem::replace(&mut is_tried, true) || target.node.control_plane {
                after.clone_from(&added);
            }
            rolled.extend(added);
        }
        [rolled, after].concat()
    }
}
