//! Takes secrets out of the tree before anything reads it, and refuses text that cannot be passed on safely.

use std::collections::{BTreeMap, HashMap};

use super::interpreted::is_interpreted;
use super::template::Results;
use crate::model::Cni;
use crate::support::secrets::FILE_SECRET_PREFIX;
pub use crate::support::secrets::reveal;
use crate::support::yaml::error::InventoryError;
use crate::support::yaml::tree::{Kind, Position, Step, Tree, dotted};

pub type Secrets = BTreeMap<String, String>;

const SECRET_ENDINGS: [&str; 15] = [
    "password",
    "passwd",
    "pass",
    "passphrase",
    "token",
    "secret",
    "secrets",
    "credentials",
    "secretkey",
    "secretkeybase",
    "apikey",
    "accesskey",
    "privatekey",
    "licensekey",
    "encryptionkey",
];
/// A key that contains one of these words holds the name of a Secret, not a secret value.
const REFERENCES: [&str; 2] = ["existing", "pullsecret"];

/// Replaces each secret with a `<secret:NAME>` marker. Does the same for all text that came from another file, which is
/// recognized by its position in `from_files`.
pub fn extract(tree: &mut Tree, from_files: &[Position], rendered: &mut Results) -> Secrets {
    let mut secrets = Secrets::new();
    // The paths that are secret because of their parent map, including everything below them. The value says whether
    // the path can hold only text.
    let mut hidden = HashMap::new();
    tree.walk(&mut Vec::new(), &mut |path, tree| {
        if let Kind::Map(entries) = &tree.kind {
            let keys = entries.keys().filter(|key| hides(path, tree, Step::Key(key)));
            hidden.extend(keys.map(|key| (format!("{}.{key}", dotted(path)), !names_a_secret(key))));
        }
        let name = tree.as_text().and_then(|text| text.strip_prefix("<secret:")?.strip_suffix('>'));
        if name.is_some_and(|name| rendered.unset.contains_key(name)) {
            return;
        }
        let ancestors = (1..=path.len()).filter(|_| !hidden.is_empty());
        let must_be_text = ancestors.filter_map(|end| hidden.get(&dotted(&path[..end])).copied()).max();
        let is_of_a_file = tree.origin.is_some_and(|origin| from_files.contains(&origin.value));
        let is_derived =
            !rendered.derived_from_secrets.is_empty() && rendered.derived_from_secrets.contains(&dotted(path));
        let is_known = must_be_text.is_some() || tree.as_text().is_some_and(|text| is_secret(path, text, is_derived));
        if let Some(problem) = reason_to_refuse(path, tree, is_known || is_of_a_file) {
            let error = InventoryError { line: tree.line(), path: dotted(path), text: None, problem: problem.into() };
            rendered.errors.push(error);
            tree.kind = Kind::Broken;
        } else if let Some(text) = tree.as_text()
            && (is_known || is_of_a_file)
            && is_maskable(path, tree, must_be_text == Some(true))
        {
            let name = unused_name(if is_known { "" } else { FILE_SECRET_PREFIX }, path, |name| {
                secrets.contains_key(name) || rendered.unset.contains_key(name)
            });
            secrets.insert(name.clone(), text.to_owned());
            tree.kind = marker(&name);
        }
    });
    mask_sources(tree, &secrets);
    secrets
}

/// The name and the placeholder for a value that needs an unset variable. `None` if every command needs the value.
pub fn placeholder_for_unset(path: &[Step]) -> Option<(String, Kind)> {
    let name = unused_name("", path, |_| false);
    match path {
        [Step::Key("registry" | "vrrp_ips"), .., Step::Key("password")] => Some((name.clone(), marker(&name))),
        _ if !is_interpreted(path, "") => Some((name.clone(), marker(&name))),
        [Step::Key("plugins"), Step::Key(plugin), Step::Key("version" | "namespace")]
            if Cni::of_key(plugin).is_none() =>
        {
            Some((name, Kind::Broken))
        }
        _ => None,
    }
}

/// Whether everything under `key` in `map`, which is at `path`, is secret: because of the key's name, as a Secret's
/// data, or as the value of a variable such as `{name: DB_PASSWORD, value: …}`.
pub fn hides(path: &[Step], map: &Tree, key: Step) -> bool {
    let Step::Key(key) = key else { return false };
    let is_free_form = match path {
        [Step::Key("plugins"), _, ..] | [Step::Key("values"), ..] => true,
        [Step::Key("rbac"), .., Step::Key("configs"), _] => true,
        [Step::Key("services"), Step::Key("kubeadm" | "kubeadm_patches"), ..] => false,
        _ => return false,
    };
    let is_variable = matches!(path, [Step::Key("services"), .., Step::Key("extraEnvs"), _]);
    let is_secrets_name = |name: &str| names_a_secret(name) || is_variable && name.ends_with("_KEY");
    match key {
        "value" => map.get("name").as_text().is_some_and(is_secrets_name),
        "data" => map.get("kind").as_text() == Some("Secret"),
        "stringData" | "secretContents" => true,
        _ => is_free_form && names_a_secret(key) && map.get(key).as_text().is_none(),
    }
}

/// Whether a message may quote this text.
pub fn may_show(path: &[Step], text: &str) -> bool {
    let is_one_expression = text.starts_with("{{ ") && text.ends_with(" }}") && !text.contains(['"', '\'']);
    let may_be_implied = |step: &Step| matches!(step, Step::Key(key) if ["value", "data", "stringData", "secretContents"].contains(key) || names_a_secret(key));
    is_one_expression || !(is_secret(path, text, false) || has_credentials(text) || path.iter().any(may_be_implied))
}

