use super::*;
use crate::facts::{DisruptionBudget, Pod, Probe, marks};
use crate::plan::Severity::{Error, Warning};
use crate::procedure::fixture::{self, at, host, live, name, put, said, stage};

/// The plan for three masters and four workers at `from`, after `arrange` has changed the facts.
pub(super) fn plan(from: &str, to: &str, arrange: impl FnOnce(&mut Facts, &mut Options)) -> Plan {
    plan_with("", from, to, arrange)
}

fn options(goal: &Cluster) -> Options {
    Options {
        mode: Mode::Forward,
        window: "10%".parse().unwrap(),
        canaries: Vec::new(),
        only: Vec::new(),
        drain: Drain::of(goal, Procedure::Upgrade),
        allow_removed_apis: false,
        adds_graceful_restarts: false,
        backups: "backups".into(),
        edit: None,
    }
}

fn plan_with(plugins: &str, from: &str, to: &str, arrange: impl FnOnce(&mut Facts, &mut Options)) -> Plan {
    let inventory = fixture::with_plugins(4, "", plugins);
    let mut facts = assumed(&at(&inventory, from));
    let mut options = options(&at(&inventory, to));
    arrange(&mut facts, &mut options);
    let goal = at(&inventory, to);
    let hops = route::hops(&goal, &facts, &[goal.kubernetes.version]);
    let hops = if options.mode == Mode::Forward { hops } else { vec![goal.kubernetes.version] };
    let hops: Vec<Cluster> = hops.iter().map(|hop| at(&inventory, &hop.to_string())).collect();
    Upgrade { hops: &hops, goal: &goal, facts: &facts, options: &options }.plan()
}

fn next(arrange: impl FnOnce(&mut Facts, &mut Options)) -> Plan {
    plan("1.32.3", "1.33.4", arrange)
}

fn finish(facts: &mut Facts, node: &str) {
    let version = Version::new(1, 33, 4);
    live(facts, node).kubelet = Some(version);
    let host = host(facts, node);
    host.binaries.values_mut().for_each(|program| *program = version);
    host.api_server = host.api_server.up().map_or(Probe::Down, |_| Probe::Up(version));
}

#[test]
fn a_window_is_never_empty() {
    let of = |window: &str, workers| window.parse::<Window>().map(|window| window.of(workers)).ok();
    assert_eq!([of("10%", 4), of("10%", 59), of("100%", 7), of("3", 2)], [1, 5, 7, 3].map(Some));
    assert_eq!(["0", "0%", "101%", "-1", "1.5", ""].map(|window| of(window, 10)), [None; 6]);
}

#[test]
fn the_same_version_is_no_work_and_an_older_one_is_refused() {
    assert!(plan("1.33.4", "1.33.4", |_, _| {}).jobs.is_empty());
    assert_eq!(
        said(&plan("1.33.4", "1.33.1", |_, _| {}), Error),
        [": the control plane is at v1.33.4, and kubeadm cannot downgrade it to v1.33.1"]
    );
}

#[test]
fn no_minor_is_skipped_and_each_later_hop_opens_with_the_gate() {
    let plan = plan("1.31.4", "1.34.3", |facts, _| facts.survey.stable = [(32, Version::new(1, 32, 3))].into());
    assert!(plan.summary.ends_with("v1.31.4 to v1.32.3 to v1.33.13 to v1.34.3"), "{}", plan.summary);
    assert_eq!(stage(&plan, "/gate").len(), 2);
}

#[test]
fn a_begun_hop_is_finished_before_the_next() {
    let plan = plan("1.32.3", "1.34.3", |facts, _| finish(facts, "m2"));
    assert!(plan.summary.ends_with("v1.32.3 to v1.33.4 to v1.34.3"), "{}", plan.summary);
    assert_eq!(stage(&plan, "v1.33.4/control-plane"), ["m1", "m3"]);
}

#[test]
fn etcds_leader_goes_last_and_a_half_swapped_node_first() {
    let plan = next(|facts, _| {
        host(facts, "m1").etcd.leader = true;
        finish(facts, "m3");
        put(facts, "m3", &marks::pending(marks::SWAP), "");
    });
    assert_eq!(stage(&plan, "/control-plane"), ["m3", "m2", "m1"]);
}

#[test]
fn etcd_is_raised_before_3_6_only_where_it_is_early() {
    let plan = plan("1.33.4", "1.34.3", |facts, _| host(facts, "m2").etcd.version = Some(Version::new(3, 5, 32)));
    assert_eq!(stage(&plan, "/etcd"), ["m1", "m3"]);
    assert!(stage(&next(|_, _| {}), "/etcd").is_empty());
}

