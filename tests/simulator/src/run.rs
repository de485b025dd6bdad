//! One run of a plan, by kubelift's own scheduler, with the rules that no moment of it may break.

use crate::acts::{self, Act};
use crate::command::Command;
use crate::world::{Power, World};
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use kubelift::model::{Cluster, NodeName, Procedure, version_in};
use kubelift::planning::schedule::{self, StepError, Stop};
use kubelift::planning::*;
use std::cell::RefCell;
use std::collections::HashSet;

/// How often a wait looks again, while other jobs go on.
const POLLS: usize = 300;

pub struct Run<'a> {
    pub command: &'a Command,
    /// Orders the jobs that run side by side.
    pub seed: u64,
    /// This host drops out of SSH's reach once so many acts are done.
    pub cut_off: Option<(NodeName, usize)>,
    /// Whether to keep the world as it is after each act.
    pub keeps_moments: bool,
}

/// The world as a kill would leave it.
pub struct Moment {
    /// The job's node, the step's title, and the act within it that is done.
    pub after: String,
    pub world: World,
}

#[derive(Default)]
pub struct Outcome {
    pub moments: Vec<Moment>,
    /// Why it was refused, or did not get to its end.
    pub failure: Option<String>,
    pub had_work: bool,
}

impl<'a> Run<'a> {
    pub fn of(command: &'a Command, seed: u64) -> Self {
        Self { command, seed, cut_off: None, keeps_moments: false }
    }

    /// Plans and runs. An error is a broken rule.
    pub fn carry_out(&self, world: &mut World) -> Result<Outcome> {
        let Proposal { plan, cluster } = match self.command.propose(world).now_or_never().context("planning waits")? {
            Err(error) if error.is::<Usage>() => {
                return Ok(Outcome { failure: Some(error.to_string()), ..Outcome::default() });
            }
            proposal => proposal?,
        };
        if let Some(refusal) = plan.findings.iter().find(|finding| finding.severity == Severity::Error) {
            let failure = Some(format!("refused: {:?} {}", refusal.nodes, refusal.message));
            return Ok(Outcome { failure, ..Outcome::default() });
        }
        // A removal works on hosts that the cluster afterwards no longer has.
        let cluster = if let Command::Remove(_) = self.command { world.described()? } else { cluster.into() };
        self.follow(&plan, &cluster, world)
    }

