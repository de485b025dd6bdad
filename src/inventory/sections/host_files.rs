//! `services.files`: local files, and the hosts that get them byte for byte.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::downloads::{self, PATH_RULE};
use super::files::{Files, LARGEST};
use super::scope::Roster;
use crate::inventory::yaml::encoding;
use crate::inventory::yaml::field::Field;
use crate::model::{CERTIFICATES_DIR, HostFile, Scope, Scoped, kubeadm_files};
use crate::support::digest::Digest;

/// Files and directories that kubelift writes, each with what the user should use instead.
const OURS: [(&str, &str); 10] = [
    ("/etc/containerd/config.toml", "services.cri"),
    ("/etc/haproxy/haproxy.cfg", "services.loadbalancer.haproxy.config_file"),
    ("/etc/hosts", "services.etc_hosts"),
    ("/etc/keepalived/keepalived.conf", "services.loadbalancer.keepalived.config_file"),
    ("/etc/kubelift", "another directory"),
    ("/etc/kubernetes/patches", "services.kubeadm_patches"),
    ("/etc/systemd/system/kubelet.service", "a file in kubelet.service.d"),
    ("/var/lib/kubelet/config.yaml", "services.kubeadm_kubelet"),
    ("/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet"),
    ("/var/lib/kubelift", "another directory"),
];

pub fn read(services: &Field, roster: &Roster, files: &mut Files) -> Vec<Scoped<HostFile>> {
    let pki = services.get("kubeadm").get("certificatesDir").tree.as_text().unwrap_or(CERTIFICATES_DIR);
    let external = services.tree.find(&["kubeadm", "etcd", "external"]);
    let is_given =
        |path: &String| ["caFile", "certFile", "keyFile"].iter().any(|key| external.get(key).as_text() == Some(path));
    let kubeadms = Vec::from_iter(kubeadm_files::all(pki.trim_end_matches('/')).filter(|path| !is_given(path)));
    let file = |(path, field): (&str, Field)| {
        if !downloads::is_normal_path(path) {
            field.fail_key(format!("the destination must be {PATH_RULE}"));
        } else if let Some((_, setting)) = OURS.iter().find(|(ours, _)| Path::new(path).starts_with(ours)) {
            field.fail_key(format!("kubelift writes there itself; use {setting}"));
        } else if kubeadms.iter().any(|made| made == path) {
            field.fail_key("kubeadm makes this file; choose another name");
        } else if !services.tree.get("thirdparties").get(path).is_null() {
            field.fail_key("services.thirdparties writes this file too; keep one of them");
        }
        let field = field.of_any_form();
        let keys = ["source", "groups", "pools", "nodes", "mode", "secret"];
        let source = if field.is_map() { field.clone().keys(&keys, &[]).get("source") } else { field.clone() };
        let (scope, mode) = (roster.scope(&field, Scope::CONTROL_PLANES), downloads::mode(&field).unwrap_or(0o600));
        let is_secret = field.get("secret").flag() != Some(false);
        let bytes = bytes(&source.required("name the local file"), &files.dir)?;
        let (digest, text) = (Digest::of(&bytes), str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')));
        let content = match text {
            Some(text) => files.conceal(text.to_owned(), is_secret),
            None => files.conceal(BASE64_STANDARD.encode(&bytes), true),
        };
        Some(Scoped { scope, item: HostFile { path: path.into(), content, is_base64: text.is_none(), mode, digest } })
    };
    services.get("files").entries().into_iter().filter_map(file).collect()
}

fn bytes(source: &Field, dir: &Path) -> Option<Vec<u8>> {
    match encoding::read(&source.local_path(dir)?) {
        Ok(bytes) if bytes.len() <= LARGEST => return Some(bytes),
        Ok(_) => source
            .unfit("larger than the limit of 4 MiB; use services.thirdparties, so that the hosts download the file"),
        Err(errors) => source.unfit(errors),
    }
    None
}
