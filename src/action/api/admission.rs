//! Puts the enforced scheduling policies into the API, and takes them out.

use serde_json::{Value, json};

use super::objects;
use crate::action::{Target, with_clients};
use crate::facts::{Facts, Placed};
use crate::manifest::scheduling::{Surroundings, admission, fit};
use crate::model::Cluster;
use crate::plan::{Step, Transition, Write};
use crate::support::{diff, yaml};

/// A running workload whose next pods will be placed differently from its current pods.
pub struct Move<'a> {
    pub workload: &'a str,
    pub placed: &'a Placed,
    /// The `spec` of the next pods, or why a policy refuses them.
    pub next: Result<Value, String>,
}

pub fn enforce(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let (cluster, found) = (api_node.cluster, &facts.admission);
    let wanted = admission::objects(&cluster.scheduling, cluster.kubernetes.version.minor);
    if wanted.iter().all(|object| found.is_current(object)) {
        return Vec::new();
    }
    let (samples, mut script) = (objects::path("scheduling-samples"), with_clients());
    let names =
        Vec::from_iter(admission::enforced(&cluster.scheduling).iter().map(|policy| policy.name.as_str())).join(", ");
    let mut steps = vec![
        Step::write(api_node.name(), Write::new(&samples, yaml::documents(admission::samples(&cluster.scheduling)))),
        // An invalid rule would block the creation of every pod that it matches, so validate sample pods first.
        api_node
            .run(
                "Have the API validate the policies' rules",
                with_clients().command(["kubectl", "create", "--dry-run=server", "-f", &samples]),
            )
            .only_reads()
            .fix(format!(
                "correct scheduling_policies; the numbers in the error refer to these policies, in order: {names}"
            )),
    ];
    for object in wanted.iter().filter(|object| !found.is_current(object)) {
        let kind = object["kind"].as_str().unwrap_or_default();
        let (path, present) = (objects::path(&kind.to_lowercase()), found.objects.get(kind));
        let previous = present.map(|present| shown(present, object));
        steps.push(Step::write(api_node.name(), Write { previous, ..Write::new(&path, shown(object, object)) }));
        // `kubectl apply` would keep fields that others have added.
        script = script.command(["kubectl", if present.is_some() { "replace" } else { "create" }, "-f", &path]);
    }
    steps.push(Step {
        changes: changes(cluster, facts),
        ..api_node.run(format!("Enforce on every new pod: {names}"), script)
    });
    steps
}

/// Must run while the API servers still serve the admission policy's API.
pub fn stop_enforcing(api_node: Target<'_>, facts: &Facts) -> Option<Step> {
    let kinds = Vec::from_iter(facts.admission.objects.keys().rev().map(|kind| kind.to_lowercase()));
    let delete = with_clients().command(["kubectl", "delete", &kinds.join(","), admission::NAME, "--ignore-not-found"]);
    let step = api_node
        .run("Stop enforcing scheduling policies", delete)
        .destroys(format!("the admission policy {}", admission::NAME))
        .leaves(Transition::Uninstalled);
    let is_due = !kinds.is_empty() && admission::enforced(&api_node.cluster.scheduling).is_empty();
    is_due.then(|| Step { changes: changes(api_node.cluster, facts), ..step })
}

pub fn moves<'a>(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = Move<'a>> {
    let around = Surroundings { default_namespace: "default", namespaces: &facts.admission.namespaces };
    facts.admission.workloads.iter().filter_map(move |(workload, placed)| {
        let mut object = placed.object.clone();
        let mut policies = admission::enforced(&cluster.scheduling).into_iter();
        let applied = policies.try_for_each(|policy| policy.apply(&mut object, &around, &mut Vec::new()));
        // Report only the differences that kubelift's policies cause.
        let is_ours = placed.is_changed || object != placed.object;
        let next = applied.map(|()| object["spec"]["template"]["spec"].take());
        let differs =
            next.as_ref().map_or(true, |next| is_ours && placement(placed, next) != placement(placed, &placed.running));
        differs.then_some(Move { workload, placed, next })
    })
}

fn changes(cluster: &Cluster, facts: &Facts) -> String {
    let of_one = |Move { workload, placed, next }| {
        let [before, after] = [&placed.running, &next.ok()?].map(|pod| placement(placed, pod));
        let text = |it: Value| if it == json!({}) { String::new() } else { yaml::emit(&it) };
        Some(format!("The next pods of {workload}:\n{}", diff::unified(&text(before), &text(after), 3)))
    };
    moves(cluster, facts).filter_map(of_one).collect()
}

fn placement(placed: &Placed, pod: &Value) -> Value {
    fit::placement(pod, placed.object["kind"] == "DaemonSet")
}

/// `wanted` with the `spec` of `object`, and its keys in order, for a short diff.
fn shown(object: &Value, wanted: &Value) -> String {
    let mut whole = wanted.clone();
    whole["spec"] = object["spec"].clone();
    whole.sort_all_objects();
    yaml::emit(&whole)
}
