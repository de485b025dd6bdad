//! A large cluster, made by copying a recorded worker, Node, pod, Deployment and Helm release.

use crate::answer::Answer;
use crate::hosts::{Hosts, recorded};
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use std::fs;

const PODS_PER_NODE: usize = 25;
const RECORDED_NODES: usize = 5;
/// The recorded range has room for only 1,024 nodes.
const POD_RANGES: [&str; 2] = ["10.128.0.0/14", "10.128.0.0/12"];
/// What the benchmark times. Some commands read a file that an earlier command has written.
pub const COMMANDS: [&str; 25] = [
    "config validate",
    "config show",
    "config import 192.0.2.11 -c imported.yaml",
    "artifacts --offline",
    "manifests objects.yaml",
    "status",
    "status -o json",
    "status -o prometheus",
    "history",
    "kubeconfig --list",
    "deploy --dry-run --offline -v",
    "deploy --dry-run",
    "deploy --dry-run -v -c changed.yaml",
    "upgrade --to 1.34.3 --dry-run -v",
    "upgrade --to 1.34.3 --dry-run -o json",
    "maintain --reboot always --dry-run -v --save-plan plan.json",
    "apply plan.json --dry-run",
    "migrate-cni --pod-subnet 10.64.0.0/10 --stage all --dry-run -v",
    "remove-node worker-2 --dry-run -v",
    "certs renew --dry-run -v",
    "certs rotate --dry-run -v",
    "keys rotate --service-accounts --dry-run -v",
    "backup nightly.tar.gz",
    "restore nightly.tar.gz --dry-run -v -c without-range.yaml",
    "reset --dry-run -v",
];

struct Worker {
    name: String,
    address: String,
}

struct Deployment {
    name: String,
    namespace: String,
    replicas: usize,
}

/// It runs Flannel. Beside its inventory lie changed.yaml, with another kubelet setting, and objects.yaml.
pub fn cluster(nodes: usize, seed: u64) -> Hosts {
    // Each host has a socket of its own.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();

    let (hosts, mut random, pods) = (Hosts::new(), Rng::with_seed(seed), nodes * PODS_PER_NODE);
    let worker = |number: usize| Worker {
        name: format!("node-{number}-{:04x}", random.u16(..)),
        address: format!("198.18.{}.{}", number / 250, number % 250 + 1),
    };
    let workers = Vec::from_iter((RECORDED_NODES..nodes).map(worker));
    let deployments = deployments(pods, &mut random);
    add_workers(&hosts, &workers);
    add_to_the_cluster_probe(&hosts, &workers, &deployments, &mut random);
    add_workloads(&hosts, &workers, &deployments, &mut random);
    add_secrets(&hosts, &deployments, pods);
    add_flannel(&hosts);

    for probe in ["host", "cluster", "generated", "manifests", "installation"] {
        hosts.edit("", probe, |answer| answer.0 = answer.0.replace(POD_RANGES[0], POD_RANGES[1]));
    }
    // A backup of recorded hosts holds the recorded range.
    fs::copy(hosts.path("cluster.yaml"), hosts.path("without-range.yaml")).unwrap();
    hosts.edit_inventory("  kubeadm:\n", &format!("  kubeadm:\n    networking: {{podSubnet: {}}}\n", POD_RANGES[1]));
    let changed = hosts.read("cluster.yaml").replace("  kubeadm_kubelet:\n", "  kubeadm_kubelet:\n    maxPods: 120\n");
    fs::write(hosts.path("changed.yaml"), changed).unwrap();
    hosts
}

/// Most have a few replicas, and one in a hundred has many.
fn deployments(mut pods: usize, random: &mut Rng) -> Vec<Deployment> {
    let (mut all, namespaces) = (Vec::new(), pods / 100);
    while pods > 0 {
        let most = if random.u8(..100) == 0 { 100 } else { 7 };
        let (replicas, namespace) = (random.usize(1..=most).min(pods), format!("team-{}", random.usize(..namespaces)));
        all.push(Deployment { name: format!("app-{}", all.len()), namespace, replicas });
        pods -= replicas;
    }
    all
}

fn add_workers(hosts: &Hosts, workers: &[Worker]) {
    workers.iter().for_each(|worker| hosts.add_copy_of_worker_1(&worker.name, &worker.address));
    let entry = |Worker { name, address }: &Worker| {
        format!("  - {{name: {name}, internal_address: {address}, roles: worker}}\n")
    };
    hosts.edit_inventory("registry:\n", &(String::from_iter(workers.iter().map(entry)) + "registry:\n"));
}

