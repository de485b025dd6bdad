//! The steps that are specific to rotating the CAs.

use super::tools;
use crate::action::control_plane::kubelet_certificates;
use crate::action::{Target, with_clients};
use crate::facts::Rotated;
use crate::facts::marks::{CA_ORGANIZATION, ROTATION_DIR};
use crate::model::kubeadm_files::{AUTHORITIES, ISSUED, authority_of};
use crate::plan::{Step, Write};
use crate::support::secrets::captured;
use crate::support::shell::{Script, template};

const BOTH: &str = "both-cas";

/// The CAs to rotate. An external etcd's CA is left to whoever manages that etcd.
pub(super) fn names(target: Target<'_>) -> impl Iterator<Item = &'static str> {
    AUTHORITIES.into_iter().filter(move |name| *name != "etcd/ca" || !target.has_external_etcd())
}

/// Appends the commands that create the new CAs. `script` must already have generated their keys.
pub(super) fn made(script: Script, source: Target<'_>) -> Script {
    let (first, days) =
        (source.host.ca.as_deref().unwrap_or_default(), source.cluster.kubernetes.ca_validity().as_hours() / 24);
    let make = |script: Script, name: &str| {
        let common_name = if name == "ca" { "kubernetes".into() } else { name.replace('/', "-") };
        let subject = format!("/O={CA_ORGANIZATION}/OU={first}/CN={common_name}");
        script.command(["make_ca", name, &subject, &days.max(1).to_string()])
    };
    let note = "Has the old CA sign the new one, so that pods which have read the old CA need no restart";
    names(source).fold(script, make).note(note).command(["make_chain"])
}

/// Reads the bundle of the old and the new CA. The control plane must already trust both.
pub fn read_both(api_node: Target<'_>) -> Step {
    let read = Script::new().command(["cat", &kubelet_certificates::ca_file(api_node)]);
    Step::capture("Read both CAs' certificates", api_node.name(), read, BOTH).only_reads()
}

/// Updates a worker's ca.crt. The kubelet verifies the API server against that file, and reloads it without a restart.
pub fn trust_both(worker: Target<'_>) -> [Step; 2] {
    // Stage the file in /run. A direct write would enter the ledger, and `reset` would restore the old file.
    let (draft, file) = (Write::new("/run/kubelift/ca.crt", captured(BOTH)), kubelet_certificates::ca_file(worker));
    let take = with_overwrite().note(format!("Replaces {file}")).command(["overwrite", &file, &draft.path]);
    [Step::write(worker.name(), draft), worker.run("Trust both the old and the new CA", take)]
}

pub fn trust_only_new(worker: Target<'_>) -> Step {
    let file = kubelet_certificates::ca_file(worker);
    worker.run("Trust only the new CA", with_overwrite().note(format!("Edits {file}")).command(["keep_signer", &file]))
}

pub fn aggregated_apis_trust_both(api_node: Target<'_>) -> Step {
    let script = with_clients().set("ROTATION", ROTATION_DIR).include(template!("cluster/aggregated-apis.sh"));
    Step::wait("every aggregated API trusts the front proxy's new CA", api_node.name(), 90, script).fix(
        "the aggregated API server named above still works, but reads the CA only at startup. Restart its pods, \
            and run this again",
    )
}

pub fn certificates_are_new(master: Target<'_>) -> Step {
    let verify = |script: Script, ca: &str| {
        script
            .command(["is_from_new", ca].into_iter().chain(ISSUED.into_iter().filter(|name| authority_of(name) == ca)))
    };
    let script =
        names(master).fold(tools(master, Rotated::Cas).note("Verifies them against the new CAs alone"), verify);
    let title = "Confirm that the control plane's certificates are from the new CAs";
    master.run(title, script.command(["kubeconfigs_are_from_new"])).only_reads()
}

/// Updates the copies of the CAs that are stored in the API.
pub fn publish(api_node: Target<'_>) -> Step {
    let script = with_clients()
        .include(template!("cluster/publish-cas.sh"))
        .note("Edits the ConfigMaps kube-public/cluster-info and kube-system/extension-apiserver-authentication")
        .command(["update_cluster_info"])
        .command(["update_aggregated_apis_cas"]);
    api_node.run("Publish the CAs for joining nodes and aggregated APIs", script)
}

/// Keeps only the signing CA in each bundle. For restoring a backup that may have been taken during a rotation.
pub fn keep_signers(script: Script, target: Target<'_>) -> Script {
    let files = names(target).map(|name| format!("{}/{name}.crt", target.certificates_dir()));
    script.include(template!("host/overwrite.sh")).command(["keep_signer".to_owned()].into_iter().chain(files))
}

fn with_overwrite() -> Script {
    Script::new().include(template!("host/overwrite.sh"))
}
