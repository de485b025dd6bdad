//! `services.kubeadm` and its neighbours, turned into complete v1beta4 configuration.

use indexmap::IndexSet;
use ipnet::IpNet;
use serde_json::{Value, json};

use super::hardening::{ADMISSION_PLUGINS, NODE_RESTRICTION};
use super::scheduling;
use super::scope::Roster;
use crate::inventory::components::{self, Context, Ranges, STATIC_PODS};
use crate::inventory::yaml::field::Field;
use crate::manifest::each;
use crate::model::{
    Cilium, Cni, Endpoint, Host, HostPort, IgnoredChecks, Kubernetes, Node, Passthrough, Patch, Scope, Scoped, Version,
    is_dns_name, is_word,
};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const KEYS: [&str; 18] = [
    "apiVersion",
    "kind",
    "kubernetesVersion",
    "controlPlaneEndpoint",
    "networking",
    "imageRepository",
    "apiServer",
    "controllerManager",
    "scheduler",
    "etcd",
    "dns",
    "proxy",
    "certificatesDir",
    "featureGates",
    "clusterName",
    "encryptionAlgorithm",
    "certificateValidityPeriod",
    "caCertificateValidityPeriod",
];
const COMPONENT_KEYS: [&str; 3] = ["extraArgs", "extraEnvs", "extraVolumes"];
const ETCD_KEYS: [&str; 7] =
    ["extraArgs", "extraEnvs", "dataDir", "imageRepository", "imageTag", "serverCertSANs", "peerCertSANs"];
const SHUTDOWN_DELAY: &str = "shutdown-delay-duration";

impl Context<'_> {
    /// Cilium's settings, if Cilium is the pod network.
    pub fn cilium(&self) -> Option<&Cilium> {
        self.network.filter(|network| network.cni == Some(Cni::Cilium)).map(|network| &network.cilium)
    }
}

/// Rewrites the section in the finalized inventory, which then is the ClusterConfiguration.
pub fn read(root: &Field, context: Context) -> Option<Kubernetes> {
    let services = &root.get("services");
    let section = services.get("kubeadm").keys(&KEYS, &[]);
    section.get("apiVersion").one_of(&[API_VERSION, "kubeadm.k8s.io/v1beta3"]);
    section.get("apiVersion").finalize(API_VERSION);
    section.get("kind").one_of(&["ClusterConfiguration"]);
    section.get("clusterName").text();
    let version = version(&section.get("kubernetesVersion"));
    section.get("kubernetesVersion").finalize(version.map(|version| version.to_string()));
    let address = section.get("controlPlaneEndpoint");
    address.finalize(address.parse::<HostPort>().map(|address| address.to_string()));

    let (pod_subnets, service_subnets) = networking(section.get("networking"), &context);
    let image_repository = image_repository(&section, context.mirror);
    let ranges = Ranges { pods: &pod_subnets, services: &service_subnets };
    let named_files = version.map(|version| components::check(root, &context, version, ranges)).unwrap_or_default();
    api_server(section.get("apiServer"), &context);
    let enforcing =
        version.map(|version| scheduling::flags(&root.get("scheduling_policies"), context.scheduling, version));
    enforcing.into_iter().flatten().for_each(|(flag, item)| turn_on(&section.get("apiServer"), flag, &item));
    let no_ranges = context
        .cilium()
        .filter(|cilium| cilium.allocates_ranges() && !pod_subnets.is_empty())
        .map(|_| ("allocate-node-cidrs", "false"));
    for (key, derived) in [("controllerManager", no_ranges), ("scheduler", None)] {
        component(&section.get(key).keys(&COMPONENT_KEYS, &[]), derived);
    }
    let proxy_disabled = section.get("proxy").keys(&["disabled"], &[]).get("disabled");
    if context.cilium().is_some_and(|cilium| cilium.replaces_kube_proxy) {
        proxy_disabled.finalize(true);
    }
    let etcd = section.get("etcd").keys(&["local", "external"], &[]);
    external_etcd(&etcd, services);
    component(&etcd.get("local").keys(&ETCD_KEYS, &[]), None);

    let mut cluster_configuration = section.finalized();
    // v1beta4 has no such field.
    if let Some(Value::Object(api_server)) = cluster_configuration.get_mut("apiServer") {
        api_server.shift_remove("timeoutForControlPlane");
    }
    services.get("kubeadm_kubelet").get("cgroupDriver").one_of(&["systemd", "cgroupfs"]);
    Some(Kubernetes {
        kubelet: document(&services.get("kubeadm_kubelet")),
        kube_proxy: document(&services.get("kubeadm_kube-proxy")),
        named_files,
        patches: patches(services, context.roster),
        version: version?,
        image_repository: image_repository?,
        pod_subnets,
        service_subnets,
        cluster_configuration,
        ignored_checks: context.ignored_checks,
    })
}

