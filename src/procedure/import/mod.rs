//! Describes a running cluster as an inventory with which a deploy restarts nothing.
//!
//! A draft holds the cluster's stored configuration. kubeadm generates manifests from that draft, and whatever else the
//! hosts have is added to it.

mod containerd;
mod control_plane;
mod differences;
mod kubelets;
mod nodes;
mod text;
mod unmanaged;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

use crate::action::Target;
use crate::action::control_plane::manifests;
use crate::action::host::containerd_config;
use crate::facts::{ApiFacts, Facts, GeneratorProbe, HostFacts, Installation, Shared};
use crate::inventory::{Inventory, Live, escape_templates};
use crate::manifest::settings::plain;
use crate::model::containerd::Format;
use crate::model::{Cluster, ClusterId, Host, NodeName, Passthrough};
use crate::support::yaml;
use differences::{against, replacing};

pub struct Import<'a> {
    /// Where the inventory will be written.
    path: &'a Path,
    facts: &'a Facts,
    pub api: &'a ApiFacts,
    /// The host that the import logged in to.
    host: &'a HostFacts,
    node: &'a NodeName,
    address: &'a Host,
    node_defaults: &'a Passthrough,
}

impl<'a> Import<'a> {
    /// `facts` are those of the one host at `address`.
    pub fn new(path: &'a Path, facts: &'a Facts, address: &'a Host, node_defaults: &'a Passthrough) -> Result<Self> {
        let host = facts.hosts.values().find(|host| host.is_control_plane());
        let host = host.with_context(|| format!("{address} is not a control plane of a kubeadm cluster"))?;
        let why = facts.api_error.as_deref().unwrap_or("its API server is not ready");
        let api = facts.api.as_ref().with_context(|| format!("cannot read the cluster at {address}: {why}"))?;
        if let Some((name, runtime)) =
            api.nodes.iter().find_map(|(name, node)| Some((name, node.other_runtime.as_ref()?)))
        {
            bail!(
                "{name} runs its containers with {runtime}, and kubelift works only with containerd; move the nodes \
                 to containerd first"
            );
        }
        let mut nodes =
            api.nodes.iter().filter(|(_, it)| it.addresses.iter().any(|ip| host.network.addresses.contains(ip)));
        let (node, _) =
            nodes.next().with_context(|| format!("no Node has any of the addresses of the host {address}"))?;
        Ok(Self { path, facts, api, host, node, address, node_defaults })
    }

    /// Reads what kubeadm makes of the draft.
    pub fn probe(&self) -> Result<GeneratorProbe> {
        let draft = self.draft()?;
        Ok(manifests::probe(self.target(&draft)?, true))
    }

    /// `facts.generated` has the answer to `probe`.
    pub fn inventory(&self, installation: &Installation) -> Result<String> {
        let (draft, generated) = (self.draft()?, &self.facts.generated);
        let refusal = generated.refusals.values().next().map_or("kubeadm did not answer", String::as_str);
        let made = generated
            .shared
            .as_ref()
            .with_context(|| format!("cannot compare the cluster with its stored settings: {refusal}"))?;
        let mut inventory = self.head();
        inventory["services"] = self.services(self.target(&draft)?, made, installation)?;
        control_plane::policies(self.host, &mut inventory);
        let whole = self.enrich(&inventory, &self.facts.live())?;
        let (unmanaged, mut inventory) =
            (unmanaged::all(self, self.target(&whole)?, installation), escaped(&inventory));
        let variables = text::take_out_secrets(&mut inventory, &whole.secrets);
        Ok(text::of(&inventory, self.address, installation, &unmanaged, &variables))
    }

    fn services(&self, target: Target<'_>, made: &Shared, installation: &Installation) -> Result<Value> {
        let mut unset = self.head();
        unset["hardening"] = false.into();
        unset["services"]["cri"]["containerdConfig"]["version"] =
            containerd_config::format_on_host(target).map(Format::number).into();
        let ours = self.enrich(&unset, &Live::default())?.finalized["services"].take();
        let (kubeadm, mut patches) = control_plane::settings(self, target, installation);
        let (kubelet, of_nodes) = kubelets::settings(self, target, installation);
        patches.extend((!of_nodes.is_empty()).then(|| ("kubelet".into(), of_nodes.into())));
        let proxy = self.api.kube_proxy.as_ref().zip(made.kube_proxy.as_ref());
        let proxy = proxy.map(|(found, made)| against(&plain(found).into(), &plain(made).into(), &Value::Null));
        let services = json!({
            "kubeadm": control_plane::shortened(kubeadm, &ours["kubeadm"]),
            "kubeadm_kubelet": replacing(&kubelet.into(), &made.kubelet.clone().into(), &ours["kubeadm_kubelet"]),
            "kubeadm_kube-proxy": proxy,
            "kubeadm_patches": patches,
            "cri": containerd::settings(target, &ours["cri"]),
        });
        Ok(differences::without_empty(services))
    }

    /// The part of the inventory that is the same in the draft and the result.
    fn head(&self) -> Value {
        let mut head = nodes::endpoint(self);
        let recorded = self.api.id().or(self.host.mark().and_then(|mark| mark.id));
        head["cluster_id"] = json!(recorded.or(self.host.ca.as_deref().map(ClusterId::of_ca)));
        head["node_defaults"] = self.node_defaults.clone().into();
        head["nodes"] = nodes::all(self).into();
        head["plugins"] = json!({ "cilium": { "install": false } });
        head["services"]["kubeadm"]["kubernetesVersion"] = json!(self.facts.live().version);
        head
    }

    fn draft(&self) -> Result<Cluster> {
        let (mut draft, replace) = (self.head(), differences::marker());
        let mut stored = control_plane::stored(self);
        for section in ["networking", "apiServer"] {
            let own = stored.entry(section).or_insert(json!({})).as_object_mut().into_iter();
            own.for_each(|own| own.extend(replace.clone()));
        }
        draft["services"] = json!({ "kubeadm": stored, "kubeadm_kubelet": replace });
        self.enrich(&draft, &self.facts.live())
    }

    fn enrich(&self, inventory: &Value, live: &Live) -> Result<Cluster> {
        let enriched = Inventory::parse(self.path, yaml::emit(&escaped(inventory)).as_bytes())?.enrich(live);
        enriched.map_err(|errors| anyhow!("the cluster has settings that kubelift does not accept:\n{errors}"))
    }

    fn target<'c>(&'c self, cluster: &'c Cluster) -> Result<Target<'c>> {
        let node = cluster.node(self.node).context("the Node of the host being imported has no internal address")?;
        Ok(Target { cluster, facts: self.facts, node, host: self.host })
    }
}

/// Escapes template syntax, because values read from the cluster are literal text.
fn escaped(inventory: &Value) -> Value {
    let mut escaped = inventory.clone();
    escape_templates(&mut escaped);
    escaped
}
