//! Downloaded programs and files: kubeadm, kubelet, kubectl, Helm and the inventory's third parties.

use super::{hosts, packages};
use crate::action::Target;
use crate::facts::{Arch, Wanted, marks};
use crate::model::{Checksum, Cluster, Cni, Thirdparty, Version};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};

const CNI_PLUGINS: Version = Version::new(1, 7, 1);
/// The reference plugin with which Cilium serves hostPorts beside kube-proxy.
pub const PORTMAP: &str = "portmap";
const MIRROR_LOGIN: &str = "/run/kubelift/mirror";
const KUBERNETES: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];

pub struct Download {
    destination: String,
    url: String,
    /// As `download` in the template takes it.
    check: String,
    mode: u32,
    owner: String,
    /// Of a binary whose version the facts tell.
    version: Option<Version>,
    /// Commands that follow it.
    then: Vec<Vec<String>>,
}

/// The programs that a node lacks. Those of a member are for `upgrade` to change.
fn binaries(target: Target<'_>, runs_helm: bool) -> Vec<Download> {
    let (host, version) = (target.host, target.cluster.kubernetes.version);
    let lacks = |name: &&str| match host.binary(name) {
        Some(installed) => installed != version && !host.is_member(),
        None => true,
    };
    let kubernetes = needed(target).filter(lacks).map(|name| kubernetes(target, name, &host.bin_dir));
    let plugins = reference_plugin(target.cluster).and_then(|needed| cni_plugins(target, needed));
    kubernetes.chain(helm(target).filter(|_| runs_helm)).chain(plugins).collect()
}

/// The one of the reference CNI plugins that shows whether a host has those that its pod network calls.
fn reference_plugin(cluster: &Cluster) -> Option<&'static str> {
    match cluster.network.cni.filter(|cni| cluster.network.wanted == Some(*cni))? {
        Cni::Flannel => Some("bridge"),
        Cni::Cilium if !cluster.network.cilium.replaces_kube_proxy => Some(PORTMAP),
        _ => None,
    }
}

/// The reference CNI plugins, where the host lacks the `needed` one. Those that it has stay as they are.
pub fn cni_plugins(target: Target<'_>, needed: &str) -> Option<Download> {
    let base = &target.cluster.downloads.cni_plugins;
    let url = format!("{base}/{CNI_PLUGINS}/cni-plugins-linux-{}-{CNI_PLUGINS}.tgz", arch(target));
    let archive = "/var/lib/kubelift/cni-plugins.tgz";
    (target.node.runs_kubernetes() && !target.host.cni_plugins.contains(needed)).then(|| Download {
        then: vec![["add_absent", archive, "/opt/cni/bin"].map(String::from).into()],
        ..Download::binary(archive.into(), format!("{url}.sha256"), url)
    })
}

/// The Kubernetes programs that a node runs. kubectl is of no use where there are no credentials.
fn needed(target: Target<'_>) -> impl Iterator<Item = &'static str> {
    KUBERNETES.into_iter().filter(move |name| target.node.control_plane || (target.node.worker && *name != "kubectl"))
}

/// For an upgrade. kubeadm takes its place at once; the others wait until the node is drained.
pub fn next(target: Target<'_>, kubeadm: bool, others: bool) -> Vec<Download> {
    let dir = staging_dir(target.cluster.kubernetes.version);
    let kubeadm = kubeadm.then(|| kubernetes(target, "kubeadm", &target.host.bin_dir));
    let staged = needed(target).filter(|name| others && *name != "kubeadm").map(|name| kubernetes(target, name, &dir));
    // kubeadm is last, so that a newer one beside nothing staged is known to be the operator's.
    let downloads = staged.chain(kubeadm);
    // Written out one by one, so that etcd's own writes never queue behind all of them.
    downloads
        .map(|download| Download { then: vec![vec!["sync".into(), download.destination.clone()]], ..download })
        .collect()
}

/// What an earlier upgrade has left, or one that is being undone.
pub fn unstage(target: Target<'_>, but: Option<Version>) -> Step {
    let spared = but.map(|version| ["!".into(), "-name".into(), version.to_string()]);
    let find = ["find", "/var/cache/kubelift", "-mindepth", "1", "-maxdepth", "1"].map(String::from);
    let remove = ["-exec", "rm", "-rf", "{}", "+"].map(String::from);
    let script = Script::new().include("mkdir -p /var/cache/kubelift\n");
    let script = script.command(find.into_iter().chain(spared.into_iter().flatten()).chain(remove));
    let step = target.run("Remove the binaries that were staged for another version", script);
    if but.is_none() { step.leaves(Transition::Unstaged) } else { step }
}

pub fn staged(version: Version, program: &str) -> String {
    format!("{}/{program}", staging_dir(version))
}

pub fn staging_dir(version: Version) -> String {
    format!("/var/cache/kubelift/{version}")
}

/// The inventory's own sources that do not name the version, and so may be of another.
pub fn unversioned_sources<'a>(target: Target<'a>) -> impl Iterator<Item = &'a Thirdparty> {
    let version = target.cluster.kubernetes.version.to_string();
    needed(target)
        .filter_map(move |name| own_source(target, name))
        .filter(move |file| !target.cluster.revealed(&file.source).contains(version.trim_start_matches('v')))
}

