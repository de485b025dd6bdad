//! Checks that each file named by a static pod's flags is mounted into the pod, and adds the missing volumes.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::settings::Settings;
use super::types::literal;
use super::{Context, files};
use crate::inventory::yaml::field::Field;
use crate::manifest::references::{self, Reference};
use crate::model::{CERTIFICATES_DIR, NamedFile, POLICY_DIR};
use crate::support::digest::Digest;
use crate::support::yaml::tree::truth;

/// kubeadm mounts these into the API server and the controller manager.
const CA_DIRS: [&str; 6] = [
    "/etc/ssl/certs",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ca-certificates",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];
/// Suffixes of the flags that name an input file. The first list is for files that all control planes share, and the
/// second for files that differ by node.
const SHARED_FILE_SUFFIXES: [&str; 9] = [
    "-config",
    "-config-file",
    "-policy-file",
    "ca-file",
    "-cafile",
    "-authority",
    "-auth-file",
    "-manifest",
    "service-account-key-file",
];
const PER_NODE_FILE_SUFFIXES: [&str; 8] = [
    "-file",
    "kubeconfig",
    "-certfile",
    "-keyfile",
    "-certificate",
    "-client-key",
    "-filepath-nfs",
    "-filepath-hostpath",
];
/// Limits how many references from one file to another are followed.
const MOST_FILES: usize = 64;
const LOG: &str = "audit-log-path";

#[derive(Clone)]
pub struct Volume {
    pub name: String,
    pub on_host: String,
    pub in_pod: String,
    pub read_only: bool,
    pub path_type: &'static str,
}

pub struct Mounts<'a> {
    list: Field<'a>,
    program: &'static str,
    /// The volumes that kubeadm mounts, and those in the inventory's `extraVolumes`.
    given: Vec<Volume>,
    ours: Vec<Volume>,
}

impl Volume {
    pub fn dir(name: &str, path: &str) -> Self {
        Self {
            name: name.into(),
            on_host: path.into(),
            in_pod: path.into(),
            read_only: true,
            path_type: "DirectoryOrCreate",
        }
    }
}

impl<'a> Mounts<'a> {
    pub fn of(program: &'static str, section: &Field<'a>, kubeadm: &Field, context: &Context) -> Self {
        let pki = kubeadm.tree.get("certificatesDir").as_text().unwrap_or(CERTIFICATES_DIR);
        let (etcds, data) = (format!("{pki}/etcd"), section.tree.get("dataDir").as_text().unwrap_or("/var/lib/etcd"));
        let external = ["caFile", "certFile", "keyFile"].map(|key| kubeadm.tree.find(&["etcd", "external", key]));
        let external = Vec::from_iter(external.iter().filter_map(|file| Some(file.as_text()?.rsplit_once('/')?.0)));
        let kubeadms = match program {
            "kube-apiserver" => [&[pki][..], &CA_DIRS, &external].concat(),
            "kube-controller-manager" => [&[pki, "/etc/kubernetes/controller-manager.conf"][..], &CA_DIRS].concat(),
            "kube-scheduler" => vec!["/etc/kubernetes/scheduler.conf"],
            _ => vec![&etcds, data],
        };
        let (list, mut given) =
            (section.get("extraVolumes"), Vec::from_iter(kubeadms.iter().map(|it| Volume::dir("", it))));
        for volume in if list.is_set() { list.items() } else { Vec::new() } {
            let text = |key| volume.tree.get(key).as_text().unwrap_or_default();
            let is_replaced = ["k8s-certs", "ca-certs", "kubeconfig"].contains(&text("name"));
            if !is_replaced && kubeadms.iter().take(2).any(|path| Path::new(path) == text("mountPath")) {
                volume.get("mountPath").unfit("kubeadm mounts this itself; remove the volume");
            }
            let read_only = truth(text("readOnly")) == Some(true);
            given.push(Volume { on_host: text("hostPath").into(), read_only, ..Volume::dir("", text("mountPath")) });
        }
        let mut mounts = Self { list, program, given, ours: Vec::new() };
        for volume in context.policies.volumes(section).into_iter().filter(|_| program == "kube-apiserver") {
            mounts.ours.extend(mounts.volume_containing(&volume.in_pod).is_none().then_some(volume));
        }
        mounts
    }

    /// Returns the files that the flags name. Mounts the files that `services.files` delivers, and refuses any other
    /// file that the pod would not see.
    pub fn named_files(&mut self, flags: &Settings, context: &Context) -> Vec<NamedFile> {
        let mut named = Vec::new();
        for (name, field) in flags.all().filter(|(name, _)| *name != "runtime-config") {
            let is_shared = name == "config" || SHARED_FILE_SUFFIXES.iter().any(|ending| name.ends_with(ending));
            let paths = match literal(field).filter(|text| !text.is_empty()) {
                Some(pair) if name == "tls-sni-cert-key" => {
                    pair.split(':').take(1).flat_map(|it| it.split(',')).collect()
                }
                Some(path) if is_shared || PER_NODE_FILE_SUFFIXES.iter().any(|ending| name.ends_with(ending)) => {
                    vec![path]
                }
                _ => Vec::new(),
            };
            let mut paths = Vec::from_iter(paths.into_iter().map(|path| (path.to_owned(), false)));
            let mut seen = BTreeSet::new();
            while let Some((path, is_inner)) = paths.pop().filter(|_| seen.len() < MOST_FILES) {
                let is_ours = context.policies.flags.iter().any(|(_, ours)| *ours == path);
                let on_host = if is_ours || !seen.insert(path.clone()) {
                    None
                } else {
                    self.host_path(&path, is_inner, field, context)
                };
                let Some(on_host) = on_host else { continue };
                let content = context.delivered(&on_host).unwrap_or_default();
                files::check(flags, name, &content);
                paths.extend(self.follow_references(&path, &content).into_iter().map(|inner| (inner, true)));
                named.push(NamedFile {
                    program: flags.program.name,
                    setting: format!("--{name}"),
                    path: on_host,
                    is_shared,
                });
            }
        }
        match flags.text(LOG).filter(|path| path.starts_with('/')).map(|path| self.volume_containing(path)) {
            Some(Some(volume)) => flags.refuse_if(
                volume.read_only,
                LOG,
                "the volume that holds this path is read-only; write the log elsewhere",
            ),
            Some(None) => flags.get(LOG).into_iter().for_each(|field| {
                field.warn(
                    "no volume holds this file, so the log is lost when the container is replaced; add its directory \
                     to extraVolumes",
                )
            }),
            None => {}
        }
        named
    }

