//! kubeadm's configuration files and patches, in v1beta4.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::action::Target;
use crate::action::host::containerd_config;
use crate::facts::marks::TOKEN_DESCRIPTION;
use crate::model::{CERTIFICATES_DIR, Cluster, Patch};
use crate::plan::{NEW_CLUSTER_ID, Write};
use crate::support::digest;
use crate::support::secrets::{Secrets, captured, secret};
use crate::support::yaml::{self, documents};

pub const PATCHES: &str = "/etc/kubernetes/patches";
pub const CA_HASH: &str = "ca-hash";
const TOKEN: &str = "join-token";
const CERTIFICATE_KEY: &str = "certificate-key";
pub const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

pub fn init(target: Target<'_>) -> String {
    let kubernetes = &target.cluster.kubernetes;
    let mut init = init_configuration(target);
    init["bootstrapTokens"] = json!([{ "token": secret(TOKEN), "ttl": "1h", "description": TOKEN_DESCRIPTION }]);
    init["certificateKey"] = secret(CERTIFICATE_KEY).into();
    let shared = [&kubernetes.cluster_configuration, &kubernetes.kubelet, &kubernetes.kube_proxy];
    documents([init].into_iter().chain(shared.map(|document| document.clone().into())))
}

/// For kubeadm's phases that work on files alone.
pub fn for_phases(target: Target<'_>, configuration: Value) -> String {
    documents([init_configuration(target), configuration])
}

/// Everything that the inventory sets, for a node that may be running. It holds no token.
pub fn whole(target: Target<'_>, patches: &str) -> String {
    let (kubernetes, mut init) = (&target.cluster.kubernetes, init_configuration(target));
    init["patches"]["directory"] = patches.into();
    let shared = [&kubernetes.cluster_configuration, &kubernetes.kubelet, &kubernetes.kube_proxy];
    documents([init].into_iter().chain(shared.map(|document| document.clone().into())))
}

pub fn is_our_patch(path: &str) -> bool {
    path.starts_with(PATCHES) && (path.ends_with("-kubelift+json.yaml") || path.ends_with("-kubelift+merge.yaml"))
}

/// The operator's own patches on the host, plus the inventory's patches, by path.
pub fn all_patches(target: Target<'_>) -> BTreeMap<String, String> {
    let on_host = target.host.files.iter().filter(|(path, _)| path.starts_with(PATCHES) && !is_our_patch(path));
    let on_host = on_host.map(|(path, file)| (path.clone(), file.content.clone()));
    on_host.chain(patches(target).into_iter().map(|file| (file.path, file.content))).collect()
}

pub fn join(target: Target<'_>) -> String {
    let mut join = json!({
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        "discovery": { "bootstrapToken": {
            "apiServerEndpoint": target.cluster.endpoint.address.to_string(),
            "token": secret(TOKEN),
            "caCertHashes": [format!("sha256:{}", captured(CA_HASH))],
        } },
        "nodeRegistration": registration(target),
        "patches": { "directory": PATCHES },
    });
    if target.certificates_dir() != CERTIFICATES_DIR {
        // The kubelet's stored settings look for the CA there.
        join["caCertPath"] = format!("{}/ca.crt", target.certificates_dir()).into();
    }
    if target.node.control_plane {
        join["controlPlane"] =
            json!({ "localAPIEndpoint": api_server(target), "certificateKey": secret(CERTIFICATE_KEY) });
    }
    yaml::emit(&join)
}

/// One file for each component. kubeadm applies every file in the directory, including the operator's own.
pub fn patches(target: Target<'_>) -> Vec<Write> {
    let (mut appended, mut kubelet) = (BTreeMap::<&str, Vec<(&str, &str)>>::new(), Vec::from_iter(reservation(target)));
    for patch in target.node.select(&target.cluster.kubernetes.patches) {
        match patch {
            Patch::Kubelet(settings) => kubelet.push(Value::Object(settings.clone())),
            Patch::Flags { .. } if !target.node.control_plane => {}
            Patch::Flags { component, flags } => appended
                .entry(component)
                .or_default()
                .extend(flags.iter().map(|(name, value)| (name.as_str(), value.as_str()))),
        }
    }
    let flags = appended.into_iter().map(|(component, flags)| {
        Write::new(format!("{PATCHES}/{component}-kubelift+json.yaml"), appending(flags.into_iter()))
    });
    let kubelet = (!kubelet.is_empty())
        .then(|| Write::new(format!("{PATCHES}/kubeletconfiguration-kubelift+merge.yaml"), documents(kubelet)));
    flags.chain(kubelet).collect()
}