/// Masks the originals too: a template may have copied a secret from `values`, where its key can have any name.
fn mask_sources(tree: &mut Tree, secrets: &Secrets) {
    let known = secrets.iter().filter(|(name, _)| !name.starts_with(FILE_SECRET_PREFIX));
    let names: HashMap<&str, &str> = known.map(|(name, value)| (value.as_str(), name.as_str())).collect();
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

fn reason_to_refuse(path: &[Step], tree: &Tree, is_secret: bool) -> Option<&'static str> {
    let key = if let Some(Step::Key(key)) = path.last() { key } else { "" };
    let text = tree.as_text().unwrap_or_default();
    let holds = |part: &str| key.contains(part) || text.contains(part);
    if holds("\0") {
        Some("holds a NUL character; remove it")
    } else if holds("<secret:") || holds("<captured:") {
        Some("looks like a masked value, copied from a plan or a finalized inventory; write the real one")
    } else if !tree.get("<<").is_null() {
        Some("a list takes one marker, `'<<': merge` or `'<<': replace`, as an item of its own; this map takes none")
    } else if key_has_credentials(tree) || (has_credentials(text) || has_token(text)) && !is_secret {
        Some("a URL with credentials would leak them into plans and logs; take them out of the URL")
    } else {
        None
    }
}

/// Checked on the parent, because an error on the child would print the key as part of its path.
fn key_has_credentials(tree: &Tree) -> bool {
    matches!(&tree.kind, Kind::Map(entries) if entries.keys().any(|key| has_credentials(key)))
}

pub fn has_credentials(text: &str) -> bool {
    text.split("://").zip(text.split("://").skip(1)).any(|(scheme, rest)| {
        let authority = rest.split(|c: char| c.is_whitespace() || "/?#\"".contains(c)).next().unwrap_or_default();
        // `ssh://git@…` names only a user, and `$(PASSWORD)` only says where the password will go.
        authority.rsplit_once('@').is_some_and(|(user, _)| match user.split_once(':') {
            Some((_, password)) => !password.starts_with("$(") && !password.starts_with("${"),
            None => scheme.ends_with("http") || scheme.ends_with("https"),
        })
    })
}

/// As in `https://example.com/file?token=…`.
fn has_token(text: &str) -> bool {
    let query = text.split_once("://").and_then(|(_, rest)| rest.split_once('?')).map_or("", |(_, query)| query);
    let mut names = query.split('&').filter_map(|parameter| Some(parameter.split_once('=')?.0.to_lowercase()));
    names.any(|name| names_a_secret(&name) || name == "sig" || name.ends_with("signature"))
}

pub fn is_secret(path: &[Step], text: &str, derives_from_a_secret: bool) -> bool {
    // A pool's settings are as secret as the same settings for all nodes.
    let path = &match path {
        [Step::Key("pools"), _, Step::Key("kubelet"), rest @ ..] => {
            [&["services", "kubeadm_kubelet"].map(Step::Key), rest].concat()
        }
        [Step::Key("pools"), _, rest @ ..] if matches!(rest, [Step::Key("containerdConfig"), ..]) => {
            [&["services", "cri"].map(Step::Key), rest].concat()
        }
        _ => path.to_vec(),
    };
    let may_be_one = derives_from_a_secret || has_credentials(text) || has_token(text);
    may_be_one && !is_interpreted(path, text) || is_secret_by_its_key(path, text)
}

fn is_secret_by_its_key(path: &[Step], text: &str) -> bool {
    let keys: Vec<&str> =
        path.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None }).collect();
    let word = || keys.last().unwrap_or(&"").to_lowercase().replace(['-', '_'], "");
    match keys.as_slice() {
        ["node_defaults" | "nodes" | "gateway_nodes" | "vrrp_ips" | "registry", "password"] => true,
        ["services", "kubeadm", .., "extraArgs", flag] | ["services", "kubeadm_patches", _, "patch", flag] => {
            names_a_secret(flag)
        }
        ["services", inner @ ..] if inner.contains(&"staticPodURLHeader") => true,
        ["services", "cri", inner @ ..]
            if inner.iter().any(|key| key.ends_with("header") || key.ends_with("headers")) =>
        {
            true
        }
        ["services", "packages", "package_manager", "repositories", _, "password" | "proxy_password"] => true,
        ["services", "cri", ..] => ["auth", "password", "identitytoken", "authorization"].contains(&word().as_str()),
        ["plugins", _, inner @ ..] | ["values", inner @ ..] if !inner.is_empty() => {
            inner.last().is_some_and(|key| names_a_secret(key))
                || text.lines().any(|line| line.trim_start_matches([' ', '-']).trim_end() == "kind: Secret")
                || text.contains("PRIVATE KEY-----")
        }
        _ => false,
    }
}

fn names_a_secret(key: &str) -> bool {
    let word = key.to_lowercase().replace(['-', '_'], "");
    SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
        && !REFERENCES.iter().any(|reference| word.contains(reference))
}

/// A marker is text, so a chart's switches and numbers, such as `mountToken: false`, must stay as they are.
fn is_maskable(path: &[Step], tree: &Tree, must_be_text: bool) -> bool {
    let in_chart = matches!(path.first(), Some(Step::Key("plugins")));
    match tree.to_json() {
        serde_json::Value::String(text) => !(text.is_empty() || in_chart && ["true", "false"].contains(&text.as_str())),
        serde_json::Value::Number(_) => !in_chart || must_be_text || dotted(path).to_lowercase().ends_with("password"),
        _ => !in_chart,
    }
}

fn unused_name(start: &str, path: &[Step], is_taken: impl Fn(&str) -> bool) -> String {
    let path = start.to_owned() + &dotted(path).replace(['"', ']'], "").replace('[', ".");
    let name = path.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    let numbered = (1..).map(|number: u64| format!("{name}-{number}"));
    [name.clone()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
