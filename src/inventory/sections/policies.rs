//! The API server's own files: `services.audit.cluster_policy`, `rbac.pss` and `services.encryption`.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::inventory::components::Volume;
use crate::inventory::yaml::field::Field;
use crate::model::{ENCRYPTION_FILE, ENCRYPTION_FLAG, POLICY_DIR, Passthrough, Policies, is_dns_name, is_word};
use crate::support::yaml::error::suggest;

pub const AUDIT: (&str, &str) = ("audit-policy-file", "audit-policy.yaml");
pub const ADMISSION: (&str, &str) = ("admission-control-config-file", "admission.yaml");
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
/// The stored resources of the core, `apps` and `batch` groups. Resources of other groups can be checked only against
/// the API.
const BUILT_IN: [&str; 22] = [
    "secrets",
    "configmaps",
    "endpoints",
    "events",
    "limitranges",
    "namespaces",
    "nodes",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "podtemplates",
    "replicationcontrollers",
    "resourcequotas",
    "serviceaccounts",
    "services",
    "controllerrevisions.apps",
    "daemonsets.apps",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "cronjobs.batch",
    "jobs.batch",
];
const MODES: [&str; 6] = ["enforce", "enforce-version", "audit", "audit-version", "warn", "warn-version"];
const EXEMPTIONS: [&str; 3] = ["usernames", "runtimeClasses", "namespaces"];

pub fn read(services: &Field, rbac: &Field) -> Policies {
    let (audit, api_server) = (services.get("audit"), &services.get("kubeadm").get("apiServer"));
    rbac.get("admission").one_of(&["pss"]);
    let (audit, pss) = (audit.keys(&["cluster_policy"], &["rules"]).get("cluster_policy"), rbac.get("pss"));
    let (plugins, mut policies) = (rbac.get("admission_plugins"), Policies::default());
    let admission = (ADMISSION, admission(&pss, &plugins), &plugins.clone().or(pss.clone()));
    for ((flag, name), content, field) in [(AUDIT, audit_policy(&audit), &audit), admission] {
        let (Some(content), path) = (content, format!("{POLICY_DIR}/{name}")) else { continue };
        if argument(&api_server.get("extraArgs"), flag).is_some_and(|own| own != path) {
            let way_out = if flag == ADMISSION.0 { "; move that file's plugins to rbac.admission_plugins" } else { "" };
            field.warn(format!("accepted, but not applied: the API server's `{flag}` names another file{way_out}"));
            continue;
        }
        policies.files.push((name, content));
        let named = plugins.entries().into_iter().filter(|_| flag == ADMISSION.0);
        policies.admission_plugins.extend(named.map(|(plugin, _)| plugin.to_owned()));
        policies.flags.push((flag, path));
        policies
            .flags
            .extend(AUDIT_LOG.into_iter().filter(|_| flag == AUDIT.0).map(|(flag, value)| (flag, value.to_owned())));
    }
    policies.encrypted = encryption(services.get("encryption"), api_server);
    policies.flags.extend((!policies.encrypted.is_empty()).then(|| (ENCRYPTION_FLAG, ENCRYPTION_FILE.to_owned())));
    policies
}

fn encryption(section: Field, api_server: &Field) -> BTreeSet<String> {
    let resources = section.clone().keys(&["resources"], &[]).get("resources");
    if !section.is_map() {
        return BTreeSet::new();
    }
    if argument(&api_server.get("extraArgs"), ENCRYPTION_FLAG).is_some_and(|own| own != ENCRYPTION_FILE) {
        section.fail_key(format!("the API server's `{ENCRYPTION_FLAG}` names a file of your own; keep one of the two"));
    }
    if resources.items().is_empty() {
        resources.fail("name at least one resource, such as `secrets`");
    }
    // The API server refuses these.
    let is_stored = |name: &str| {
        !["apiserveripinfo", "serviceipallocations", "servicenodeportallocations"].contains(&name)
            && ![".extensions", ".events.k8s.io"].iter().any(|group| name.ends_with(group))
    };
    let expected = "a resource in the plural, with its group: `secrets`, or `widgets.example.com`";
    let name = |item: &Field| item.text_if(|name| is_dns_name(name) && is_stored(name), expected).map(str::to_owned);
    for item in resources.items().iter().filter(|item| item.tree.as_text().is_some_and(is_dns_name)) {
        let written = item.tree.as_text().unwrap_or_default();
        let (bare, group) = written.split_once('.').unwrap_or((written, ""));
        let is_built_in = ["", "apps", "app", "batch", "v1", "core"].contains(&group);
        if is_built_in && !BUILT_IN.contains(&written) {
            let same = BUILT_IN.iter().find(|known| known.split('.').next() == Some(bare));
            let hint = same.map_or_else(|| suggest(written, &BUILT_IN), |known| format!("did you mean `{known}`?"));
            item.unfit(format!("the API has no resource of exactly this name, so nothing would be encrypted; {hint}"));
        }
    }
    resources.items().iter().filter_map(name).collect()
}

