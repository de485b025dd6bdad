//! The files that the API server reads when it starts: the audit policy and pod security's defaults.

use crate::action::Target;
use crate::facts::marks;
use crate::model::POLICY_DIR;
use crate::plan::{Step, Write};
use crate::support::yaml;

pub fn write(target: Target<'_>) -> impl Iterator<Item = Step> {
    let files = target.cluster.policies.files.iter().filter(move |_| target.node.control_plane);
    files.filter_map(move |(name, content)| {
        let file = Write::new(format!("{POLICY_DIR}/{name}"), yaml::emit(&content.clone().into()));
        target.write(Write { marker: target.host.is_member().then(|| marks::pending(marks::POLICIES)), ..file })
    })
}
