//! Add-ons, as ordinary Helm releases.

use serde_json::{Value, json};

use super::{charts, cilium_preflight, daemon_sets, difference};
use crate::action::api::{node, objects};
use crate::action::network::agents;
use crate::action::{Target, with_clients};
use crate::facts::marks::{CNI_LABEL, DIGEST_LABEL};
use crate::facts::{Facts, Release};
use crate::inventory::NGINX;
use crate::manifest::Pipeline;
use crate::manifest::scheduling::Placements;
use crate::model::{Addon, Chart, Cluster, Cni};
use crate::plan::{Op, Step, Transition, Write};
use crate::support::digest::Digest;
use crate::support::secrets::{self, Secrets};
use crate::support::shell::{Script, template};
use crate::support::{bundle, redact, yaml};

pub fn is_current(cluster: &Cluster, facts: &Facts, addon: &Addon) -> bool {
    facts.release(addon).is_some_and(|release| {
        release.is_deployed()
            && release.digest == Some(digest(cluster, facts, addon))
            && has_secrets(cluster, addon, release)
            && !facts.drift.iter().any(|drift| drift.is_of(release))
    })
}

pub fn install(api_node: Target<'_>, facts: &Facts, addon: &Addon) -> Vec<Step> {
    let steps = if is_current(api_node.cluster, facts, addon) { Vec::new() } else { upgrade(api_node, facts, addon) };
    let rollout =
        daemon_sets::await_rollout(api_node, facts, addon, &digest(api_node.cluster, facts, addon), !steps.is_empty());
    [steps, rollout].concat()
}

fn upgrade(api_node: Target<'_>, facts: &Facts, addon: &Addon) -> Vec<Step> {
    let dir = format!("/run/kubelift/addons/{}", addon.name);
    let (values, chart) = (format!("{dir}/values.yaml"), format!("{dir}/chart"));
    let wanted = Value::from(addon.values.clone());
    let previous = facts
        .release(addon)
        .map(|release| yaml::emit(&redact::document(&release.values, &wanted, &api_node.cluster.secrets)));
    let file = Write { previous, ..Write::new(&values, yaml::emit(&wanted)).private() };
    let mut steps = admit(api_node, addon);
    steps.push(Step::write(api_node.name(), file));
    let mut script =
        with_clients().set("CHART", &chart).include(template!("host/proxy.sh")).include(template!("cluster/chart.sh"));
    script = script
        .set("DIR", &dir)
        .set("RENDERER", template!("files/post-renderer.sh"))
        .include(template!("cluster/release.sh"));
    match &addon.chart {
        Chart::Local(source) => {
            let (path, digest) = (format!("{dir}/upload"), facts.charts.get(source).cloned().unwrap_or_default());
            script = script.command(["unpack_chart", &path]);
            let title = format!("Upload the chart {}", source.display());
            steps.push(Step::new(
                title,
                api_node.name(),
                Op::Upload { source: source.clone(), digest, path, identity: None },
            ));
        }
        remote => {
            steps.extend(charts::login(addon, &chart).map(|file| Step::write(api_node.name(), file)));
            script = charts::pull(script, api_node.cluster, addon, remote, &chart);
        }
    }
    script = script.command(["convert_crds"]);
    let timeout = format!("{}m", node::rollout_seconds(api_node.cluster) / 60);
    script = addon.network().into_iter().fold(script, agents::watching);
    if let Some(release) = facts.release(addon) {
        if addon.network() == Some(Cni::Cilium) {
            let version = api_node.cluster.kubernetes.version.to_string();
            let template = template_command(addon, &chart, &values, &version);
            script = cilium_preflight::add_to(script, release, addon, &template, &timeout);
        }
        // Helm refuses to touch a release whose last operation was interrupted, until that revision is deleted.
        if release.is_pending() {
            let revision = format!("sh.helm.release.v1.{}.v{}", release.name, release.revision);
            script = script.command([
                "kubectl",
                "-n",
                &addon.namespace,
                "delete",
                "secret",
                &revision,
                "--ignore-not-found",
            ]);
        }
        script =
            script.note("Applies the chart's definitions, which Helm would leave as they are").command(["apply_crds"]);
    }
    let digest = digest(api_node.cluster, facts, addon);
    let label = format!("{DIGEST_LABEL}={digest},{CNI_LABEL}={}", addon.is_cni);
    let renderer = format!("{dir}/post-renderer/run");
    // Helm 4 takes only a plugin's name here, and Helm 3 only a path.
    let is_helm_3 = api_node.cluster.downloads.helm_version.major < 4;
    let named = if is_helm_3 { &renderer } else { "kubelift" };
    let upgrade = [
        "helm",
        "upgrade",
        "--install",
        &addon.name,
        &chart,
        "--namespace",
        &addon.namespace,
        "--create-namespace",
        "--values",
        &values,
        "--reset-values",
        "--post-renderer",
        named,
        "--labels",
        &label,
    ];
    // Helm 4 uses server-side apply, which would fail on every run at a field that another manager has since written.
    let overwrite = ["--server-side=true", "--force-conflicts"].into_iter().filter(|_| !is_helm_3);
    let upgrade = upgrade.into_iter().chain(overwrite);
    let leaving = daemon_sets::leaving(facts, addon);
    if !leaving.is_empty() {
        script = script.command(
            ["try_daemon_sets", &addon.namespace].into_iter().chain(upgrade.clone()).chain(["--dry-run=server"]),
        );
    }
    // Helm would delete the old DaemonSet with all of its pods at once. Orphan the pods, so that the new one adopts
    // them.
    for (resource, name) in &leaving {
        script = script.command([
            "kubectl",
            "-n",
            &addon.namespace,
            "delete",
            resource,
            name,
            "--cascade=orphan",
            "--ignore-not-found",
        ]);
    }
    let watched = addon.network().map(|_| "unless_stuck").into_iter().chain(upgrade);
    let script = script.command(watched.chain(["--wait", "--timeout", &timeout])).command(["rm", "-rf", &dir]);
    let preview = facts.previews.get(&addon.name);
    let title = format!(
        "Install the add-on {}{}",
        addon.name,
        if preview.is_some() { "" } else { " (its chart is rendered at run time)" }
    );
    let fix = format!("check plugins.{} and `kubectl -n {} get pods`", addon.name, addon.namespace);
    let install = Step::new(
        title,
        api_node.name(),
        Op::Release { script, dir, pipeline: pipeline(api_node.cluster, facts, addon) },
    );
    let released = [addon.namespace.clone(), addon.name.clone(), addon.version.clone().unwrap_or_default(), digest];
    let install = daemon_sets::impact(facts, addon).into_iter().fold(install, Step::disrupts);
    let install = install.leaves(Transition::Released(released));
    let changes =
        difference::of_objects(api_node.cluster, facts, addon) + preview.map_or("", |preview| &preview.changes);
    steps.push(Step { changes, ..install.fix(fix) });
    steps
}

