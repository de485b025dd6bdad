//! The operator's own kubeconfig. admin.conf never leaves the hosts.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::session::Session;
use super::{record, whoami};
use crate::action::api::operators;
use crate::action::control_plane::kubeconfig::{self, ADMINISTRATOR, Person};
use crate::facts::{Operator, Operators};
use crate::model::{Cluster, NodeName};
use crate::procedure::lost_quorum;
use crate::support::digest;
use crate::ui::plan_text;

pub const NO_CA_KEY: &str = "the CA's key is not on the control planes, so kubelift can issue no kubeconfig";

/// Reads the operators from the first control plane that answers.
pub async fn list(session: &Session<'_>, cluster: &Cluster) -> Result<Operators> {
    let mut reasons = String::new();
    for master in cluster.masters() {
        match Operators::read(&session.fleet, &master.name).await {
            Ok(operators) => return Ok(operators),
            Err(error) => reasons += &format!("\n  {}: {error:#}", master.name),
        }
    }
    let lost = lost_quorum(cluster, &session.observe().await).map(|it| format!("\n{}", plan_text::findings(&[it])));
    bail!("no control-plane node could give a kubeconfig:{reasons}{}", lost.unwrap_or_default().trim_end())
}

/// Reuses the local kubeconfig while over a third of its validity is left, and otherwise issues a new one. `None` if
/// the CA's key is not on the control planes.
pub async fn kubeconfig(session: &Session<'_>, cluster: &Cluster, operators: &Operators) -> Result<Option<Value>> {
    let Some(ca) = operators.signer.clone() else { return Ok(None) };
    let (name, via, now) = (whoami::operator(), &operators.via, Timestamp::now());
    let validity = cluster.kubernetes.certificate_validity();
    let is_good = |it: &&Operator| it.name == name && it.ca == ca && now.duration_until(it.expires) > validity / 3;
    let good = Vec::from_iter(operators.valid.iter().filter(is_good).map(|it| Some(it.certificate.clone())));
    if let Some(kept) = record::kubeconfigs(session).find(|kept| good.contains(&kubeconfig::certificate(kept))) {
        return with_addresses(&kept, cluster, via, ADMINISTRATOR).map(Some);
    }
    let (id, seconds) = (digest::random(6)?, validity.as_secs().try_into().unwrap_or(u32::MAX));
    let new = issue(session, via, &operators::holder(&name, &id, seconds)).await?;
    let certificate =
        kubeconfig::certificate(&new).with_context(|| format!("{via}: the issued kubeconfig has no certificate"))?;
    let issued = Timestamp::from_second(now.as_second())?;
    let operator = Operator {
        id,
        name,
        machine: whoami::machine(),
        issued,
        expires: issued.checked_add(validity)?,
        certificate,
        ca,
    };
    let grant = operators::grant(&operator, &operators.lapsed).to_string();
    session.fleet.read(via, &grant).await.with_context(|| format!("{via}: cannot give the kubeconfig its rights"))?;
    with_addresses(&new, cluster, via, ADMINISTRATOR).map(Some)
}

pub async fn issue(session: &Session<'_>, via: &NodeName, person: &Person) -> Result<Value> {
    let printed = session.fleet.read(via, &person.issue().to_string()).await;
    let printed = printed.with_context(|| format!("{via}: cannot issue a kubeconfig"))?;
    // Drop the parser's error, because it might quote a private key.
    serde_yaml::from_slice(&printed).ok().with_context(|| format!("{via}: the issued kubeconfig is not YAML"))
}

/// With addresses that work from outside the cluster.
pub fn with_addresses(kubeconfig: &Value, cluster: &Cluster, via: &NodeName, user: &str) -> Result<Value> {
    let serving = cluster.node(via).with_context(|| format!("{via} is not in the inventory"))?;
    Ok(kubeconfig::for_operator(kubeconfig, cluster, serving, user))
}
