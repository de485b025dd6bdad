//! Kills a case's run at each of its moments, makes things worse, and sees that running again puts all right.

use crate::cases::Case;
use crate::command::Command;
use crate::run::{Moment, Outcome, Run, run_to_the_end};
use crate::world::{Fault, Power, World};
use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures_util::FutureExt;
use kubelift::model::{NodeName, Procedure, Version};
use kubelift::planning::{Effect, Resume, Standing, State, marks, status};
use std::fmt;

#[derive(Default)]
pub struct Tally {
    pub kills: usize,
    pub recovered: usize,
    pub failures: Vec<String>,
}

/// What goes wrong between a kill and the next run. All but a stale mark is over by the run after that.
#[derive(Debug)]
enum Trouble {
    None,
    Power(NodeName, Power),
    /// In the next run, once so many acts are done.
    DropsOut(NodeName, usize),
    StaleMarks(Vec<NodeName>, &'static str),
    /// Another cluster's machine answers at its address.
    Foreign(NodeName),
    Fault(Fault),
    /// The operator runs this in place of the command that was killed, and then does as kubelift advises.
    OtherCommand(Command),
    /// A control plane is wiped, and the operator does as kubelift advises.
    Reinstalled(NodeName),
}

/// Takes one moment in `every`. An error is a case that fails with no kill at all.
pub fn explore(case: &Case, every: usize, random: &mut Rng) -> Result<Tally> {
    let (mut world, mut tally) = (case.world.clone(), Tally::default());
    let whole = Run { keeps_moments: true, ..Run::of(&case.command, random.u64(..)) }.carry_out(&mut world);
    let whole = whole.with_context(|| case.name.clone())?;
    ensure!(whole.had_work && whole.failure.is_none(), "{}: {:?}", case.name, whole.failure);
    let (acts, first) = (whole.moments.len(), Moment { after: "nothing".into(), world: case.world.clone() });
    for Moment { after, mut world } in [first].into_iter().chain(whole.moments).step_by(every) {
        let (trouble, mut kills) = (Trouble::pick(&world, &case.command, acts, random)?, vec![after]);
        let result = recover(&mut world, &case.command, &trouble, &mut kills, random);
        tally.kills += kills.len();
        match result {
            Ok(()) => tally.recovered += kills.len(),
            Err(error) => tally.failures.push(format!("killed after {kills:?}, then {trouble:?}: {error:#}")),
        }
    }
    Ok(tally)
}

/// Adds to `kills` if the next run is killed too.
fn recover(
    world: &mut World,
    command: &Command,
    trouble: &Trouble,
    kills: &mut Vec<String>,
    random: &mut Rng,
) -> Result<()> {
    let (before, is_killed_again) = (world.hosts.clone(), random.u8(..3) == 0);
    let mut run = Run { keeps_moments: is_killed_again, ..Run::of(command, random.u64(..)) };
    match trouble {
        Trouble::None => {}
        Trouble::Power(name, power) => world.host(name)?.power = *power,
        Trouble::DropsOut(name, at) => run.cut_off = Some((name.clone(), *at)),
        Trouble::StaleMarks(names, work) => {
            names.iter().try_for_each(|name| world.host(name).map(|host| host.put(&marks::pending(work), "")))?
        }
        Trouble::Foreign(name) => world.give_away(name)?,
        Trouble::Fault(fault) => world.fault = Some(fault.clone()),
        Trouble::OtherCommand(other) => run.command = other,
        Trouble::Reinstalled(name) => world.wipe(name)?,
    }
    // A host that was rebooting comes back by itself.
    let is_dead = |name: &NodeName| matches!(command, Command::Remove(names) if names.contains(name) && before[name].power == Power::Off);
    let power_on = |world: &mut World, but: Option<&NodeName>| {
        let mut names = before.keys().filter(|name| !is_dead(name) && Some(*name) != but);
        names.try_for_each(|name| world.host(name).map(|host| host.power = Power::On))
    };
    power_on(world, if let Trouble::Power(name, _) = trouble { Some(name) } else { None })?;

    if is_killed_again || !matches!(trouble, Trouble::None) {
        let mut moments = run.carry_out(world)?.moments;
        if !moments.is_empty() {
            let moment = moments.swap_remove(random.usize(..moments.len()));
            kills.push(moment.after);
            *world = moment.world;
        }
    }
    if let Trouble::Foreign(name) = trouble {
        world.hosts.insert(name.clone(), before[name].clone());
    }
    power_on(world, None)?;
    world.fault = None;
    if let Trouble::OtherCommand(_) | Trouble::Reinstalled(_) = trouble {
        follow_the_advice(world, random)?;
        // The cluster may be whole with the command's work not begun, or undone.
        if !matches!(
            command,
            Command::Deploy | Command::Remove(_) | Command::RecoverQuorum(_) | Command::Restore | Command::Reset
        ) {
            let running = world.store.as_ref().and_then(|api| api.live().version);
            return is_whole(world, running);
        }
    }
    run_to_the_end(world, command, random.u64(..))?;
    if let Trouble::StaleMarks(..) = trouble
        && !matches!(command, Command::Trial { .. } | Command::Reset)
    {
        follow_the_advice(world, random)?;
    }
    // A rebuilt quorum asks for that where a member was out of reach.
    if let (Command::RecoverQuorum(survivor), Trouble::Power(name, _)) = (command, trouble)
        && name != survivor
        && world.hosts[name].member.is_some()
    {
        world.wipe(name)?;
    }
    is_right(world, command)
}

/// Runs the command that `status` names, until it names none. None of them may be refused.
fn follow_the_advice(world: &mut World, random: &mut Rng) -> Result<()> {
    let mut followed = Vec::new();
    while followed.len() < 8 {
        let (cluster, facts) = (world.described()?, world.observe()?);
        let Some(resume) = State::of(&cluster, &facts, Procedure::Read).next else { return Ok(()) };
        let said = serde_json::to_string(&status::of(&cluster, &facts))?;
        ensure!(said.contains(&resume.to_string()), "the status does not name {resume}: {said}");
        followed.push(resume.to_string());
        let Outcome { failure, .. } = Run::of(&Command::advised(resume), random.u64(..)).carry_out(world)?;
        ensure!(failure.is_none(), "after the advice {followed:?}: {}", failure.unwrap_or_default());
    }
    bail!("the advice has no end: {followed:?}")
}

fn is_right(world: &mut World, command: &Command) -> Result<()> {
    if let Command::Trial { to } = command {
        let mut servers = world.hosts.values().filter(|host| host.member.is_some());
        let is_on_trial =
            servers.all(|host| host.version_of("kube-apiserver") == Some(*to) && host.stores_as().is_none());
        ensure!(is_on_trial && world.stored_as < Some(to.minor), "a control plane is not on trial");
        run_to_the_end(world, &Command::Rollback(None), 0).context("the rollback afterwards")?;
    }
    let cluster = world.described()?;
    if let Command::Rollback(_) | Command::Trial { .. } = command {
        ensure!(cluster.kubernetes.version == "1.33.4".parse()?, "the inventory says {}", cluster.kubernetes.version);
    }
    if matches!(command, Command::Reset) {
        let is_bare =
            world.hosts.values().all(|host| host.disk.mark().is_none() && host.disk.standing() == Standing::Clean);
        ensure!(is_bare, "a host is not bare");
        return Ok(());
    }
    if let Command::RecoverQuorum(_) = command {
        run_to_the_end(world, &Command::Deploy, 0).context("the deploy that the plan asks for")?;
    }
    is_whole(world, Some(cluster.kubernetes.version))
}

fn is_whole(world: &World, version: Option<Version>) -> Result<()> {
    let (cluster, facts) = (world.described()?, world.observe()?);
    let (api, etcd) = facts.api.as_ref().zip(facts.etcd.as_ref()).context("the API is down")?;
    ensure!(etcd.faults().is_empty() && etcd.members.len() == cluster.masters().count(), "etcd has {:?}", etcd.members);
    ensure!(api.nodes.len() == cluster.kubernetes_nodes().count(), "the Nodes are {:?}", api.nodes.keys());
    ensure!(api.live().version == version && api.migration.is_none(), "the upgrade or the migration is unfinished");
    ensure!(
        !api.has_token && !api.has_dns_budget && api.maintenance.is_none(),
        "a token, a budget or a record is left"
    );
    for (name, live) in &api.nodes {
        ensure!(live.ready && !live.cordoned && !live.is_in_turn() && live.kubelet == version, "{name} is {live:?}");
    }
    for (name, host) in &facts.hosts {
        let versions = [host.binary("kubeadm"), host.binary("kubelet"), host.api_server.up()];
        ensure!(
            versions.iter().all(|it| it.is_none() || *it == version) && !host.has_staged,
            "{name} has {versions:?}"
        );
        ensure!(host.interrupted().next().is_none(), "{name} has a pending mark");
        ensure!(
            api.id().is_some() && host.mark().and_then(|mark| mark.id) == api.id(),
            "{name} lacks the cluster's id"
        );
        ensure!(host.key_ring().is_none_or(|(ring, _)| ring.keys.len() == 1), "{name} has an old key");
    }
    world.trusts_one_key()?;
    ensure!(cluster.id == api.id(), "the inventory has the id {:?}", cluster.id);
    let deploy = Command::Deploy.propose(world).now_or_never().context("planning waits")??.plan;
    ensure!(
        !deploy.is_refused() && deploy.steps().all(|step| step.effect < Effect::Destroys),
        "a deploy would now destroy, or is refused: {:?}",
        deploy.findings
    );
    Ok(())
}

impl Trouble {
    fn pick(world: &World, command: &Command, acts: usize, random: &mut Rng) -> Result<Self> {
        let cluster = world.described()?;
        let alive = cluster.nodes.iter().filter(|node| world.hosts[&node.name].power == Power::On);
        let mut one_of = |names: Vec<&NodeName>| random.choice(names).cloned();
        let any = one_of(alive.clone().map(|node| &node.name).collect());
        let lesser = one_of(alive.clone().filter(|node| !node.control_plane).map(|node| &node.name).collect());
        let pair = one_of(alive.clone().map(|node| &node.name).filter(|name| Some(*name) != any.as_ref()).collect())
            .zip(any.clone());
        let master = one_of(alive.clone().filter(|node| node.control_plane).map(|node| &node.name).collect());
        let canary = if let Command::Upgrade { canaries, .. } = command { canaries.first().cloned() } else { None };
        let joined = alive.filter(|node| world.hosts[&node.name].has_joined);
        // A node that is leaving may have been reached when its removal began.
        let stays = |name: &NodeName| !matches!(command, Command::Remove(names) if names.contains(name));
        Ok(match random.u8(..18) {
            0 => any.map(|name| Self::Power(name, Power::Off)),
            1 => any.map(|name| Self::Power(name, Power::CutOff)),
            2 | 3 => canary.or(any).filter(stays).map(|name| Self::DropsOut(name, random.usize(..acts))),
            4 => lesser.map(Self::Foreign),
            5 | 6 => Some(Self::StaleMarks(
                joined.filter(|_| random.bool()).map(|node| node.name.clone()).collect(),
                marks::JOIN,
            )),
            7 => {
                let masters =
                    joined.filter(|node| node.control_plane && random.bool()).map(|node| node.name.clone()).collect();
                Some(Self::StaleMarks(masters, if random.bool() { marks::INIT } else { marks::SWAP }))
            }
            8 | 9 => pair.map(|(one, other)| Self::Fault(Fault::Swapped(one, other))),
            10 => master.map(Fault::Slow).map(Self::Fault),
            11 => random
                .choice(
                    any.map(Fault::GarbledHost)
                        .into_iter()
                        .chain([Fault::GarbledApi, Fault::GarbledEtcd, Fault::GarbledKubeadm])
                        .collect::<Vec<_>>(),
                )
                .map(Self::Fault),
            12 => random
                .choice([Fault::DrainsFail, Fault::PackagesFail, Fault::HookFails("before"), Fault::HookFails("after")])
                .map(Self::Fault),
            // Without a quorum, or with a host that is dead, the advice is a finding's and not the table's.
            13..=15
                if !matches!(command, Command::Reset | Command::RecoverQuorum(_))
                    && world.hosts.values().all(|host| host.power == Power::On) =>
            {
                let others = [Resume::Deploy, Resume::Upgrade, Resume::Maintain(None), Resume::RenewCertificates];
                random.choice(others.map(Command::advised)).map(Self::OtherCommand)
            }
            16 if matches!(command, Command::Trial { .. } | Command::Upgrade { .. }) => {
                let all_serve = cluster.masters().all(|node| {
                    world.api_serves(&world.hosts[&node.name])
                        && !world.hosts[&node.name].disk.has_interrupted_restart()
                });
                master.filter(|_| all_serve && cluster.masters().count() >= 3).map(Self::Reinstalled)
            }
            _ => None,
        }
        .unwrap_or(Self::None))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kills {} recovered {}", self.kills, self.recovered)
    }
}
