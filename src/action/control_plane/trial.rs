//! A control plane on trial runs the next minor's programs, which behave and store as the present one's do.

use crate::action::Target;
use crate::action::host::images;
use crate::facts::version_in;
use crate::manifest::StaticPod;
use crate::model::Version;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

pub const FLAG: &str = "emulated-version";
pub const COMPONENTS: &[&str] = StaticPod::COMPONENTS.as_slice().split_at(1).1;

/// The version that is on trial there. With a flag of the operator's own, the kubelet would be at that version too.
pub fn version(target: Target<'_>) -> Option<Version> {
    let on_trial = |name: &&str| {
        let pod = target.host.static_pod(name).filter(|pod| pod.flag(FLAG).is_some())?;
        version_in(pod.tag()).filter(|tag| target.host.binary("kubelet").is_some_and(|it| it.minor < tag.minor))
    };
    COMPONENTS.iter().find_map(on_trial)
}

/// From where the present ones came.
pub fn pull(target: Target<'_>, version: Version) -> Step {
    let image = |name: &&str| super::image(target, name, &version.to_string());
    let pull = |script: Script, image: String| script.note(&image).command(["pull", &image]).command(["sync"]);
    let script = COMPONENTS.iter().map(image).fold(images::with_pull(Script::new()), pull);
    target.run(format!("Pull the images of {version}"), script).fix("put those images in the registry")
}

/// Readies a restart in which only the images change, and the minor that they are to emulate.
pub fn prepare(target: Target<'_>, version: Version, emulated: Option<u32>) -> Step {
    let flag = emulated.map(|minor| format!("--{FLAG}={}.{minor}", version.major));
    let with = flag.as_ref().map_or(format!("without --{FLAG}"), |flag| format!("with {flag}"));
    let script = super::next_manifests().include(template!("cluster/retag.sh"));
    let script = script.command(["retag".to_owned(), version.to_string()].into_iter().chain(flag));
    target
        .run(format!("Make manifests with the images of {version}, {with}"), script)
        .leaves(Transition::Retagged(version, emulated))
}