fn external_etcd(etcd: &Field, services: &Field) {
    let external = etcd.get("external").keys(&["endpoints", "caFile", "certFile", "keyFile"], &[]);
    let endpoints = external.get("endpoints");
    endpoints.items().iter().for_each(|endpoint| _ = endpoint.url());
    endpoints.finalize_as_list();
    let [_, certificate, key] = ["caFile", "certFile", "keyFile"]
        .map(|key| external.get(key).text_if(|path| path.is_empty() || path.starts_with('/'), "an absolute path"));
    if !external.is_set() {
        return;
    }
    if endpoints.items().is_empty() {
        endpoints.fail_key("list the members, as in https://203.0.113.5:2379");
    }
    if certificate.unwrap_or_default().is_empty() != key.unwrap_or_default().is_empty() {
        external.fail_key("certFile and keyFile go together");
    }
    for own in [etcd.get("local"), services.get("kubeadm_patches").get("etcd")].iter().filter(|it| it.is_written()) {
        own.fail_key("kubelift runs no etcd beside `etcd.external`; keep one of them");
    }
}

/// The section as finalized, after the checks have converted its values to their types.
fn document(field: &Field) -> Passthrough {
    field.entries();
    field.finalized()
}

pub fn join_subnets(subnets: &[IpNet]) -> String {
    subnets.iter().map(IpNet::to_string).collect::<Vec<_>>().join(",")
}

fn networking(section: Field, context: &Context) -> (Vec<IpNet>, Vec<IpNet>) {
    let section = section.keys(&["podSubnet", "serviceSubnet", "dnsDomain"], &[]);
    section.get("dnsDomain").text_if(is_dns_name, "a DNS name in lower case");
    let (pod_field, service_field) = (section.get("podSubnet"), section.get("serviceSubnet"));
    let services = subnets(&service_field, context.nodes);
    let mut pods = subnets(&pod_field, context.nodes);
    if let Some(own) = context.cilium().map(|cilium| &cilium.pod_subnets).filter(|own| !own.is_empty() && **own != pods)
    {
        if pod_field.is_written() {
            pod_field.warn("not used, because plugins.cilium.podSubnet takes its place");
        }
        pod_field.finalize(join_subnets(own));
        pods.clone_from(own);
    }
    for (pod, service) in pods.iter().flat_map(|pod| services.iter().map(move |service| (pod, service))) {
        if pod.contains(service) || service.contains(pod) {
            let field = if service_field.is_written() { &service_field } else { &pod_field };
            field.fail(format!("the pods' range {pod} overlaps the services' range {service}; move one of them"));
        }
    }
    (pods, services)
}

pub fn subnets(field: &Field, nodes: &[Node]) -> Vec<IpNet> {
    let Some(text) = field.text() else { return Vec::new() };
    let parsed: Option<Vec<IpNet>> = text.split(',').map(|part| part.trim().parse().ok()).collect();
    let subnets = match parsed.as_deref() {
        Some([only]) => vec![only.trunc()],
        Some([first, second]) if first.addr().is_ipv4() != second.addr().is_ipv4() => {
            vec![first.trunc(), second.trunc()]
        }
        _ => {
            field
                .fail("expected a range such as 10.128.0.0/14, or an IPv4 and an IPv6 range with a comma between them");
            return Vec::new();
        }
    };
    if let Some(node) = nodes.iter().find(|node| subnets.iter().any(|subnet| subnet.contains(&node.internal_address))) {
        field.fail(format!("overlaps {}, the address of {}; set another range", node.internal_address, node.name));
    }
    field.finalize(join_subnets(&subnets));
    subnets
}

