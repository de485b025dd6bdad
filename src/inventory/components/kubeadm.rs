//! The ClusterConfiguration's own values.

use super::types::{Program, literal};
use crate::inventory::yaml::field::Field;
use crate::model::known::Kind;
use crate::model::{is_dns_name, is_word};
use crate::support::yaml::error::suggest;

const ALGORITHMS: [(&str, u32); 5] =
    [("RSA-2048", 0), ("RSA-3072", 0), ("RSA-4096", 0), ("ECDSA-P256", 0), ("ECDSA-P384", 34)];
const PATH_TYPES: [&str; 7] =
    ["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];

pub fn check(section: &Field, minor: u32) {
    let (kubeadm, etcd, dns) =
        (Program { name: "kubeadm", minor }, section.get("etcd").get("local"), section.get("dns"));
    let typed: [(&Field, &[&str]); 4] = [
        (section, &["certificatesDir", "featureGates", "certificateValidityPeriod", "caCertificateValidityPeriod"]),
        (&etcd, &["dataDir", "imageRepository", "imageTag", "serverCertSANs", "peerCertSANs"]),
        (&dns, &["imageRepository", "imageTag", "disabled"]),
        (&section.get("proxy"), &["disabled"]),
    ];
    for (parent, keys) in typed {
        keys.iter().for_each(|key| kubeadm.check_key(key, &parent.get(key)));
    }
    let gates = section.get("featureGates");
    for (gate, field) in if gates.is_map() { gates.entries() } else { Vec::new() } {
        kubeadm.check_name(Kind::Gate, gate, &field);
    }
    let algorithms = Vec::from_iter(ALGORITHMS.iter().filter(|(_, from)| *from <= minor).map(|(name, _)| *name));
    one_of(&section.get("encryptionAlgorithm"), &algorithms);
    for dir in [section.get("certificatesDir"), etcd.get("dataDir")] {
        expect(&dir, |text| text.starts_with('/'), "an absolute path");
    }
    for name in ["serverCertSANs", "peerCertSANs"].iter().flat_map(|key| etcd.get(key).items()) {
        let is_name = |text: &str| super::values::is_ip(text) || is_dns_name(text.trim_start_matches("*."));
        expect(&name, is_name, "an IP address, or a DNS name in lower case");
    }
    for parent in [section, &etcd, &dns] {
        let is_path = |part: &str| is_word(part, "._-") && !part.contains(char::is_uppercase);
        let is_repository = |text: &str| text.trim_end_matches('/').split('/').skip(1).all(is_path);
        expect(&parent.get("imageRepository"), is_repository, "a registry, and a path in lower case");
        expect(&parent.get("imageTag"), |text| is_word(text, "._-@:"), "an image's tag");
    }
    for component in ["apiServer", "controllerManager", "scheduler"] {
        volumes(kubeadm, &section.get(component).get("extraVolumes"));
    }
}

/// kubeadm does not validate `extraVolumes`, and the kubelet ignores a static pod that has an invalid volume.
fn volumes(kubeadm: Program, list: &Field) {
    kubeadm.check_key("extraVolumes", list);
    let all = list.items();
    for (at, volume) in all.iter().enumerate() {
        for key in ["name", "hostPath", "mountPath"] {
            let (field, text) = (volume.get(key), volume.tree.get(key).as_text().unwrap_or_default());
            let is_valid = match key {
                "name" => is_dns_name(text) && !text.contains('.'),
                _ => text.starts_with('/') && !text.split('/').any(|part| part == ".."),
            };
            if !is_valid {
                field.unfit(if key == "name" {
                    "expected a name of a-z, 0-9 and `-`"
                } else {
                    "expected an absolute path"
                });
            } else if key != "hostPath" && all[..at].iter().any(|other| other.tree.get(key).as_text() == Some(text)) {
                field.unfit("another volume has this value too; each needs its own");
            }
        }
        one_of(&volume.get("pathType"), &PATH_TYPES);
    }
}

fn expect(field: &Field, is_valid: impl Fn(&str) -> bool, expected: &str) {
    if literal(field).is_some_and(|text| !text.is_empty() && !is_valid(text)) {
        field.unfit(format!("expected {expected}"));
    }
}

fn one_of(field: &Field, choices: &[&str]) {
    if let Some(text) = literal(field).filter(|text| !text.is_empty() && !choices.contains(text)) {
        field.unfit(format!("not known; {}", suggest(text, choices)));
    }
}
