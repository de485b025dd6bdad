//! A model of Kubernetes' controllers, scheduler and kubelets, behind the API that a drain uses. It runs on tokio's clock.

use anyhow::{Context, Result};
use kubelift::model::{NodeName, WorkloadName};
use kubelift::planning::kinds::{Node, Taint};
use kubelift::planning::*;
use serde_json::{Value, json};
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const START_SECONDS: u64 = 30;
const END_SECONDS: u64 = 1;

#[derive(Default)]
pub struct PodModel(RefCell<State>);

#[derive(Clone, Default)]
pub struct App {
    /// `Deployment`, `StatefulSet`, `Job`, or nothing for a pod without a controller.
    pub kind: &'static str,
    pub replicas: usize,
    /// Its disruption budget's.
    pub min_available: Option<usize>,
    pub is_recreated: bool,
    /// Its new pods never become ready, or never finish.
    pub is_broken: bool,
    /// The only node that takes its pods.
    pub pinned_to: Option<String>,
}

/// What has happened to an application, by the truth.
#[derive(Clone, Default)]
pub struct History {
    pub fewest_ready: usize,
    pub most_pods: usize,
    pub removals: usize,
    /// How many pods were signalled to end while they were in the Service.
    pub cut_off: usize,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<String, Node>,
    load: BTreeMap<String, usize>,
    apps: BTreeMap<String, (App, History, BTreeSet<String>)>,
    pods: BTreeMap<String, Pod>,
    /// The UID of each pod that has changed. A resource version is a length of this list.
    log: Vec<String>,
    /// When a pod becomes ready (true), or is gone.
    timers: BTreeSet<(Instant, String, bool)>,
    requests: usize,
}

impl PodModel {
    pub fn add_node(&self, name: &str) {
        let mut node = Node::default();
        node.metadata.name = name.into();
        self.0.borrow_mut().nodes.insert(name.into(), node);
    }

    /// With a ready pod on each of `nodes`.
    pub fn add_app(&self, name: &str, app: App, nodes: &[&str]) {
        let mut state = self.0.borrow_mut();
        let (app, ready) = (App { replicas: app.replicas.max(nodes.len()), ..app }, nodes.len());
        let ends = (app.kind == "Job" && !app.is_broken).then(|| Instant::now() + Duration::from_secs(START_SECONDS));
        state.apps.insert(name.into(), (app, History::default(), BTreeSet::new()));
        for node in nodes {
            let uid = state.create(name, node, true);
            state.timers.extend(ends.map(|at| (at, uid, false)));
        }
        state.reconcile(name);
        state.apps.entry(name.into()).and_modify(|(_, history, _)| history.fewest_ready = ready);
    }

    pub fn scale(&self, name: &str, replicas: usize) {
        let mut state = self.now();
        state.apps.entry(name.into()).and_modify(|(app, ..)| app.replicas = replicas);
        state.reconcile(name);
    }

    pub fn history(&self, name: &str) -> History {
        self.now().apps[name].1.clone()
    }

    pub fn pods_of(&self, name: &str) -> Vec<Pod> {
        self.now().members(name).cloned().collect()
    }

    pub fn all_pods(&self) -> Vec<Pod> {
        self.now().pods.values().cloned().collect()
    }

    pub fn requests(&self) -> usize {
        self.0.borrow().requests
    }

    fn now(&self) -> RefMut<'_, State> {
        let mut state = self.0.borrow_mut();
        while state.timers.first().is_some_and(|(at, ..)| *at <= Instant::now()) {
            let Some((_, uid, is_ready)) = state.timers.pop_first() else { break };
            let Some(app) = state.pods.get(&uid).map(app_of) else { continue };
            if is_ready {
                state.change(&uid, |pod| pod.is_ready = !pod.is_terminating);
            } else if let Some(pod) = state.pods.remove(&uid) {
                state.load.entry(pod.node).and_modify(|load| *load -= 1);
                state.apps.entry(app.clone()).and_modify(|(.., members)| _ = members.remove(&uid));
                state.log.push(uid);
            }
            state.reconcile(&app);
        }
        state
    }

    async fn request(&self) -> RefMut<'_, State> {
        sleep(Duration::from_millis(50)).await;
        let mut state = self.now();
        state.requests += 1;
        state
    }
}

fn app_of(pod: &Pod) -> String {
    pod.labels["app"].clone()
}

impl State {
    fn members(&self, name: &str) -> impl Iterator<Item = &Pod> {
        self.apps[name].2.iter().map(|uid| &self.pods[uid])
    }

    fn ready(&self, name: &str) -> usize {
        self.members(name).filter(|pod| pod.is_ready && !pod.is_terminating).count()
    }

