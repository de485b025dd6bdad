use super::*;
use crate::facts::{Arch, HostFacts, Platform, manifest_path, marks};
use crate::model::OsFamily;
use crate::plan::Severity::Error;
use crate::procedure::fixture::{self, at, commands, host, put, said};

fn plan_with(services: &str, facts: fn(&Cluster) -> Facts, arrange: impl FnOnce(&Cluster, &mut Facts)) -> Plan {
    let cluster = at(&fixture::inventory(1, services), "1.33.4");
    let mut facts = facts(&at(&fixture::inventory(1, ""), "1.33.4"));
    arrange(&cluster, &mut facts);
    fixture::deploy(&cluster, &facts)
}

#[test]
fn each_host_gets_its_own_packages_and_architecture() {
    let plan = plan_with("", Facts::of_bare_hosts, |cluster, facts| {
        let platform = Platform { family: OsFamily::Rhel, arch: Arch::Arm64 };
        *host(facts, "w1") = HostFacts::bare(&cluster.nodes[3], platform);
    });
    let (rhel, debian) = (commands(&plan, "w1"), commands(&plan, "m2"));
    assert!(
        rhel.contains("dnf_install conntrack-tools iptables-nft") && rhel.contains("/linux/arm64/kubelet"),
        "{rhel}"
    );
    assert!(debian.contains("apt_install conntrack iptables") && debian.contains("/linux/amd64/kubelet"), "{debian}");
}

#[test]
fn binaries_arrive_beside_the_packages_only_where_the_host_can_download_already() {
    let waits_for_packages = |services| {
        let plan = plan_with(services, Facts::of_bare_hosts, |_, facts| {
            host(facts, "m2").has_curl = true;
            host(facts, "m2").packages.extend(["ca-certificates", "tar"].map(String::from));
        });
        let waits = |node: &str| {
            let job = |stage| plan.jobs.iter().find(|it| it.id.stage() == stage && it.node.as_str() == node).unwrap();
            job("binaries").after.contains(&job("system").id)
        };
        ["m2", "m3"].map(waits)
    };
    assert_eq!(waits_for_packages(""), [false, true]);
    assert_eq!(waits_for_packages("packages: {install: [kubelet]}"), [true, true]);
}

#[test]
fn an_unfinished_init_is_not_resumed_with_another_range() {
    let resumed_with = |services| {
        let plan = plan_with(services, Facts::of_bare_hosts, |_, facts| {
            let flags = ["--cluster-cidr=10.128.0.0/14", "--service-cluster-ip-range=172.30.0.0/16"];
            put(facts, "m1", &manifest_path("kube-controller-manager"), &fixture::manifest(&flags));
            put(facts, "m1", &marks::pending(marks::INIT), "");
            put(facts, "m1", marks::MARK, r#"{"format": 1, "cluster": "k8s.example.com"}"#);
            let first = host(facts, "m1");
            (first.ca, first.etcd_entries) = (Some("ca".into()), vec!["member".into()]);
        });
        said(&plan, Error)
    };
    assert_eq!(resumed_with(""), [""; 0]);
    assert_eq!(
        resumed_with("kubeadm: {networking: {serviceSubnet: 172.29.0.0/16}}"),
        ["m1: its unfinished kubeadm init began with services.kubeadm.networking.serviceSubnet 172.30.0.0/16"]
    );
}

#[test]
fn all_faults_are_reported_together_and_nothing_is_planned() {
    let plan = plan_with("", Facts::of_bare_hosts, |_, facts| {
        host(facts, "m1").cpus = 1;
        host(facts, "m2").clock_offset = 90;
        host(facts, "m3").etcd_entries = vec!["member".into()];
        host(facts, "w1").network.addresses.clear();
    });
    assert_eq!(
        said(&plan, Error),
        [
            "m1: it has 1 CPU, and a control plane needs 2",
            "w1: the host does not have the address 203.0.113.11",
            "m2: its clock is 90 s ahead of the other hosts'",
            "m3: /var/lib/etcd/member holds the etcd data of another cluster",
        ]
    );
    assert!(plan.jobs.is_empty());
}

#[test]
fn a_member_of_another_cluster_is_refused_whatever_is_ignored() {
    let plan = plan_with("kubeadm_flags: {ignorePreflightErrors: all}", Facts::of_healthy_cluster, |_, facts| {
        host(facts, "m3").ca = Some("another".into());
        put(facts, "w1", marks::MARK, r#"{"format": 1, "cluster": "other.example.com"}"#);
    });
    assert_eq!(
        said(&plan, Error),
        [
            "m3: the host is part of another cluster of the same name",
            "w1: the host is part of another cluster, other.example.com"
        ]
    );
}

#[test]
fn a_stale_mark_of_init_evicts_no_member() {
    let plan = plan_with("", Facts::of_healthy_cluster, |_, facts| put(facts, "m2", &marks::pending(marks::INIT), ""));
    assert_eq!(
        said(&plan, Error),
        ["m2: its kubeadm init is marked as unfinished, yet other control planes serve the cluster"]
    );
}

#[test]
fn a_members_endpoint_moves_only_once_the_new_address_answers() {
    let plan = plan_with("", Facts::of_healthy_cluster, |_, facts| {
        put(facts, "w1", "/etc/kubelift/hosts", "# BEGIN kubelift\n203.0.113.99 k8s.example.com\n# END kubelift\n");
    });
    let job = plan.jobs.iter().find(|job| job.id.to_string() == "names/w1").unwrap();
    assert_eq!(job.steps[0].title, "Wait until an API server answers at 127.0.0.1:6443");
    assert!(job.after.iter().any(|before| before.to_string() == "endpoint/w1"));
}
