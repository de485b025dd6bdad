//! The steps that are specific to rotating the service-account signing key.

use crate::action::host::kubelet;
use crate::action::network::agents;
use crate::action::{Target, with_clients};
use crate::facts::marks::ROTATION_DIR;
use crate::model::Cni;
use crate::plan::{Step, Transition, Write};
use crate::support::secrets::captured;
use crate::support::shell::{Script, template};

const OLD_ID: &str = "old-key-id";
/// client-go reads a pod's token again once a minute.
const REREADING_SECONDS: &str = "60";

/// `script` must already have generated the private key.
pub(super) fn made(script: Script) -> Script {
    with_tokens(script).command(["make_token_key"])
}

pub fn read_old_id(api_node: Target<'_>) -> Step {
    let read = Script::new().command(["cat", &format!("{ROTATION_DIR}/old/key-id")]);
    Step::capture("Read the old key's id", api_node.name(), read, OLD_ID).only_reads()
}

pub fn reissue_secrets(api_node: Target<'_>) -> [Step; 2] {
    let (tools, secrets) = (|| with_tokens(with_clients()), &api_node.facts.token_secrets);
    let changes =
        secrets.iter().map(|secret| format!("The Secret {}/{} gets a new token\n", secret.namespace, secret.name));
    let reissue =
        api_node.run("Have the long-lived tokens in Secrets issued again", tools().command(["reissue_secrets"]));
    [
        Step { changes: changes.collect(), ..reissue.fix("if the Secret is immutable, delete it and create it again") },
        Step::wait(
            "each such Secret has its new token",
            api_node.name(),
            120,
            tools().command(["secrets_are_reissued"]),
        )
        .fix("see the controller manager's log"),
    ]
}

/// Restarts the kubelet, which then requests new tokens for all of its pods. The pods keep running.
pub fn renew_tokens(api_node: Target<'_>, target: Target<'_>) -> Vec<Step> {
    let mut steps = vec![kubelet::restart(target).leaves(Transition::KubeletRenewed)];
    // Calico's agent gives the CNI plugin a token, and renews that token only every few hours.
    if target.host.cni() == Some(Cni::Calico) {
        let on_node = format!("--field-selector=spec.nodeName={}", target.name());
        let delete = [
            "kubectl",
            "delete",
            "pod",
            "--all-namespaces",
            "--selector=k8s-app=calico-node",
            &on_node,
            "--timeout=5m",
        ];
        let restart = api_node.run("Restart Calico's agent there", with_clients().command(delete));
        steps.push(restart.disrupts("Calico's agent restarts").leaves(Transition::ServiceRestarted));
        steps.push(agents::are_ready(api_node, Cni::Calico, &[target.name()]));
    }
    steps
}

pub fn tokens_are_new(target: Target<'_>) -> [Step; 2] {
    let id = Write::new(format!("/run/kubelift/{OLD_ID}"), captured(OLD_ID));
    let look = Script::new().include(template!("host/tokens.sh")).command(["none_is_signed_by", &id.path]);
    let fix = "restart the pod that has that volume, or the agent that wrote that file, and run this again";
    [
        Step::write(target.name(), id),
        Step::wait("no token on the node is from the old key", target.name(), 180, look).fix(fix),
    ]
}

pub fn let_clients_reread(api_node: Target<'_>) -> Step {
    api_node
        .run("Give programs a minute to read their new tokens", Script::new().command(["sleep", REREADING_SECONDS]))
        .only_reads()
}

fn with_tokens(script: Script) -> Script {
    script.set("ROTATION", ROTATION_DIR).include(template!("host/tokens.sh")).include(template!("cluster/token-key.sh"))
}