#[test]
fn our_cordon_goes_first_then_the_canaries() {
    let plan = next(|facts, options| {
        options.canaries = vec![name("w4")];
        ["m1", "m2", "m3"].into_iter().for_each(|master| finish(facts, master));
        fixture::take_out(facts, "w3", Procedure::Upgrade);
        live(facts, "w2").cordoned = true;
    });
    let text = crate::ui::plan_text::plan(&plan, false);
    assert!(text.contains("worker on w3, then w4 (canary), then w1, w2, one at a time"), "{text}");
}

#[test]
fn a_sick_worker_is_left_out_and_a_sick_master_stops_all() {
    let plan = next(|facts, _| live(facts, "w2").ready = false);
    assert_eq!((stage(&plan, "/worker"), &plan.left_out), (vec!["w1", "w3", "w4"], &vec![name("w2")]));
    let plan = next(|facts, _| (host(facts, "m2").etcd.health, live(facts, "m3").ready) = (Probe::Down, false));
    assert_eq!(said(&plan, Error), ["m2: its etcd is not healthy", "m3: the node is not Ready"]);
    assert!(plan.jobs.is_empty());
}

#[test]
fn a_left_out_kubelet_may_not_fall_too_far_behind() {
    let plan = plan("1.31.4", "1.35.9", |facts, _| live(facts, "w2").ready = false);
    assert_eq!(said(&plan, Error), ["w2: its kubelet would stay at v1.31.4, more than 3 minors behind v1.35.9"]);
}

#[test]
fn what_the_target_asks_of_hosts_is_reported_together() {
    let plan = plan("1.34.3", "1.35.9", |facts, _| {
        host(facts, "w1").cgroup_v2 = false;
        host(facts, "w2").free_mib = 100;
        host(facts, "w3").binaries.insert("containerd".into(), Version::new(1, 7, 24));
        put(facts, "w3", "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=\"--v=2 --pod-infra-container-image=pause\"");
        put(facts, "w4", "/var/lib/kubelet/config.yaml", "featureGates: {SizeMemoryBackedVolumes: true}");
    });
    assert_eq!(
        said(&plan, Error),
        [
            "w2: it has 100 MiB of free disk space, and the new binaries and images need 512",
            "w1: it uses cgroup v1, which Kubernetes refuses from 1.35",
            "w3: kubelet 1.35 no longer takes the flag --pod-infra-container-image",
            "w4: kubelet 1.35 no longer takes the feature gate SizeMemoryBackedVolumes",
        ]
    );
    assert!(said(&plan, Warning).iter().any(|warning| warning.starts_with("w3: its containerd is v1.7.24")));
}

#[test]
fn a_budget_that_allows_no_eviction_is_a_warning() {
    let with = |spare, allowed_now| {
        next(|facts, _| {
            let (namespace, owner) = (String::from("shop"), "ReplicaSet".into());
            let selector = Some(serde_json::from_str("{}").unwrap());
            facts.survey.pods = vec![Pod {
                namespace: namespace.clone(),
                name: "web".into(),
                node: "w1".into(),
                owner,
                ..Pod::default()
            }]
            .into();
            facts.survey.budgets =
                vec![DisruptionBudget { namespace, name: "all".into(), selector, spare, allowed_now }];
        })
    };
    assert_eq!(
        said(&with(0, 0), Warning),
        [
            ": the disruption budget shop/all spares none of its pods, such as web, so the drain waits until the budget allows it"
        ]
    );
    let plans = [with(0, 0), with(1, 0), with(1, 1)];
    assert_eq!(plans.map(|plan| (plan.is_refused(), plan.findings.len())), [(false, 1), (false, 1), (false, 0)]);
}

#[test]
fn the_pod_network_moves_one_series_before_the_minor_that_wants_it() {
    let moves = |plugins, from, to| {
        let plan = plan_with(plugins, from, to, |_, _| {});
        let mut moves = Vec::new();
        for job in &plan.jobs {
            let commands = job.steps.iter().filter_map(Step::script).flat_map(|script| &script.commands);
            let pulls = commands.filter_map(|command| {
                Some(command.strip_prefix("fetching helm pull ")?.split(' ').collect::<Vec<_>>())
            });
            let series = |version: &str| version.rsplit_once('.').unwrap().0.to_owned();
            moves.extend(pulls.map(|words| format!("{} {} {}", series(job.id.stage()), words[0], series(words[4]))));
        }
        moves
    };
    assert_eq!(
        moves("calico: {install: true}", "1.31.4", "1.36.0"),
        ["v1.33 tigera-operator v3.31", "v1.36 crd.projectcalico.org.v1 v3.32", "v1.36 tigera-operator v3.32"]
    );
    assert_eq!(moves("", "1.33.4", "1.36.0"), ["v1.35 cilium 1.20"]);
    assert_eq!(moves("cilium: {version: 1.19.6}", "1.33.4", "1.36.0"), [""; 0]);
}