fn image_repository(section: &Field, mirror: Option<&str>) -> Option<String> {
    let field = section.get("imageRepository");
    let dns = section.get("dns").keys(&["imageRepository", "imageTag", "disabled"], &[]);
    let is_repository = |text: &str| is_word(text, "._-/:[]") && !text.contains("://");
    let own = field.text_if(is_repository, "a registry and a path, such as registry.example.com:5000/k8s")?;
    let repository = mirror.filter(|_| !field.is_written()).unwrap_or(own).trim_end_matches('/');
    field.finalize(repository);
    // kubeadm uses the `coredns/` subdirectory only with the official registry, but a mirror has that subdirectory too.
    if repository != "registry.k8s.io" && !dns.get("imageRepository").is_set() {
        dns.get("imageRepository").finalize(format!("{repository}/coredns"));
    }
    Some(repository.to_owned())
}

fn api_server(section: Field, context: &Context) {
    let section = section.keys(&[&COMPONENT_KEYS[..], &["certSANs"]].concat(), &["timeoutForControlPlane"]);
    let delay = context.endpoint.map_or("3s", Endpoint::shutdown_delay);
    let of_policies = context.policies.flags.iter().map(|(name, value)| (*name, value.as_str()));
    component(&section, (!section.is_replaced()).then_some((SHUTDOWN_DELAY, delay)).into_iter().chain(of_policies));

    enable_plugins(&section, context);

    let is_name = |text: &str| text.strip_prefix("*.").unwrap_or(text).parse::<Host>().is_ok();
    let written = section.get("certSANs").items();
    let written = written.iter().filter_map(|item| item.text_if(is_name, "a DNS name or an IP address"));
    let mut names: IndexSet<String> = written.map(str::to_lowercase).collect();
    for node in context.nodes.iter().filter(|node| node.control_plane || node.balancer) {
        names.extend([
            node.name.to_string(),
            node.internal_address.to_string(),
            node.address.to_string().to_lowercase(),
        ]);
    }
    names.extend(context.endpoint_names.iter().map(|name| name.to_string().to_lowercase()));
    // An ssh alias may hold `_`, which kubeadm refuses in a certificate.
    section.get("certSANs").finalize(names.into_iter().filter(|name| !name.contains('_')).collect::<Value>());
}

/// The inventory's list of admission plugins replaces kubeadm's default, NodeRestriction, which may have to be added
/// back.
fn enable_plugins(section: &Field, context: &Context) {
    let written = components::flags(&section.get("extraArgs"));
    let lists = |flag: &str, plugin: &str| {
        let values = written.iter().filter(|(name, _)| *name == flag).filter_map(|(_, value)| value.revealed());
        values.flat_map(|list| list.split(',')).any(|listed| listed == plugin)
    };
    let has_list = written.iter().any(|(name, _)| *name == ADMISSION_PLUGINS);
    let configured = context.policies.admission_plugins.iter().map(String::as_str);
    let is_due = if has_list { context.keeps_node_restriction } else { configured.len() > 0 };
    for plugin in is_due.then_some(NODE_RESTRICTION).into_iter().chain(configured) {
        if !lists(ADMISSION_PLUGINS, plugin) && !lists("disable-admission-plugins", plugin) {
            append(section, ADMISSION_PLUGINS, plugin);
        }
    }
}

