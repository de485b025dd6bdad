//! Recreates the kubeadm files that a node has lost, from the inventory and the CAs.

use serde_json::json;

use super::kubeadm_config::PATCHES;
use super::{certificates, manifests, static_pods};
use crate::action::host::{balancer, kubelet};
use crate::action::{Target, with_clients};
use crate::facts::{Damage, manifest_path};
use crate::model::kubeadm_files;
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};
use crate::support::yaml;

/// Causes no disruption: running components keep what they have read, and a component without a manifest is not
/// running.
pub fn files(target: Target<'_>) -> Vec<Step> {
    remake(target, target.damage())
}

/// Recreates admin.conf. This works with the API down, because it needs none of the cluster's stored settings.
pub fn admin_kubeconfig(target: Target<'_>) -> Vec<Step> {
    remake(target, Damage { kubeconfigs: vec!["admin"], ..Damage::default() })
}

fn remake(
    target: Target<'_>,
    Damage { manifests: mut components, mut kubeconfigs, certificates, .. }: Damage,
) -> Vec<Step> {
    kubeconfigs.retain(|name| *name != "kubelet");
    // Without its data, etcd would start a new cluster of its own.
    components.retain(|component| *component != "etcd" || target.host.has_etcd_data());
    let phase = |script: Script, words: [&str; 2]| {
        script.command(
            ["kubeadm", "init", "phase"].into_iter().chain(words).chain(["--config", manifests::CONFIGURATION]),
        )
    };
    let mut script = static_pods::with_static_pods(with_clients(), target);
    for name in certificates {
        let pair = Vec::from_iter(kubeadm_files::pairs(target.certificates_dir(), &[name]));
        script = phase(script.command(["rm", "-f", &pair[0], &pair[1]]), ["certs", &name.replace('/', "-")]);
        if name == "apiserver" {
            script = certificates::add_chain(script, target);
        }
    }
    for name in kubeconfigs {
        script = phase(script.command(["rm", "-f", &format!("/etc/kubernetes/{name}.conf")]), ["kubeconfig", name]);
    }
    if !components.is_empty() {
        // As in an upgrade, etcd is never downgraded.
        let pods = target.facts.hosts.values().filter_map(|host| host.static_pod("etcd"));
        script = script
            .set_lines("ETCD_TAGS", pods.map(|pod| pod.tag().to_owned()))
            .include(template!("cluster/generate.sh"))
            .include(template!("cluster/etcd-version.sh"))
            .include(template!("cluster/lost-manifest.sh"))
            .command(["mkdir", "-p", PATCHES]);
    }
    for component in &components {
        let words = if *component == "etcd" {
            ["etcd", "local"]
        } else {
            ["control-plane", component.trim_start_matches("kube-")]
        };
        let make = ["generate", "kubeadm", "init", "phase"].into_iter().chain(words).chain([
            "--config",
            manifests::CONFIGURATION,
            "--dry-run",
        ]);
        script = script
            .command(make)
            .note(format!("Puts that in {}", manifest_path(component)))
            .command(["put_in_place", component]);
    }
    script = components.iter().fold(script, |script, component| script.command(["comes_up", component]));
    if script.commands.is_empty() {
        return Vec::new();
    }
    let repair = target.run("Have kubeadm make the lost files again", script).leaves(Transition::Repaired);
    vec![manifests::write_configuration(target), repair]
}

/// The components that must restart to read what `files` recreates.
pub fn readers(target: Target<'_>) -> Vec<&'static str> {
    let damage = target.damage();
    let of_certificates = damage.certificates.iter().filter_map(|name| match *name {
        "etcd/healthcheck-client" => None,
        "etcd/server" | "etcd/peer" => Some("etcd"),
        _ => Some("kube-apiserver"),
    });
    let of_kubeconfigs = [("controller-manager", "kube-controller-manager"), ("scheduler", "kube-scheduler")];
    let of_kubeconfigs = of_kubeconfigs.into_iter().filter(|(name, _)| damage.kubeconfigs.contains(name));
    of_certificates.chain(of_kubeconfigs.map(|(_, component)| component)).collect()
}

/// Recreates kubelet.conf. The file only refers to the kubelet's certificate, and holds no secret itself.
pub fn kubelet_kubeconfig(target: Target<'_>) -> Vec<Step> {
    const PAIR: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    let proxy = balancer::local_proxy(target).filter(|_| !target.node.control_plane);
    // True if a reboot interrupted the join before its last step, which points the kubelet at the local proxy.
    let bypasses_proxy = proxy
        .zip(target.host.kubelet_server.as_ref())
        .is_some_and(|(proxy, server)| server.on_loopback() != Some(proxy));
    if !target.damage().kubeconfigs.contains(&"kubelet") && !bypasses_proxy {
        return Vec::new();
    }
    let server = match target.node.control_plane {
        true => target.host.api_address(target.node).to_string(),
        false => {
            target.facts.local_proxy.map_or(target.cluster.endpoint.address.to_string(), |proxy| proxy.to_string())
        }
    };
    let cluster = json!({ "server": format!("https://{server}"), "certificate-authority": format!("{}/ca.crt", target.certificates_dir()) });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "default", "cluster": cluster }],
        "users": [{ "name": "default", "user": { "client-certificate": PAIR, "client-key": PAIR } }],
        "contexts": [{ "name": "default", "context": { "cluster": "default", "user": "default" } }],
        "current-context": "default",
    });
    // Stage the file in /run. A direct write would enter the ledger, and `reset` would restore the damaged file.
    let (draft, path) = ("/run/kubelift/kubelet.conf", "/etc/kubernetes/kubelet.conf");
    let take =
        Script::new().command(["install", "-m", "600", draft, path]).command(["systemctl", "restart", "kubelet"]);
    let restart = target.run("Restart the kubelet with a new kubeconfig", take).disrupts(kubelet::RESTART);
    vec![
        Step::write(target.name(), Write::new(draft, yaml::emit(&kubeconfig))),
        restart.leaves(Transition::ServiceRestarted),
    ]
}
