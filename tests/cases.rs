//! Settings from users' public reports, and others of their kinds, through the command line.

use std::fs;

use assert_cmd::Command;
use serde_json::{Value, json};

const NODES: &str = "cluster_name: k8s.example.com
nodes:
  - {name: one, internal_address: 192.0.2.11, roles: [control-plane]}
  - {name: two, internal_address: 192.0.2.21, roles: [worker], labels: {pool: gpu}}
";
const DEPLOY: &str = "deploy --dry-run --offline -v";
const RUNTIME: &str = r#"plugins."io.containerd.cri.v1.runtime""#;
const REGISTRY: &str = r#"plugins."io.containerd.grpc.v1.cri".registry"#;

/// Runs in a folder that has `files`, and an inventory that goes on with `rest`. Returns both outputs.
fn run(arguments: &str, rest: &str, files: &[(&str, &str)], code: i32) -> String {
    let folder = tempfile::tempdir().unwrap();
    let inventory = format!("{NODES}{rest}\n");
    for (name, content) in files.iter().chain(&[("cluster.yaml", inventory.as_str())]) {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubelift"));
    let output = command.args(arguments.split(' ')).env("PATH", "").current_dir(&folder).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{rest}\n{said}");
    said
}

fn has(said: &str, expected: &[&str]) {
    expected.iter().for_each(|words| assert!(said.contains(words), "no {words:?} in\n{said}"));
}

fn plan(services: &str) -> String {
    run(DEPLOY, &format!("services: {{{services}}}"), &[], 0)
}

fn refused(services: &str, files: &[(&str, &str)], expected: &str) {
    has(&run(DEPLOY, &format!("services: {{{services}}}"), files, 1), &[expected]);
}

fn containerd(settings: &str) -> String {
    format!("cri: {{containerdConfig: {{{settings}}}}}")
}

fn api_server(flags: &str) -> String {
    format!("kubeadm: {{apiServer: {{extraArgs: {{{flags}}}}}}}")
}

#[test]
fn a_kubelet_that_names_another_dns_than_the_clusters_gets_a_warning() {
    let said = plan("kubeadm_kubelet: {clusterDNS: [10.96.0.10], clusterDomain: inner.example.com}");
    has(&said, &["CoreDNS is at 172.30.0.10", "the cluster's DNS serves cluster.local"]);
    for fine in [
        "kubeadm_kubelet: {clusterDNS: [169.254.25.10]}",
        "kubeadm_kubelet: {clusterDNS: [172.30.0.10], clusterDomain: cluster.local}",
        "kubeadm_kubelet: {clusterDNS: [172.30.0.3]}, kubeadm: {dns: {disabled: true}}",
    ] {
        assert!(!plan(fine).contains("would not find Services"), "{fine}");
    }
}

#[test]
fn a_kubelet_that_protects_the_kernels_defaults_gets_them() {
    let said = plan("kubeadm_patches: {kubelet: [{nodes: [two], patch: {protectKernelDefaults: true}}]}");
    has(&said, &["vm.overcommit_memory = 1", "kernel.panic = 10", "kernel.keys.root_maxbytes = 25000000"]);
    assert!(!plan("").contains("kernel.panic"));
    refused("kubeadm_kubelet: {protectKernelDefaults: true}, sysctl: {kernel.panic: 5}", &[], "unless this is 10");
    has(&plan("sysctl: {kernel.panic: 5}"), &["the kubelet sets this to 10"]);
}

#[test]
fn cilium_repeats_the_settings_of_others() {
    has(&plan(&api_server("service-node-port-range: 20000-22767")), &["range: \"20000,22767\""]);
    has(&plan(&api_server("service-node-port-range: 20000+99")), &["range: \"20000,20099\""]);
    has(&plan("kubeadm: {networking: {dnsDomain: inner.example.com}}"), &["clusterDomain: inner.example.com"]);
    let cni = containerd(&format!("version: 3, '{RUNTIME}.cni': {{bin_dirs: [/srv/cni], conf_dir: /srv/net.d}}"));
    has(&plan(&cni), &["binPath: /srv/cni", "confPath: /srv/net.d"]);
    let with =
        |services: &str, plugins: &str| run(DEPLOY, &format!("services: {{{services}}}\nplugins: {plugins}"), &[], 1);
    let other_range = "{cilium: {values: {nodePort: {range: '1000,2000'}}}}";
    has(&with(&api_server("service-node-port-range: 20000-22767"), other_range), &["has to be 20000,22767"]);
    has(&with(&cni, "{flannel: {}}"), &["containerd would look elsewhere"]);
    let no_ranges = "kubeadm: {controllerManager: {extraArgs: {allocate-node-cidrs: false}}}";
    has(&with(no_ranges, "{flannel: {}}"), &["takes each node's range from its Node"]);
}

#[test]
fn the_paths_inside_a_delivered_file_are_mounted_or_refused() {
    let kms =
        "{kind: EncryptionConfiguration, resources: [{providers: [{kms: {endpoint: 'unix:///run/kms/a.sock'}}]}]}";
    let admission = "{kind: AdmissionConfiguration, plugins: [{name: EventRateLimit, path: limits.yaml}]}";
    let files = [("kms.yaml", kms), ("admission.yaml", admission), ("limits.yaml", "kind: Configuration")];
    let flags = api_server(
        "encryption-provider-config: /etc/kubernetes/kms.yaml, admission-control-config-file: /etc/kubernetes/admission.yaml",
    );
    let delivering = |names: &[&str]| {
        let entries = Vec::from_iter(names.iter().map(|name| format!("/etc/kubernetes/{name}: {name}")));
        format!("{flags}, files: {{{}}}", entries.join(", "))
    };
    let said = run(DEPLOY, &format!("services: {{{}}}", delivering(&files.map(|(name, _)| name))), &files, 0);
    has(&said, &["mountPath: /run/kms\n", "mountPath: /etc/kubernetes/limits.yaml\n"]);
    refused(
        &delivering(&["kms.yaml", "admission.yaml"]),
        &files,
        "refers to /etc/kubernetes/limits.yaml, which kube-apiserver would not see",
    );
    let webhook =
        "rbac: {admission_plugins: {ImagePolicyWebhook: {kind: A, imagePolicy: {kubeConfigFile: /srv/hook.conf}}}}";
    has(&run(DEPLOY, webhook, &[], 1), &["refers to /srv/hook.conf"]);
}

#[test]
fn a_file_that_takes_the_place_of_flags_has_to_say_as_much() {
    let scheduler = "kubeadm: {scheduler: {extraArgs: {config: /srv/own/a.yaml}}}, files: {/srv/own/a.yaml: a.yaml}";
    refused(scheduler, &[("a.yaml", "kind: KubeSchedulerConfiguration")], "clientConnection.kubeconfig");
    let whole = "{kind: KubeSchedulerConfiguration, clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}}";
    run(DEPLOY, &format!("services: {{{scheduler}}}"), &[("a.yaml", whole)], 0);
    let server = format!("{}, files: {{/srv/own/a.yaml: a.yaml}}", api_server("authorization-config: /srv/own/a.yaml"));
    refused(
        &server,
        &[("a.yaml", "{kind: AuthorizationConfiguration, authorizers: [{type: RBAC}]}")],
        "needs Node and RBAC",
    );
}

#[test]
fn the_first_init_gives_admin_conf_its_rights_without_an_endpoint_that_is_not_ours() {
    has(
        &run(DEPLOY, "control_plane: {internal: 192.0.2.10}", &[], 0),
        &["--kubeconfig /etc/kubernetes/super-admin.conf"],
    );
    assert!(!plan("").contains("--kubeconfig /etc/kubernetes/super-admin.conf"));
}

#[test]
fn a_setting_whose_companion_cannot_be_supplied_is_refused() {
    let etcd = |flags: &str| format!("kubeadm: {{etcd: {{local: {{extraArgs: {{{flags}}}}}}}}}");
    let kubelet = |settings: &str| format!("kubeadm_kubelet: {{{settings}}}");
    let verifying = api_server("kubelet-certificate-authority: /etc/kubernetes/pki/ca.crt");
    for (services, expected) in [
        (verifying.clone(), "serverTLSBootstrap"),
        (kubelet("staticPodPath: /etc/kubelet.d"), "kubeadm puts the control plane's manifests"),
        (kubelet("registerNode: false"), "would not register its Node"),
        (kubelet("containerRuntimeEndpoint: 'unix:///var/run/crio/crio.sock'"), "only with containerd"),
        (
            kubelet("enforceNodeAllocatable: [system-reserved], systemReservedCgroup: /system.slice"),
            "set systemReserved.memory",
        ),
        (
            kubelet("featureGates: {GracefulNodeShutdownBasedOnPodPriority: true, GracefulNodeShutdown: false}"),
            "needs GracefulNodeShutdown",
        ),
        (containerd("grpc: {address: /run/other.sock}"), "leave its gRPC address out"),
        (containerd("disabled_plugins: [io.containerd.grpc.v1.cri]"), "needs containerd's CRI"),
        (containerd("plugins.cri: {a: 1}"), "the short name plugins.cri"),
        (containerd(&format!("'{RUNTIME}.containerd': {{default_runtime_name: crun}}")), "which nothing defines"),
        (containerd(&format!("'{RUNTIME}.containerd.runtimes.crun': {{a: 1}}")), "needs a runtime_type"),
        (etcd("enable-grpc-gateway: false"), "JSON gateway"),
        (etcd("listen-client-urls: 'https://192.0.2.11:2379'"), "https://127.0.0.1:2379"),
        (etcd("wal-dir: /srv/wal"), "a restore would leave the old write-ahead log"),
    ] {
        refused(&services, &[], expected);
    }
    plan(&format!("{verifying}, {}", kubelet("serverTLSBootstrap: true")));
}

#[test]
fn a_further_runtime_gets_the_cgroup_driver() {
    let said =
        plan(&containerd(&format!("'{RUNTIME}.containerd.runtimes.nvidia': {{runtime_type: io.containerd.runc.v2}}")));
    let after = said.split("runtimes.nvidia.options]").nth(1).unwrap();
    assert!(after.trim_start_matches(['\n', ' ', '|']).starts_with("SystemdCgroup = true"), "{said}");
}

#[test]
fn several_directories_of_cni_plugins_do_not_stand_beside_ours() {
    let said = plan(&containerd(&format!("version: 4, '{RUNTIME}.cni': {{bin_dirs: [/opt/cni/bin, /srv/cni]}}")));
    has(&said, &[r#"bin_dirs = ["/opt/cni/bin", "/srv/cni"]"#]);
    assert_eq!(said.matches("bin_dirs =").count(), 2 * said.matches("bin_dir =").count(), "only format 2 has bin_dir");
}

#[test]
fn a_mirror_gets_images_where_containerd_asks_for_them() {
    let mirror_of_pause = |rest: &str| {
        let said = run("artifacts --offline -o json", rest, &[], 0);
        let listed: Value = serde_json::Deserializer::from_str(&said).into_iter().next().unwrap().unwrap();
        let pause =
            listed["images"].as_array().unwrap().iter().find(|image| image["name"].as_str().unwrap().contains("pause"));
        pause.unwrap()["mirror"].as_str().map(|name| name.split("/pause:").next().unwrap().to_owned())
    };
    let harbor = "registry: {endpoints: [https://m.example.com/v2/platform]}";
    has(&run(DEPLOY, harbor, &[], 0), &["override_path = true"]);
    let hosts = |hosts: &str| format!("services: {{cri: {{containerdRegistriesConfig: {{{hosts}}}}}}}");
    let inline = |name: &str| {
        format!(
            "services: {{{}}}",
            containerd(&format!("'{REGISTRY}.mirrors.\"{name}\"': {{endpoint: [https://m.example.com/v2/platform]}}"))
        )
    };
    for rest in [
        harbor.to_owned(),
        hosts("registry.k8s.io: {server: 'https://m.example.com/v2/platform', override_path: true}"),
        hosts(r#"_default: {'host."https://m.example.com/v2/platform"': {override_path: true}}"#),
        inline("registry.k8s.io"),
        inline("*"),
    ] {
        assert_eq!(mirror_of_pause(&rest).as_deref(), Some("m.example.com/platform"), "{rest}");
    }
    assert_eq!(
        mirror_of_pause(&hosts(r#"registry.k8s.io: {'host."https://m.example.com"': {capabilities: [pull]}}"#)),
        None
    );
}

#[test]
fn an_offline_upgrade_sees_the_api_servers_gates_and_another_runtime() {
    let upgrade = |services: &str| {
        run("upgrade --to 1.35.9 --trial --dry-run --offline", &format!("services: {{{services}}}"), &[], 1)
    };
    let gated = "kubeadm: {kubernetesVersion: v1.34.3, apiServer: {extraArgs: {feature-gates: UserNamespacesPodSecurityStandards=true}}}";
    has(&upgrade(gated), &["kube-apiserver 1.35 no longer takes the feature gate UserNamespacesPodSecurityStandards"]);
    let cri_o = "kubeadm: {kubernetesVersion: v1.34.3}, kubeadm_kubelet: {containerRuntimeEndpoint: 'unix:///run/crio/crio.sock'}";
    has(&upgrade(cri_o), &["only with containerd"]);
}

#[test]
fn a_policy_does_not_narrow_a_pod_that_names_its_node() {
    let policy =
        "scheduling_policies: [{name: a, nodeSelector: {pool: general}, tolerations: [{key: b, operator: Exists}]}]";
    let changed = |node: &str| {
        let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "a" }, "spec": { "nodeName": node, "containers": [] } });
        let said = run("manifests pod.json -c cluster.yaml", policy, &[("pod.json", &pod.to_string())], 0);
        ["nodeSelector", "tolerations"].map(|key| said.contains(key))
    };
    assert_eq!([changed("two"), changed("")], [[false, true], [true, true]]);
}

#[test]
fn a_stream_is_read_as_kubectl_reads_it() {
    let converted = |stream: &str| run("manifests in --kube-version 1.34", "", &[("in", stream)], 0);
    let budget = r#"{"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": {"minAvailable": 1}}"#;
    let map = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#;
    assert!(
        converted(&format!("{map}\n{budget}{map}")).starts_with(&format!("---\n{map}\n---\napiVersion: policy/v1\n"))
    );
    let list = r#"{"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudgetList", "items": [{"metadata": {"name": "b"}, "spec": {}}]}"#;
    for stream in [format!("{map}\n---# a remark\n{budget}"), format!("{map}\n---\n\u{feff}{budget}"), list.into()] {
        has(&converted(&stream), &["apiVersion: policy/v1\n"]);
    }
    let merged =
        "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nspec: {minAvailable: 2, <<: {minAvailable: 1}}";
    has(&converted(merged), &["minAvailable: 1"]);
}

#[test]
fn settings_that_work_are_taken() {
    let cilium = |values: &str| format!("plugins: {{cilium: {{values: {{{values}}}}}}}");
    for rest in [
        cilium("kubeProxyReplacement: true, egressGateway: {enabled: false}"),
        cilium("egressMasqueradeInterfaces: eth0"),
        cilium("enableMasqueradeRouteSource: true"),
        cilium("enableIPv4BIGTCP: true"),
        "services: {kubeadm_kubelet: {healthzPort: 0}}".into(),
        format!("services: {{{}}}", containerd("version: 4")),
        format!(
            "services: {{{}}}",
            containerd(&format!("'{REGISTRY}': {{config_path: /etc/containerd/certs.d, mirrors: {{}}}}"))
        ),
        format!(
            "services: {{{}}}",
            containerd(&format!("'{REGISTRY}.configs.\"m.example.com\".tls': {{insecure_skip_verify: true}}"))
        ),
    ] {
        run("config validate", &rest, &[], 0);
    }
}
