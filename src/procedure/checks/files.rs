//! Checks that the files named in the components' settings exist on the hosts, and are the same on each.

use std::collections::BTreeMap;
use std::path::Path;

use crate::action::Target;
use crate::facts::Facts;
use crate::model::{Cluster, NamedFile, kubeadm_files};
use crate::plan::{Finding, Severity};
use crate::procedure::api_node;

pub fn named(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let (mut findings, mut copies) = (Vec::new(), BTreeMap::<&str, Vec<(Target<'_>, &str)>>::new());
    let (first, etcd) =
        (api_node(cluster, facts).map(Target::name), cluster.kubernetes.external_etcd().unwrap_or_default());
    for target in Target::all(cluster, facts) {
        // kubeadm copies an external etcd's files to a node that joins.
        let joins = !target.host.is_member() && Some(target.name()) != first;
        let comes_later = |path: &String| match etcd.files().any(|file| file == path) {
            true => joins || target.node.select(&cluster.files).any(|file| file.path == *path),
            false => is_provided(target, path),
        };
        for file in target.node.select(&cluster.kubernetes.named_files).filter(|file| !comes_later(&file.path)) {
            match target.host.stamps.get(&file.path) {
                Some(None) => findings.push(absent(file).on(target.name())),
                Some(Some(stamp)) if file.is_shared => {
                    copies.entry(&file.path).or_default().push((target, &stamp.digest))
                }
                _ => {}
            }
        }
    }
    findings.into_iter().chain(copies.into_iter().flat_map(|(path, copies)| differing(path, copies))).collect()
}

fn absent(NamedFile { program, setting, path, .. }: &NamedFile) -> Finding {
    Finding::error(
        format!("{path} is missing, and {program} would not start without it: its {setting} names it"),
        "deliver it to this node with services.files, or put it there yourself",
    )
}

/// Compares each copy with that of the first joined node. A node with a different copy would behave differently.
fn differing(path: &str, mut copies: Vec<(Target<'_>, &str)>) -> Vec<Finding> {
    copies.sort_by_key(|(target, _)| !target.host.is_member());
    let Some(&(first, digest)) = copies.first() else { return Vec::new() };
    let finding = |(target, _): &(Target<'_>, &str)| {
        let message = format!("its {path} differs from that of {}", first.name());
        let severity = if target.host.is_member() { Severity::Warning } else { Severity::Error };
        let fix = "make the copies the same, or deliver the right one with services.files";
        Finding { severity, is_drift: true, ..Finding::error(message, fix) }.on(target.name())
    };
    copies.iter().filter(|(_, own)| *own != digest).map(finding).collect()
}

/// Whether this plan puts the file on the host.
pub fn is_provided(target: Target<'_>, path: &str) -> bool {
    let (cluster, node, is_in) = (target.cluster, target.node, |dir: &str| Path::new(path).starts_with(dir));
    let mut downloads = node.select(&cluster.downloads.files);
    let comes_with_the_node = is_in("/etc/ssl/certs") && !target.host.packages.contains("ca-certificates")
        || kubeadm_files::all(target.certificates_dir()).any(|made| made == path);
    node.select(&cluster.files).any(|file| file.path == path)
        || downloads.any(|file| file.destination == path || file.unpack.as_deref().is_some_and(is_in))
        || comes_with_the_node && !target.host.is_member()
}

#[cfg(test)]
mod tests {
    use crate::facts::Stamp;
    use crate::plan::Severity::{Error, Warning};
    use crate::procedure::fixture::{deploy, healthy, host, said};

    #[test]
    fn a_named_file_is_on_every_master_and_the_same() {
        const PATH: &str = "/etc/kubernetes/pki/tokens.csv";
        let (cluster, mut facts) =
            healthy(&format!("kubeadm: {{apiServer: {{extraArgs: {{token-auth-file: {PATH}}}}}}}"));
        for (master, digest) in [("m1", Some("a")), ("m2", Some("b")), ("m3", None)] {
            let stamp = digest.map(|digest| Stamp { digest: digest.into(), mode: 0o600 });
            host(&mut facts, master).stamps.insert(PATH.into(), stamp);
        }
        let plan = deploy(&cluster, &facts);
        assert!(matches!(&said(&plan, Error)[..], [one] if one.starts_with(&format!("m3: {PATH} is missing"))));
        assert!(said(&plan, Warning).contains(&format!("m2: its {PATH} differs from that of m1")));
    }
}
