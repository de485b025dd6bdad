//! The API server's own files: `services.audit.cluster_policy` and `rbac.pss`.

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::inventory::yaml::field::Field;
use crate::model::{POLICY_DIR, Passthrough, Policies, is_dns_name, is_word};

const AUDIT: (&str, &str) = ("audit-policy-file", "audit-policy.yaml");
const ADMISSION: (&str, &str) = ("admission-control-config-file", "admission.yaml");
const AUDIT_LOG: [(&str, &str); 4] = [
    ("audit-log-path", "/var/log/kubernetes/audit/audit.log"),
    ("audit-log-maxage", "30"),
    ("audit-log-maxbackup", "10"),
    ("audit-log-maxsize", "100"),
];
const RULE_KEYS: [&str; 9] = [
    "level",
    "users",
    "userGroups",
    "verbs",
    "resources",
    "namespaces",
    "nonResourceURLs",
    "omitStages",
    "omitManagedFields",
];
const MODES: [&str; 6] = ["enforce", "enforce-version", "audit", "audit-version", "warn", "warn-version"];
const EXEMPTIONS: [&str; 3] = ["usernames", "runtimeClasses", "namespaces"];

pub fn read(audit: Field, rbac: &Field, api_server: &Field) -> Policies {
    rbac.get("admission").one_of(&["pss"]);
    let (audit, pss) = (audit.keys(&["cluster_policy"], &["rules"]).get("cluster_policy"), rbac.get("pss"));
    let mut policies = Policies::default();
    for ((flag, name), content, field) in [(AUDIT, audit_policy(&audit), &audit), (ADMISSION, admission(&pss), &pss)] {
        let (Some(content), path) = (content, format!("{POLICY_DIR}/{name}")) else { continue };
        if argument(&api_server.get("extraArgs"), flag).is_some_and(|own| own != path) {
            field.warn(format!("accepted, but not applied: the API server's `{flag}` names another file"));
            continue;
        }
        policies.files.push((name, content));
        policies.flags.push((flag, path));
        policies
            .flags
            .extend(AUDIT_LOG.into_iter().filter(|_| flag == AUDIT.0).map(|(flag, value)| (flag, value.to_owned())));
    }
    policies
}

impl Policies {
    /// Mounts what the flags name, unless one of the user's volumes has it.
    pub(crate) fn mount(&self, api_server: &Field) {
        let log = self.flags.iter().find(|(flag, _)| *flag == AUDIT_LOG[0].0);
        let log = log.map(|(flag, default)| argument(&api_server.get("extraArgs"), flag).unwrap_or(default));
        let log = log.and_then(|path| path.rsplit_once('/')).map(|(dir, _)| ("kubelift-audit-log", dir, false));
        let own = (!self.files.is_empty()).then_some(("kubelift-policies", POLICY_DIR, true));
        let mut volumes: Vec<Value> =
            api_server.get("extraVolumes").items().iter().map(|volume| volume.tree.to_json()).collect();
        for (name, path, read_only) in own.into_iter().chain(log).filter(|(_, path, _)| !path.is_empty()) {
            let mut mounted = volumes.iter().filter_map(|volume| volume["mountPath"].as_str());
            if !mounted.any(|mount| std::path::Path::new(path).starts_with(mount)) {
                volumes.push(json!({ "name": name, "hostPath": path, "mountPath": path, "readOnly": read_only, "pathType": "DirectoryOrCreate" }));
            }
        }
        if !volumes.is_empty() {
            api_server.get("extraVolumes").finalize(volumes);
        }
    }
}

fn argument<'a>(arguments: &Field<'a>, name: &str) -> Option<&'a str> {
    let listed = arguments.items().into_iter().find(|item| item.tree.get("name").as_text() == Some(name));
    listed.map_or(arguments.tree.get(name), |item| item.tree.get("value")).as_text()
}

/// A policy that the API server cannot read keeps it from starting, so the likely slips are caught here.
fn audit_policy(policy: &Field) -> Option<Passthrough> {
    let policy =
        policy.clone().keys(&["apiVersion", "kind", "metadata", "omitStages", "omitManagedFields", "rules"], &[]);
    policy.get("kind").one_of(&["Policy"]);
    policy.get("apiVersion").one_of(&["audit.k8s.io/v1"]);
    stages(&policy);
    let rules = policy.get("rules").items();
    for rule in &rules {
        stages(rule);
        ["users", "userGroups", "verbs", "namespaces", "nonResourceURLs"]
            .iter()
            .for_each(|key| as_list(&rule.get(key)));
        for group in rule.get("resources").items() {
            let group = group.keys(&["group", "resources", "resourceNames"], &[]);
            ["resources", "resourceNames"].iter().for_each(|key| as_list(&group.get(key)));
        }
        as_list(&rule.get("resources"));
        let level =
            rule.clone().keys(&RULE_KEYS, &[]).get("level").required("say how much of such a request is logged");
        level.one_of(&["None", "Metadata", "Request", "RequestResponse"]);
    }
    as_list(&policy.get("rules"));
    if policy.is_map() && rules.is_empty() {
        policy.get("rules").fail("the API server needs at least one rule");
    }
    policy.is_map().then(|| policy.finalized())
}

fn stages(parent: &Field) {
    for stage in parent.get("omitStages").items() {
        stage.one_of(&["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]);
    }
    as_list(&parent.get("omitStages"));
}

/// Kubernetes takes no single value for a list.
fn as_list(field: &Field) {
    if field.is_map() {
        field.finalize(vec![Value::from(field.finalized())]);
    } else if let Some(text) = field.tree.as_text() {
        field.finalize(vec![text]);
    }
}

fn admission(section: &Field) -> Option<Passthrough> {
    let section = section.clone().keys(&["pod-security", "defaults", "exemptions"], &[]);
    let (defaults, exemptions) =
        (section.get("defaults").keys(&MODES, &[]), section.get("exemptions").keys(&EXEMPTIONS, &[]));
    let is_minor = |text: &str| {
        text == "latest"
            || text.strip_prefix("v1.").is_some_and(|minor| is_word(minor, "") && minor.parse::<u32>().is_ok())
    };
    let mode = |key: &'static str| match defaults.get(key) {
        field if key.ends_with("-version") => (key, field.text_if(is_minor, "`latest`, or a minor such as v1.33")),
        field => (key, field.one_of(&["privileged", "baseline", "restricted"])),
    };
    let exempt = |key: &'static str| {
        let is_valid = |text: &str| key == "usernames" || is_dns_name(text);
        let names = exemptions.get(key).items();
        (
            key,
            Vec::from_iter(IndexSet::<&str>::from_iter(
                names.iter().filter_map(|name| name.text_if(is_valid, "a name of a-z, 0-9 and `-`")),
            )),
        )
    };
    let configuration = json!({
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": Value::from_iter(MODES.map(mode)),
        "exemptions": Value::from_iter(EXEMPTIONS.map(exempt)),
    });
    let file = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{ "name": "PodSecurity", "configuration": configuration }],
    });
    section.get("pod-security").one_of(&["enabled", "disabled"]).filter(|switch| *switch == "enabled")?;
    file.as_object().cloned()
}
