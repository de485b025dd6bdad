//! kubeadm init and join, and the credentials that a join needs.

use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::kubeadm_config::{self, CA_HASH, PATCHES, ignore_flag};
use super::{certificates, files, graceful};
use crate::action::control_plane::static_pods;
use crate::action::host::{balancer, reset};
use crate::action::{Target, etcd, with_clients};
use crate::facts::marks::{self, TOKEN_DESCRIPTION};
use crate::facts::{API_PORT, Facts, Standing};
use crate::manifest::StaticPod;
use crate::model::{Route, kubeadm_files};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};

/// These hold the token and the certificate key, so they stay in memory.
const INIT_FILE: &str = "/run/kubelift/kubeadm-init.yaml";
const JOIN_FILE: &str = "/run/kubelift/kubeadm-join.yaml";
const KUBELET_FIX: &str = "see `journalctl -u kubelet` and /var/log/pods on the node";

pub fn write_patches(target: Target<'_>) -> impl Iterator<Item = Step> {
    kubeadm_config::patches(target).into_iter().filter_map(move |file| target.write(file))
}

/// Those that have left the inventory.
pub fn remove_patches(target: Target<'_>) -> Option<Step> {
    let wanted = kubeadm_config::all_patches(target);
    let left =
        target.host.files.keys().filter(|path| kubeadm_config::is_our_patch(path) && !wanted.contains_key(*path));
    let script = left.fold(Script::new(), |script, path| script.command(["rm", "-f", path]));
    (!script.commands.is_empty()).then(|| target.run("Remove patches that the inventory no longer has", script))
}

/// A new control plane also gets its policies, and CoreDNS's patch, which an upgrade never adds to a cluster that lacks it.
fn first_files(target: Target<'_>, facts: &Facts) -> impl Iterator<Item = Step> {
    let dns = Write::new(kubeadm_files::COREDNS_PATCH, template!("files/coredns-patch.yaml"));
    write_patches(target)
        .chain(target.write(dns).filter(|_| target.node.control_plane))
        .chain(files::write(target, facts))
        .chain(graceful::patch(target, false))
}

/// Every phase of init keeps what it finds, so an unfinished one is run again and nothing is reset.
pub fn init(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    let ignore = ignore_flag(target.cluster);
    let init =
        ["kubeadm", "init", "--config", INIT_FILE, &ignore, "--skip-token-print", "--skip-certificate-key-print"];
    let stale = kubeadm_files::kubeconfigs().chain(kubeadm_files::pairs(target.certificates_dir(), &["apiserver"]));
    let (title, script) = match target.host.standing() {
        Standing::PartialInit => (
            "Finish creating the cluster",
            // kubeadm refuses these if a corrected inventory no longer matches them. The CAs stay.
            watched(
                target,
                with_early_rights(target, reset::remove(Script::new(), stale)),
                &[&init[..], &["--skip-phases=preflight"]].concat(),
            ),
        ),
        _ => (
            "Create the cluster",
            watched(target, with_early_rights(target, with_signing_key(target, begin(target, marks::INIT))), &init),
        ),
    };
    let run = target.finish(marks::INIT, title, script).fix(KUBELET_FIX).leaves(Transition::Initialized);
    let is_empty = etcd::holds_no_cluster(target).filter(|_| target.host.standing() != Standing::PartialInit);
    first_files(target, facts)
        .chain(is_empty)
        .chain([init_file(target), run])
        .chain(static_pods::comes_up(target))
        .collect()
}

/// Lets nodes join a cluster that runs already. A new one has its token from init.
pub fn create_token(api_node: Target<'_>) -> [Step; 2] {
    let script = Script::new().command([
        "kubeadm",
        "init",
        "phase",
        "bootstrap-token",
        "--config",
        INIT_FILE,
        "--skip-token-print",
    ]);
    [init_file(api_node), api_node.run("Create a join token", script).leaves(Transition::Token(true))]
}

pub fn upload_certificates(api_node: Target<'_>) -> Step {
    let upload = [
        "kubeadm",
        "init",
        "phase",
        "upload-certs",
        "--upload-certs",
        "--config",
        INIT_FILE,
        "--skip-certificate-key-print",
    ];
    api_node.run("Share the CAs with joining control-plane nodes, encrypted", Script::new().command(upload))
}

pub fn read_ca_hash(api_node: Target<'_>) -> Step {
    let script = with_clients().include(template!("cluster/ca-hash.sh"));
    Step::capture("Read the CA's hash", api_node.name(), script, CA_HASH).only_reads()
}