#[test]
fn a_worker_that_was_left_out_keeps_its_tuning() {
    let plan = next(|facts, _| {
        ["m1", "m2", "m3", "w1", "w2", "w3"].into_iter().for_each(|node| finish(facts, node));
        facts.api.as_mut().unwrap().cluster_configuration["kubernetesVersion"] = "v1.33.4".into();
        put(facts, "w4", "/var/lib/kubelet/config.yaml", "maxPods: 77\nresolvConf: /etc/own.conf\n");
    });
    let written =
        plan.steps().filter_map(|step| if let crate::plan::Op::Write(file) = &step.op { Some(file) } else { None });
    assert_eq!(written.filter(|file| file.content.contains("maxPods: 77\nresolvConf: /etc/own.conf")).count(), 1);
}

#[test]
fn a_canary_that_is_absent_or_drops_out_stops_the_roll() {
    let with = |arrange: fn(&mut Facts)| {
        next(|facts, options| {
            options.canaries = vec![name("w4")];
            arrange(facts);
        })
    };
    for plan in [with(|facts| fixture::cut_off(facts, "w4")), with(|facts| live(facts, "w4").ready = false)] {
        assert!(plan.jobs.is_empty() && said(&plan, Error).concat().contains("canary"), "{:?}", plan.findings);
    }
    assert_eq!(with(|_| {}).dispensable, ["w1", "w2", "w3"].map(name).into());
}

#[test]
fn an_alarm_stops_an_upgrade_by_its_name() {
    let plan = next(|facts, _| facts.etcd.as_mut().unwrap().alarms = ["NOSPACE".into()].into());
    assert_eq!(said(&plan, Error), [": etcd has raised the alarm NOSPACE, and takes no writes"]);
}

#[test]
fn etcd_is_raised_before_3_7_too_from_where_its_image_came() {
    let plan = plan("1.36.5", "1.37.1", |facts, _| {
        host(facts, "m1").etcd.version = Some(Version::new(3, 6, 11));
        let manifest = r#"{"spec": {"containers": [{"image": "own.example.com/etcd:3.6.8-0"}]}}"#;
        put(facts, "m2", &crate::facts::manifest_path("etcd"), manifest);
    });
    assert_eq!(stage(&plan, "/etcd"), ["m2", "m3"]);
    assert!(fixture::commands(&plan, "m2").contains("pull own.example.com/etcd:3.6.11-0"));
}

#[test]
fn what_a_later_kubeadm_or_etcd_cannot_do_is_refused() {
    let errors = |from, to, local: serde_json::Value| {
        let arrange = |facts: &mut Facts, _: &mut Options| {
            facts
                .api
                .as_mut()
                .unwrap()
                .cluster_configuration
                .insert("etcd".into(), serde_json::json!({ "local": local }));
        };
        said(&plan(from, to, arrange), Error).concat()
    };
    let (pinned, flagged) = (
        || serde_json::json!({ "imageTag": "3.5.16-0" }),
        || serde_json::json!({ "extraArgs": [{ "name": "experimental-a", "value": "1" }] }),
    );
    assert!(errors("1.34.3", "1.35.0", pinned()).contains("kubeadm v1.35.0 can fail at the end"));
    assert_eq!([errors("1.34.3", "1.35.9", pinned()), errors("1.35.9", "1.36.5", flagged())], ["", ""]);
    assert!(errors("1.35.9", "1.36.5", pinned()).contains("etcd is pinned to 3.5.16-0"));
    assert_eq!(errors("1.36.5", "1.37.1", flagged()), ": etcd 3.7 no longer takes the flag --experimental-a");
}

#[test]
fn a_worker_that_skips_1_35_loses_the_flag_that_only_that_kubeadm_removes() {
    let plan = plan("1.36.5", "1.36.5", |facts, _| live(facts, "w1").kubelet = Some(Version::new(1, 34, 3)));
    assert!(fixture::commands(&plan, "w1").contains("drop_pause_flag /var/lib/kubelet/kubeadm-flags.env"));
}

