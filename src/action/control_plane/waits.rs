//! The health checks to wait for before and after a control plane stops.

use crate::action::{Target, etcd, with_clients};
use crate::facts::Facts;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

/// Waits until the control plane can spare a node.
pub fn until_all_serve(on: Target<'_>, facts: &Facts) -> [Step; 2] {
    [etcd::is_healthy(on), servers_are_ready(on, facts)]
}

/// The waits before `components` stop. A component that is already down needs no wait: it would only wait for itself.
pub fn before_stopping(target: Target<'_>, facts: &Facts, components: &[&str]) -> Vec<Step> {
    let serving =
        [("etcd", target.host.etcd.health.may_serve()), ("kube-apiserver", target.host.api_server.may_serve())];
    let waits = until_all_serve(target, facts).into_iter().zip(serving);
    waits.filter(|(_, (name, serves))| *serves && components.contains(name)).map(|(wait, _)| wait).collect()
}

pub(super) fn servers_are_ready(on: Target<'_>, facts: &Facts) -> Step {
    let ready = with_servers(with_clients(), on, facts).include(template!("cluster/servers-ready.sh"));
    Step::wait("every API server is ready", on.name(), 180, ready).leaves(Transition::ServersReady)
}

pub(super) fn with_servers(script: Script, on: Target<'_>, facts: &Facts) -> Script {
    let members = Target::masters(on.cluster, facts).filter(|target| target.host.is_control_plane());
    script.set_lines("SERVERS", members.map(|target| target.host.api_address(target.node)))
}
