//! A new cluster gets every measure, and a running one keeps what it has.

use kubelift::inventory::{Live, lacking_measures};
use kubelift::model::{Cluster, Measure, api_server_flag};
use serde_json::json;

use crate::{BASE, cluster, parse, refused};

fn live(cluster: &Cluster) -> Live {
    Live::of_stored(&cluster.kubernetes.cluster_configuration, &cluster.kubernetes.kubelet)
}

fn running(made: &Cluster, rest: &str) -> Cluster {
    parse(format!("{BASE}{rest}")).unwrap().enrich(&live(made)).unwrap()
}

fn settings(cluster: &Cluster) -> serde_json::Value {
    let mut all = json!([cluster.kubernetes.cluster_configuration, cluster.kubernetes.kubelet, cluster.policies.files]);
    all.sort_all_objects();
    all
}

fn plugins(cluster: &Cluster) -> Option<&str> {
    api_server_flag(&cluster.kubernetes.cluster_configuration, "enable-admission-plugins")
}

#[test]
fn each_measure_can_be_turned_off_and_a_running_cluster_stays_without_it() {
    let hardened = cluster("");
    assert_eq!((lacking_measures(&live(&hardened)), settings(&running(&hardened, ""))), (vec![], settings(&hardened)));
    let is_a_setting = |measure: &Measure| ![Measure::NodeRestriction, Measure::PrivateKubeletFiles].contains(measure);
    for measure in Measure::ALL.into_iter().filter(is_a_setting) {
        let made = cluster(&format!("hardening: {{{}: false}}", measure.key()));
        assert_eq!(lacking_measures(&live(&made)), [measure]);
        assert_eq!(settings(&running(&made, "")), settings(&made), "{measure:?}");
        assert_eq!(settings(&running(&made, "hardening: true")), settings(&hardened), "{measure:?}");
    }
}

#[test]
fn one_flag_of_the_users_brings_no_other_to_a_running_cluster() {
    let own = "services: {kubeadm: {apiServer: {extraArgs: {profiling: false}}}}";
    let made = cluster(&format!("hardening: false\n{own}"));
    assert_eq!(running(&made, own).kubernetes.cluster_configuration.get("scheduler"), None);
}

#[test]
fn profiling_counts_as_on_in_each_spelling_that_the_api_server_takes() {
    let lacks = |value: &str| {
        let flag = format!("services: {{kubeadm: {{apiServer: {{extraArgs: {{profiling: '{value}'}}}}}}}}");
        lacking_measures(&live(&cluster(&flag))) == [Measure::NoProfiling]
    };
    assert_eq!(["true", "True", "1", "False"].map(lacks), [true, true, true, false]);
}

#[test]
fn an_earlier_audit_policy_stays_until_it_is_asked_for() {
    let live = Live { audit_omits_secrets: true, ..live(&cluster("")) };
    let first_rule = |rest: &str| {
        let inventory = parse(format!("{BASE}services: {{audit: {{cluster_policy: {{}}}}}}\n{rest}")).unwrap();
        inventory.enrich(&live).unwrap().policies.files[0].1["rules"][0]["level"].clone()
    };
    assert_eq!([first_rule(""), first_rule("hardening: {audit: true}")], ["None", "Metadata"]);
    assert_eq!(lacking_measures(&live), [Measure::Audit]);
}

#[test]
fn etcd_gets_the_variable_that_its_series_knows_and_keeps_it_through_an_upgrade() {
    let name =
        |cluster: &Cluster| cluster.kubernetes.cluster_configuration["etcd"]["local"]["extraEnvs"][0]["name"].clone();
    let old = cluster("services: {kubeadm: {kubernetesVersion: v1.33.4}}");
    let upgraded = running(&old, "services: {kubeadm: {kubernetesVersion: v1.34.3}}");
    let pinned = cluster("services: {kubeadm: {kubernetesVersion: v1.34.3, etcd: {local: {imageTag: 3.5.16-0}}}}");
    assert_eq!([&old, &upgraded, &pinned].map(name), ["ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME"; 3]);
    assert_eq!(name(&cluster("")), "ETCD_CORRUPT_CHECK_TIME");
    let at_1_37 = Live { version: "1.37.0".parse().ok(), ..live(&old) };
    assert_eq!(lacking_measures(&at_1_37), [Measure::EtcdCorruptionChecks]);
}

#[test]
fn a_default_gives_way_to_a_setting_that_it_would_break() {
    for services in [
        "kubeadm: {etcd: {external: {endpoints: ['https://203.0.113.9:2379']}}}",
        "kubeadm: {etcd: {local: {extraArgs: {tls-min-version: TLS1.3}}}}",
        "kubeadm: {apiServer: {extraArgs: {encryption-provider-config: /etc/kubernetes/pki/own.yaml}}}",
        "kubeadm: {apiServer: {extraArgs: {audit-policy-file: /etc/kubernetes/pki/own.yaml}}}",
        "kubeadm_kubelet: {shutdownGracePeriod: 5s}",
        "kubeadm_kubelet: {shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 9}]}",
        "kubeadm_kubelet: {memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]}",
    ] {
        let cluster = cluster(&format!("services: {{{services}}}"));
        assert_eq!((&cluster.unfit[..], &cluster.warnings[..]), (&[][..], &[][..]), "{services}");
    }
    assert!(!cluster("services: {kubeadm_kubelet: {systemReserved: {memory: 1Gi}}}").hardening.scales_reservation);
    refused("hardening: {audit: '{{ 1 == 2 }}'}", "write true or false here");
    refused("hardening: {audti: false}", "did you mean `audit`?");
}

#[test]
fn a_list_of_admission_plugins_keeps_node_restriction() {
    let list = "services: {kubeadm: {apiServer: {extraArgs: {enable-admission-plugins: AlwaysPullImages}}}}";
    assert_eq!(plugins(&cluster(list)), Some("AlwaysPullImages,NodeRestriction"));
    assert_eq!(plugins(&running(&cluster("hardening: false"), list)), Some("AlwaysPullImages,NodeRestriction"));
    let without = cluster(&format!("hardening: {{node_restriction: false}}\n{list}"));
    assert_eq!(plugins(&running(&without, list)), Some("AlwaysPullImages"));
    assert_eq!(lacking_measures(&live(&without)), [Measure::NodeRestriction]);
}

#[test]
fn a_further_plugin_shares_the_admission_file() {
    let cluster = cluster("rbac: {admission_plugins: {EventRateLimit: {kind: Configuration, limits: []}}}");
    let file = &cluster.policies.files[1].1;
    assert_eq!([&file["plugins"][0]["name"], &file["plugins"][1]["name"]], ["PodSecurity", "EventRateLimit"]);
    assert_eq!((plugins(&cluster), cluster.unfit.len()), (Some("NodeRestriction,EventRateLimit"), 0));
}

#[test]
fn a_resource_to_encrypt_needs_its_exact_name() {
    for (written, meant) in [("secret", "secrets"), ("deployments", "deployments.apps"), ("secrets.v1", "secrets")] {
        let unfit = cluster(&format!("services: {{encryption: {{resources: [{written}]}}}}")).unfit.concat();
        assert!(unfit.contains(&format!("did you mean `{meant}`")), "{unfit}");
    }
}
