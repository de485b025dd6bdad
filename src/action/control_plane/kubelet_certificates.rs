//! A kubelet's certificates, signed without the API.

use super::certificates;
use crate::action::Target;
use crate::action::api::serving_certificates;
use crate::action::host::kubelet;
use crate::plan::{Step, Transition, Write};
use crate::support::secrets::captured;
use crate::support::shell::{Script, template};

/// Issues a new kubelet certificate, and gives the node the signer's CAs. Only the request and the certificates pass
/// through the operator's machine, and they are not secret.
pub fn renew(signer: Target<'_>, target: Target<'_>) -> Vec<Step> {
    renew_after(Script::new(), signer, target)
}

/// Like `renew`. `first` runs in the step that restarts the kubelet, so an interruption cannot separate the two.
pub fn renew_after(first: Script, signer: Target<'_>, target: Target<'_>) -> Vec<Step> {
    let name = target.name();
    let (request, signed) = (format!("request-{name}"), format!("certificates-{name}"));
    let [request_file, signed_file] = [&request, &signed].map(|file| format!("/run/kubelift/{file}"));
    let ask = on_node(target).command(["print_request", &format!("/O=system:nodes/CN=system:node:{name}")]);
    let addresses = serving_certificates::addresses(target).into_iter().map(|address| format!(",IP:{address}"));
    let names = target.host.has_serving_certificate.then(|| format!("DNS:{name}{}", String::from_iter(addresses)));
    let sign = ["sign_request".into(), request_file.clone(), format!("CN=system:node:{name},O=system:nodes")];
    let sign = certificates::tools().command(sign.into_iter().chain(names));
    let take = with_tools(first, target)
        .note(format!("Replaces the kubelet's certificates in /var/lib/kubelet/pki, and {}", ca_file(target)))
        .note("Edits /etc/kubernetes/kubelet.conf to use them")
        .command(["take_certificates", &signed_file])
        .command(["systemctl", "restart", "kubelet"]);
    vec![
        Step::capture("Make a new key for the kubelet", name, ask, &request),
        Step::write(signer.name(), Write::new(request_file, captured(&request))),
        Step::capture("Sign it with the cluster's CA", signer.name(), sign, &signed),
        Step::write(name, Write::new(signed_file, captured(&signed))),
        target
            .run("Restart the kubelet with its new certificate", take)
            .disrupts(kubelet::RESTART)
            .leaves(Transition::ServiceRestarted)
            .leaves(Transition::KubeletRenewed),
    ]
}

pub fn are_admitted(target: Target<'_>) -> Step {
    let script = on_node(target).command(["has_reported", target.name().as_str()]);
    Step::wait("the kubelet reports to the API", target.name(), 120, script)
        .fix("see `journalctl -u kubelet` on the node")
}

pub fn are_from_the_signer(target: Target<'_>) -> Step {
    let script = on_node(target).note("Verifies them against the new CA alone").command(["needs_only_the_signer"]);
    target.run("Confirm that the kubelet's certificates are from the new CA", script).only_reads()
}

pub fn ca_file(target: Target<'_>) -> String {
    format!("{}/ca.crt", target.certificates_dir())
}

fn on_node(target: Target<'_>) -> Script {
    with_tools(Script::new(), target)
}

fn with_tools(script: Script, target: Target<'_>) -> Script {
    script
        .set("CA", ca_file(target))
        .include(template!("host/overwrite.sh"))
        .include(template!("host/kubelet-certificate.sh"))
}
