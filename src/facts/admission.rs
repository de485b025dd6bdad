//! The admission policy that enforces scheduling policies, and the workloads that it affects.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::records::List;
use super::{ApiFacts, Pod, Records, ask};
use crate::manifest::scheduling::admission;
use crate::manifest::selector::Labels;
use crate::manifest::text;
use crate::model::{Cluster, minors};
use crate::ssh::Fleet;
use crate::support::shell::template;

#[derive(Debug, Clone, Default)]
pub struct Admission {
    /// By kind.
    pub objects: BTreeMap<String, Value>,
    pub namespaces: BTreeMap<String, Labels>,
    /// Keyed by the workload's name as messages show it.
    pub workloads: BTreeMap<String, Placed>,
}

#[derive(Debug, Clone)]
pub struct Placed {
    /// An object with the template of the workload's future pods. If the controller's template is not known, a running
    /// pod stands in for it.
    pub object: Value,
    /// The `spec` of one of the workload's running pods.
    pub running: Value,
    /// A scheduling policy has mutated that running pod.
    pub is_changed: bool,
    pub nodes: Vec<String>,
}

/// One line of the probe.
struct Row<'a> {
    kind: &'a str,
    pod: Pod,
    is_changed: bool,
    spec: Value,
}

impl Admission {
    /// Listing every pod is costly, so workloads are read only if the admission objects have to change.
    pub async fn read(cluster: &Cluster, api: Option<&ApiFacts>, fleet: &Fleet) -> Result<Self> {
        let minor = api.and_then(|api| api.live().version).unwrap_or(cluster.kubernetes.version).minor;
        let Some(api) = api.filter(|_| minor >= minors::ADMISSION_POLICIES_FROM.0) else { return Ok(Self::default()) };
        let read = async |workloads: &str| {
            let probe = Records::script().set("API", admission::api_version(minor)).set("NAME", admission::NAME);
            let probe = probe.set("WORKLOADS", workloads).include(template!("probe/admission.sh"));
            Self::parse(&ask(fleet, &api.via, probe).await.context("cannot read the enforced scheduling policies")?)
        };
        let found = read("").await?;
        if found.has(&admission::objects(&cluster.scheduling, minor)) { Ok(found) } else { read("yes").await }
    }

    /// Whether the cluster has exactly these objects, all up to date.
    pub fn has(&self, objects: &[Value]) -> bool {
        self.objects.len() == objects.len() && objects.iter().all(|object| self.is_current(object))
    }

    pub fn is_current(&self, wanted: &Value) -> bool {
        let annotations = wanted["metadata"]["annotations"].as_object().into_iter().flatten();
        self.objects.get(&text(&wanted["kind"])).is_some_and(|found| {
            found["spec"] == wanted["spec"]
                && annotations.clone().all(|(key, value)| found["metadata"]["annotations"][key] == *value)
        })
    }

    fn parse(records: &Records) -> Result<Self> {
        let mut found = Self::default();
        for (resource, _) in records.under("object ") {
            let list: Value = records.json(&format!("object {resource}"))?;
            let kind = text(&list["kind"]).trim_end_matches("List").to_owned();
            found.objects.extend(List::deserialize(list)?.items.pop().map(|object| (kind, object)));
        }
        if records.has("namespaces") {
            let labelled = |it: &Value| {
                (text(&it["metadata"]["name"]), Labels::deserialize(&it["metadata"]["labels"]).unwrap_or_default())
            };
            found.namespaces = records.json::<List>("namespaces")?.items.iter().map(labelled).collect();
        }
        let rows = |name: &str| records.text(name).lines().map(Row::parse);
        let templates = BTreeMap::from_iter(
            rows("templates").map(|row| ([row.kind, &row.pod.namespace, &row.pod.name].join("/"), row)),
        );
        // Static pods and pods without a controller are never recreated through the API.
        for row in rows("pods").filter(|row| !["", "Node"].contains(&row.pod.owner.as_str())) {
            let Pod { namespace, owner, owner_name, node, .. } = row.pod.clone();
            let source = templates.get(&format!("{owner}/{namespace}/{owner_name}")).unwrap_or(&row);
            let mut template = json!({ "metadata": { "labels": source.pod.labels }, "spec": source.spec });
            // Only a template shows whether `nodeName` was set before scheduling.
            template["spec"]["nodeName"] = json!((source.kind != row.kind).then_some(&source.pod.node));
            let object =
                json!({ "kind": owner, "metadata": { "namespace": namespace }, "spec": { "template": template } });
            let placed = Placed { object, running: row.spec.clone(), is_changed: row.is_changed, nodes: Vec::new() };
            found
                .workloads
                .entry(row.pod.workload().to_string())
                .or_insert(placed)
                .nodes
                .extend(Some(node).filter(|node| !node.is_empty()));
        }
        Ok(found)
    }
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Self {
        let mut fields = line.split('\t');
        let [kind, namespace, name, owner, owner_name, policies, node, scheduler, priority] =
            std::array::from_fn(|_| fields.next().unwrap_or_default());
        let [labels, affinity, selector, tolerations]: [Value; 4] =
            std::array::from_fn(|_| serde_json::from_str(fields.next().unwrap_or_default()).unwrap_or_default());
        let [namespace, name, node, owner, owner_name] = [namespace, name, node, owner, owner_name].map(str::to_owned);
        let labels = Labels::deserialize(labels).unwrap_or_default();
        let spec = json!({
            "containers": [], "schedulerName": scheduler, "priorityClassName": priority,
            "affinity": affinity, "nodeSelector": selector, "tolerations": tolerations,
        });
        Self {
            kind,
            pod: Pod { namespace, name, node, owner, owner_name, labels, ..Pod::default() },
            is_changed: !policies.is_empty(),
            spec,
        }
    }
}
