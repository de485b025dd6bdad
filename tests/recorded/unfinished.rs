//! Work that a run has left, and answers that are late or incomplete.

use crate::answer::Answer;
use crate::hosts::Hosts;
use serde_json::{Value, json};

const HOOKS: &str = "maintenance: {healthy: {run: a}, before_node: {run: b}, after_node: {run: c}}\nnodes:";

/// The titles of one job's steps.
fn steps(hosts: &Hosts, command: &str, id: &str) -> String {
    let plan: Value = serde_json::from_str(&hosts.run(&format!("{command} --dry-run -o json"), 0)).unwrap();
    let job = plan["jobs"].as_array().unwrap().iter().find(|job| job["id"] == id).unwrap();
    job["steps"].as_array().unwrap().iter().map(|step| format!("{}\n", step["title"])).collect()
}

fn leave(hosts: &Hosts, annotations: Value, is_cordoned: bool) {
    hosts.edit("", "cluster", move |api| {
        api.edit_node("worker-1", |node| {
            (node["metadata"]["annotations"], node["spec"]["unschedulable"]) = (annotations.clone(), is_cordoned.into())
        })
    });
}

pub fn on_trial(host: &mut Answer) {
    host.replace("kube-apiserver:v1.33.4", "kube-apiserver:v1.34.3");
    host.replace("    - --allow-privileged", "    - --emulated-version=1.33\n    - --allow-privileged");
    host.set("api-version", r#"{"gitVersion": "v1.34.3"}"#);
    host.set("file 644 /var/lib/kubelift/upgrade/last.json", r#"{"format": 1, "from": "v1.33.4", "to": "v1.34.3"}"#);
}

#[test]
fn after_a_drain_has_timed_out_the_node_takes_every_hook() {
    // The second is as releases before 0.3 left it.
    for annotations in [json!({ "kubelift/turn": "upgrade" }), json!({ "kubelift/cordoned": "true" })] {
        let hosts = Hosts::new();
        hosts.edit_inventory("nodes:", HOOKS);
        leave(&hosts, annotations, false);
        let steps = steps(&hosts, "upgrade --to 1.34.3", "v1.34.3/worker/worker-1");
        assert!(["healthy", "before_node", "drain", "after_node"].iter().all(|it| steps.contains(it)), "{steps}");
    }
}

#[test]
fn an_api_server_that_answers_late_may_serve_and_one_that_says_no_does_not() {
    for (status, waits) in [("28", true), ("0", true), ("22", false)] {
        let hosts = Hosts::new();
        hosts.edit_inventory("nodes:", HOOKS);
        hosts.edit("master-2", "host", move |host| {
            host.set("api-version", "<html>");
            host.set("api-failure", status);
        });
        assert_eq!(steps(&hosts, "certs renew", "restart/master-2").contains("every API server is ready"), waits);
        assert_eq!(
            steps(&hosts, "maintain --reboot always", "maintain/master-2").contains("maintenance.healthy"),
            waits
        );
    }
}

#[test]
fn an_upgrade_does_not_bring_back_a_node_whose_maintenance_has_failed() {
    for turn in [json!("maintain"), Value::Null] {
        let (hosts, mut annotations) = (Hosts::new(), json!({ "kubelift/cordoned": "true" }));
        annotations.as_object_mut().unwrap().extend(turn.is_string().then(|| ("kubelift/turn".into(), turn)));
        leave(&hosts, annotations, true);
        hosts.edit("", "cluster", |api| {
            let data = json!({ "format": "1", "request": "a", "arguments": "worker-1 --run=fails.sh" });
            api.edit_object("maintenance", |list| list["items"] = json!([{ "data": data }]))
        });
        let advice = "`kubelift maintain worker-1 --run=fails.sh`";
        for command in ["upgrade -y", "upgrade --to 1.34.3 -y", "migrate-cni -y"] {
            hosts.says(command, 1, &["worker-1: the node's maintenance is unfinished", advice]);
        }
        hosts.says("status", 0, &[advice]);
    }
}

#[test]
fn a_master_that_is_reinstalled_in_a_trial_gets_one_advice_that_can_be_followed() {
    let hosts = Hosts::new();
    hosts.edit_inventory("kubernetesVersion: v1.33.4", "kubernetesVersion: v1.34.3");
    hosts.edit("master", "host", on_trial);
    hosts.edit("master-3", "host", |host| host.wipe());
    for (command, code) in [("deploy -y", 1), ("upgrade -y", 1), ("status", 0)] {
        hosts.says(command, code, &["`kubelift upgrade --rollback --to v1.33.4`"]);
    }
    hosts.says("upgrade --rollback --to v1.33.4 --dry-run", 0, &["without --emulated-version"]);
}

#[test]
fn in_a_trial_the_old_version_points_to_the_rollback() {
    let hosts = Hosts::new();
    hosts.edit("master", "host", on_trial);
    hosts.says("upgrade -y", 1, &["v1.34.3 is on trial", "`kubelift upgrade --rollback`"]);
}

#[test]
fn a_backup_in_an_unfinished_restore_names_the_restore() {
    let hosts = Hosts::new();
    hosts.edit("master", "host", |host| host.mark("restore", ""));
    for (command, code) in [("backup", 1), ("deploy -y", 1), ("status", 0)] {
        assert!(!hosts.says(command, code, &["`kubelift restore`"]).contains("kubelift deploy"));
    }
}

#[test]
fn the_status_names_a_rotation_that_was_cut_off() {
    let hosts = Hosts::new();
    hosts.edit("master", "host", |host| host.mark("encryption", "2\n"));
    hosts.edit("master-2", "host", |host| host.mark("control-plane", ""));
    assert!(!hosts.says("status --check", 3, &["`kubelift keys rotate`"]).contains("kubelift deploy"));
}

#[test]
fn a_deploy_stops_where_kubeadm_says_nothing() {
    for answer in ["", "\0complete\0yes"] {
        let hosts = Hosts::new();
        hosts.edit_inventory("  kubeadm:\n", "  kubeadm:\n    scheduler: {extraArgs: {v: '2'}}\n");
        hosts.edit("master-2", "generated", move |generated| generated.0 = answer.into());
        hosts.says("deploy -y", 1, &["master-2: cannot tell what kubeadm would generate"]);
    }
}

#[test]
fn a_host_whose_answer_is_cut_short_is_not_taken_for_bare() {
    let hosts = Hosts::new();
    hosts.edit("master-2", "host", |host| host.0.truncate(host.0.find("\0file ").unwrap()));
    hosts.says("deploy -y", 1, &["master-2", "empty or incomplete"]);
}
