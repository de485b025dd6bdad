//! Kills a case's run at each of its moments, makes things worse, and sees that running again puts all right.

use crate::cases::Case;
use crate::command::Command;
use crate::run::{Moment, Run, run_to_the_end};
use crate::world::{Power, World};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use kubelift::model::NodeName;
use kubelift::planning::{Effect, Standing, marks};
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
        Trouble::Foreign(name) => {
            // Once its control planes are gone, a reset has nothing but the name to go by.
            world.give_away(
                name,
                if matches!(command, Command::Reset) { "other.example.com" } else { "k8s.example.com" },
            )?
        }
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
    run_to_the_end(world, command, random.u64(..))?;
    // A rebuilt quorum asks for that where a member was out of reach.
    if let (Command::Refound(survivor), Trouble::Power(name, _)) = (command, trouble)
        && name != survivor
        && world.hosts[name].member.is_some()
    {
        world.wipe(name)?;
    }
    is_right(world, command)
}

fn is_right(world: &mut World, command: &Command) -> Result<()> {
    if let Command::Trial { to } = command {
        let mut servers = world.hosts.values().filter(|host| host.member.is_some());
        let is_on_trial =
            servers.all(|host| host.version_of("kube-apiserver") == Some(*to) && host.stores_as().is_none());
        ensure!(is_on_trial && world.stored_as < Some(to.minor), "a control plane is not on trial");
        run_to_the_end(world, &Command::Rollback, 0).context("the rollback afterwards")?;
    }
    let cluster = world.described()?;
    if let Command::Rollback | Command::Trial { .. } = command {
        ensure!(cluster.kubernetes.version == "1.33.4".parse()?, "the inventory says {}", cluster.kubernetes.version);
    }
    if matches!(command, Command::Reset) {
        let is_bare =
            world.hosts.values().all(|host| host.disk.mark().is_none() && host.disk.standing() == Standing::Clean);
        ensure!(is_bare, "a host is not bare");
        return Ok(());
    }
    // It clears stale marks, and tells the hosts that were down what they have missed.
    let destroys = Command::Deploy.plan(world)?.0.steps().any(|step| step.effect == Effect::Destroys);
    ensure!(!destroys || matches!(command, Command::Refound(_)), "a deploy would now destroy");
    run_to_the_end(world, &Command::Deploy, 0).context("the deploy afterwards")?;
    let (facts, version) = (world.observe()?, Some(cluster.kubernetes.version));
    let (api, etcd) = facts.api.as_ref().zip(facts.etcd.as_ref()).context("the API is down")?;
    ensure!(etcd.faults().is_empty() && etcd.members.len() == cluster.masters().count(), "etcd has {:?}", etcd.members);
    ensure!(api.nodes.len() == cluster.kubernetes_nodes().count(), "the Nodes are {:?}", api.nodes.keys());
    ensure!(api.live().version == version && api.migration.is_none(), "the upgrade or the migration is unfinished");
    ensure!(
        !api.has_token && !api.has_dns_budget && api.maintenance.is_none(),
        "a token, a budget or a record is left"
    );
    for (name, live) in &api.nodes {
        ensure!(live.ready && !live.cordoned && !live.held && live.kubelet == version, "{name} is {live:?}");
    }
    for (name, host) in &facts.hosts {
        let versions = [host.binary("kubeadm"), host.binary("kubelet"), host.api_server];
        ensure!(
            versions.iter().all(|it| it.is_none() || *it == version) && !host.has_staged,
            "{name} has {versions:?}"
        );
        ensure!(host.pending().next().is_none() && host.stale_marks.is_empty(), "{name} has a pending mark");
        ensure!(
            api.id().is_some() && host.mark().and_then(|mark| mark.id) == api.id(),
            "{name} lacks the cluster's id"
        );
    }
    Ok(())
}

impl Trouble {
    fn pick(world: &World, command: &Command, acts: usize, random: &mut Rng) -> Result<Self> {
        let cluster = world.described()?;
        let alive = cluster.nodes.iter().filter(|node| world.hosts[&node.name].power == Power::On);
        let mut one_of = |names: Vec<&NodeName>| random.choice(names).cloned();
        let any = one_of(alive.clone().map(|node| &node.name).collect());
        let lesser = one_of(alive.clone().filter(|node| !node.control_plane).map(|node| &node.name).collect());
        let canary = if let Command::Upgrade { canaries, .. } = command { canaries.first().cloned() } else { None };
        let joined = alive.filter(|node| world.hosts[&node.name].has_joined);
        // A node that is leaving may have been reached when its removal began.
        let stays = |name: &NodeName| !matches!(command, Command::Remove(names) if names.contains(name));
        Ok(match random.u8(..10) {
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
