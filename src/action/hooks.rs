//! The operator's own commands: the hooks before and after each node, and the script of `maintain --run`.

use super::Target;
use super::control_plane::kubeconfig;
use crate::model::{Hook, LocalScript};
use crate::plan::{Effect, Op, Step, Task, Transition};
use crate::support::shell::{Script, template};

const SCRIPTS: &str = "/var/lib/kubelift/scripts";

pub fn healthy(api_node: Target<'_>, target: Target<'_>) -> Vec<Step> {
    let hooks = target.cluster.maintenance.healthy.iter();
    hooks.flat_map(|hook| steps(api_node, target, hook, "healthy", hook.seconds)).collect()
}

pub fn before(api_node: Target<'_>, target: Target<'_>) -> Vec<Step> {
    let hooks = target.cluster.maintenance.before_node.iter();
    hooks.flat_map(|hook| steps(api_node, target, hook, "before_node", 0)).collect()
}

pub fn after(api_node: Target<'_>, target: Target<'_>) -> Vec<Step> {
    target
        .cluster
        .maintenance
        .after_node
        .iter()
        .flat_map(|hook| steps(api_node, target, hook, "after_node", 0))
        .collect()
}

/// `maintain --run`.
pub fn run_script(target: Target<'_>, script: &LocalScript) -> Vec<Step> {
    let name = format!("./{}", script.path.file_name().unwrap_or_default().to_string_lossy());
    let run = target.run(format!("Run {name} as root"), on_node(target, &name).command([&name]));
    let run = run
        .disrupts(format!("whatever {name} does"))
        .leaves(Transition::HostMaintained)
        .fix("the node stays out of service; fix the script");
    upload(target, script, &name).into_iter().chain([run]).collect()
}

/// The hook is retried for `polls` seconds until it succeeds. With 0, it runs once.
fn steps(api_node: Target<'_>, target: Target<'_>, hook: &Hook, key: &str, polls: u32) -> Vec<Step> {
    let place = if hook.on_node { "the node" } else { "this machine" };
    let title = match polls {
        0 => format!("Run maintenance.{key} on {place}"),
        _ => format!("Wait until maintenance.{key} succeeds on {place}"),
    };
    let fix = format!("check `{}`", hook.line);
    if !hook.on_node {
        let task = Task::Hook { line: hook.line.clone(), node: target.name().clone(), seconds: hook.seconds };
        let step = Step::fetch(title, api_node.name(), polls, kubeconfig::server_is_ready(), task).fix(fix);
        return vec![Step { effect: if polls == 0 { Effect::Changes } else { Effect::Reads }, ..step }];
    }
    let script = on_node(target, &hook.program).shell(&["timeout", "--verbose", &hook.seconds.to_string()], &hook.line);
    let step = match polls {
        0 => target.run(title, script),
        seconds => Step {
            changes: format!("$ {}\n", hook.line),
            ..Step::new(title, target.name(), Op::Wait { script, seconds, attempt_seconds: seconds })
        },
    };
    hook.script.iter().flat_map(|script| upload(target, script, &hook.program)).chain([step.fix(fix)]).collect()
}

fn upload(target: Target<'_>, script: &LocalScript, name: &str) -> Option<Step> {
    let (source, path) = (script.path.clone(), format!("{SCRIPTS}/{}", name.trim_start_matches("./")));
    let upload = Op::Upload { source, digest: script.digest.clone()?, path, identity: None };
    Some(Step::new(format!("Upload {name}"), target.name(), upload))
}

fn on_node(target: Target<'_>, uploaded: &str) -> Script {
    Script::new()
        .set("KUBELIFT_NODE", target.name())
        .set(
            "KUBECONFIG",
            format!("/etc/kubernetes/{}.conf", if target.node.control_plane { "admin" } else { "kubelet" }),
        )
        .set("SCRIPTS", SCRIPTS)
        .set("UPLOADED", uploaded)
        .include(template!("host/own-script.sh"))
}