/// A JSON patch that appends these flags to a static pod's command.
pub fn appending<'a>(flags: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let append = |(name, value)| json!({ "op": "add", "path": "/spec/containers/0/command/-", "value": format!("--{name}={value}") });
    yaml::emit(&flags.map(append).collect())
}

/// `systemReserved` for a host that is large enough to need more than the cluster's default. The thresholds lie below
/// the usual machine sizes, so that memory taken by the kernel does not move a host into a lower tier.
fn reservation(target: Target<'_>) -> Option<Value> {
    const MEMORY: [(u64, &str); 4] = [(56, "3Gi"), (28, "2Gi"), (14, "1Gi"), (7, "512Mi")];
    const CPU: [(u32, &str); 2] = [(32, "500m"), (8, "250m")];
    let memory = MEMORY.iter().find(|(gib, _)| target.host.memory_mib >= gib << 10).map(|(_, size)| ("memory", *size));
    let cpu = CPU.iter().find(|(cpus, _)| target.host.cpus >= *cpus).map(|(_, share)| ("cpu", *share));
    let reserved = BTreeMap::from_iter(cpu.into_iter().chain(memory));
    (target.cluster.hardening.scales_reservation && !reserved.is_empty()).then(|| json!({ "systemReserved": reserved }))
}

/// Gives one run its own token and certificate key, and an id and an encryption key for a cluster that needs them.
pub fn fresh_secrets(secrets: &mut Secrets) -> Result<(), getrandom::Error> {
    let (mut id, mut token, mut key, mut cluster, mut at_rest) = ([0; 3], [0; 16], [0; 32], [0; 16], [0; 32]);
    [&mut id[..], &mut token, &mut key, &mut cluster, &mut at_rest].into_iter().try_for_each(getrandom::fill)?;
    let token: String = token.iter().filter_map(|byte| char::from_digit(u32::from(byte % 32), 32)).collect();
    secrets.set(secret(TOKEN), format!("{}.{token}", digest::hex(&id)));
    secrets.set(secret(CERTIFICATE_KEY), digest::hex(&key));
    secrets.set(secret(super::encryption::NEW_KEY), BASE64_STANDARD.encode(at_rest));
    secrets.set(captured(NEW_CLUSTER_ID), digest::hex(&cluster));
    Ok(())
}

/// Puts well-formed zeros in kubeadm's placeholders, so that a rendered file can be validated.
pub fn with_placeholders(content: &str) -> String {
    let zeros = "0".repeat(64);
    let content = content.replace(&secret(TOKEN), "000000.0000000000000000");
    content.replace(&secret(CERTIFICATE_KEY), &zeros).replace(&captured(CA_HASH), &zeros)
}

pub fn init_configuration(target: Target<'_>) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        "localAPIEndpoint": api_server(target),
        "nodeRegistration": registration(target),
        "patches": { "directory": PATCHES },
    })
}

fn api_server(target: Target<'_>) -> Value {
    let address = target.host.api_address(target.node);
    json!({ "advertiseAddress": address.ip(), "bindPort": address.port() })
}

fn registration(target: Target<'_>) -> Value {
    let taints = crate::action::api::node::taints(target.node)
        .into_iter()
        .map(|taint| json!({ "key": taint.key, "value": taint.value.unwrap_or_default(), "effect": taint.effect }));
    let addresses = [target.node.internal_address].into_iter().chain(target.second_address());
    let addresses = Vec::from_iter(addresses.map(|address| address.to_string())).join(",");
    json!({
        "name": target.node.name,
        "criSocket": containerd_config::SOCKET,
        "kubeletExtraArgs": [{ "name": "node-ip", "value": addresses }],
        "taints": taints.collect::<Vec<_>>(),
    })
}

pub fn ignore_flag(cluster: &Cluster) -> String {
    format!("--ignore-preflight-errors={}", cluster.kubernetes.ignored_checks)
}
