//! The operating system: kubelift's ownership mark, kernel modules and parameters, and swap.

use super::{kubelet, packages};
use crate::action::Target;
use crate::facts::marks::{HEADER, MARK, Mark};
use crate::facts::sysctl_path;
use crate::model::{ClusterId, OsFamily, Sysctl};
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

/// The name sorts after 99-sysctl.conf, so kubelift's values win after a boot.
const SYSCTLS: &str = "/etc/sysctl.d/zz-kubelift.conf";

pub fn mark(target: Target<'_>, id: Option<&ClusterId>) -> Option<Step> {
    let mark = serde_json::json!(Mark::of(target.cluster, target.name(), id.cloned()));
    target.write(Write::new(MARK, format!("{mark}\n")))
}

/// Checks the host before a drain, which would hang if the host has died since the plan was made.
pub fn answers(target: Target<'_>) -> Step {
    Step::wait("the host answers", target.name(), 0, Script::new().command(["true"]))
}

pub fn modules(target: Target<'_>) -> Vec<Step> {
    let all = target.cluster.modules.get(&target.host.platform.family).map_or(&[][..], Vec::as_slice);
    let wanted: Vec<&str> = target.node.select(all).map(String::as_str).collect();
    if wanted.is_empty() {
        return Vec::new();
    }
    let file = Write::new("/etc/modules-load.d/kubelift.conf", format!("{HEADER}{}\n", wanted.join("\n")));
    let absent: Vec<&str> =
        wanted.into_iter().filter(|name| !target.host.modules.contains(&name.replace('-', "_"))).collect();
    let load = (!absent.is_empty()).then(|| {
        let script = match target.host.platform.family {
            OsFamily::Debian => Script::new(),
            OsFamily::Rhel => packages::tools(Script::new())
                .include(template!("host/extra-modules.sh"))
                .note("With dnf, install the running kernel's kernel-modules-extra, if a module is missing")
                .command(["provide_modules"].iter().chain(&absent)),
        };
        target
            .run("Load kernel modules", script.command(["modprobe", "--all", "--"].iter().chain(&absent)))
            .fix("install the running kernel's modules, or update the kernel and reboot; or change services.modprobe")
    });
    target.write(file).into_iter().chain(load).collect()
}

pub fn sysctls(target: Target<'_>) -> Vec<Step> {
    let (mut content, mut script) = (String::new(), Script::new().include(template!("host/sysctl.sh")));
    for sysctl in router_advertisements(target).iter().chain(target.node.select(&target.cluster.sysctls)) {
        content += &format!("{} = {}\n", sysctl.name, sysctl.value);
        let path = sysctl_path(&sysctl.name);
        if !target.host.sysctls.get(&path).is_some_and(|now| now.split_whitespace().eq(sysctl.value.split_whitespace()))
        {
            script = script.note(format!("{} = {}", sysctl.name, sysctl.value)).command([
                "set_sysctl",
                &path,
                &sysctl.value,
            ]);
        }
    }
    let file = (!content.is_empty()).then(|| Write::new(SYSCTLS, format!("{HEADER}{content}")));
    let set = (!script.commands.is_empty()).then(|| target.run("Set kernel parameters", script));
    file.and_then(|file| target.write(file)).into_iter().chain(set).collect()
}

/// Sets accept_ra to 2. Otherwise, turning on IPv6 forwarding drops a default route that came from a router
/// advertisement.
fn router_advertisements(target: Target<'_>) -> Vec<Sysctl> {
    let given: Vec<String> = target.node.select(&target.cluster.sysctls).map(|it| sysctl_path(&it.name)).collect();
    let forwards = given.iter().any(|path| path == "net/ipv6/conf/all/forwarding");
    let paths =
        target.host.sysctls.keys().filter(|path| forwards && path.ends_with("/accept_ra") && !given.contains(path));
    paths.map(|path| Sysctl { name: path.clone(), value: "2".into() }).collect()
}

pub fn turns_swap_off(target: Target<'_>) -> bool {
    target.host.swap && target.node.runs_kubernetes() && !kubelet::tolerates_swap(target)
}

pub fn swap(target: Target<'_>) -> Option<Step> {
    let script = Script::new()
        .include(template!("host/claim.sh"))
        .include(template!("host/swap.sh"))
        .note("Masks the swap units, and edits /etc/fstab to comment its swap lines out")
        .command(["swapoff", "--all"]);
    turns_swap_off(target).then(|| target.run("Turn swap off, also for later boots", script))
}
