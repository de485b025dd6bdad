//! `services.coredns`: its ConfigMap, with the Corefile written as a tree, and a patch for its Deployment.

use std::collections::BTreeMap;

use super::files::Files;
use crate::inventory::yaml::field::Field;
use crate::model::{Dns, Host, HostSettings, Node, is_word};
use crate::support::yaml::tree::{Kind, truth};

const SECTION_KEYS: [&str; 7] = ["priority", "enabled", "data", "class", "type", "zone", "file"];

pub fn read(
    section: Field,
    nodes: &[Node],
    cluster: Option<&Host>,
    hosts: &HostSettings,
    local_files: &mut Files,
) -> Option<Dns> {
    let section = section.keys(&["configmap", "deployment", "add_etc_hosts_generated"], &[]);
    let file = |(name, field): (&str, Field)| {
        if !is_word(name, "._-") {
            field.fail_key("expected a file's name");
        }
        let text = if name == "Corefile" && field.is_map() {
            local_files.conceal(corefile(&field), field.tree.to_json().to_string().contains("<secret:"))
        } else {
            field.text().unwrap_or_default().to_owned()
        };
        (name.to_owned(), text)
    };
    let mut files: BTreeMap<String, String> = section.get("configmap").entries().into_iter().map(file).collect();
    let names = files.entry("Hosts".into()).or_default();
    if section.get("add_etc_hosts_generated").flag() == Some(true) {
        let long = |node: &Node| cluster.map(|cluster| format!("{}.{cluster} ", node.name)).unwrap_or_default();
        names.extend(nodes.iter().map(|node| format!("\n{} {}{}", node.internal_address, long(node), node.name)));
        names.extend(hosts.names.iter().map(|(address, names)| format!("\n{address} {}", names.join(" "))));
        names.push('\n');
    }
    let deployment = section.get("deployment").passthrough();
    section.is_set().then_some(Dns { files, deployment })
}

fn corefile(servers: &Field) -> String {
    let server = |(zones, field): (&str, Field)| {
        if !is_word(zones, "._-:/ ") {
            field.fail_key("expected zones and a port, such as `.:53`");
        }
        format!("{zones} {{\n{}}}\n", directives(&field, 1))
    };
    servers.entries().into_iter().map(server).collect()
}

fn directives(block: &Field, depth: usize) -> String {
    let margin = "    ".repeat(depth);
    let directive = |(name, field): (&str, Field)| {
        if !is_word(name, "._-:") {
            field.fail_key("expected the name of a CoreDNS plugin, or of one of its settings");
        }
        let field = field.of_any_form();
        // A template yields `True` as text, not as a boolean.
        let switch = field.tree.as_text().filter(|text| text.len() > 1 && text.parse::<u32>().is_err()).and_then(truth);
        match (&field.tree.kind, switch) {
            (Kind::Map(_), _) => sections(name, &field, depth),
            (Kind::Null, _) | (_, Some(false)) => String::new(),
            (_, Some(true)) => format!("{margin}{name}\n"),
            (Kind::List(_), _) => format!("{margin}{name}{}\n", arguments(&field, false)),
            _ => format!("{margin}{name}{}\n", arguments(&field, true)),
        }
    };
    block.entries().into_iter().map(directive).collect()
}

/// A map under a plugin's name holds its blocks, each under a name of the user's choice.
fn sections(plugin: &str, field: &Field, depth: usize) -> String {
    let margin = "    ".repeat(depth);
    let mut sections: Vec<Field> =
        field.entries().into_iter().map(|(_, section)| section.keys(&SECTION_KEYS, &[])).collect();
    sections.retain(|section| section.get("enabled").flag() != Some(false));
    sections.sort_by_cached_key(|section| section.get("priority").number(0..=u32::MAX).unwrap_or(u32::MAX));
    let block = |section: &Field| {
        if plugin == "template" {
            section.get("class").required("CoreDNS's template plugin needs a class, such as IN");
            section.get("type").required("CoreDNS's template plugin needs a type, such as A");
        }
        let head: String =
            ["class", "type", "file", "zone"].iter().map(|key| arguments(&section.get(key), false)).collect();
        format!("{margin}{plugin}{head} {{\n{}{margin}}}\n", directives(&section.get("data"), depth + 1))
    };
    sections.iter().map(block).collect()
}

/// As in KubeMarine, a list's items may be several words each, while a single value is one argument.
fn arguments(field: &Field, is_one: bool) -> String {
    let argument = |item: &Field| {
        let text = item.line().and(item.revealed())?;
        let is_plain = !text.contains(['"', '#']) && !text.split(' ').any(|word| word == "{" || word == "}");
        Some(match is_plain && !(is_one && text.contains([' ', '\t'])) {
            true => format!(" {text}"),
            false if text.ends_with('\\') => item.refuse("a quoted argument cannot end in a backslash")?,
            false => format!(" \"{}\"", text.replace('"', "\\\"")),
        })
    };
    field.items().iter().filter_map(argument).collect()
}