fn kubernetes(target: Target<'_>, name: &str, dir: &str) -> Download {
    let (destination, version) = (format!("{dir}/{name}"), target.cluster.kubernetes.version);
    if let Some(file) = own_source(target, name) {
        return Download { destination, version: Some(version), ..Download::of(file) };
    }
    let base = &target.cluster.downloads.kubernetes;
    let url = format!("{base}/{version}/bin/linux/{}/{name}", arch(target));
    Download { version: Some(version), ..Download::binary(destination, format!("{url}.sha256"), url) }
}

pub fn helm(target: Target<'_>) -> Option<Download> {
    let (downloads, arch) = (&target.cluster.downloads, arch(target));
    if let Some(file) = own_source(target, "helm") {
        return target.host.binary("helm").is_none().then(|| Download::of(file));
    }
    let url = format!("{}/helm-{}-linux-{arch}.tar.gz", downloads.helm, downloads.helm_version);
    let archive = "/var/lib/kubelift/helm.tar.gz";
    (target.host.binary("helm") != Some(downloads.helm_version)).then(|| Download {
        version: Some(downloads.helm_version),
        then: vec![["extract", "/usr/bin/helm", archive, &format!("linux-{arch}/helm")].map(String::from).into()],
        ..Download::binary(archive.into(), format!("{url}.sha256sum"), url)
    })
}

pub fn install(target: Target<'_>, runs_helm: bool) -> Vec<Step> {
    let mut steps = download(target, "Download binaries", binaries(target, runs_helm));
    for file in absent_files(target) {
        // A program that a power cut truncated is seen to be broken. Of a file there is only its receipt.
        let mut durable = Download::of(file);
        durable.then.push(vec!["sync".into(), "--file-system".into(), file.destination.clone()]);
        steps.extend(download(target, &format!("Download {}", file.destination), vec![durable]));
        steps.extend(target.write(receipt(file)));
    }
    steps
}

/// Whether a new host can download as it is, so that its binaries may arrive while its packages are installed.
pub fn can_precede_the_packages(target: Target<'_>) -> bool {
    let has_tools = ["ca-certificates", "tar"].iter().all(|name| target.host.packages.contains(*name));
    // The inventory's files may hold a mirror's CA, and a third party may belong to a user that a package creates.
    let needs_more = hosts::names_will_change(target)
        || target.node.select(&target.cluster.files).next().is_some()
        || absent_files(target).next().is_some();
    // The download has to come last, if a package brings the same programs.
    let is_packaged = packages::needed(target).any(|name| name.starts_with("kube"));
    target.host.has_curl && has_tools && !needs_more && !is_packaged && !target.host.is_member()
}

