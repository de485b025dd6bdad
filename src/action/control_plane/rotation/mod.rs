//! The steps that are common to rotating the CAs and rotating the service-account signing key.

pub mod cas;
pub mod token_key;

use super::{certificates, next_manifests, static_pods};
use crate::action::{Target, with_clients};
use crate::facts::marks::{self, ROTATED_ANNOTATION, ROTATION_DIR};
use crate::facts::{Rotated, RotationStage};
use crate::manifest::StaticPod;
use crate::model::NodeName;
use crate::model::kubeadm_files::CA_SIGNER;
use crate::plan::{Step, Transition, Write};
use crate::support::secrets::captured;
use crate::support::shell::{Script, template};

const KEYS: &str = "rotation-keys";

/// Changes nothing that is in use.
pub fn make_keys(source: Target<'_>, rotated: Rotated) -> Step {
    let script = tools(source, rotated).note(format!("Makes them in {ROTATION_DIR}")).command(["make_keys"]);
    let step = match rotated {
        Rotated::Cas => source.run("Make the new CAs", cas::made(script, source)),
        Rotated::TokenKey => source.run("Make the new key", token_key::made(script)),
    };
    step.leaves(Transition::KeysMade)
}

/// The keys pass through the memory of the operator's machine, and are never written to a file there.
pub fn read_keys(source: Target<'_>, rotated: Rotated) -> Step {
    Step::capture(
        "Read the new keys, for the other control planes",
        source.name(),
        tools(source, rotated).command(["print_keys"]),
        KEYS,
    )
    .leaves(Transition::KeysRead)
}

/// Takes one control plane through `stage`, and then marks that stage as complete there.
pub fn complete(target: Target<'_>, rotated: Rotated, stage: RotationStage) -> Vec<Step> {
    let mark = Write::new(marks::pending(rotated.mark()), format!("{}\n", stage.name()));
    [change_files(target, rotated, stage), load(target, rotated, stage), vec![Step::write(target.name(), mark)]]
        .concat()
}

fn change_files(target: Target<'_>, rotated: Rotated, stage: RotationStage) -> Vec<Step> {
    use {Rotated::*, RotationStage::*};
    let files = format!("{} in {}", public_files(target, rotated).join(", "), target.certificates_dir());
    let script = tools(target, rotated);
    let edits_the_manifest = |script: Script, file: &str| {
        script
            .note(format!("Has the controller manager sign with {file} from its restart on"))
            .command(["controller_signs_with", file])
    };
    let (input, step) = match stage {
        Shared => {
            let archive = Write::new(format!("/run/kubelift/{KEYS}"), captured(KEYS)).private();
            let take = script.command(["take_keys", &archive.path]);
            (Step::write(target.name(), archive), target.run(format!("Keep the new keys in {ROTATION_DIR}"), take))
        }
        Trusted => {
            let script = match rotated {
                Cas => edits_the_manifest(script.command(["copy_old_signer"]), CA_SIGNER),
                TokenKey => script,
            };
            let trust = script.note(format!("Adds the new to {files}")).command(["trust_both"]);
            (next_manifests::keep_manifests(target), target.run("Trust both the old and the new", trust))
        }
        Issued => {
            let sign = script.note(format!("Replaces the keys of {files}")).command(["sign_with_new"]);
            let keep = next_manifests::keep_manifests(target);
            if rotated == TokenKey {
                (keep, target.run("Sign tokens with the new key", sign))
            } else {
                let (settings, renew) = certificates::renewal(target, sign);
                let issue = target.run("Issue the certificates and the kubeconfigs from the new CAs", renew);
                return vec![keep, Step::write(target.name(), settings), issue.leaves(Transition::Rotated(stage))];
            }
        }
        Dropped => {
            let script = script.note(format!("Removes the old from {files}"));
            let (script, lost) = match rotated {
                Cas => {
                    let script =
                        certificates::with_renewing(script).command(["updating_kubeconfigs", "trust_only_new"]);
                    (
                        edits_the_manifest(script, "ca.crt"),
                        "every certificate and kubeconfig from the old CAs stops working",
                    )
                }
                TokenKey => (script.command(["trust_only_new"]), "every token from the old key stops working"),
            };
            (next_manifests::keep_manifests(target), target.run("Trust only the new", script).destroys(lost))
        }
    };
    vec![input, step.leaves(Transition::Rotated(stage))]
}

/// Restarts the components that read those files only at their start.
fn load(target: Target<'_>, rotated: Rotated, stage: RotationStage) -> Vec<Step> {
    let restart = |components: &[&'static str]| static_pods::restart_again(target, target.facts, components);
    match (rotated, stage) {
        (_, RotationStage::Shared) => Vec::new(),
        // etcd and the API server load their own certificates as those change.
        (Rotated::Cas, RotationStage::Issued) => {
            [vec![certificates::are_served(target, true)], restart(&["kube-controller-manager", "kube-scheduler"])]
                .concat()
        }
        (Rotated::Cas, _) => restart(&StaticPod::COMPONENTS),
        (Rotated::TokenKey, RotationStage::Trusted) => restart(&["kube-apiserver"]),
        // The controller manager signs the tokens in Secrets, and its controllers keep tokens of their own.
        (Rotated::TokenKey, _) => restart(&["kube-apiserver", "kube-controller-manager"]),
    }
}

pub fn note_kubelet(api_node: Target<'_>, node: &NodeName) -> Step {
    let annotate = ["kubectl", "annotate", "node", node.as_str(), "--overwrite", &format!("{ROTATED_ANNOTATION}=true")];
    api_node
        .run("Note that the node is done", with_clients().command(annotate))
        .leaves(Transition::NodeMarkedRotated(Some(node.clone())))
}

pub fn forget_kubelets(api_node: Target<'_>) -> Step {
    let annotate = ["kubectl", "annotate", "nodes", "--all", &format!("{ROTATED_ANNOTATION}-")];
    api_node
        .run("Remove the notes from the Nodes", with_clients().command(annotate))
        .leaves(Transition::NodeMarkedRotated(None))
}

pub fn end(target: Target<'_>, rotated: Rotated) -> Step {
    let clear =
        Script::new().command(["rm", "-rf", ROTATION_DIR, &format!("{}/{CA_SIGNER}", target.certificates_dir())]);
    target.finish(rotated.mark(), "Note that the rotation is complete", clear)
}

fn public_files(target: Target<'_>, rotated: Rotated) -> Vec<String> {
    match rotated {
        Rotated::Cas => cas::names(target).map(|name| format!("{name}.crt")).collect(),
        Rotated::TokenKey => vec!["sa.pub".into()],
    }
}

fn tools(target: Target<'_>, rotated: Rotated) -> Script {
    next_manifests::swap_paths()
        .set("ROTATION", ROTATION_DIR)
        .set("FILES", public_files(target, rotated).join(" "))
        .include(template!("host/overwrite.sh"))
        .include(template!("cluster/rotation.sh"))
}
