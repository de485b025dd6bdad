//! A pod, as a drain sees it.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::{SURGE_ANNOTATION, SURGED_LABEL};
use crate::manifest::kinds::{self, Resources};
use crate::manifest::selector::Labels;
use crate::manifest::{each, text};
use crate::model::WorkloadName;

/// Unless told otherwise, the API server indents its answers to curl, which doubles their size.
pub const UNFINISHED_PODS: &str =
    "/api/v1/pods?pretty=false&fieldSelector=status.phase!=Succeeded,status.phase!=Failed";
/// The label by which a Deployment's ReplicaSet selects its pods.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// A cluster's pods by their node. Copies of the facts share them.
#[derive(Debug, Clone, Default)]
pub struct Pods(Rc<BTreeMap<String, Vec<Pod>>>);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "kinds::Pod")]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub created: String,
    pub node: String,
    /// The kind of its controller. Empty if nothing would replace it.
    pub owner: String,
    pub owner_name: String,
    pub labels: Labels,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// The scheduler has found no node for the pod, and is not preempting other pods for it.
    pub is_unschedulable: bool,
    pub is_unsafe_to_evict: bool,
    pub opts_out_of_surge: bool,
    /// The pod keeps serving for some seconds after its deletion, so it need not be taken out of its Services first.
    pub serves_while_ending: bool,
    pub has_readiness_probe: bool,
    pub has_empty_dir_on_disk: bool,
    /// Its PersistentVolumeClaims, as `NAMESPACE/NAME`.
    pub claims: Vec<String>,
    pub requests: Resources,
    /// The `nodeSelector`, `affinity` and `tolerations` of its spec.
    pub placement: Value,
}

impl Pods {
    pub fn iter(&self) -> impl Iterator<Item = &Pod> {
        self.0.values().flatten()
    }

    pub fn on(&self, node: &str) -> &[Pod] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }
}

impl Extend<Pod> for Pods {
    fn extend<I: IntoIterator<Item = Pod>>(&mut self, pods: I) {
        let by_node = Rc::make_mut(&mut self.0);
        pods.into_iter().for_each(|pod| by_node.entry(pod.node.clone()).or_default().push(pod));
    }
}

impl From<Vec<Pod>> for Pods {
    fn from(list: Vec<Pod>) -> Self {
        let mut pods = Self::default();
        pods.extend(list);
        pods
    }
}

impl From<kinds::Pod> for Pod {
    fn from(kinds::Pod { metadata, spec, status }: kinds::Pod) -> Self {
        let is_surged = metadata.labels.contains_key(SURGED_LABEL);
        let owner = metadata.owner_references.iter().find(|owner| owner.controller || is_surged);
        // OpenKruise has its own StatefulSet kind, in another API group than Kubernetes' StatefulSet.
        let kind = owner.map(|owner| match owner.api_version.split_once('/') {
            Some((group, _)) if owner.kind == "StatefulSet" && group != "apps" => format!("StatefulSet.{group}"),
            _ => owner.kind.clone(),
        });
        let is_false = |annotation: &str| metadata.annotations.get(annotation).is_some_and(|value| value == "false");
        let mut requests = Resources::default();
        spec.containers.iter().for_each(|container| requests.add(&container.resources.requests, 1.0));
        let claims = spec.volumes.iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        let is_on_disk = |volume: &Value| volume["emptyDir"].is_object() && volume["emptyDir"]["medium"] != "Memory";
        let sleeps_first = |container: &kinds::Container| container.lifecycle["preStop"].to_string().contains("sleep");
        // kubeadm's CoreDNS has a lame-duck period.
        let is_dns =
            metadata.namespace == "kube-system" && metadata.labels.get("k8s-app").is_some_and(|it| it == "kube-dns");
        Self {
            owner: kind.unwrap_or_default(),
            owner_name: owner.map(|owner| owner.name.clone()).unwrap_or_default(),
            is_ready: kinds::is_ready(&status.conditions),
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_unschedulable: status.nominated_node_name.is_empty()
                && status.conditions.iter().any(|condition| condition.reason == "Unschedulable"),
            is_unsafe_to_evict: is_false(SAFE_TO_EVICT),
            opts_out_of_surge: is_false(SURGE_ANNOTATION),
            serves_while_ending: is_dns || spec.containers.iter().any(sleeps_first),
            has_readiness_probe: spec.containers.iter().any(|container| container.readiness_probe.is_some()),
            has_empty_dir_on_disk: spec.volumes.iter().any(is_on_disk),
            claims: claims.map(|claim| format!("{}/{claim}", metadata.namespace)).collect(),
            requests,
            placement: json!({ "nodeSelector": spec.node_selector, "affinity": spec.affinity, "tolerations": spec.tolerations }),
            node: spec.node_name,
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels,
        }
    }
}

impl Pod {
    pub fn workload(&self) -> WorkloadName {
        let hash = self.labels.get(TEMPLATE_HASH).filter(|_| self.owner == "ReplicaSet");
        let (kind, name) = match hash.and_then(|hash| self.owner_name.strip_suffix(&format!("-{hash}"))) {
            Some(deployment) => ("Deployment", deployment),
            None if self.owner.is_empty() => ("Pod", self.name.as_str()),
            None => (self.owner.as_str(), self.owner_name.as_str()),
        };
        WorkloadName { kind: kind.into(), namespace: self.namespace.clone(), name: name.into() }
    }

    /// A drain leaves a DaemonSet's pods and static ones where they are.
    pub fn is_evictable(&self) -> bool {
        !matches!(self.owner.as_str(), "DaemonSet" | "Node")
    }

    /// The pod runs to completion. That includes the pods of Argo workflows and Tekton tasks, and Spark's drivers and
    /// executors.
    pub fn is_of_a_job(&self) -> bool {
        matches!(self.owner.as_str(), "Job" | "Workflow" | "TaskRun" | "SparkApplication" | "Pod")
    }

    /// The pod's controller keeps a number of replicas running, so it replaces an evicted pod.
    pub fn is_replaced(&self) -> bool {
        !self.owner.is_empty() && !self.is_of_a_job()
    }

    /// The pod was detached from its ReplicaSet, and keeps serving until its replacement is ready.
    pub fn is_surged(&self) -> bool {
        self.labels.contains_key(SURGED_LABEL)
    }

    /// Why evicting the pod needs the operator's consent. `None` for a Job's pod, which a drain waits for instead.
    pub fn reason_to_stay(&self) -> Option<&'static str> {
        match self {
            Self { is_terminating: true, .. } => None,
            _ if self.owner.is_empty() => Some("has no controller, so nothing would replace it"),
            _ if self.is_unsafe_to_evict && !self.is_of_a_job() => Some("is annotated safe-to-evict: \"false\""),
            _ => None,
        }
    }

    pub fn tolerates_control_plane(&self) -> bool {
        each(&self.placement["tolerations"]).any(|toleration| {
            toleration["effect"] != "NoExecute"
                && ["", "node-role.kubernetes.io/control-plane"].contains(&text(&toleration["key"]).as_str())
        })
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