pub fn download(target: Target<'_>, title: &str, downloads: Vec<Download>) -> Vec<Step> {
    let cluster = target.cluster;
    let is_guarded = downloads.iter().any(|download| cluster.access_to(&download.url) == Some(&cluster.mirror_access));
    let mirror = cluster.downloads.mirror.as_ref().filter(|_| is_guarded);
    let login = mirror.into_iter().flat_map(|_| cluster.mirror_access.files(MIRROR_LOGIN));
    let login = login.map(|(path, content)| Step::write(target.name(), Write::new(path, content)));
    let mut script = mirror
        .into_iter()
        .fold(Script::new(), |script, mirror| script.set("MIRROR", mirror).set("LOGIN", MIRROR_LOGIN))
        .include(template!("host/claim.sh"))
        .include(template!("host/proxy.sh"))
        .include(template!("host/download.sh"));
    let mut leaves = Vec::new();
    for Download { destination, url, check, mode, owner, version, then } in downloads {
        leaves.extend(version.map(|version| Transition::Installed(destination.clone(), version)));
        script = script.note(format!("{destination} from {url}"));
        script = script.command(["download".into(), destination, url, format!("{mode:o}"), owner, check]);
        for words in then {
            script = match Vec::from_iter(words.iter().map(String::as_str))[..] {
                ["extract", file, ..] => script.note(format!("{file} from that archive")),
                ["unpack" | "add_absent", _, dir] => script.note(format!("Unpacks it into {dir}")),
                _ => script,
            }
            .command(words);
        }
    }
    let fix = "check the mirror in registry.thirdparties or services.downloads, and the node's free space";
    login.chain((!script.commands.is_empty()).then(|| Step { leaves, ..target.run(title, script).fix(fix) })).collect()
}

pub fn wanted(target: Target<'_>, runs_helm: bool) -> Vec<Wanted> {
    binaries(target, runs_helm)
        .into_iter()
        .chain(absent_files(target).map(Download::of))
        .flat_map(Download::wanted)
        .collect()
}

fn absent_files<'a>(target: Target<'a>) -> impl Iterator<Item = &'a Thirdparty> {
    target.node.select(&target.cluster.downloads.files).filter(move |file| {
        let is_program = KUBERNETES.iter().chain(&["helm"]).any(|name| file.destination == format!("/usr/bin/{name}"));
        !is_program && (!target.host.present.contains(&file.destination) || target.write(receipt(file)).is_some())
    })
}

fn own_source<'a>(target: Target<'a>, program: &str) -> Option<&'a Thirdparty> {
    target.node.select(&target.cluster.downloads.files).find(|file| file.destination == format!("/usr/bin/{program}"))
}

fn receipt(file: &Thirdparty) -> Write {
    let Download { url, check, mode, owner, .. } = Download::of(file);
    let unpacked = file.unpack.as_deref().unwrap_or("-");
    Write::new(marks::receipt(&file.destination), format!("{url} {check} {mode:o} {owner} {unpacked}\n"))
}

fn arch(target: Target<'_>) -> &'static str {
    match target.host.platform.arch {
        Arch::Amd64 => "amd64",
        Arch::Arm64 => "arm64",
    }
}

impl Download {
    fn binary(destination: String, check: String, url: String) -> Self {
        Self { destination, url, check, mode: 0o755, owner: "root".into(), version: None, then: Vec::new() }
    }

    fn of(file: &Thirdparty) -> Self {
        Self {
            destination: file.destination.clone(),
            url: file.source.clone(),
            check: match &file.checksum {
                Some(Checksum::Sha1(hex)) => format!("sha1:{hex}"),
                Some(Checksum::Sha256(hex)) => format!("sha256:{hex}"),
                None => "none".into(),
            },
            mode: file.mode,
            owner: file.owner.clone(),
            version: None,
            then: file.unpack.iter().map(|dir| vec!["unpack".into(), file.destination.clone(), dir.clone()]).collect(),
        }
    }

    pub fn wanted(self) -> impl Iterator<Item = Wanted> {
        let sums = self.check.starts_with("http").then(|| Wanted::file(&self.check));
        [Wanted { checksum: Some(self.check).filter(|check| check != "none"), ..Wanted::file(&self.url) }]
            .into_iter()
            .chain(sums)
    }
}
