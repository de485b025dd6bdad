//! Previews of the add-ons: their charts, rendered on a control plane that has Helm and run through the manifest
//! pipeline.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::Facts;
use crate::manifest::{Outcome, Pipeline};
use crate::model::Cluster;
use crate::ssh::Fleet;
use crate::support::secrets::Secrets;
use crate::support::shell::Script;

impl Facts {
    /// Each of `addons` is a name, a script that prints its objects, and its pipeline. A chart has no preview if it
    /// cannot be rendered without the cluster, or before an earlier add-on is installed.
    pub async fn preview(
        &self,
        cluster: &Cluster,
        addons: Vec<(String, Script, Pipeline)>,
        fleet: &Fleet,
    ) -> BTreeMap<String, Outcome> {
        let Some(via) = self.with_helm(cluster).filter(|_| self.api.is_some()) else { return BTreeMap::new() };
        let secrets = Secrets::new(&cluster.secrets);
        let render = async |(name, script, pipeline): (String, Script, Pipeline)| {
            let outcome = pipeline.run(&String::from_utf8_lossy(&fleet.read(via, &script.to_string()).await.ok()?));
            Some((name, Outcome { changes: secrets.mask(&outcome.changes), ..outcome }))
        };
        join_all(addons.into_iter().map(render)).await.into_iter().flatten().collect()
    }
}