fn add_to_the_cluster_probe(hosts: &Hosts, workers: &[Worker], deployments: &[Deployment], random: &mut Rng) {
    let mut large = recorded("master-1", "cluster");
    large.edit_object("nodes", |list| {
        let original = named(list, "worker-1").to_string();
        items(list).extend(workers.iter().map(|Worker { name, address }| {
            let mut node = parse(&original.replace("worker-1", name).replace("192.0.2.21", address));
            node["metadata"]["labels"]["topology.kubernetes.io/zone"] = json!(format!("zone-{}", random.u8(..3)));
            node
        }));
    });
    large.edit_object("daemonsets", |list| named(list, "lab-network")["metadata"]["name"] = json!("kube-flannel-ds"));
    large.edit_object("releases", |list| {
        let original = items(list).remove(0);
        let release = |Deployment { name, namespace, .. }: &Deployment| {
            let labels = json!({ "name": name, "owner": "helm", "status": "deployed", "version": "1" });
            json!({ "metadata": { "namespace": namespace, "labels": labels }, "data": original["data"] })
        };
        *items(list) = deployments.iter().step_by(10).map(release).collect();
        let releases = list.to_string();
        hosts.edit("", "api-uses", move |answer| answer.set("releases", &releases));
    });
    hosts.edit("", "cluster", move |answer| answer.0.clone_from(&large.0));
}

fn add_workloads(hosts: &Hosts, workers: &[Worker], deployments: &[Deployment], random: &mut Rng) {
    let mut large = recorded("master-1", "workloads");
    let first = |record: &str| parse(large.get(record))["items"][0].to_string();
    let (pod, controller) = (first("pods"), first("deployments"));
    let (mut pods, mut controllers, mut budgets, mut volumes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (number, Deployment { name, namespace, replicas }) in deployments.iter().enumerate() {
        let copy = |text: &str| {
            parse(&text.replace("coredns", name).replace("kube-dns", name).replace("kube-system", namespace))
        };
        let (mut pod, mut controller) = (copy(&pod), copy(&controller));
        if number % 10 == 0 {
            pod["spec"]["volumes"][0] = json!({ "name": "data", "persistentVolumeClaim": { "claimName": name } });
            let claim = json!({ "namespace": namespace, "name": name });
            let spec = json!({ "accessModes": ["ReadWriteMany"], "claimRef": claim });
            volumes.push(json!({ "spec": spec, "status": { "phase": "Bound" } }).to_string());
        }
        for replica in 0..*replicas {
            pod["metadata"]["name"] = json!(format!("{name}-{replica}"));
            pod["metadata"]["uid"] = json!(format!("{:032x}", random.u128(..)));
            pod["spec"]["nodeName"] = json!(workers[random.usize(..workers.len())].name);
            pods.push(pod.to_string());
        }
        controller["spec"]["replicas"] = json!(replicas);
        controllers.push(controller.to_string());
        if number % 4 == 0 && *replicas > 1 {
            let budget = json!({
                "metadata": { "name": name, "namespace": namespace },
                "spec": { "maxUnavailable": 1, "selector": { "matchLabels": { "k8s-app": name } } },
                "status": { "disruptionsAllowed": 1, "expectedPods": replicas, "currentHealthy": replicas, "desiredHealthy": replicas - 1 },
            });
            budgets.push(budget.to_string());
        }
    }
    // All of them would be over the limit of `manifests`.
    fs::write(hosts.path("objects.yaml"), controllers.iter().step_by(3).map(as_a_manifest).collect::<String>())
        .unwrap();
    for (record, objects) in [("deployments", controllers), ("budgets", budgets), ("volumes", volumes), ("pods", pods)]
    {
        large.set(record, &format!(r#"{{"items": [{}]}}"#, objects.join(",")));
    }
    hosts.edit("", "workloads", move |answer| answer.0.clone_from(&large.0));
}

fn as_a_manifest(controller: &String) -> String {
    let Value::Object(object) = parse(controller) else { panic!("{controller}") };
    let metadata = json!({ "name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"] });
    let manifest =
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": object["spec"] });
    format!("---\n{}", serde_yaml::to_string(&manifest).unwrap())
}

/// Each is a service account's token. Apart from Helm's releases, kubelift lists no other kind of Secret.
fn add_secrets(hosts: &Hosts, deployments: &[Deployment], count: usize) {
    let owners = deployments.iter().cycle().take(count).enumerate();
    let lines = String::from_iter(owners.map(|(at, it)| format!("Secret\t{}\ttoken-{at}\tkubectl\n", it.namespace)));
    hosts.edit("", "credentials", move |answer| answer.set("credentials", &lines));
}

fn add_flannel(hosts: &Hosts) {
    hosts.edit("", "host", |answer| answer.set("cni-configs", "10-flannel.conflist"));
    hosts.edit("", "old-network", |answer: &mut Answer| {
        for record in ["installations", "pools", "peers", "felix", "flannel", "calico-node"] {
            answer.set(record, r#"{"items": []}"#);
        }
    });
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn items(list: &mut Value) -> &mut Vec<Value> {
    list["items"].as_array_mut().unwrap()
}

fn named<'a>(list: &'a mut Value, name: &str) -> &'a mut Value {
    items(list).iter_mut().find(|item| item["metadata"]["name"] == name).unwrap()
}

#[test]
fn every_command_of_the_benchmark_succeeds() {
    let hosts = cluster(8, 1);
    for command in COMMANDS {
        hosts.forget_what_was_received();
        hosts.run(command, 0);
    }
}
