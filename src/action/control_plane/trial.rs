//! In a trial, a control plane runs the next minor's binaries, which emulate the current minor's behaviour and storage.

use crate::action::Target;
use crate::action::control_plane::next_manifests;
use crate::action::host::images;
use crate::facts::EMULATION_FLAG;
use crate::manifest::StaticPod;
use crate::model::Version;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

/// Pulls the images of `version` from the same repositories as the current images.
pub fn pull(target: Target<'_>, version: Version) -> Step {
    let image = |name: &&str| next_manifests::image(target, name, &version.to_string());
    let pull = |script: Script, image: String| script.note(&image).command(["pull", &image]).command(["sync"]);
    let script = StaticPod::KUBERNETES.iter().map(image).fold(images::with_pull(Script::new()), pull);
    target.run(format!("Pull the images of {version}"), script).fix("put those images in the registry")
}

/// Stages manifests in which only the image tags and the emulated version change.
pub fn prepare(target: Target<'_>, version: Version, emulated: Option<u32>) -> Step {
    let flag = emulated.map(|minor| format!("--{EMULATION_FLAG}={}.{minor}", version.major));
    let with = flag.as_ref().map_or(format!("without --{EMULATION_FLAG}"), |flag| format!("with {flag}"));
    let script = next_manifests::script().include(template!("cluster/retag.sh"));
    let script = script.command(["retag".to_owned(), version.to_string()].into_iter().chain(flag));
    target
        .run(format!("Make manifests with the images of {version}, {with}"), script)
        .leaves(Transition::Retagged(version, emulated))
}