impl Policies {
    /// Volumes for the directories that the policies' flags name.
    pub(crate) fn volumes(&self, api_server: &Field) -> Vec<Volume> {
        let log = self.flags.iter().find(|(flag, _)| *flag == AUDIT_LOG[0].0);
        let log = log.map(|(flag, default)| argument(&api_server.get("extraArgs"), flag).unwrap_or(default));
        let log = log.and_then(|path| path.rsplit_once('/')).filter(|(dir, _)| !dir.is_empty());
        let log = log.map(|(dir, _)| Volume { read_only: false, ..Volume::dir("kubelift-audit-log", dir) });
        let own = (!self.flags.is_empty()).then(|| Volume::dir("kubelift-policies", POLICY_DIR));
        own.into_iter().chain(log).collect()
    }
}

fn argument<'a>(arguments: &Field<'a>, name: &'a str) -> Option<&'a str> {
    let listed = arguments.items().into_iter().find(|item| item.tree.get("name").as_text() == Some(name));
    listed.map_or(arguments.get(name), |item| item.get("value")).revealed()
}

/// The API server does not start with an invalid audit policy, so the likely mistakes are caught here.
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
            .for_each(|key| rule.get(key).finalize_as_list());
        for group in rule.get("resources").items() {
            let group = group.keys(&["group", "resources", "resourceNames"], &[]);
            ["resources", "resourceNames"].iter().for_each(|key| group.get(key).finalize_as_list());
        }
        rule.get("resources").finalize_as_list();
        let level =
            rule.clone().keys(&RULE_KEYS, &[]).get("level").required("give the rule's audit level, such as Metadata");
        level.one_of(&["None", "Metadata", "Request", "RequestResponse"]);
    }
    policy.get("rules").finalize_as_list();
    if policy.is_map() && rules.is_empty() {
        policy.get("rules").fail("the API server needs at least one rule");
    }
    policy.is_map().then(|| policy.finalized())
}

fn stages(parent: &Field) {
    for stage in parent.get("omitStages").items() {
        stage.one_of(&["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]);
    }
    parent.get("omitStages").finalize_as_list();
}

fn admission(pss: &Field, others: &Field) -> Option<Passthrough> {
    let other = |(name, settings): (&str, Field)| {
        if name == "PodSecurity" {
            settings.fail_key("rbac.pss has this plugin's settings; move them there");
        }
        settings.get("kind").required("give the plugin's configuration, with its `apiVersion` and `kind`");
        json!({ "name": name, "configuration": settings.passthrough() })
    };
    let plugins = Vec::from_iter(pod_security(pss).into_iter().chain(others.entries().into_iter().map(other)));
    let file =
        json!({ "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins });
    file.as_object().filter(|_| !plugins.is_empty()).cloned()
}

fn pod_security(section: &Field) -> Option<Value> {
    let section = section.clone().keys(&["pod-security", "defaults", "exemptions"], &[]);
    let (defaults, exemptions) =
        (section.get("defaults").keys(&MODES, &[]), section.get("exemptions").keys(&EXEMPTIONS, &[]));
    let is_minor = |text: &str| {
        text == "latest"
            || text.strip_prefix("v1.").is_some_and(|minor| is_word(minor, "") && minor.parse::<u32>().is_ok())
    };
    let mode = |key: &'static str| match defaults.get(key) {
        field if key.ends_with("-version") => {
            (key, field.text_if(is_minor, "`latest`, or a minor version such as v1.33"))
        }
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

    section.get("pod-security").one_of(&["enabled", "disabled"]).filter(|switch| *switch == "enabled")?;
    Some(json!({ "name": "PodSecurity", "configuration": configuration }))
}