/// A join that comes before the token has signed cluster-info sleeps for 5 s.
pub fn token_is_signed(api_node: Target<'_>) -> Step {
    let script = with_clients().set("FILE", INIT_FILE).include(template!("cluster/token-signed.sh"));
    Step::wait("the token is accepted", api_node.name(), 120, script).fix("see the controller manager's log")
}

pub fn revoke_token(api_node: Target<'_>) -> Step {
    let script = with_clients()
        .set("DESCRIPTION", BASE64_STANDARD.encode(TOKEN_DESCRIPTION))
        .set("FILE", INIT_FILE)
        .set("INIT_MARKER", marks::pending(marks::INIT))
        .include(template!("cluster/revoke.sh"));
    api_node.run("Revoke the join token and the shared CAs", script).leaves(Transition::Token(false))
}

pub fn join(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    let mut script = begin(target, marks::JOIN);
    if target.node.control_plane {
        let own_server = SocketAddr::new(target.node.internal_address, API_PORT);
        script = script.set("API_SERVER", own_server).include(template!("host/hasten-kubelet.sh"));
    }
    let chain = certificates::copy_chain(target);
    if chain.is_some() {
        script = script.include(template!("cluster/chain.sh")).command(["add_chain_once_issued"]);
    }
    let script = script.include(template!("host/joined.sh"));
    let mut script = watched(target, script, &["kubeadm", "join", "--config", JOIN_FILE, &ignore_flag(target.cluster)])
        .command(["rm", "-f", JOIN_FILE]);
    if let Some(server) = balancer::api_address_for_join(target) {
        script = script
            .note(format!("Points the node's kubeconfigs at {server}, and restarts the kubelet"))
            .command(["ask_only", &server.to_string()]);
    }
    let script = script.command(["has_registered", target.name().as_str(), target.certificates_dir()]);
    let title = if target.node.control_plane { "Join the control plane" } else { "Join the cluster" };
    let file = Step::write(target.name(), Write::new(JOIN_FILE, kubeadm_config::join(target)));
    first_files(target, facts)
        .chain(chain)
        .chain([file, target.finish(marks::JOIN, title, script).fix(KUBELET_FIX).leaves(Transition::Joined)])
        .chain(static_pods::comes_up(target))
        .collect()
}

/// kubeadm would wait for minutes for a kubelet or a static pod that crashes, and then not say why.
fn watched(target: Target<'_>, script: Script, kubeadm: &[&str]) -> Script {
    let script = match target.node.control_plane {
        true => static_pods::with_static_pods(script, target).set("WATCHED", StaticPod::COMPONENTS.join(" ")),
        false => script.set("WATCHED", ""),
    };
    script.include(template!("host/crashes.sh")).command(["unless_something_crashes"].iter().chain(kubeadm))
}

pub fn undo_partial_join(target: Target<'_>) -> Option<Step> {
    let script = reset::remove_kubeadms(target, Script::new().command(["systemctl", "stop", "kubelet"]));
    let undo = target.finish(marks::JOIN, "Clear what an unfinished join left", script);
    (target.host.standing() == Standing::PartialJoin)
        .then(|| undo.destroys("what an unfinished join left").leaves(Transition::Cleared))
}

pub fn clear_stale_marks(target: Target<'_>) -> impl Iterator<Item = Step> {
    let clear = move |work: &&str| {
        target.finish(work, format!("Remove the stale mark {}", marks::pending(work)), Script::new())
    };
    target.host.stale_marks.iter().map(clear)
}

fn init_file(target: Target<'_>) -> Step {
    Step::write(target.name(), Write::new(INIT_FILE, kubeadm_config::init(target)))
}

fn begin(target: Target<'_>, work: &str) -> Script {
    Script::new()
        .set("MARKER", marks::pending(work))
        .set("ETCD_DIR", if target.has_external_etcd() { "" } else { target.etcd_dir() })
        .set("PKI", target.certificates_dir())
        .set("PATCHES", PATCHES)
        .include(template!("host/claim.sh"))
        .include(template!("host/begin.sh"))
}

/// For a static pod of the operator's that serves the endpoint, such as kube-vip.
fn with_early_rights(target: Target<'_>, script: Script) -> Script {
    match target.cluster.endpoint.route {
        Route::Given(_) | Route::Unmanaged => {
            script.set("API_SERVER", target.host.api_address(target.node)).include(template!("host/early-rights.sh"))
        }
        _ => script,
    }
}

fn with_signing_key(target: Target<'_>, script: Script) -> Script {
    let algorithm =
        target.cluster.kubernetes.cluster_configuration.get("encryptionAlgorithm").and_then(|name| name.as_str());
    if algorithm.is_some_and(|name| name.starts_with("ECDSA")) {
        script.include(template!("host/signing-key.sh"))
    } else {
        script
    }
}