    /// The files that the settings in `rbac.admission_plugins` refer to.
    pub fn files_of_plugins(&mut self, plugins: &Field, context: &Context) -> Vec<NamedFile> {
        let (mut named, program) = (Vec::new(), self.program);
        for (name, settings) in plugins.entries().into_iter().filter(|_| program == "kube-apiserver") {
            for path in self.follow_references(POLICY_DIR, &settings.tree.to_json()) {
                let file =
                    |path| NamedFile { program, setting: format!("admission plugin {name}"), path, is_shared: true };
                named.extend(self.host_path(&path, true, &settings, context).map(file));
            }
        }
        named
    }

    /// Mounts the sockets that a file refers to, and returns the other files that it refers to.
    fn follow_references(&mut self, path: &str, content: &Value) -> Vec<String> {
        let mut files = Vec::new();
        for reference in references::of(path, content) {
            match reference {
                Reference::File(path) => files.push(path),
                Reference::Socket(path) if self.volume_containing(&path).is_none() => {
                    self.ours.push(volume_for_socket(&path))
                }
                Reference::Socket(_) => {}
            }
        }
        files
    }

    /// Maps a path in the pod to its path on the host. `is_inner` means that another file refers to the path, and
    /// `field` itself does not.
    fn host_path(&mut self, path: &str, is_inner: bool, field: &Field, context: &Context) -> Option<String> {
        let is_delivered = context.files.iter().any(|file| file.item.path == path);
        if self.volume_containing(path).is_none() && is_delivered && self.program != "etcd" {
            self.ours.push(volume_for_file(path));
        }
        let Some(volume) = self.volume_containing(path) else {
            field.unfit(match self.program {
                "etcd" => {
                    "etcd sees only its data directory and the `etcd` directory in certificatesDir; put the file \
                     in one of them"
                        .into()
                }
                program if is_inner => format!(
                    "this configuration refers to {path}, which {program} would not see; deliver it with \
                     services.files, which also mounts it, or add its directory to extraVolumes"
                ),
                program => format!(
                    "{program} would not see this file; deliver it with services.files, which also mounts it, or add \
                     its directory to extraVolumes"
                ),
            });
            return None;
        };
        let rest = Path::new(path).strip_prefix(&volume.in_pod).ok()?;
        Some(Path::new(&volume.on_host).join(rest).components().collect::<std::path::PathBuf>().display().to_string())
    }

    fn volume_containing(&self, path: &str) -> Option<&Volume> {
        let all = self.given.iter().chain(&self.ours).filter(|volume| volume.in_pod.starts_with('/'));
        all.filter(|volume| Path::new(path).starts_with(&volume.in_pod)).max_by_key(|volume| volume.in_pod.len())
    }

    pub fn finalize(self) {
        let as_value = |Volume { name, on_host, in_pod, read_only, path_type }| json!({ "name": name, "hostPath": on_host, "mountPath": in_pod, "readOnly": read_only, "pathType": path_type });
        if !self.ours.is_empty() {
            let given = self.list.items().into_iter().map(|volume| Value::from(volume.finalized()));
            self.list.finalize(Vec::from_iter(given.chain(self.ours.into_iter().map(as_value))));
        }
    }
}

/// Mounts the file's directory, because the file may refer to its neighbours. If the directory holds unrelated files,
/// such as admin.conf, only the file is mounted.
fn volume_for_file(path: &str) -> Volume {
    let dir = path.rsplit_once('/').map(|(dir, _)| dir).filter(|dir| {
        dir.matches('/').count() > 1
            && !["/etc/kubernetes", "/var/lib", "/usr/local", "/usr/share", "/usr/lib"].contains(dir)
    });
    let mounted = dir.unwrap_or(path);
    let volume = Volume::dir(&format!("kubelift-file-{:.8}", Digest::of(mounted).short()), mounted);
    if dir.is_some() { volume } else { Volume { path_type: "File", ..volume } }
}

/// A socket in a general-purpose directory, such as /run, is mounted alone.
fn volume_for_socket(path: &str) -> Volume {
    let volume = volume_for_file(path);
    let is_alone = volume.in_pod == path || volume.in_pod == "/var/run";
    if is_alone { Volume { path_type: "Socket", on_host: path.into(), in_pod: path.into(), ..volume } } else { volume }
}