    fn create(&mut self, name: &str, node: &str, is_ready: bool) -> String {
        let (uid, kind) = (format!("{name}-{:08}", self.log.len()), self.apps[name].0.kind);
        let (owner, owner_name) =
            if kind == "Deployment" { ("ReplicaSet", format!("{name}-1")) } else { (kind, name.into()) };
        let pod = Pod {
            namespace: "apps".into(),
            name: uid.clone(),
            uid: uid.clone(),
            created: uid.clone(),
            node: node.into(),
            owner: owner.into(),
            owner_name,
            labels: [("app".into(), name.into()), (TEMPLATE_HASH.into(), "1".into())].into(),
            is_ready,
            ..Pod::default()
        };
        *self.load.entry(node.into()).or_default() += 1;
        self.apps.entry(name.into()).and_modify(|(.., members)| _ = members.insert(uid.clone()));
        self.pods.insert(uid.clone(), pod);
        self.log.push(uid.clone());
        uid
    }

    fn change(&mut self, uid: &str, change: impl FnOnce(&mut Pod)) -> Option<Pod> {
        let pod = self.pods.get_mut(uid)?;
        change(pod);
        self.log.push(uid.into());
        pod.version = self.log.len().to_string();
        Some(pod.clone())
    }

    fn delete(&mut self, uid: &str) {
        self.change(uid, |pod| pod.is_terminating = true);
        self.timers.insert((Instant::now() + Duration::from_secs(END_SECONDS), uid.into(), false));
    }

    fn reconcile(&mut self, name: &str) {
        let app = self.apps[name].0.clone();
        // A StatefulSet replaces a pod only once that is gone.
        let is_owned = |pod: &&Pod| !pod.is_surged() && (!pod.is_terminating || app.kind == "StatefulSet");
        let mut owned = Vec::from_iter(self.members(name).filter(is_owned).map(|pod| (!pod.is_ready, pod.uid.clone())));
        owned.sort();
        if ["Deployment", "StatefulSet"].contains(&app.kind) {
            (owned.len()..app.replicas).for_each(|_| drop(self.create(name, "", false)));
            owned.iter().skip(app.replicas).for_each(|(_, uid)| self.delete(uid));
        }
        let pending = self.members(name).filter(|pod| pod.node.is_empty() && !pod.is_terminating);
        for uid in Vec::from_iter(pending.map(|pod| pod.uid.clone())) {
            self.schedule(name, &app, &uid);
        }
        let (ready, pods) = (self.ready(name), self.members(name).filter(|pod| !pod.is_terminating).count());
        self.apps.entry(name.into()).and_modify(|(_, history, _)| {
            (history.fewest_ready, history.most_pods) = (history.fewest_ready.min(ready), history.most_pods.max(pods));
        });
    }

    fn schedule(&mut self, name: &str, app: &App, uid: &str) {
        let taken = Vec::from_iter(self.members(name).filter(|pod| !pod.is_terminating).map(|pod| &pod.node));
        let takes =
            |(name, node): &(&String, &Node)| !node.spec.unschedulable && app.pinned_to.iter().all(|it| it == *name);
        let cost =
            |(name, node): &(&String, &Node)| (node.spec.taints.len(), taken.contains(name), self.load.get(*name));
        let best = self.nodes.iter().filter(takes).min_by_key(cost).map(|(name, _)| name.clone());
        if let Some(node) = &best {
            *self.load.entry(node.clone()).or_default() += 1;
            let starts = Instant::now() + Duration::from_secs(START_SECONDS);
            self.timers.extend((!app.is_broken).then(|| (starts, uid.into(), true)));
        }
        self.change(uid, |pod| (pod.is_unschedulable, pod.node) = (best.is_none(), best.unwrap_or_default()));
    }
}

impl Api for PodModel {
    async fn nodes(&self) -> Result<Vec<Node>> {
        Ok(self.request().await.nodes.values().cloned().collect())
    }

    async fn node(&self, name: &NodeName) -> Result<Option<Node>> {
        Ok(self.request().await.nodes.get(name.as_str()).cloned())
    }

