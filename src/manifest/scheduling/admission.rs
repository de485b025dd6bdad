//! Renders the enforced policies as a single MutatingAdmissionPolicy, because Kubernetes applies separate ones in no
//! defined order. Each of our policies is one mutation, which does in CEL what `Rules::merge` does.
//!
//! A patch's values are built only from literals and scalars: see `minors::LITERAL_PATCHES_FROM`.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::cel::{all, any, list, literal, optional, sum, text};
use super::{AGENTS, Namespaces, Policy, REQUIRED, Rules};
use crate::manifest::each;
use crate::manifest::selector::Selector;
use crate::model::minors;

/// The name of both the admission policy and its binding.
pub const NAME: &str = "kubelift-scheduling";
/// A pod's annotation that lists, with commas, the policies that have changed the pod.
pub const ANNOTATION: &str = "kubelift/scheduling-policies";
pub const GROUP: &str = "admissionregistration.k8s.io";
pub const GATE: &str = "MutatingAdmissionPolicy";
const TERMS: [&str; 5] = ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];

/// In a JSON patch, the place after a list's last item.
const END: &str = "-";

/// If `is_due`, the pod gets `value` under `key` in the map or list at `parent`.
struct Change {
    parent: Vec<&'static str>,
    key: String,
    is_due: String,
    value: String,
}

pub fn api_version(minor: u32) -> String {
    format!("{GROUP}/{}", if minor < minors::ADMISSION_POLICIES_FROM.1 { "v1beta1" } else { "v1" })
}

/// In the order in which they apply.
pub fn enforced(policies: &[Policy]) -> Vec<&Policy> {
    let mut enforced = Vec::from_iter(policies.iter().filter(|policy| policy.is_enforced));
    enforced.sort_by_key(|policy| &policy.name);
    enforced
}

