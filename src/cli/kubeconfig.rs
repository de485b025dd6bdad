//! `kubelift kubeconfig`

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::session::Session;
use super::{Common, Exit, Output};
use crate::action::control_plane::kubeconfig::{for_operator, probe};
use crate::model::Cluster;
use crate::support::yaml;
use crate::ui::{self, Log};

pub async fn run(common: &Common, log: &Log) -> Result<Exit> {
    let session = Session::open(common, log)?;
    let kubeconfig = fetch(&session, &session.described).await?;
    match common.output {
        Output::Text => ui::print(&yaml::emit(&kubeconfig)),
        Output::Json => ui::print_json(&kubeconfig)?,
    }
    Ok(Exit::Done)
}

/// admin.conf of the first control-plane node that serves, with addresses that work from outside.
pub async fn fetch(session: &Session<'_>, cluster: &Cluster) -> Result<Value> {
    let mut reasons = String::new();
    for master in cluster.masters() {
        match session.fleet.read(&master.name, &probe().to_string()).await {
            Ok(text) => {
                let admin: Value = serde_yaml::from_slice(&text)
                    .ok()
                    .with_context(|| format!("{}: admin.conf is damaged", master.name))?;
                return Ok(for_operator(&admin, cluster, master));
            }
            Err(error) => reasons += &format!("\n  {}: {error}", master.name),
        }
    }
    bail!("no control-plane node could give a kubeconfig:{reasons}")
}
