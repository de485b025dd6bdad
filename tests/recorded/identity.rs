//! A name means one machine and one cluster.

use crate::hosts::{Hosts, id};

const COMMANDS: [&str; 10] = [
    "deploy -y",
    "upgrade --to 1.34.3 -y",
    "upgrade --rollback -y",
    "maintain worker-1 --reboot always -y",
    "remove-node worker-1 -y",
    "migrate-cni -y",
    "certs renew -y",
    "reset -y",
    "backup",
    "kubeconfig",
];

fn connect(hosts: &Hosts, node: &str, last: u8) {
    hosts.edit_inventory(&format!("name: {node},"), &format!("name: {node}, connect_to: 192.0.2.{last},"));
}

fn unlist(hosts: &Hosts, node: &str) {
    let inventory = hosts.read("cluster.yaml");
    hosts.edit_inventory(inventory.lines().find(|line| line.contains(&format!("name: {node},"))).unwrap(), "");
}

#[test]
fn the_recorded_cluster_is_well_and_as_its_inventory_says() {
    let hosts = Hosts::new();
    hosts.says("status --check", 0, &["Kubernetes v1.33.4"]);
    // It is from before the timer and the hardening, and gets only the first.
    hosts.says("deploy --dry-run --exit-code", 0, &["timer on master-1, master-2, master-3", "12 steps"]);
    hosts.says("status", 0, &["The cluster lacks encryption, audit, ", "`hardening: true`", "it has no timer"]);
    hosts.says("upgrade --to 1.34.3 --dry-run", 0, &["Restart the kubelet at v1.34.3"]);
}

#[test]
fn every_command_refuses_swapped_hosts_and_names_both() {
    let hosts = Hosts::new();
    connect(&hosts, "worker-1", 22);
    connect(&hosts, "worker-2", 21);
    let both = ["192.0.2.22 is worker-2, not worker-1", "192.0.2.21 is worker-1, not worker-2"];
    COMMANDS.iter().for_each(|command| drop(hosts.says(command, 1, &both)));
    hosts.says("status --check", 3, &both);
}

