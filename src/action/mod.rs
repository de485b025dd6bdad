//! Typed steps. Each function looks at the facts and returns only what is still to do.

pub mod addons;
pub mod api;
pub mod control_plane;
pub mod etcd;
pub mod hooks;
pub mod host;
pub mod network;
#[cfg(test)]
mod script_tests;
mod target;

pub use target::Target;

use crate::support::shell::{Script, template};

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
