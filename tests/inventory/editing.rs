//! What an upgrade reads and writes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use kubelift::inventory::UpgradeProcedure;
use kubelift::model::Version;
use kubelift::support::files;

use crate::parse;

const NEW: Version = Version::new(1, 34, 1);

#[test]
fn only_the_version_changes() {
    for (before, after) in [
        ("# é\nservices:\n  kubeadm:\n    KEY: '1.33.4' # é\n", "# é\nservices:\n  kubeadm:\n    KEY: 'NEW' # é\n"),
        ("services: {é: é, kubeadm: {KEY: v1.33.4}}", "services: {é: é, kubeadm: {KEY: NEW}}"),
        ("services: {kubeadm: {a: b}}", "services: {kubeadm: {KEY: NEW, a: b}}"),
        ("services: {}\n", "services: {kubeadm: {KEY: NEW}}\n"),
        ("{a: b}\n", "{services: {kubeadm: {KEY: NEW}}, a: b}\n"),
        ("a: b\n", "a: b\nservices:\n  kubeadm:\n    KEY: NEW\n"),
        ("a: b\n...\n", "services:\n  kubeadm:\n    KEY: NEW\na: b\n...\n"),
        ("services: # c\n    # d\n    a: b", "services: # c\n    kubeadm:\n      KEY: NEW\n    # d\n    a: b"),
        ("services: # c\na: b\n", "services: # c\n  kubeadm:\n    KEY: NEW\na: b\n"),
        ("services:\n  kubeadm:\n    KEY: ~ # c\n", "services:\n  kubeadm:\n    KEY: NEW # c\n"),
    ] {
        let fill = |text: &str| text.replace("KEY", "kubernetesVersion").replace("NEW", "v1.34.1");
        let edited = parse(fill(before)).unwrap().with_version(NEW).unwrap();
        assert_eq!(edited.text(), fill(after));
        assert!(edited.sets_version());

        let windows = |text| -> Vec<u8> {
            format!("\u{feff}{}", fill(text).replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
        };
        assert_eq!(parse(windows(before)).unwrap().with_version(NEW).unwrap().bytes(), windows(after));
    }
}

#[test]
fn a_version_that_comes_from_elsewhere_is_left_to_the_operator() {
    for (text, reason) in [
        ("services: {kubeadm: {kubernetesVersion: '{{ values.v }}'}}", "template"),
        ("services: {kubeadm: {kubernetesVersion: &v v1.33.4}}", "anchor"),
        ("values: &v v1.33.4\nservices: {kubeadm: {kubernetesVersion: *v}}", "alias"),
        ("values: &v {kubernetesVersion: v1.33.4}\nservices: {kubeadm: {<<: *v}}", "alias"),
    ] {
        let message = parse(text).unwrap().with_version(NEW).unwrap_err().to_string();
        assert!(message.contains(reason) && message.contains("v1.34.1 by hand"), "{message}");
    }
}

#[test]
fn a_procedure_file_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |text| fs::write(&file, text).map(|()| UpgradeProcedure::read(file.path())).unwrap();
    let procedure =
        read("upgrade_plan: [v1.33.6, 1.34.1]\nupgrade_nodes: [a, {name: b}]\ngrace_period: 5\nv1.34.1: {plugins: {}}")
            .unwrap();
    assert_eq!(procedure.plan, [Version::new(1, 33, 6), NEW]);
    assert_eq!((procedure.disable_eviction, procedure.grace_period, procedure.nodes.len()), (false, Some(5), 2));
    assert_eq!(procedure.warnings, ["v1.34.1: accepted, but not applied"]);
    let message = read("upgrade_plan: [v1.34.1, v1.33.6]\ndisable_eviction: true").unwrap_err().to_string();
    assert!(message.contains("not newer") && message.contains("did you mean `disable-eviction`"), "{message}");
}

#[test]
fn replacing_a_file_follows_its_link_and_keeps_its_mode() {
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    symlink("real", &link).unwrap();
    files::replace(&link, b"one", Some(0o640)).unwrap();
    files::replace(&link, b"two", None).unwrap();
    assert_eq!(fs::read(&real).unwrap(), b"two");
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_node_is_removed_in_any_layout_and_comments_stay() {
    let (a, b) = ("{internal_address: 203.0.113.1, roles: master}", "{internal_address: 203.0.113.2, roles: [worker]}");
    let block = "  - # old\n    internal_address: 203.0.113.2 # its own\n\n    roles:\n    - worker\n";
    for (before, position, after) in [
        (
            format!("nodes:\n  - {a}\n{block}\n# next\nvalues: {{}}\n"),
            1,
            format!("nodes:\n  - {a}\n\n# next\nvalues: {{}}\n"),
        ),
        (format!("nodes:\n{block}  # the master\n  - {a}"), 0, format!("nodes:\n  # the master\n  - {a}")),
        (format!("nodes:\r\n- {b}\r\n-\r\n- {a}\r\n"), 0, format!("nodes:\r\n-\r\n- {a}\r\n")),
        (format!("nodes:\n-\n- {a}\n- {b}"), 1, format!("nodes:\n-\n- {a}\n")),
        (format!("nodes: [{b}, {a}]\n"), 0, format!("nodes: [{a}]\n")),
        (format!("nodes: [\n  {a},\n  {b}\n]\n"), 1, format!("nodes: [\n  {a}\n]\n")),
    ] {
        assert_eq!(parse(&before).unwrap().without_node(position).unwrap().text(), after);
    }
    let shared = parse(format!("nodes:\n- &first {b}\n- {{<<: *first, internal_address: 203.0.113.3}}\n")).unwrap();
    assert!(shared.without_node(0).unwrap_err().to_string().contains("it has an anchor"));
}
