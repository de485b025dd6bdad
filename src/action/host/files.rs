//! Delivers `services.files`, and finds what must restart when a file changes.

use std::path::Path;

use crate::action::Target;
use crate::facts::marks;
use crate::inventory::STATIC_PODS;
use crate::manifest::{StaticPod, each};
use crate::model::{Daemon, HostFile};
use crate::plan::{Step, Write};

const SERVICES: [&str; 4] = ["containerd", "haproxy", "keepalived", "kubelet"];

/// Writes each file that differs. Files that only running static pods read are written later, when that node restarts.
pub fn deliver(target: Target<'_>) -> Vec<Step> {
    differing(target).filter(|file| !waits_for_its_turn(target, file)).flat_map(|file| write(target, file)).collect()
}

pub fn for_static_pods(target: Target<'_>) -> Vec<Step> {
    differing(target).filter(|file| waits_for_its_turn(target, file)).flat_map(|file| write(target, file)).collect()
}

pub fn is_changed_for(target: Target<'_>, program: &str) -> bool {
    differing(target).any(|file| restarted(target, file).contains(&program))
}

pub fn is_any_for(target: Target<'_>, program: &str) -> bool {
    target.node.select(&target.cluster.files).any(|file| reads(target, program, file))
}

fn differing<'a>(target: Target<'a>) -> impl Iterator<Item = &'a HostFile> {
    let has_its_mode =
        move |file: &HostFile| matches!(target.host.stamps.get(&file.path), Some(Some(it)) if it.mode == file.mode);
    target.node.select(&target.cluster.files).filter(move |file| !has_its_content(target, file) || !has_its_mode(file))
}

fn has_its_content(target: Target<'_>, file: &HostFile) -> bool {
    matches!(target.host.stamps.get(&file.path), Some(Some(stamp)) if stamp.digest == file.digest.to_string())
}

fn waits_for_its_turn(target: Target<'_>, file: &HostFile) -> bool {
    let restarted = restarted(target, file);
    !restarted.is_empty() && restarted.iter().all(|program| StaticPod::COMPONENTS.contains(program))
}

/// The running programs that read the file, if its content changes.
fn restarted(target: Target<'_>, file: &HostFile) -> Vec<&'static str> {
    let services = SERVICES
        .into_iter()
        .filter(|name| target.host.unit(name).active && (*name != "kubelet" || target.host.is_member()));
    let pods = StaticPod::COMPONENTS.into_iter().filter(|_| target.host.is_control_plane());
    services.chain(pods).filter(|program| !has_its_content(target, file) && reads(target, program, file)).collect()
}

/// Any file in a static pod's volume counts as read, because another file there may refer to it.
fn reads(target: Target<'_>, program: &str, file: &HostFile) -> bool {
    let (cluster, path) = (target.cluster, &file.path);
    let is_named_by = |daemon: &Daemon| {
        let config = daemon.config.as_deref().filter(|_| target.node.balancer).unwrap_or_default();
        cluster.revealed(config).contains(path)
    };
    let key = STATIC_PODS.iter().find(|(_, name)| *name == program).map(|(key, _)| *key);
    let volumes = key.and_then(|key| cluster.kubernetes.cluster_configuration.get(key)).map(|it| &it["extraVolumes"]);
    let mut mounted = volumes.into_iter().flat_map(each).filter_map(|volume| volume["hostPath"].as_str());
    match program {
        "containerd" => target.containerd().to_string().contains(path),
        "haproxy" => is_named_by(&cluster.balancing.haproxy),
        "keepalived" => is_named_by(&cluster.balancing.keepalived),
        "kubelet" if ["/etc/default/kubelet", "/etc/sysconfig/kubelet"].contains(&path.as_str()) => true,
        _ => {
            target
                .node
                .select(&cluster.kubernetes.named_files)
                .any(|named| named.program == program && named.path == *path)
                || mounted.any(|dir| Path::new(path).starts_with(dir))
        }
    }
}

/// Marks every restart as pending before the file changes. The first program's marker is written with the file, so that
/// the previous content is restored if that program's restart fails.
fn write(target: Target<'_>, file: &HostFile) -> Vec<Step> {
    let work = |program| if StaticPod::COMPONENTS.contains(&program) { marks::POLICIES } else { program };
    let mut markers = Vec::from_iter(restarted(target, file).into_iter().map(work).map(marks::pending));
    markers.dedup();
    let mut markers = markers.into_iter().map(Some);
    let content = Write {
        private: file.mode & 0o077 == 0,
        mode: Some(format!("{:o}", file.mode)),
        is_base64: file.is_base64,
        marker: markers.next().flatten(),
        ..Write::new(&file.path, &file.content)
    };
    let others = markers.map(|marker| Write { marker, ..Write::new("/run/kubelift/changed-file", &file.path) });
    others.chain([content]).map(|file| Step::write(target.name(), file)).collect()
}
