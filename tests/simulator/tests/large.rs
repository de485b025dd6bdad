//! A large cluster's upgrade on a simulated clock, with kubelift's own plan, scheduler and limits on SSH sessions.
//! It is the only test of its binary, so that the process's peak memory is its own.

use fastrand::Rng;
use kubelift::inventory::{Inventory, Live};
use kubelift::model::{Cluster, Procedure};
use kubelift::planning::schedule::{self, StepError, Stop};
use kubelift::planning::*;
use simulator::{App, PodModel, START_SECONDS};
use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const PARALLEL: u16 = 128;
const MAX_SESSIONS: usize = 10;
const POLL_SECONDS: f64 = 0.5;

#[derive(Debug)]
struct Figures {
    /// Against the bound: the same upgrade with no worker, and then a window that is never idle.
    ratio: f64,
    /// Each command that runs on a control plane, and each poll of a wait there.
    requests: f64,
    peak_kib: f64,
}

/// A drain's seconds, from the number of pods on its node.
type DrainTime = fn(usize, &mut Rng) -> f64;

fn clusters(workers: usize) -> [Cluster; 2] {
    let node = |number: usize| {
        let role = if number < 3 { "control-plane" } else { "worker" };
        format!("- {{internal_address: 198.18.{}.{}, roles: {role}}}\n", number / 250, number % 250 + 1)
    };
    let text = format!(
        "cluster_name: k8s.example.com\nplugins: {{flannel: {{install: true}}}}\nnodes:\n{}",
        (0..workers + 3).map(node).collect::<String>()
    );
    let inventory = Inventory::parse(Path::new("cluster.yaml"), text.as_bytes()).unwrap();
    ["1.34.0", "1.34.3"].map(|version| inventory.enrich_at(&Live::default(), version.parse().unwrap()).unwrap())
}

/// Rounded from the lab's critical paths.
fn seconds(step: &Step, proxy_rounds: usize) -> f64 {
    match (&step.op, step.leaves.first()) {
        (Op::Write(_), _) => 0.1,
        _ if step.title.starts_with("Pull") => 15.0,
        _ if step.title.contains("daemonset/kube-proxy") => 2.5 * proxy_rounds as f64,
        (_, Some(Transition::Restarted(_))) => 15.0,
        _ => 2.0,
    }
}

/// Its pods lie on the workers at random.
fn with_workloads(workers: usize, sizes: &[usize]) -> PodModel {
    let ([cluster, _], model, mut random) = (clusters(workers), PodModel::default(), Rng::with_seed(1));
    let names = Vec::from_iter(cluster.nodes.iter().filter(|node| node.worker).map(|node| node.name.as_str()));
    names.iter().for_each(|name| model.add_node(name));
    for (number, size) in sizes.iter().enumerate() {
        let app =
            App { kind: if number % 5 == 4 && *size > 1 { "StatefulSet" } else { "Deployment" }, ..App::default() };
        model.add_app(
            &format!("app{number}"),
            app,
            &Vec::from_iter((0..*size).map(|_| names[random.usize(..workers)])),
        );
    }
    model
}

/// Six workloads and 30 pods for each worker: one workload has a pod for every fifth worker, and the others have from 1 to 9.
fn sizes(workers: usize) -> Vec<usize> {
    let mut sizes = Vec::from_iter((0..workers * 6).map(|number| number % 9 + 1));
    sizes[0] = workers / 5;
    let excess = sizes.iter().sum::<usize>() - workers * 30;
    sizes.iter_mut().skip(1).filter(|size| **size > 1).take(excess).for_each(|size| *size -= 1);
    sizes
}

/// Returns the run's seconds against their bound, and the drains' requests.
async fn move_pods(workers: usize) -> (f64, usize) {
    let (sizes, no_time): (_, DrainTime) = (sizes(workers), |_, _| 0.0);
    let model = with_workloads(workers, &sizes);
    let ((alone, ..), (seconds, ..)) = (upgrade(0, no_time, None).await, upgrade(workers, no_time, Some(&model)).await);
    for (number, size) in sizes.iter().enumerate() {
        assert!(model.history(&format!("app{number}")).fewest_ready >= (size - 1).max(1), "app{number}");
    }
    // Each of the window's ten rounds waits for a pod to start, and so does each pod of the largest workload in turn.
    let ratio = seconds / (alone + (sizes[0].max(10) as u64 * START_SECONDS) as f64);
    let (pods, requests) = (sizes.iter().sum::<usize>(), model.requests());
    eprintln!(
        "{workers} workers, {pods} pods of {} workloads: {seconds:.0} s, ratio {ratio:.2}, {requests} requests",
        sizes.len()
    );
    (ratio, requests)
}