pub fn uninstall(api_node: Target<'_>, release: &Release) -> Step {
    let uninstall =
        ["helm", "uninstall", &release.name, "--namespace", &release.namespace, "--wait", "--timeout", "10m"];
    api_node
        .run(format!("Remove the add-on {}", release.name), with_clients().command(uninstall))
        .destroys(format!("the add-on {}, with its pods", release.name))
        .leaves(Transition::Uninstalled)
}

/// The releases that kubelift installed and that the inventory now turns off.
pub fn retired<'a>(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = &'a Release> {
    let ours = || {
        facts.api.iter().flat_map(|api| &api.releases).filter(|release| {
            let is_wanted =
                cluster.releases().any(|addon| addon.name == release.name && addon.namespace == release.namespace);
            release.is_ours() && !release.is_cni && !is_wanted
        })
    };
    cluster.retired.iter().flat_map(move |name| ours().filter(move |release| release.name == *name))
}

pub fn pipeline(cluster: &Cluster, facts: &Facts, addon: &Addon) -> Pipeline {
    let pipeline = Pipeline::for_addons(cluster.kubernetes.version.minor, &addon.namespace, &cluster.scheduling);

    Pipeline {
        assume_no_side_effects: addon.assume_no_side_effects,
        daemon_sets: addon.daemon_sets.clone(),
        placed: Some(Placements::in_manifest(facts.release(addon).map_or("", Release::applied_manifest))),
        ..pipeline
    }
}

/// Labels the namespace as privileged, because Pod Security's baseline level refuses host ports and the host network.
fn admit(api_node: Target<'_>, addon: &Addon) -> Vec<Step> {
    let is_ours = addon.name == NGINX || addon.network().is_some();
    let metadata = json!({ "name": addon.namespace, "labels": { "pod-security.kubernetes.io/enforce": "privileged" } });
    let object = yaml::emit(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }));
    let steps = objects::apply(
        api_node,
        "Admit privileged pods to its namespace",
        &format!("namespace-{}", addon.name),
        object,
    );
    steps.into_iter().filter(|_| is_ours && addon.namespace != "kube-system").collect()
}