#[test]
fn the_kubelet_or_the_address_is_enough_where_the_mark_names_no_node() {
    for has_certificate in [true, false] {
        let hosts = Hosts::new();
        hosts.edit("worker-2", "host", move |host| {
            host.replace(r#","node":"worker-2""#, "");
            if !has_certificate {
                host.set("kubelet-certificate", "");
            }
        });
        unlist(&hosts, "worker-2");
        hosts.edit_inventory("192.0.2.21", "192.0.2.22");
        hosts.says("remove-node worker-1 -y", 1, &["is worker-2, not worker-1"]);
    }
}

#[test]
fn an_unlisted_master_is_not_removed_under_a_workers_name() {
    let hosts = Hosts::new();
    unlist(&hosts, "master-3");
    connect(&hosts, "worker-1", 13);
    hosts.says("remove-node worker-1 -y", 1, &["is master-3, not worker-1"]);
}

#[test]
fn a_renamed_node_is_not_removed() {
    let hosts = Hosts::new();
    hosts.edit_inventory("name: worker-1,", "name: other,");
    for name in ["other", "worker-1"] {
        hosts.says(&format!("remove-node {name} -y"), 1, &["is worker-1, not other", "cannot be renamed"]);
    }
}

#[test]
fn a_ready_node_is_not_deleted_because_a_bare_host_answers_for_it() {
    let hosts = Hosts::new();
    hosts.edit("worker-2", "host", |host| host.wipe());
    unlist(&hosts, "worker-2");
    connect(&hosts, "worker-1", 22);
    hosts.says("remove-node worker-1 -y", 1, &["worker-1 is Ready but its SSH address leads to another machine"]);
}

#[test]
fn every_command_holds_the_hosts_to_the_inventorys_id() {
    let hosts = Hosts::new();
    hosts.give_another_id();
    let other = ["another cluster of the same name, with the id another"];
    COMMANDS.iter().for_each(|command| drop(hosts.says(command, 1, &other)));
    hosts.says("status --check", 3, &other);
}

#[test]
fn a_second_reset_leaves_a_host_that_another_cluster_has_taken() {
    let hosts = Hosts::new();
    hosts.give_another_id();
    ["master-2", "master-3", "worker"].into_iter().for_each(|name| hosts.edit(name, "host", |host| host.wipe()));
    hosts.says("reset -y", 1, &["master-1: the host is part of another cluster"]);
}

#[test]
fn a_missing_id_is_no_drift_and_deploy_writes_it() {
    let (hosts, whole) = (Hosts::new(), Hosts::new().read("cluster.yaml"));
    hosts.forget_the_id();
    hosts.edit("worker-1", "host", |host| host.replace(r#","node":"worker-1""#, ""));
    hosts.says("deploy --dry-run --exit-code", 0, &[&format!("+cluster_id: {}", id())]);
    hosts.run("deploy -y", 0);
    assert_eq!(hosts.read("cluster.yaml"), whole);
}

#[test]
fn only_a_new_cluster_on_bare_hosts_replaces_the_id() {
    let hosts = Hosts::new();
    hosts.edit("master", "host", |host| host.wipe());
    hosts.says("deploy -y", 1, &["worker-1, worker-2: the host is part of another cluster"]);
    hosts.edit("worker", "host", |host| host.wipe());
    hosts.says("deploy --dry-run", 0, &[&format!("-cluster_id: {}", id()), "+cluster_id: <captured:cluster-id>"]);
}

#[test]
fn without_an_id_reset_refuses_a_cluster_with_an_unlisted_node() {
    let hosts = Hosts::new();
    unlist(&hosts, "worker-2");
    hosts.says("reset --dry-run", 0, &["warning: worker-2: this Node is not in the inventory"]);
    hosts.forget_the_id();
    hosts.says("reset -y", 1, &["error: worker-2: this Node is not in the inventory", "cluster_id"]);
}

#[test]
fn an_import_has_the_nodes_and_the_id() {
    let hosts = Hosts::new();
    hosts.says("config import 192.0.2.11 -c imported.yaml", 0, &[]);
    let imported: serde_json::Value = serde_yaml::from_str(&hosts.read("imported.yaml")).unwrap();
    assert_eq!([&imported["cluster_name"], &imported["cluster_id"]], ["k8s.lab.test", &id()]);
    assert_eq!(
        imported["nodes"][4],
        serde_json::json!({ "name": "worker-2", "internal_address": "192.0.2.22", "roles": ["worker"] })
    );
    assert_eq!(imported["services"]["kubeadm_kubelet"]["imageGCHighThresholdPercent"], 100);
    hosts.says("status --check -c imported.yaml", 0, &[]);
}

#[test]
fn a_cluster_that_has_recorded_no_id_is_known_by_its_ca() {
    let hosts = Hosts::new();
    hosts.edit("", "host", |host| host.replace("/etc/kubelift/mark.json", "/etc/kubelift/other"));
    hosts.edit("", "cluster", |api| api.replace("kubelift/cluster-id", "other"));
    hosts.says("config import 192.0.2.11 -c imported.yaml", 0, &[]);
    hosts.says("certs renew --dry-run -c imported.yaml", 0, &[]);
    hosts.edit("", "host", |host| host.set("ca", "0123 -"));
    hosts.says(
        "certs renew -y -c imported.yaml",
        1,
        &["no control plane that answered has the inventory's cluster_id"],
    );
}

#[test]
fn a_cluster_with_another_runtime_is_neither_imported_nor_changed() {
    let hosts = Hosts::new();
    hosts.edit("", "cluster", |api| {
        api.edit_node("worker-1", |node| {
            node["status"]["nodeInfo"]["containerRuntimeVersion"] = "cri-o://1.33.0".into()
        })
    });
    for command in ["config import 192.0.2.11 -c imported.yaml", "upgrade --to 1.34.3 -y", "deploy -y"] {
        hosts.says(command, 1, &["worker-1", "cri-o", "only with containerd"]);
    }
    hosts.run("status", 0);
}