    fn follow(&self, plan: &Plan, cluster: &Cluster, world: &mut World) -> Result<Outcome> {
        (world.runs, world.keys_read) = (world.runs + 1, None);
        let precautions = Precautions { had_quorum: world.has_quorum(), ..Precautions::default() };
        let state = RefCell::new((world, Vec::new(), 0, fastrand::Rng::with_seed(self.seed)));
        let (broken, stop, precautions) = (RefCell::new(None), Stop::default(), RefCell::new(precautions));
        let attempt = |job: &Job, step: &Step, act: Act<'_>| -> Result<()> {
            let (world, moments, done, _) = &mut *state.borrow_mut();
            if let Some((name, _)) = self.cut_off.as_ref().filter(|(_, at)| at == done) {
                world.host(name)?.power = Power::CutOff;
            }
            let (had_quorum, objection) = (world.has_quorum(), self.objection(world, cluster, step, act));
            let objection = objection.or(precautions.borrow_mut().skipped(world, cluster, job, step, act));
            world.apply(act, step, cluster)?;
            precautions.borrow_mut().note(job, act);
            if let Some(objection) = objection
                .or_else(|| self.lost_quorum(world, had_quorum, act))
                .or_else(|| unreadable_data(world))
                .or_else(|| world.distrust())
            {
                broken.borrow_mut().get_or_insert(anyhow!("{objection}, at {}: {}", job.node, step.title));
            }
            *done += 1;
            moments.extend(self.keeps_moments.then(|| Moment {
                after: format!("{}: {} ({:.40})", job.node, step.title, format!("{act:?}")),
                world: world.clone(),
            }));
            Ok(())
        };
        let execute = async |job: &Job, step: &Step, _, ()| {
            let fail = |error, spares_others| StepError {
                error: format!("{}: {}: {error}", job.node, step.title),
                spares_others,
            };
            // A step that has begun goes on without its connection.
            if state.borrow().0.hosts[&step.on].power != Power::On {
                return Err(fail(anyhow!("the host is out of reach"), plan.may_give_up(job, step)));
            }
            for act in acts::of(step, cluster) {
                let pause = state.borrow_mut().3.usize(..3);
                for _ in 0..pause {
                    tokio::task::yield_now().await;
                }
                let mut polls = if step.waits().is_some() { POLLS } else { 0 };
                while let Err(error) = attempt(job, step, act) {
                    polls = polls.checked_sub(1).ok_or_else(|| fail(error, false))?;
                    tokio::task::yield_now().await;
                }
            }
            Ok(())
        };
        let failures = tokio::runtime::Builder::new_current_thread().build()?.block_on(schedule::run(
            &plan.jobs,
            &stop,
            async |_| (),
            execute,
        ));
        broken.into_inner().map_or(Ok(()), Err)?;
        Ok(Outcome {
            moments: state.into_inner().1,
            failure: failures.into_iter().next(),
            had_work: !plan.jobs.is_empty(),
        })
    }

    /// Judged by the truth, not by what kubelift can observe of it.
    fn objection(&self, world: &World, cluster: &Cluster, step: &Step, act: Act<'_>) -> Option<String> {
        let (host, nodes) = (&world.hosts[&step.on], world.store.as_ref().map(|api| &api.nodes));
        let is_doomed = |name: &NodeName| match self.command {
            Command::Remove(names) => names.contains(name) && world.hosts[name].power != Power::CutOff,
            Command::Rollback(_) => world.stored_as > Some(cluster.kubernetes.version.minor) || host.is_halted,
            Command::RecoverQuorum(survivor) => name != survivor && !world.has_quorum(),
            command => matches!(command, Command::Reset | Command::Restore),
        };
        let is_spared = |name: &NodeName| world.hosts[name].has_joined && !is_doomed(name);
        let victim = match act {
            _ if host.is_foreign && step.effect > Effect::Reads => {
                return Some("another cluster's host is changed".into());
            }
            _ if *world.reached_as(&step.on) != step.on && step.effect > Effect::Reads && !step.is_local() => {
                return Some("a step reaches another node's host".into());
            }
            Act::RemoveNodeFiles | Act::RemoveData | Act::RemoveKeys => Some(&step.on),
            Act::Whole(Transition::NodeDeleted(name)) => Some(name),
            Act::Whole(Transition::MemberRemoved(id)) => {
                world.hosts.iter().find(|(_, host)| host.member.as_ref() == Some(id)).map(|(name, _)| name)
            }
            Act::Whole(Transition::Drained(name, _)) => return self.objection_to_drain(world, cluster, name),
            Act::Whole(Transition::Uncordoned(name) | Transition::Schedulable(name)) => {
                let own = match self.command {
                    Command::Maintain { .. } => Procedure::Maintain,
                    Command::Migrate { .. } => Procedure::MigrateCni,
                    _ => Procedure::Upgrade,
                };
                return nodes?
                    .get(name)?
                    .unfinished_turn()
                    .filter(|turn| *turn != own)
                    .map(|turn| format!("a node that {turn:?} took out is uncordoned"));
            }
            Act::Whole(Transition::KubeletReplaced(_))
                if nodes.is_some_and(|all| all.len() > 1 && !all[&step.on].cordoned) =>
            {
                return Some("a kubelet is replaced under its pods".into());
            }
            Act::Start(components)
                if matches!(self.command, Command::Rollback(_)) && components.contains(&"kube-apiserver") =>
            {
                let version = host.next.get("kube-apiserver").and_then(|pod| version_in(pod.split("image").nth(1)?));
                let is_older = version.is_some_and(|version| Some(version.minor) < world.stored_as);
                return is_older.then(|| "an API server gets the data of a later minor".into());
            }
            Act::Whole(Transition::EtcdRebuilt) if world.has_quorum() => return Some("a quorum is replaced".into()),
            Act::Switch(Power::Off)
                if world.store.as_ref()?.maintenance.as_ref().is_some_and(|it| it.done.contains(&step.on)) =>
            {
                return Some("a node that is done is rebooted".into());
            }
            Act::Whole(Transition::Restored) => {
                let has_old_data = |id: &String| !id.ends_with(&format!("-{}", world.runs));
                let serves_old = world
                    .hosts
                    .values()
                    .any(|host| host.runs("etcd") && host.member.as_ref().is_some_and(has_old_data));
                return serves_old.then(|| "an etcd runs on with the old data".into());
            }
            _ => None,
        };
        if victim.is_some() && step.effect != Effect::Destroys {
            return Some("a step destroys, and does not say so".into());
        }
        victim.filter(|name| is_spared(name)).map(|name| format!("the healthy node {name} is destroyed"))
    }

    /// A node that is out of reach or leaving holds no place in the window.
    fn objection_to_drain(&self, world: &World, cluster: &Cluster, name: &NodeName) -> Option<String> {
        let (nodes, is_master) =
            (&world.store.as_ref()?.nodes, |name: &NodeName| cluster.masters().any(|it| it.name == *name));
        let counts = |other: &NodeName| other != name && world.is_in_reach(other) && world.is_ready(other);
        let out = nodes
            .iter()
            .filter(|(other, live)| live.cordoned && counts(other) && is_master(other) == is_master(name))
            .count();
        if !nodes.get(name)?.cordoned && out >= if is_master(name) { 1 } else { self.command.window() } {
            return Some(format!("{name} is drained beyond the window"));
        }
        let Command::Upgrade { canaries, .. } = self.command else { return None };
        let is_back = |canary: &NodeName| {
            nodes[canary].kubelet > nodes[name].kubelet && !nodes[canary].is_in_turn() && world.is_ready(canary)
        };
        let follows = !is_master(name) && !canaries.contains(name) && !nodes[name].is_in_turn();
        (follows && !canaries.iter().all(is_back)).then(|| format!("{name} is drained before the canaries are back"))
    }

    /// With fewer than three voters a restart cannot but cost the quorum for a while.
    fn lost_quorum(&self, world: &World, had_quorum: bool, act: Act<'_>) -> Option<String> {
        let is_unavoidable = matches!(act, Act::Stop(_) | Act::Switch(_)) && world.voters().count() < 3;
        let is_meant = matches!(self.command, Command::Reset | Command::Restore) || matches!(act, Act::Halt);
        (had_quorum && !world.has_quorum() && !is_unavoidable && !is_meant).then(|| "etcd loses its quorum".into())
    }
}