#[test]
fn the_fullest_worker_goes_first_unless_the_run_is_to_stop_half_way() {
    let first = |has_fixed_node_order| {
        let (before, mut goal) = (at(&fixture::inventory(4, ""), "1.32.3"), at(&fixture::inventory(4, ""), "1.33.4"));
        let (mut facts, options) = (assumed(&before), Options { window: "2".parse().unwrap(), ..options(&goal) });
        facts.survey.pods.extend([Pod { node: "w3".into(), owner: "ReplicaSet".into(), ..Pod::default() }]);
        goal.maintenance.has_fixed_node_order = has_fixed_node_order;
        let plan = Upgrade { hops: std::slice::from_ref(&goal), goal: &goal, facts: &facts, options: &options }.plan();
        plan.jobs.iter().find(|job| job.id.stage().ends_with("/worker")).unwrap().node.to_string()
    };
    assert_eq!([false, true].map(first), ["w3", "w1"]);
}

fn with_cilium_at(version: &'static str) -> impl FnOnce(&mut Facts, &mut Options) {
    move |facts, _| {
        let release = &mut facts.api.as_mut().unwrap().releases[0];
        (release.chart_version, release.digest) = (version.into(), Some("of another version".into()));
    }
}

#[test]
fn any_upgrade_takes_the_pod_network_to_the_latest_patch_of_its_series() {
    let pulled = |plan: Plan| {
        let commands = fixture::commands(&plan, "m1");
        let pulls = commands.lines().filter_map(|line| line.strip_prefix("fetching helm pull ")?.split(' ').nth(4));
        Vec::from_iter(pulls.map(|version| version.parse::<Version>().unwrap()))
    };
    let latest =
        Vec::from_iter(crate::model::minors::cni_series(crate::model::Cni::Cilium, Version::new(1, 35, 0)).skip(2));
    assert_eq!(pulled(plan("1.34.0", "1.34.3", with_cilium_at("1.19.1"))), latest[..1]);
    assert_eq!(pulled(plan("1.34.3", "1.35.1", with_cilium_at("1.19.1"))), latest);
}

#[test]
fn a_cilium_that_needs_btf_is_not_brought_to_a_kernel_without_it() {
    let plan = plan("1.34.0", "1.34.3", |facts, options| {
        with_cilium_at("1.19.1")(facts, options);
        host(facts, "w2").has_btf = false;
    });
    assert!(matches!(&said(&plan, Error)[..], [one] if one.starts_with("w2: its kernel has no BTF")));
}

#[test]
fn what_1_37_changes_is_found_beforehand() {
    let arrange = |facts: &mut Facts, _: &mut Options| {
        let stored = serde_json::json!({ "spec": { "matchConditions": [{ "name": "no-mirror-pod" }] } });
        facts.admission.objects.insert("MutatingAdmissionPolicy".into(), stored);
        host(facts, "w1").selinux = crate::facts::Selinux::Permissive;
        host(facts, "w2").binaries.insert("containerd".into(), Version::new(2, 2, 1));
        put(facts, "w3", "/var/lib/kubelet/config.yaml", "featureGates: {JobSuccessPolicy: true}");
    };
    let found = |plan: &Plan| [said(plan, Error), said(plan, Warning)].concat().join("\n");
    let (before, into) = (found(&plan("1.35.1", "1.36.1", arrange)), found(&plan("1.36.1", "1.37.1", arrange)));
    for words in
        ["refuses new pods", "w1: it has SELinux", "w2: its containerd is v2.2.1", "w3: kubelet 1.37 no longer takes"]
    {
        assert!(into.contains(words) && !before.contains(words), "{words}:\n{before}\n\n{into}");
    }
}

#[test]
fn a_gate_that_comes_to_need_another_stops_an_upgrade() {
    let plan = plan("1.34.3", "1.35.1", |facts, _| {
        put(facts, "w1", "/var/lib/kubelet/config.yaml", "featureGates: {GracefulNodeShutdown: false}");
    });
    let errors = said(&plan, Error);
    assert!(errors.concat().contains("BasedOnPodPriority on and GracefulNodeShutdown off"), "{errors:?}");
}

#[test]
fn a_dns_that_is_not_kubeadms_is_not_said_to_move() {
    let mentions_dns = |disabled: bool| {
        let plan = next(|facts, _| {
            facts
                .api
                .as_mut()
                .unwrap()
                .cluster_configuration
                .extend([("dns".into(), serde_json::json!({ "disabled": disabled }))])
        });
        plan.steps().any(|step| {
            [&step.title]
                .into_iter()
                .chain(&step.impacts)
                .any(|text| text.contains("CoreDNS") && !text.contains("budget"))
        })
    };
    assert_eq!([mentions_dns(false), mentions_dns(true)], [true, false]);
}