    async fn patch_node(&self, name: &str, patch: &Value) -> Result<bool> {
        let mut state = self.request().await;
        let node = state.nodes.get_mut(name).context("no such node")?;
        for (key, value) in patch["metadata"]["annotations"].as_object().into_iter().flatten() {
            node.metadata.annotations.remove(key);
            node.metadata.annotations.extend(value.as_str().map(|value| (key.clone(), value.into())));
        }
        if let Ok(taints) = serde_json::from_value(patch["spec"]["taints"].clone()) {
            node.spec.taints = taints;
        }
        node.spec.unschedulable = patch["spec"]["unschedulable"].as_bool().unwrap_or(node.spec.unschedulable);
        let answer = Taint { key: "node.kubernetes.io/unschedulable".into(), ..Taint::default() };
        node.spec.taints.retain(|taint| taint.key != answer.key);
        node.spec.taints.extend(node.spec.unschedulable.then_some(answer));
        if patch["spec"]["unschedulable"] == false {
            let waiting = BTreeSet::from_iter(state.pods.values().filter(|pod| pod.is_unschedulable).map(app_of));
            waiting.iter().for_each(|name| state.reconcile(name));
        }
        Ok(true)
    }

    async fn pods(&self, on: Option<&NodeName>) -> Result<(Vec<Pod>, String)> {
        let state = self.request().await;
        let pods = state.pods.values().filter(|pod| on.is_none_or(|node| node.as_str() == pod.node));
        Ok((pods.cloned().collect(), state.log.len().to_string()))
    }

    async fn changes(&self, since: &str) -> Result<Option<(Vec<Change>, String)>> {
        sleep(Duration::from_secs(1)).await;
        let state = self.request().await;
        let change = |uid: &String| {
            state.pods.get(uid).map_or(Change::Ended(uid.clone()), |it| Change::Updated(it.clone().into()))
        };
        Ok(Some((state.log[since.parse()?..].iter().map(change).collect(), state.log.len().to_string())))
    }

    async fn patch_pod(&self, pod: &Pod, patch: &Value) -> Result<Option<Pod>> {
        let (mut state, name) = (self.request().await, app_of(pod));
        let patched = state.change(&pod.uid, |pod| {
            for (key, value) in patch["metadata"]["labels"].as_object().into_iter().flatten() {
                pod.labels.remove(key);
                pod.labels.extend(value.as_str().map(|value| (key.clone(), value.into())));
            }
            (pod.owner, pod.owner_name) = match pod.labels.get(TEMPLATE_HASH) {
                Some(hash) => ("ReplicaSet".into(), format!("{name}-{hash}")),
                None => ("Deployment".into(), name.clone()),
            };
        });
        state.reconcile(&name);
        Ok(patched)
    }

    async fn mark_unready(&self, pod: &Pod) -> Result<Option<Pod>> {
        let mut state = self.request().await;
        let marked = state.change(&pod.uid, |pod| pod.is_ready = false);
        state.reconcile(&app_of(pod));
        Ok(marked)
    }

    async fn remove(&self, pod: &Pod, how: Removal, _: Option<&str>, _: Option<u32>) -> Result<Verdict> {
        let (mut state, name) = (self.request().await, app_of(pod));
        let Some(is_ready) = state.pods.get(&pod.uid).map(|pod| pod.is_ready) else { return Ok(Verdict::Done) };
        let least = state.apps[&name].0.min_available.filter(|_| how != Removal::Delete);
        if least.is_some_and(|least| state.ready(&name) < least + usize::from(is_ready)) {
            return Ok(Verdict::Refused(format!("The disruption budget {name} spares none")));
        }
        if how != Removal::DryRun {
            state.delete(&pod.uid);
            state.apps.entry(name.clone()).and_modify(|(_, history, _)| {
                (history.removals, history.cut_off) = (history.removals + 1, history.cut_off + usize::from(is_ready));
            });
            state.reconcile(&name);
        }
        Ok(Verdict::Done)
    }

    async fn budgets(&self) -> Result<Vec<DisruptionBudget>> {
        let budget = |(name, (app, ..)): (&String, &(App, _, _))| {
            let status = json!({ "expectedPods": app.replicas, "desiredHealthy": app.min_available? });
            let (metadata, selector) =
                (json!({ "namespace": "apps", "name": name }), json!({ "matchLabels": { "app": name } }));
            Some(DisruptionBudget::parse(
                &json!({ "metadata": metadata, "spec": { "selector": selector }, "status": status }),
            ))
        };
        Ok(self.request().await.apps.iter().filter(|(_, it)| it.0.min_available.is_some()).filter_map(budget).collect())
    }

    async fn volumes(&self) -> Result<Vec<Volume>> {
        Ok(Vec::new())
    }

    async fn controller(&self, name: &WorkloadName) -> Result<Option<Controller>> {
        let App { replicas, is_recreated, .. } = self.request().await.apps[&name.name].0;
        let strategy_without_surge = is_recreated.then(|| "Recreate".into());
        Ok(Some(Controller { replicas, strategy_without_surge, ..Controller::default() }))
    }
}
