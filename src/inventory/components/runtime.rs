//! Checks that containerd's settings agree with each other and with the kubelet's.

use toml::{Table, Value};

use crate::inventory::yaml::field::Field;
use crate::model::containerd::{
    CRI, DEFAULT_RUNTIME, GRPC, REGISTRY, RUNTIME, RUNTIMES, SOCKET, find, is_default_socket, runtimes,
    set_unless_given, text,
};

const RUNC_SHIM: &str = "io.containerd.runc.v2";
const DRIVER: [&str; 2] = ["options", "SystemdCgroup"];

/// `config` is `field`, converted to containerd's newest format. Additional runtimes in `config` are given the cgroup
/// driver of the default runtime.
pub fn check(field: &Field, config: &mut Table, kubelets_driver: Option<&str>) {
    registries(field, config);
    service(field, config);
    cgroup_drivers(field, config, kubelets_driver);
}

fn registries(field: &Field, config: &Table) {
    let Some(registry) = find(config, REGISTRY).and_then(Value::as_table) else { return };
    let entries = |key: &str| registry.get(key).and_then(Value::as_table).into_iter().flat_map(Table::values);
    if text(registry, &["config_path"]).is_none() {
        return;
    }
    if entries("mirrors").next().is_some() {
        field.fail("containerd refuses `mirrors` beside `config_path`; move them to containerdRegistriesConfig");
    }
    if entries("configs").any(|host| host.get("tls").is_some()) {
        field
            .unfit("containerd refuses a registry's `tls` beside `config_path`; move it to containerdRegistriesConfig");
    }
}

fn service(field: &Field, config: &Table) {
    let plugins = config.get("plugins").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    for name in plugins.filter(|name| !name.contains('.')) {
        field.unfit(format!(
            "containerd does not take the short name plugins.{name}; write the whole name, such as plugins.\"{CRI}\""
        ));
    }
    let mut disabled =
        config.get("disabled_plugins").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    if disabled.any(|name| name.split('.').any(|part| part == "cri")) {
        field.unfit("the kubelet needs containerd's CRI plugin; take it out of disabled_plugins");
    }
    if text(config, &["plugins", GRPC, "address"]).is_some_and(|address| !is_default_socket(address)) {
        field.unfit(format!(
            "kubelift, kubeadm and the kubelet look for containerd at {SOCKET}; leave its gRPC address out"
        ));
    }
    if find(config, &["plugins", RUNTIME, "systemd_cgroup"]) == Some(&true.into()) {
        field.unfit(
            "containerd refuses `systemd_cgroup`, which was for an older runtime; kubelift sets runc's SystemdCgroup",
        );
    }
    for (name, _) in
        runtimes(config).filter(|(name, runtime)| *name != "runc" && text(runtime, &["runtime_type"]).is_none())
    {
        field.unfit(format!("the runtime {name} needs a runtime_type, such as {RUNC_SHIM}"));
    }
}

/// With two cgroup drivers on one node, systemd moves one driver's containers to other cgroups, and the kubelet then
/// restarts those containers endlessly.
fn cgroup_drivers(field: &Field, config: &mut Table, kubelets_driver: Option<&str>) {
    let of_runc = runtimes(config).filter(|(_, runtime)| text(runtime, &["runtime_type"]) == Some(RUNC_SHIM));
    let drivers =
        Vec::from_iter(of_runc.map(|(name, runtime)| (name.clone(), find(runtime, &DRIVER).and_then(Value::as_bool))));
    let of = |wanted: &str| drivers.iter().find(|(name, _)| name == wanted).and_then(|(_, driver)| *driver);
    let is_systemd = of(text(config, DEFAULT_RUNTIME).unwrap_or("runc")).or(of("runc")).unwrap_or(false);
    if kubelets_driver.is_some_and(|driver| (driver == "systemd") != is_systemd) {
        field.warn(
            "runc's SystemdCgroup contradicts the kubelet's cgroupDriver, and on containerd 1.x pods then restart \
             again and again",
        );
    }
    for (name, driver) in drivers.iter().filter(|(_, driver)| driver.unwrap_or(false) != is_systemd) {
        match driver {
            // A section marked `'<<': replace`, as an import writes it, is the hosts' complete configuration, so
            // nothing is added to it.
            None if !field.is_replaced() => {
                set_unless_given(config, &[RUNTIMES, &[name], &DRIVER].concat(), true.into())
            }
            _ => field.warn(format!(
                "the runtime {name} has another cgroup driver than the default runtime; set its options.SystemdCgroup \
                 to {is_systemd}"
            )),
        }
    }
}
