//! The imported inventory as a file, with its comments and without its secrets.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::facts::Installation;
use crate::inventory::REPLACE;
use crate::manifest::each;
use crate::model::Host;
use crate::support::yaml;

const SECTIONS: [(&str, &str); 8] = [
    ("cluster_name", ""),
    ("cluster_id", "Commands with this inventory act on no other cluster."),
    ("control_plane", "Where the endpoint's name leads."),
    ("node_defaults", "The login for every node."),
    ("nodes", ""),
    (
        "services",
        "Only what differs from kubelift's defaults. For binaries from a mirror, add `registry.thirdparties`.",
    ),
    ("rbac", ""),
    ("plugins", "No pod network is installed or changed."),
];

/// Replaces each secret with a reference to an environment variable, and returns the variables' names.
pub fn take_out_secrets(inventory: &mut Value, secrets: &BTreeMap<String, String>) -> Vec<String> {
    fn replace(value: &mut Value, secret: &Value, template: &str) {
        match value {
            Value::Object(map) => map.values_mut().for_each(|value| replace(value, secret, template)),
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, secret, template)),
            _ if value == secret => *value = template.into(),
            _ => {}
        }
    }
    // A variable such as ETCDCTL_KEY only names a file.
    let secrets = secrets.iter().filter(|(name, value)| !(name.contains(".extraEnvs.") && value.starts_with("/etc/")));
    let take_out = |(number, (name, secret)): (u32, (&String, &String))| {
        let variable = format!("KUBELIFT_SECRET_{number}");
        replace(&mut inventory["services"], &super::escaped(&json!(secret)), &format!("{{{{ env.{variable} }}}}"));
        format!("{variable}, for {name}")
    };
    (1..).zip(secrets).map(take_out).collect()
}

pub fn of(
    inventory: &Value,
    address: &Host,
    installation: &Installation,
    unmanaged: &[String],
    variables: &[String],
) -> String {
    let maker = installation.tool.as_ref().map(|tool| format!(", which {tool} made")).unwrap_or_default();
    let mut text = comment(&format!("Imported from the cluster at {address}{maker}."));
    for (title, items) in
        [("Found, and left as it is:", unmanaged), ("Set these variables to the cluster's secrets:", variables)]
    {
        text.extend((!items.is_empty()).then(|| format!("#\n{}", comment(title))));
        text.extend(items.iter().map(|item| comment(&format!("- {item}"))));
    }
    for (key, about) in SECTIONS.into_iter().filter(|(key, _)| !inventory[key].is_null() && inventory[key] != json!({}))
    {
        text += "\n";
        text.extend((!about.is_empty()).then(|| comment(about)));
        text += &match key {
            "nodes" => {
                each(&inventory[key]).fold("nodes:\n".into(), |list, node| format!("{list}  - {}\n", yaml::flow(node)))
            }
            _ => yaml::emit(&json!({ key: inventory[key] })),
        };
    }
    let text: String = text.split_inclusive('\n').map(with_bare_table_name).collect();
    let marker = yaml::emit(&json!({ REPLACE.0: REPLACE.1 }));
    text.replace(
        &marker,
        &format!("{}  # without kubelift's own defaults, which would need a restart\n", marker.trim_end()),
    )
}

/// Unquotes a key such as `host."https://example.com":`, which is valid YAML without the quotes and easier to read.
fn with_bare_table_name(line: &str) -> String {
    let (margin, rest) = line.split_at(line.len() - line.trim_start_matches(' ').len());
    let name =
        rest.strip_prefix('"').and_then(|rest| rest.strip_suffix("\":\n")).map(|name| name.replace("\\\"", "\""));
    let is_plain = |name: &String| {
        ["plugins.", "host."].iter().any(|start| name.starts_with(start)) && !name.contains([' ', '\\'])
    };
    name.filter(is_plain).map_or(line.into(), |name| format!("{margin}{name}:\n"))
}

fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(|c: char| c.is_control() || !c.is_ascii(), "?"))
}