/// With a `model`, kubelift's own drain moves its pods. Returns the seconds of the whole run and of the workers' turns, and the requests.
async fn upgrade(workers: usize, drain_time: DrainTime, model: Option<&PodModel>) -> (f64, f64, f64) {
    let ([before, goal], mut random) = (clusters(workers), Rng::with_seed(1));
    let (mut facts, mut drains) = (upgrade::assumed(&before), HashMap::new());
    for node in before.nodes.iter().filter(|node| node.worker) {
        let pods = random.usize(1..=60);
        let pod = Pod { node: node.name.to_string(), is_ready: true, owner: "ReplicaSet".into(), ..Pod::default() };
        facts.survey.pods.extend(vec![pod; pods]);
        drains.insert(&node.name, drain_time(pods, &mut random));
    }
    if let Some(model) = model {
        facts.survey.pods = model.all_pods().into();
    }
    let options = &upgrade::Options {
        mode: upgrade::Mode::Forward,
        window: Window::Percent(10),
        canaries: Vec::new(),
        only: Vec::new(),
        drain: Drain::of(&goal, Procedure::Upgrade),
        allow_removed_apis: false,
        adds_graceful_restarts: false,
        backups: "backups".into(),
        edit: None,
    };
    let plan = upgrade::Upgrade { hops: std::slice::from_ref(&goal), goal: &goal, facts: &facts, options }.plan();
    assert!(!plan.is_refused(), "{:?}", plan.findings);
    assert!(plan.steps().any(|step| step.title.contains("daemonset/kube-proxy")));

    let (places, start) = (Places::new(&goal, PARALLEL), Instant::now());
    let (proxy_window, in_turns, requests) = (Cell::new(1), Cell::new(0.0), Cell::new(0.0));
    let shared = Drains::default();
    let execute = async |job: &Job, step: &Step, _, place| -> Result<(), StepError<()>> {
        if let (Op::Pods(work), Some(api)) =
            (&step.op, model.filter(|_| job.role != Role::Turn || drains.contains_key(&job.node)))
        {
            drop(place);
            Work { drains: &shared, api, say: &|_| (), is_interrupted: &|| false }.perform(work).await.unwrap();
            return Ok(());
        }
        let mut took = seconds(step, goal.nodes.len().div_ceil(proxy_window.get()));
        match step.leaves.first() {
            Some(Transition::Drained(node, _)) => took = drains.get(node).copied().unwrap_or(took),
            Some(Transition::ProxyWindow(pods)) => proxy_window.set(*pods),
            _ => {}
        }
        if job.role == Role::Turn && drains.contains_key(&job.node) {
            in_turns.update(|sum| sum + took);
        }
        if !drains.contains_key(&step.on) {
            requests.update(|sum| sum + step.waits().map_or(1.0, |_| took / POLL_SECONDS));
        }
        sleep(Duration::from_secs_f64(took)).await;
        Ok(())
    };
    schedule::run(&plan.jobs, &Stop::default(), async |step| places.take(&step.on, MAX_SESSIONS).await, execute).await;
    (start.elapsed().as_secs_f64(), in_turns.get(), requests.get())
}

async fn measure(workers: usize, drain_time: DrainTime) -> Figures {
    let (alone, ..) = upgrade(0, drain_time, None).await;
    let (seconds, in_turns, requests) = upgrade(workers, drain_time, None).await;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak_kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    let figures = Figures { ratio: seconds / (alone + in_turns / (workers / 10) as f64), requests, peak_kib };
    eprintln!("{workers} workers in {seconds:.0} s: {figures:.2?}");
    figures
}

#[tokio::test(start_paused = true)]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
async fn the_window_decides_and_costs_grow_no_faster_than_the_nodes() {
    let by_pods: DrainTime = |pods, random| 3.0 * pods as f64 * (0.5 + random.f64());
    let (small, large) = (measure(125, by_pods).await, measure(500, by_pods).await);
    assert!(large.ratio <= 1.1, "{large:?}");
    assert!(large.requests <= 4.0 * small.requests && large.peak_kib <= 4.0 * small.peak_kib, "{small:?} {large:?}");

    // Where nothing tells which drains are long, the last one may begin when all the others have ended.
    let at_random: DrainTime = |_, random| 3.0 * random.usize(1..=60) as f64 * (0.5 + random.f64());
    assert!(measure(500, at_random).await.ratio <= 1.25);

    let ((_, few), (ratio, many)) = (move_pods(125).await, move_pods(500).await);
    assert!(ratio <= 1.25 && many as f64 <= 4.1 * few as f64);
}
