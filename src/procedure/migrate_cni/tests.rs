use serde_json::json;

use super::*;
use crate::action::network;
use crate::facts::{Policy, Pool, Workload, marks};
use crate::plan::Severity::{Error, Warning};
use crate::procedure::fixture::{self, at, commands, deploy, host, live, said, stage};
use crate::procedure::upgrade;

const CALICO: &str = "calico: {install: true}";
const NODES: [&str; 6] = ["m1", "m2", "m3", "w1", "w2", "w3"];

fn plan(plugins: &str, arrange: impl FnOnce(&mut Facts, &mut Options)) -> Plan {
    let cluster = &at(&fixture::with_plugins(3, "", plugins), "1.33.4");
    let mut facts = Facts::of_cluster_to_migrate(cluster);
    let mut options = Options {
        goal: Goal::Next,
        pod_subnet: "10.132.0.0/14".parse().ok(),
        allow_policy_gap: false,
        allow_policy_loss: false,
        reboot: false,
        window: "10%".parse().unwrap(),
        probe_image: "busybox".into(),
        backups: "backups".into(),
    };
    arrange(&mut facts, &mut options);
    match &Route::find(cluster, &facts, &options) {
        Ok(Some(route)) => Migrate { cluster, facts: &facts, options: &options, route }.plan(None),
        other => plan_without_stages(cluster, &facts, other.as_ref().err().cloned()),
    }
}

fn begun(facts: &mut Facts, stage: Stage, moved: &[&str]) {
    let (old_range, new_range) = ("10.128.0.0/14".parse().unwrap(), "10.132.0.0/14".parse().unwrap());
    let (proxy_range, detection) = ("10.128.0.0/14".into(), json!({ "firstFound": true }));
    facts.api.as_mut().unwrap().migration = Some(Migration {
        format: 1,
        stage,
        complete: moved.len() == NODES.len(),
        from: Cni::Calico,
        old_range,
        new_range,
        proxy_range,
        detection,
    });
    for node in moved {
        live(facts, node).labels.insert(stage.label().into(), "true".into());
        live(facts, node).proved = Some(stage.name().into());
    }
}

fn stages(plan: &Plan) -> Vec<&str> {
    let mut names: Vec<&str> = plan.jobs.iter().filter_map(|job| Some(job.id.stage().split_once('/')?.0)).collect();
    names.dedup();
    names
}

#[test]
fn the_third_stage_is_never_a_default() {
    let all = |plugins| plan(plugins, |_, options| options.goal = Goal::All);
    assert_eq!(stages(&plan(CALICO, |_, _| {})), ["beside"]);
    assert_eq!(stages(&all(CALICO)), ["beside", "finish"]);
    assert_eq!(stages(&all("calico: {install: true}, cilium: {egressGateway: true}")), ["beside", "finish", "ebpf"]);
}

#[test]
fn a_resumed_roll_takes_the_cordoned_node_first_and_redoes_none() {
    let plan = plan(CALICO, |facts, _| {
        begun(facts, Stage::Beside, &["w1", "w3"]);
        fixture::take_out(facts, "w3", Procedure::MigrateCni);
    });
    let moved = plan.jobs.iter().filter(|job| job.limit.is_some()).map(|job| job.node.as_str());
    assert_eq!(Vec::from_iter(moved), ["w3", "w2", "m1", "m2", "m3"]);
}

#[test]
fn the_second_stage_needs_every_node_and_ends_the_way_back() {
    let asked = |goal, recorded, moved| {
        plan(CALICO, |facts, options| {
            begun(facts, recorded, moved);
            options.goal = goal;
        })
    };
    assert_eq!(
        said(&asked(Goal::Only(Stage::Finish), Stage::Beside, &NODES[1..]), Error),
        ["m1: stage 2 (finish) cannot begin before stage 1 (beside) is complete on every node"]
    );
    assert_eq!(stages(&asked(Goal::Next, Stage::Beside, &NODES)), ["finish"]);
    assert_eq!(stage(&asked(Goal::Only(Stage::Rollback), Stage::Beside, &["w2"]), "rollback/move"), ["w2"]);
    assert_eq!(
        said(&asked(Goal::Only(Stage::Rollback), Stage::Finish, &[]), Error),
        [": there is no way back once stage 2 has begun"]
    );
}

