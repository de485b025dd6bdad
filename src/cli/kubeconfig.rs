//! `kubelift kubeconfig`

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::session::Session;
use super::{Common, Exit, Output};
use crate::action::control_plane::kubeconfig::{for_operator, probe};
use crate::model::{Cluster, NodeName};
use crate::procedure::lost_quorum;
use crate::support::yaml;
use crate::ui::{self, Log, plan_text};

pub async fn run(common: &Common, log: &Log) -> Result<Exit> {
    let session = Session::open(common, log)?;
    let kubeconfig = fetch(&session, &session.described).await?;
    match common.output {
        Output::Text | Output::Prometheus => ui::print(&yaml::emit(&kubeconfig)),
        Output::Json => ui::print_json(&kubeconfig)?,
    }
    Ok(Exit::Done)
}

/// admin.conf of the first control-plane node that serves, with addresses that work from outside.
pub async fn fetch(session: &Session<'_>, cluster: &Cluster) -> Result<Value> {
    let mut reasons = String::new();
    for master in cluster.masters() {
        match session.fleet.read(&master.name, &probe().to_string()).await {
            Ok(text) => return of(&text, cluster, &master.name),
            Err(error) => reasons += &format!("\n  {}: {error}", master.name),
        }
    }
    let lost = lost_quorum(cluster, &session.observe().await).map(|it| format!("\n{}", plan_text::findings(&[it])));
    bail!("no control-plane node could give a kubeconfig:{reasons}{}", lost.unwrap_or_default().trim_end())
}

/// From the admin.conf that `master` has printed.
pub fn of(admin: &[u8], cluster: &Cluster, master: &NodeName) -> Result<Value> {
    let parsed = serde_yaml::from_slice::<Value>(admin).ok().zip(cluster.node(master));
    let (admin, master) = parsed.with_context(|| format!("{master}: admin.conf is damaged"))?;
    Ok(for_operator(&admin, cluster, master))
}
