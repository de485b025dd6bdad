//! Takes secrets out of the tree before anything reads it, and refuses text that cannot be passed on safely.

use std::collections::{BTreeMap, HashMap};

use super::error::InventoryError;
use super::tree::{Kind, Step, Tree, dotted};

pub type Secrets = BTreeMap<String, String>;

const SECRET_ENDINGS: [&str; 11] = [
    "password",
    "passwd",
    "passphrase",
    "token",
    "secret",
    "secretkey",
    "apikey",
    "accesskey",
    "privatekey",
    "licensekey",
    "encryptionkey",
];

const SECRET_PARENTS: [&str; 2] = ["secretContents", "stringData"];

/// Leaves a `<secret:NAME>` marker in the place of each secret.
pub fn extract(tree: &mut Tree, errors: &mut Vec<InventoryError>) -> Secrets {
    let mut secrets = Secrets::new();
    // Where the value of a variable such as `{name: DB_PASSWORD, value: …}` is next.
    let mut named = None;
    tree.walk(&mut Vec::new(), &mut |path, tree| {
        if matches!(path.first(), Some(Step::Key("plugins"))) && tree.get("name").as_text().is_some_and(names_a_secret)
        {
            named = Some(format!("{}.value", dotted(path)));
        }
        let is_secret = |path: &[Step], text: &str| {
            is_secret(path, text) || named.as_ref().is_some_and(|named| *named == dotted(path))
        };
        if let Some(problem) = objection(path, tree) {
            errors.push(InventoryError { line: tree.line(), path: dotted(path), text: None, problem: problem.into() });
            tree.kind = Kind::Broken;
        } else if let Some(text) = tree.as_text().filter(|text| is_secret(path, text) && is_maskable(path, tree)) {
            let name = unused_name(path, &secrets);
            secrets.insert(name.clone(), text.to_owned());
            tree.kind = marker(&name);
        }
    });
    mask_sources(tree, &secrets);
    secrets
}

/// The value behind a marker.
pub fn reveal<'a>(secrets: &'a Secrets, marker: &str) -> Option<&'a str> {
    secrets.get(marker.strip_prefix("<secret:")?.strip_suffix('>')?).map(String::as_str)
}

/// Whether a message may quote this text.
pub fn may_show(path: &[Step], text: &str) -> bool {
    let is_one_expression = text.starts_with("{{ ") && text.ends_with(" }}") && !text.contains(['"', '\'']);
    is_one_expression || !(is_secret(path, text) || has_credentials(text))
}

/// A template may have copied a secret from `values`, under whatever name it has there.
fn mask_sources(tree: &mut Tree, secrets: &Secrets) {
    let names: HashMap<&str, &str> = secrets.iter().map(|(name, value)| (value.as_str(), name.as_str())).collect();
    let Some(values) = tree.entries_mut(&[]).and_then(|root| root.get_mut("values")) else { return };
    values.walk(&mut Vec::new(), &mut |_, tree| {
        if let Some(name) = tree.as_text().and_then(|text| names.get(text)) {
            tree.kind = marker(name);
        }
    });
}

fn marker(name: &str) -> Kind {
    Tree::text(format!("<secret:{name}>")).kind
}

fn objection(path: &[Step], tree: &Tree) -> Option<&'static str> {
    let key = if let Some(Step::Key(key)) = path.last() { key } else { "" };
    let text = tree.as_text().unwrap_or_default();
    let holds = |part: &str| key.contains(part) || text.contains(part);
    if holds("\0") {
        Some("holds a NUL character; remove it")
    } else if holds("<secret:") || holds("<captured:") {
        Some("looks like a masked value, copied from a plan or a finalized inventory; write the real one")
    } else if !tree.get("<<").is_null() {
        Some("a list takes one marker, `'<<': merge` or `'<<': replace`, as an item of its own")
    } else if key_has_credentials(tree) || (has_credentials(text) && !is_secret(path, text)) {
        Some("a URL with credentials would leak them into plans and logs; take them out of the URL")
    } else {
        None
    }
}

/// Asked of the parent, because the child's path would quote the key.
fn key_has_credentials(tree: &Tree) -> bool {
    matches!(&tree.kind, Kind::Map(entries) if entries.keys().any(|key| has_credentials(key)))
}

fn has_credentials(text: &str) -> bool {
    text.split("://").zip(text.split("://").skip(1)).any(|(scheme, rest)| {
        let authority = rest.split(|c: char| c.is_whitespace() || "/?#\"".contains(c)).next().unwrap_or_default();
        // `ssh://git@…` names only a user, and `$(PASSWORD)` only says where the password will go.
        authority.rsplit_once('@').is_some_and(|(user, _)| match user.split_once(':') {
            Some((_, password)) => !password.starts_with("$(") && !password.starts_with("${"),
            None => scheme.ends_with("http") || scheme.ends_with("https"),
        })
    })
}

fn is_secret(path: &[Step], text: &str) -> bool {
    let keys: Vec<&str> =
        path.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None }).collect();
    let word = || keys.last().unwrap_or(&"").to_lowercase().replace(['-', '_'], "");
    match keys.as_slice() {
        ["node_defaults" | "nodes" | "gateway_nodes" | "vrrp_ips", "password"] => true,
        ["services", "packages", "package_manager", "repositories", _, "password" | "proxy_password"] => true,
        ["services", "cri", ..] => ["auth", "password", "identitytoken", "authorization"].contains(&word().as_str()),
        ["plugins", _, inner @ ..] | ["values", inner @ ..] if !inner.is_empty() => {
            inner.last().is_some_and(|key| names_a_secret(key))
                || inner.iter().any(|key| SECRET_PARENTS.contains(key))
                || text.contains("PRIVATE KEY-----")
        }
        _ => false,
    }
}

fn names_a_secret(key: &str) -> bool {
    let word = key.to_lowercase().replace(['-', '_'], "");
    SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)) && !word.contains("existing")
}

/// A marker is text, so a chart's switches and numbers, such as `mountToken: false`, must stay as they are.
fn is_maskable(path: &[Step], tree: &Tree) -> bool {
    let in_chart = matches!(path.first(), Some(Step::Key("plugins")));
    match tree.to_json() {
        serde_json::Value::String(text) => !text.is_empty(),
        serde_json::Value::Number(_) => !in_chart || dotted(path).to_lowercase().ends_with("password"),
        _ => !in_chart,
    }
}

fn unused_name(path: &[Step], secrets: &Secrets) -> String {
    let path = dotted(path).replace(['"', ']'], "").replace('[', ".");
    let name = path.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    let mut unique = name.clone();
    for number in secrets.len().. {
        if !secrets.contains_key(&unique) {
            break;
        }
        unique = format!("{name}-{number}");
    }
    unique
}
