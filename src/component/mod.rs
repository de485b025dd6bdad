//! The steps for one thing each. A component looks at the facts and returns only what is still to do.

pub mod backup;
pub mod balancer;
pub mod binaries;
pub mod certificates;
pub mod cni;
pub mod containerd;
pub mod control_plane;
pub mod daemon_sets;
pub mod drain;
pub mod endpoint;
pub mod etcd;
pub mod helm;
pub mod hosts;
pub mod images;
pub mod kube_proxy;
pub mod kubeadm;
pub mod kubeadm_config;
pub mod kubeconfig;
pub mod kubelet;
pub mod kubelet_settings;
pub mod manifests;
pub mod minors;
pub mod node;
mod objects;
pub mod os;
pub mod packages;
pub mod plugins;
pub mod policies;
pub mod reset;
pub mod restore;
#[cfg(test)]
mod script_tests;
pub mod settings;
pub mod stored;
mod target;
mod values;

pub use target::Target;

use crate::shell::{Script, template};

/// The start of a script that uses kubectl, helm or etcd on a control-plane node.
fn with_clients() -> Script {
    Script::new().include(template!("cluster/clients.sh"))
}

/// Fills one of our own templates. They take only validated types, and every one is rendered by the plan tests.
fn render(template: &'static str, values: serde_json::Value) -> String {
    let mut environment = minijinja::Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    environment.render_str(template, minijinja::value::Serde(values)).expect("a compiled-in template is valid")
}
