//! The files that the API server reads when it starts: the audit policy and pod security's defaults.

use super::Target;
use crate::inventory::POLICY_FOLDER;
use crate::plan::{Step, Write};
use crate::yaml;

pub fn write(target: Target<'_>) -> impl Iterator<Item = Step> {
    let files = target.cluster.policies.files.iter().filter(move |_| target.node.control_plane);
    files.filter_map(move |(name, content)| {
        target.write(Write::new(format!("{POLICY_FOLDER}/{name}"), yaml::emit(&content.clone().into())))
    })
}
