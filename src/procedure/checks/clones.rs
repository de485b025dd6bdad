//! Finds hosts that were cloned from one image and still share a machine ID or a product UUID.

use std::collections::BTreeMap;

use crate::action::Target;
use crate::facts::{Facts, HostFacts};
use crate::model::Cluster;
use crate::plan::Finding;

pub fn clones(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let ids = alike(cluster, facts, |host| host.machine_id.as_ref()).map(|hosts| {
        let message = "these hosts have the same /etc/machine-id, so their pod networks' links may get the same \
            MAC address";
        let fix = "on all but one of these hosts, delete /etc/machine-id and /var/lib/dbus/machine-id, run \
            `systemd-machine-id-setup`, and reboot";
        let anyone_joins = hosts.iter().any(|target| !target.host.is_member());
        (if anyone_joins { Finding::error(message, fix) } else { Finding::warning(message).fix(fix) }, hosts)
    });
    // Only a warning, because some boards all have the same UUID, and it cannot be changed.
    let uuids = alike(cluster, facts, |host| host.product_uuid.as_ref()).map(|hosts| {
        let message = "these hosts have the same product UUID, by which cloud and storage drivers tell nodes apart";
        (Finding::warning(message).fix("give each virtual machine a UUID of its own"), hosts)
    });
    let on_all = |(finding, hosts): (Finding, Vec<Target<'_>>)| Finding {
        nodes: hosts.iter().map(|it| it.name().clone()).collect(),
        ..finding
    };
    ids.chain(uuids).map(on_all).collect()
}

/// Each group of several nodes whose hosts have the same `id`.
fn alike<'a>(
    cluster: &'a Cluster,
    facts: &'a Facts,
    id: fn(&HostFacts) -> Option<&String>,
) -> impl Iterator<Item = Vec<Target<'a>>> {
    let mut groups = BTreeMap::<&String, Vec<Target<'a>>>::new();
    for target in Target::all(cluster, facts).filter(|target| target.node.runs_kubernetes()) {
        id(target.host).into_iter().for_each(|id| groups.entry(id).or_default().push(target));
    }
    groups.into_values().filter(|hosts| hosts.len() > 1)
}