/// The policy and its binding, with every default written out, so that any difference in the cluster is an edit.
pub fn objects(policies: &[Policy], minor: u32) -> Vec<Value> {
    let (mut variables, mut mutations) = (shared_variables(), Vec::new());
    for (number, policy) in (1..).zip(enforced(policies)) {
        let name = format!("policy{number}");
        variables.extend(variables_of(policy, &name));
        let expression = format!("variables.{name}.map(it, JSONPatch{{op: 'add', path: it.path, value: it.value}})");
        mutations.push(json!({ "patchType": "JSONPatch", "jsonPatch": { "expression": expression } }));
    }
    if mutations.is_empty() {
        return Vec::new();
    }
    let pods = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"], "scope": "*" });

    let policy = json!({
        "matchConstraints": { "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}, "resourceRules": [pods] },

        "failurePolicy": "Fail",
        "reinvocationPolicy": "IfNeeded",
        "variables": Value::from_iter(variables.into_iter().map(|(name, expression)| json!({ "name": name, "expression": expression }))),
        "mutations": mutations,
    });
    let api = api_version(minor);
    // The annotation changes with the API version, which makes a deploy store the objects again in the new version.
    let metadata = json!({ "name": NAME, "annotations": { "kubelift/written-as": api } });
    let object = |(kind, spec)| json!({ "apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec });
    [(GATE, policy), ("MutatingAdmissionPolicyBinding", json!({ "policyName": NAME }))].map(object).into()
}

/// Whether a stored policy has the older form, whose patches copy lists and maps from the pod.
pub fn copies_from_the_pod(stored: &Value) -> bool {
    each(&stored["spec"]["matchConditions"]).any(|condition| condition["name"] == "no-mirror-pod")
}

/// Each policy's rules in a PodTemplate, which the API server validates as it would a pod.
pub fn samples(policies: &[Policy]) -> Vec<Value> {
    let sample = |(number, policy): (u32, &Policy)| {
        let mut pod = json!({ "containers": [{ "name": "a", "image": "a" }] });
        policy.rules.merge(&mut pod, &mut Vec::new()).ok()?;
        let metadata = json!({ "name": format!("{NAME}-{number}"), "namespace": "kube-system" });
        Some(json!({ "apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": { "spec": pod } }))
    };
    (1..).zip(enforced(policies)).filter_map(sample).collect()
}

fn shared_variables() -> Vec<(String, String)> {
    let agents = AGENTS.map(|(key, names)| format!("variables.labels[?{}].orValue('') in {}", text(key), json!(names)));
    let everywhere = agents.into_iter().chain([
        "object.spec.?priorityClassName.orValue('') == 'system-node-critical'".into(),
        "object.spec.?tolerations.orValue([]).exists(it, it.?operator.orValue('') == 'Exists' && it.?key.orValue('') == '')".into(),
    ]);
    let is_of_a_daemon_set = "object.metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'DaemonSet')";
    vec![
        ("labels".into(), "object.metadata.?labels.orValue({})".into()),
        ("namespaceLabels".into(), "dyn(namespaceObject).metadata.?labels.orValue({})".into()),
        ("isMirror".into(), "'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})".into()),
        ("isPinned".into(), "object.spec.?nodeName.orValue('') != ''".into()),
        ("runsEverywhere".into(), all([is_of_a_daemon_set.into(), any(everywhere)])),
    ]
}

/// The policy's CEL variables. The last is called `name`, and lists the paths and values to add. CEL evaluates a
/// variable only when it is used.
fn variables_of(policy: &Policy, name: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut changes = changes(&policy.rules, name, &mut variables);
    for (number, change) in (1..).zip(&mut changes) {
        let variable = format!("{name}Change{number}IsDue");
        variables.push((variable.clone(), std::mem::replace(&mut change.is_due, format!("variables.{variable}"))));
    }
    let changes_any = any(changes.iter().map(|change| change.is_due.clone()));
    let noted = format!("object.metadata.?annotations.orValue({{}})[?{}]", text(ANNOTATION));
    let value = format!("{noted}.hasValue() ? {noted}.value() + ',' + {0} : {0}", text(&policy.name));
    changes.push(Change {
        parent: vec!["metadata", "annotations"],
        key: ANNOTATION.into(),
        is_due: changes_any,
        value,
    });
    variables.push((name.into(), format!("{} ? {} : []", applies(policy), additions(&changes))));
    variables
}

fn applies(policy: &Policy) -> String {
    let namespace = match &policy.namespaces {
        Namespaces::Named(names) => format!("request.namespace in {}", list(names.iter().map(|name| text(name)))),
        Namespaces::Labelled(selector) => selector_holds(selector, "variables.namespaceLabels"),
    };
    let spares = (!policy.pods.is_explicit()).then(|| "!variables.runsEverywhere".into());
    all(["!variables.isMirror".into(), namespace, selector_holds(&policy.pods, "variables.labels")]
        .into_iter()
        .chain(spares))
}

fn selector_holds(selector: &Selector, labels: &str) -> String {
    all(selector.requirements().map(|(key, values, is_wanted)| {
        let among =
            values.map(|values| format!(" && {labels}[{}] in {}", text(key), list(values.iter().map(|it| text(it)))));
        format!("{}({} in {labels}{})", if is_wanted { "" } else { "!" }, text(key), among.unwrap_or_default())
    }))
}

fn changes(rules: &Rules, name: &str, variables: &mut Vec<(String, String)>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (key, value) in &rules.node_selector {
        let is_due = format!("!variables.isPinned && !({} in object.spec.?nodeSelector.orValue({{}}))", text(key));
        changes.push(Change { parent: vec!["spec", "nodeSelector"], key: key.clone(), is_due, value: text(value) });
    }
    if let Some(required) = &rules.affinity.node_affinity.required {
        let (own, open) = (format!("{name}OwnTerms"), format!("{name}OpenTerms"));
        let (own_terms, open_terms) = (format!("variables.{own}"), format!("variables.{open}"));
        variables.push((own, format!("{}.orValue([])", optional("object", &TERMS))));
        variables.push((open, format!("{own_terms}.filter(term, !{})", required.is_kept_in_cel())));
        let is_due = format!("!variables.isPinned && (size({own_terms}) == 0 || size({open_terms}) > 0)");
        changes.push(Change::at(&TERMS, is_due, required.times_in_cel(&own_terms, &open_terms)));
    }
    for (path, items) in rules.lists().into_iter().filter(|(_, items)| !items.is_empty()) {
        let path = [&["spec"], &path[..]].concat();
        let own = format!("{}.orValue([])", optional("object", &path));
        for item in IndexSet::<Value>::from_iter(items.into_iter().map(as_stored)).iter().map(literal) {
            changes.push(Change {
                parent: path.clone(),
                key: END.into(),
                is_due: format!("!(dyn({item}) in {own})"),
                value: item,
            });
        }
    }
    for (key, wanted, unset) in rules.names().filter(|(_, wanted, unset)| wanted != unset && !wanted.is_empty()) {
        changes.push(Change::at(
            &["spec", key],
            format!("object.spec.?{key}.orValue('') in ['', {}]", text(unset)),
            text(wanted),
        ));
    }
    changes
}

/// A JSON patch cannot add to a map or list that does not exist, so missing parents are added first.
fn additions(changes: &[Change]) -> String {
    let add = |is_due: String, path: &[&str], value: &str| {
        let pointer: String =
            path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
        format!("{is_due} ? [dyn({{'path': dyn({}), 'value': dyn({value})}})] : []", text(&pointer))
    };
    let parents = IndexSet::<&[&str]>::from_iter(
        changes.iter().flat_map(|it| (2..=it.parent.len()).map(|end| &it.parent[..end])),
    );
    let parents = parents.into_iter().map(|parent| {
        let is_needed = any(changes.iter().filter(|it| it.parent.starts_with(parent)).map(|it| it.is_due.clone()));
        let is_list = changes.iter().any(|it| it.parent == parent && it.key == END);
        add(
            format!("!{}.hasValue() && {is_needed}", optional("object", parent)),
            parent,
            if is_list { "[]" } else { "{}" },
        )
    });
    sum(parents
        .chain(changes.iter().map(|it| add(it.is_due.clone(), &[&it.parent[..], &[&it.key]].concat(), &it.value))))
}

/// Drops empty fields, as the API server does. An item with an empty field would never equal the pod's copy of it.
fn as_stored(item: Value) -> Value {
    let Value::Object(map) = item else {
        return if let Value::Array(items) = item { items.into_iter().map(as_stored).collect() } else { item };
    };
    let is_empty =
        |key: &str, value: &Value| *value == "" || *value == json!([]) || key == "matchLabels" && *value == json!({});
    let fields = map.into_iter().filter(|(key, value)| !is_empty(key, value));
    fields.map(|(key, value)| if key == "matchLabels" { (key, value) } else { (key, as_stored(value)) }).collect()
}

impl Change {
    fn at(path: &[&'static str], is_due: String, value: String) -> Self {
        let (key, parent) = path.split_last().unwrap_or((&"", &[]));
        Self { parent: parent.into(), key: (*key).into(), is_due, value }
    }
}