/// Adds `item=true` to a finalized flag such as `feature-gates`, unless the flag already sets `item`.
fn turn_on(section: &Field, name: &str, item: &str) {
    let given = components::flags(&section.get("extraArgs")).into_iter().rfind(|(flag, _)| *flag == name);
    let mut switches = given.and_then(|(_, value)| value.revealed()).unwrap_or_default().split(',');
    match switches.find_map(|switch| switch.trim().strip_prefix(item)?.strip_prefix('=')) {
        Some(value) if !value.starts_with(['t', 'T', '1']) => {
            section.get("extraArgs").unfit(format!("{name} turns {item} off, but enforced scheduling policies need it"))
        }
        Some(_) => {}
        None => append(section, name, &format!("{item}=true")),
    }
}

/// Appends `item` to a finalized flag whose value is a comma-separated list.
fn append(section: &Field, name: &str, item: &str) {
    let mut all = Vec::from_iter(section.finalized().get("extraArgs").into_iter().flat_map(each).cloned());
    match all.iter_mut().rfind(|flag| flag["name"] == name) {
        Some(flag) => {
            let given = flag["value"].as_str().unwrap_or_default().split(',').filter(|given| !given.is_empty());
            flag["value"] = Vec::from_iter(given.chain([item])).join(",").into();
        }
        None => all.push(json!({ "name": name, "value": item })),
    }
    section.get("extraArgs").finalize(all);
}

/// Converts `extraArgs` to a list, and every value in `extraArgs` and `extraEnvs` to text.
fn component<'a>(section: &Field, derived: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let mut arguments = flags(&section.get("extraArgs"));
    for (name, value) in derived {
        if arguments.iter().all(|(written, _)| written != name) {
            arguments.push((name.to_owned(), value.to_owned()));
        }
    }
    if !arguments.is_empty() || section.get("extraArgs").is_set() {
        let list: Value = arguments.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        section.get("extraArgs").finalize(list);
    }
    for variable in section.get("extraEnvs").items() {
        let variable = variable.keys(&["name", "value", "valueFrom"], &[]);
        variable.get("name").required("name the variable").text();
        variable.get("value").text();
    }
    for list in [section.get("extraEnvs"), section.get("extraVolumes")].iter().filter(|list| list.is_map()) {
        list.fail("expected a list, with `-` before each item");
    }
}

fn flags(field: &Field) -> Vec<(String, String)> {
    let with_text = |(name, value): (&str, Field)| Some((name.to_owned(), value.text()?.to_owned()));
    components::flags(field).into_iter().filter_map(with_text).collect()
}

fn patches(services: &Field, roster: &Roster) -> Vec<Scoped<Patch>> {
    services.get("kubeadm_patches").keys(&["apiServer", "controllerManager", "scheduler", "etcd", "kubelet"], &[]);
    let mut patches = Vec::new();
    for (key, component) in STATIC_PODS {
        for Scoped { scope, item } in roster.patches(services, key, &Scope::CONTROL_PLANES) {
            patches.push(Scoped { scope, item: Patch::Flags { component, flags: flags(&item) } });
        }
    }
    for Scoped { scope, item } in roster.patches(services, "kubelet", &Scope::KUBERNETES) {
        patches.push(Scoped { scope, item: Patch::Kubelet(document(&item)) });
    }
    patches
}

/// The first version whose kubeadm reads v1beta4 configuration.
const OLDEST_KUBERNETES: Version = Version::new(1, 31, 0);

pub(crate) fn version(field: &Field) -> Option<Version> {
    let version: Version = field.parse()?;
    if version < OLDEST_KUBERNETES {
        return field.refuse(format!("too old; kubelift needs Kubernetes {OLDEST_KUBERNETES} or newer"));
    }
    Some(version)
}

impl IgnoredChecks {
    pub(crate) fn read(flags: Field, defaults: &str) -> IgnoredChecks {
        let field = flags.keys(&["ignorePreflightErrors"], &[]).get("ignorePreflightErrors");
        // kubeadm reads the flag as one CSV record.
        let is_list =
            |text: &str| text.split(',').all(|name| !name.trim().contains(|c: char| c.is_control() || c == '"'));
        let lists =
            field.items().into_iter().filter_map(|item| item.text_if(is_list, "names with commas between them"));
        let checks = IgnoredChecks::merge(std::iter::once(defaults).chain(lists));
        field.finalize(checks.to_string());
        checks
    }
}