#[test]
fn a_range_is_checked_and_a_free_one_proposed() {
    let refusal = |range: &str, route: &str| {
        let plan = plan(CALICO, |facts, options| {
            options.pod_subnet = range.parse().ok();
            host(facts, "w2").network.routes.extend(route.parse().map(|route| (route, [0; 4].into())));
        });
        format!("{} / {}", plan.findings[0].message, plan.findings[0].fix.as_ref().unwrap().split(' ').next().unwrap())
    };
    assert_eq!(refusal("", "10.0.0.0/8"), "Cilium needs a pod range of its own / 10.132.0.0/14");
    assert_eq!(
        refusal("10.132.0.0/16", "10.132.7.0/24"),
        "the new pod range 10.132.0.0/16 overlaps 10.132.7.0/24, to which w2 has a route / 10.252.0.0/14"
    );
    assert!(refusal("172.30.8.0/21", "").contains("the Services' range"));
    assert!(refusal("10.0.0.0/22", "").contains("no room for a /24 on each of 6 nodes"));
}

#[test]
fn the_old_range_holds_nothing_but_pods() {
    let with_pool = |serves_pods| {
        plan(CALICO, |facts, _| {
            let range = "10.48.0.0/16".parse().unwrap();
            facts.survey.old_network.pools.push(Pool { name: "more".into(), range, is_tunnelled: true, serves_pods });
        })
    };
    assert!(serde_json::to_string(&with_pool(false)).unwrap().contains(r#"ipv4NativeRoutingCIDR: \"10.128.0.0/14"#));
    assert_eq!(
        said(&with_pool(true), Error),
        [": this cluster cannot be migrated: its pods are in 10.48.0.0/16 and 10.128.0.0/14"]
    );
}

#[test]
fn what_a_migration_would_silently_lose_is_refused() {
    let plan = plan(CALICO, |facts, _| {
        host(facts, "w1").cni_configs = vec!["00-multus.conf".into(), "10-calico.conflist".into()];
        let old = &mut facts.survey.old_network;
        (old.is_encrypted, old.uses_bpf, old.dependants) = (true, true, vec!["gatewayapis".into()]);
    });
    let errors = said(&plan, Error).join("\n");
    assert!(
        ["00-multus.conf", "encrypts", "kernel's own routing", "gatewayapis"].iter().all(|part| errors.contains(part)),
        "{errors}"
    );
}

#[test]
fn obstacles_are_reported_together() {
    let arrange = |facts: &mut Facts| {
        host(facts, "m2").kernel = (5, 4);
        host(facts, "w1").network.udp_ports.insert(8473);
        let old = &mut facts.survey.old_network;
        old.peers = vec!["203.0.113.1".parse().unwrap(), "203.0.113.254".parse().unwrap()];
        old.policies.push(Policy { name: "deny".into(), is_calicos: true, blocks: Vec::new() });
    };
    let plan = plan(CALICO, |facts, _| arrange(facts));
    let errors = said(&plan, Error);
    let expected =
        ["m2: its kernel is 5.4", "w1: UDP port 8473", "will not:\n    203.0.113.254", "on the others:\n    deny"];
    assert!(errors.len() == 4 && errors.iter().zip(expected).all(|(error, part)| error.contains(part)), "{errors:#?}");
    assert_eq!(
        said(&plan, Warning),
        [": Cilium does not read these policies, so they are no longer enforced from stage 2 on:\n    deny"]
    );
}

#[test]
fn the_second_stage_deletes_calicos_policies_only_when_allowed() {
    for is_allowed in [false, true] {
        let plan = plan(CALICO, |facts, options| {
            begun(facts, Stage::Beside, &NODES);
            facts.survey.old_network.policies.push(Policy {
                name: "deny".into(),
                is_calicos: true,
                blocks: Vec::new(),
            });
            options.allow_policy_loss = is_allowed;
        });
        assert_eq!(said(&plan, Error).concat().contains("no longer enforced from stage 2 on"), !is_allowed);
        assert_eq!(plan.jobs.is_empty(), !is_allowed);
    }
}

#[test]
fn flannel_and_a_manifests_calico_get_their_own_preparation() {
    let flannel = plan("flannel: {install: true}", |_, _| {});
    assert!(commands(&flannel, "w3").contains("exempt 10.132.0.0/14 10.128.0.0/14"));
    assert!(!commands(&flannel, "m1").contains("calico"));
    let manifest = |method: Option<&str>| {
        let plan = plan(CALICO, |facts, _| {
            facts.survey.old_network.installation = None;
            facts.survey.old_network.detection = method.map(str::to_owned);
        });
        commands(&plan, "m1").contains("IP_AUTODETECTION_METHOD=kubernetes-internal-ip")
    };
    assert_eq!([None, Some("first-found"), Some("interface=eth1")].map(manifest), [true, true, false]);
}

#[test]
fn deploy_installs_no_second_network_and_refuses_in_a_stage() {
    let inventory = fixture::inventory(3, "");
    let mut facts = Facts::of_healthy_cluster(&at(&fixture::with_plugins(3, "", CALICO), "1.33.4"));
    let cluster = inventory.enrich(&facts.live()).unwrap();
    let plan = deploy(&cluster, &facts);
    assert_eq!(said(&plan, Warning), [": the cluster runs Calico and keeps it; Cilium is not installed"]);
    assert!(!commands(&plan, "m1").contains("helm"));
    begun(&mut facts, Stage::Beside, &["w1"]);
    assert!(said(&deploy(&cluster, &facts), Error)[0].contains("stage 1 (beside)"));
}

#[test]
fn a_network_that_is_not_ours_is_never_moved() {
    let (before, next) = (at(&fixture::inventory(1, ""), "1.34.3"), at(&fixture::inventory(1, ""), "1.35.0"));
    let mut facts = upgrade::assumed(&before);
    assert_eq!(Vec::from_iter(network::moves(&next, &facts).iter().map(|version| version.minor)), [20]);
    facts.api.as_mut().unwrap().releases[0].digest = None;
    assert_eq!(network::moves(&next, &facts), []);
    let api = facts.api.as_mut().unwrap();
    api.releases.clear();
    api.daemon_sets = vec![Workload { namespace: "kube-system".into(), name: "cilium".into(), ..Workload::default() }];
    assert!(network::addons(&before, &facts).is_empty());
}

#[test]
fn the_third_stage_keeps_a_mesh_working_or_is_refused() {
    let with_istio = |values: &str| {
        plan(&format!("{CALICO}, cilium: {{kubeProxyReplacement: true, values: {{{values}}}}}"), |facts, options| {
            (facts.survey.old_network.mesh, options.goal) = (Some("Istio"), Goal::All);
        })
    };
    assert_eq!(
        said(&with_istio(""), Error),
        [": without kube-proxy, requests to Services would bypass Istio's proxies"]
    );
    let plan = serde_json::to_string(&with_istio("socketLB: {hostNamespaceOnly: true}")).unwrap();
    assert!(plan.contains(r#"bpf-lb-sock-hostns-only: \"true\""#), "{plan}");
}

#[test]
fn values_that_only_a_later_stage_could_take_are_refused_before_the_first() {
    let plan = plan(&format!("{CALICO}, cilium: {{values: {{ipMasqAgent: {{enabled: true}}}}}}"), |_, _| {});
    assert_eq!(
        said(&plan, Error),
        [": Cilium would not start: plugins.cilium.values.ipMasqAgent.enabled needs bpf.masquerade"]
    );
}

#[test]
fn kube_proxy_never_goes_without_its_range() {
    let local = |range: &str| {
        let mut facts = Facts::of_cluster_to_migrate(&at(&fixture::with_plugins(3, "", CALICO), "1.33.4"));
        begun(&mut facts, Stage::Beside, &[]);
        let migration = facts.api.unwrap().migration.unwrap();
        crate::action::network::kube_proxy::covering(&Migration { new_range: range.parse().unwrap(), ..migration })
    };
    assert_eq!(["10.132.0.0/14", "10.200.0.0/16"].map(local), ["10.128.0.0/13", "10.128.0.0/14"]);
}

#[test]
fn the_stored_record_still_reads() {
    let stored = r#"{"format":1,"stage":"beside","complete":true,"from":"calico","old_range":"10.128.0.0/14","new_range":"10.132.0.0/14","proxy_range":"","detection":null}"#;
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Migration>(stored).unwrap()).unwrap(), stored);
}

#[test]
fn a_restart_that_was_cut_off_is_finished_first_and_with_the_api_down_alone() {
    let cut_off = |facts: &mut Facts| fixture::put(facts, "m2", &marks::pending(marks::SWAP), "");
    let whole = plan(CALICO, |facts, _| cut_off(facts));
    assert_eq!(whole.jobs[0].id.stage(), "repair");
    assert!(stage(&whole, "move").contains(&"m2"));

    let repair = plan(CALICO, |facts, _| {
        cut_off(facts);
        facts.api = None;
    });
    assert_eq!(Vec::from_iter(repair.jobs.iter().map(|job| job.node.as_str())), ["m2"]);
    assert!(!repair.left_out.is_empty());
}