/// The release as it will be once `addon` is installed.
pub fn projected(cluster: &Cluster, facts: &Facts, addon: &Addon, chart: &str) -> Release {
    Release {
        namespace: addon.namespace.clone(),
        name: addon.name.clone(),
        status: "deployed".into(),
        digest: Some(digest(cluster, facts, addon)),
        chart: chart.into(),
        chart_version: addon.version.clone().unwrap_or_default(),
        values: addon.values.clone().into(),
        ..Release::default()
    }
}

pub fn renderings<'a>(
    cluster: &Cluster,
    facts: &Facts,
    addons: impl Iterator<Item = &'a Addon>,
) -> anyhow::Result<Vec<(String, Script, Pipeline)>> {
    addons
        .map(|addon| {
            Ok((
                addon.name.clone(),
                render(cluster, addon, &format!("/run/kubelift/render/{}", addon.name))?,
                pipeline(cluster, facts, addon),
            ))
        })
        .collect()
}

/// A script that prints the add-on's objects for the cluster's version, and keeps nothing.
pub fn render(cluster: &Cluster, addon: &Addon, dir: &str) -> anyhow::Result<Script> {
    cluster.unset.check_sections(&[&format!("plugins.{}.", addon.name)])?;
    let (values, chart, upload) = (format!("{dir}/values.yaml"), format!("{dir}/chart"), format!("{dir}/upload"));
    let filled = secrets::fill(&cluster.secrets, &yaml::emit(&addon.values.clone().into()))?;
    let script =
        with_clients().set("DIR", dir).include("umask 077\ntrap 'rm -rf \"$DIR\"' EXIT\nHELM_CACHE_HOME=$DIR/cache\n");
    let script = script
        .set("CHART", &chart)
        .include(template!("host/proxy.sh"))
        .include(template!("cluster/chart.sh"))
        .file(&values, filled.as_bytes());
    let script = match &addon.chart {
        Chart::Local(source) => script.file(&upload, &bundle::read(source)?).command(["unpack_chart", &upload]),
        remote => {
            let mut script = script.include("mkdir -p \"$CHART.login\"\n");
            for file in charts::login(addon, &chart) {
                script = script.file(&file.path, secrets::fill(&cluster.secrets, &file.content)?.as_bytes());
            }
            charts::pull(script, cluster, addon, remote, &chart)
        }
    };
    let version = cluster.kubernetes.version.to_string();
    let script =
        script.command(template_command(addon, &chart, &values, &version).into_iter().chain(["--include-crds"]));
    Secrets::new(&cluster.secrets).filled(&script)
}

fn template_command<'a>(addon: &'a Addon, chart: &'a str, values: &'a str, kubernetes: &'a str) -> [&'a str; 10] {
    let Addon { name, namespace, .. } = addon;
    ["helm", "template", name, chart, "--namespace", namespace, "--values", values, "--kube-version", kubernetes]
}

/// A digest of the chart, the values and the post-renderer's settings. Secrets count by name only, so it leaks none.
fn digest(cluster: &Cluster, facts: &Facts, addon: &Addon) -> String {
    let chart = match &addon.chart {
        Chart::Repository { url, name } => format!("{url}/{name}"),
        Chart::Address(address) => address.clone(),
        Chart::Local(source) => facts.charts.get(source).cloned().unwrap_or_default().to_string(),
    };
    let mut inputs = json!([chart, addon.version, addon.values, cluster.scheduling, addon.daemon_sets]);
    inputs.sort_all_objects();
    Digest::of(inputs.to_string()).short()
}

/// Whether the release has the present value of each secret among the add-on's values.
fn has_secrets(cluster: &Cluster, addon: &Addon, release: &Release) -> bool {
    fn agree(secrets: &Secrets, wanted: &Value, stored: &Value) -> bool {
        match wanted {
            Value::Object(map) => map.iter().all(|(key, value)| agree(secrets, value, &stored[key])),
            Value::Array(items) => items.iter().enumerate().all(|(index, item)| agree(secrets, item, &stored[index])),
            Value::String(text) => secrets.get(text).is_none_or(|secret| stored == secret),
            _ => true,
        }
    }
    agree(&Secrets::new(&cluster.secrets), &addon.values.clone().into(), &release.values)
}