/// The jobs that have waited for the API servers, and those that have waited for the `healthy` hook.
#[derive(Default)]
struct Precautions {
    /// A run that begins without one has no API to keep up.
    had_quorum: bool,
    servers: HashSet<JobId>,
    hook: HashSet<JobId>,
}

impl Precautions {
    fn note(&mut self, job: &Job, act: Act<'_>) {
        match act {
            Act::Whole(Transition::ServersReady) => drop(self.servers.insert(job.id.clone())),
            Act::Check(Task::Hook { line, .. }) if line == "healthy" => drop(self.hook.insert(job.id.clone())),
            _ => {}
        }
    }

    fn skipped(&self, world: &World, cluster: &Cluster, job: &Job, step: &Step, act: Act<'_>) -> Option<String> {
        let host = &world.hosts[&job.node];
        let serves_the_api = world.api_serves(host) && !host.disk.has_interrupted_restart();
        let stops_the_server = step.leaves.iter().any(|transition| match transition {
            Transition::Restarted(components) => components.contains(&"kube-apiserver"),
            other => *other == Transition::Rebooted,
        });
        match act {
            Act::Mark(marks::SWAP)
                if serves_the_api && self.had_quorum && stops_the_server && !self.servers.contains(&job.id) =>
            {
                Some("an API server stops with no wait for the others".into())
            }
            Act::Whole(Transition::Drained(name, Procedure::Upgrade | Procedure::Maintain | Procedure::MigrateCni)) => {
                let serves = !world.store.as_ref()?.nodes.get(name)?.cordoned
                    && (world.api_serves(host) || host.member.is_none());
                let is_due = serves && !cluster.maintenance.healthy.is_empty();
                (is_due && !self.hook.contains(&job.id))
                    .then(|| "a node that serves is drained without its hook".into())
            }
            _ => None,
        }
    }
}

fn unreadable_data(world: &World) -> Option<String> {
    let mut servers = world.hosts.values().filter(|host| world.api_serves(host));
    servers
        .any(|host| world.data_keys.iter().any(|key| !host.loaded_keys.contains(key)))
        .then(|| "an API server lacks a key that the data needs".into())
}

/// Runs the command until it has nothing left to do. With the API down, a first run only repairs that.
pub fn run_to_the_end(world: &mut World, command: &Command, seed: u64) -> Result<()> {
    for _ in 0..4 {
        let (cluster, mut command) = (world.described()?, command.clone());
        if let Command::Remove(names) = &mut command {
            names.retain(|name| cluster.node(name).is_some());
            if names.is_empty() {
                return Ok(());
            }
        }
        let command = &command;
        let only_repairs = matches!(command, Command::Maintain { .. } | Command::RotateKeys | Command::Rotate(_))
            && world.observe()?.api.is_none();
        let Outcome { failure, had_work, .. } = Run::of(command, seed).carry_out(world)?;
        ensure!(failure.is_none(), "{}", failure.unwrap_or_default());
        if !had_work || command.is_never_done() && !only_repairs {
            return Ok(());
        }
    }
    let Proposal { plan, .. } = command.propose(world).now_or_never().context("planning waits")??;
    bail!("the plan never gets empty: {:?}", Vec::from_iter(plan.steps().map(|step| &step.title)))
}
