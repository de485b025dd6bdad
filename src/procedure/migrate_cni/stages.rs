//! The jobs of each stage.

use super::{Migrate, Options};
use crate::action::Target;
use crate::action::addons::helm;
use crate::action::api::{drain, stored};
use crate::action::etcd::backup::{self};
use crate::action::host::firewall::{self, Trusted};
use crate::action::network::probe::{self, ExpectedRange};
use crate::action::network::{self, calico, cilium, flannel, kube_proxy, record, switch};
use crate::facts::{ApiFacts, Facts, Migration, Stage};
use crate::model::{Addon, Cni};
use crate::plan::{Edit, Job, JobId, Jobs, Role, StageName, Step};
use crate::procedure::api_node;
use crate::procedure::roll::{Roll, Turn};

pub struct Stages<'a> {
    pub facts: &'a Facts,
    pub api: &'a ApiFacts,
    pub options: &'a Options,
    /// With the stage that is being planned.
    pub migration: &'a Migration,
    pub api_node: Target<'a>,
    /// Cilium's add-on as it is after this stage.
    pub cilium: Addon,
}

impl<'a> Stages<'a> {
    pub fn new(migrate: &'a Migrate<'a>, facts: &'a Facts, migration: &'a Migration) -> Option<Self> {
        let (api, api_node) = (facts.api.as_ref()?, api_node(migrate.cluster, facts)?);
        let cilium = cilium::after(migrate.cluster, facts, migration, migration.stage)?;
        Some(Self { facts, api, options: migrate.options, migration, api_node, cilium })
    }

    pub fn beside(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let Self { facts, api, migration, api_node, .. } = *self;
        let mut steps = record::begin(api_node, api, migration);
        if migration.from == Cni::Calico {
            steps.extend(calico::pin_detection(api_node, facts, migration));
            steps.extend(calico::exempt(api_node, migration));
        }
        steps.extend(kube_proxy::set_range(api_node, api, &kube_proxy::covering(migration)));
        steps.extend(self.install_cilium());
        steps.extend(cilium::add_node_config(api_node, &self.cilium, Stage::Beside));
        let mut prepared = jobs.add(self.job("prepare", api_node, steps).after(after));
        let trusted = Trusted::of(api_node.cluster, facts).with(migration.new_range.into());
        let open = self.nodes().map(|target| Turn::new(target, firewall::open(target, &trusted)));
        prepared =
            Roll::new(facts).add_to(jobs, StageName::in_phase(Stage::Beside.name(), "firewall"), open, &prepared);
        if migration.from == Cni::Flannel {
            prepared = self.on_each_node(jobs, "exempt", &prepared, |target| [flannel::exempt(target, migration)]);
        }
        let rolled = self.roll(jobs, &prepared);
        jobs.add(self.job("end", api_node, record::complete(api_node, migration)).after(&rolled))
    }

    pub fn finish(&self, jobs: &mut Jobs, after: &[JobId], edit: Option<&Edit>) -> Vec<JobId> {
        let Self { facts, api, migration, api_node, .. } = *self;
        let (from, range) = (migration.from, migration.new_range);
        let mut steps = vec![switch::no_pods_on_wrong_network(api_node, None, &ExpectedRange::Within(range))];
        let begin = record::begin(api_node, api, migration);
        if !begin.is_empty() {
            steps.push(backup::take_first(api_node, &self.options.backups));
        }
        steps.extend(begin.into_iter().chain(edit.map(|edit| Step::edit(api_node.name(), edit))));
        let enforces = |step: Step| {
            if step.impacts.is_empty() { step } else { step.disrupts("Cilium begins to enforce network policies") }
        };
        steps.extend(self.install_cilium().into_iter().map(enforces));
        steps.push(cilium::remove_node_config(api_node, &self.cilium, Stage::Beside));
        steps.extend(network::remove(api_node, facts, from));
        let removed = jobs.add(self.job("remove", api_node, steps).after(after));
        let cleared = self.on_each_node(jobs, "clear", &removed, |target| {
            [network::clear_host(target, from, migration.old_range.into())]
        });

        let mut steps = stored::replace(api_node, api, stored::with_pod_range(&api.cluster_configuration, range));
        steps.extend(kube_proxy::set_range(api_node, api, &range.to_string()));
        let stored = jobs.add(self.job("settings", api_node, steps).after(&cleared));
        let masters = self.nodes().filter(|target| target.node.control_plane);
        let turns = masters.map(|target| Turn::new(target, stored::controller_manager(target, range)));
        let restarted = Roll::new(facts).add_to(
            jobs,
            StageName::in_phase(Stage::Finish.name(), "controller-manager"),
            turns,
            &stored,
        );
        jobs.add(self.job("end", api_node, [record::end(api_node, Stage::Finish)]).after(&restarted))
    }

    pub fn ebpf(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let Self { api, migration, api_node, .. } = *self;
        let mut steps = record::begin(api_node, api, migration);
        steps.extend(api.daemon_set("kube-proxy").map(|_| kube_proxy::confine(api_node)));
        steps.extend(cilium::add_node_config(api_node, &self.cilium, Stage::Ebpf));
        let prepared = jobs.add(self.job("prepare", api_node, steps).after(after));
        let rolled = self.roll(jobs, &prepared);

        let mut steps = self.install_cilium();
        steps.push(cilium::remove_node_config(api_node, &self.cilium, Stage::Ebpf));
        steps.extend(stored::replace(api_node, api, stored::without_proxy(&api.cluster_configuration)));
        steps.extend([kube_proxy::remove(api_node), record::end(api_node, Stage::Ebpf)]);
        jobs.add(self.job("end", api_node, steps).after(&rolled))
    }

    pub fn rollback(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let Self { facts, api, migration, api_node, .. } = *self;
        let begun = jobs.add(self.job("prepare", api_node, record::begin(api_node, api, migration)).after(after));
        let rolled = self.roll(jobs, &begun);
        let gate = switch::no_pods_on_wrong_network(api_node, None, &ExpectedRange::Outside(migration.new_range));
        let steps = [gate].into_iter().chain(network::remove(api_node, facts, Cni::Cilium));
        let removed = jobs.add(self.job("remove", api_node, steps).after(&rolled));
        let cleared = self.on_each_node(jobs, "clear", &removed, |target| {
            [network::clear_host(target, Cni::Cilium, migration.new_range.into())]
        });

        let mut steps = kube_proxy::set_range(api_node, api, &migration.proxy_range);
        if migration.from == Cni::Calico {
            steps.push(calico::end_exemption(api_node));
            steps.extend(calico::restore_detection(api_node, facts, migration));
        }
        steps.push(record::end(api_node, Stage::Rollback));
        jobs.add(self.job("end", api_node, steps).after(&cleared))
    }

    /// The facts once this stage is done, as far as a later one reads them.
    pub fn outcome(&self) -> Facts {
        let (mut facts, &Migration { stage, new_range, .. }) = (self.facts.clone(), self.migration);
        network::assume_installed(self.api_node.cluster, &mut facts, Cni::Cilium, &self.cilium);
        let Some(api) = &mut facts.api else { return facts };
        for node in api.nodes.values_mut().filter(|node| node.is_in_turn()) {
            (node.turn, node.cordoned, node.ready) = (None, node.cordoned && !node.has_our_cordon, true);
        }
        api.has_dns_budget = false;
        api.migration = (stage == Stage::Beside).then(|| self.migration.clone());
        let local = if stage == Stage::Beside { kube_proxy::covering(self.migration) } else { new_range.to_string() };
        api.kube_proxy
            .iter_mut()
            .for_each(|settings| drop(settings.insert("clusterCIDR".into(), local.clone().into())));
        if stage == Stage::Finish {
            api.cluster_configuration = stored::with_pod_range(&api.cluster_configuration, new_range);
        }
        facts.survey.budgets.retain(|budget| budget.name != crate::facts::marks::DNS_BUDGET);
        facts
    }

    /// Moves the nodes that are due, with probe pods running for the duration.
    fn roll(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let (api_node, due) = (self.api_node, self.due());
        let mut steps = Vec::new();
        if !due.is_empty() {
            steps.extend(probe::start(api_node, &self.options.probe_image));
            // A node that an earlier run left out of service may have a broken network, so do not wait for its probe.
            let all_well =
                self.migration.stage != Stage::Rollback && !self.api.nodes.values().any(|node| node.is_in_turn());
            steps.extend(all_well.then(|| probe::is_running(api_node)));
            // Test once before any change. A test that can never pass would keep a node cordoned, even in a rollback.
            let is_untouched =
                self.migration.stage == Stage::Beside && self.api.nodes.values().all(|node| node.proved.is_none());
            steps.extend((all_well && is_untouched).then(|| {
                probe::proves(api_node, api_node.name(), &ExpectedRange::Outside(self.migration.new_range)).fix(
                    "no node has been moved. If a policy denies this, let the namespace kubelift-probe reach \
                        itself, DNS and the API",
                )
            }));
        }
        let started = jobs.add(self.job("probes", api_node, steps).after(after));
        let moved = self.move_all(jobs, due, &started);
        let tidy = self.job(
            "tidy",
            api_node,
            drain::remove_dns_budget(api_node, self.facts).into_iter().chain([probe::stop(api_node)]),
        );
        jobs.add(Job { role: Role::Cleanup, ..tidy.after(&moved) })
    }

    fn install_cilium(&self) -> Vec<Step> {
        let install = helm::install(self.api_node, self.facts, &self.cilium);
        install.into_iter().chain([cilium::is_rolled_out(self.api_node, &self.cilium)]).collect()
    }

    fn on_each_node<Steps: IntoIterator<Item = Step>>(
        &self,
        jobs: &mut Jobs,
        name: &str,
        after: &[JobId],
        steps: impl Fn(Target<'_>) -> Steps,
    ) -> Vec<JobId> {
        self.nodes().flat_map(|target| jobs.add(self.job(name, target, steps(target)).after(after))).collect()
    }

    pub fn nodes(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        Target::all(self.api_node.cluster, self.facts).filter(|target| target.node.runs_kubernetes())
    }

    pub fn job(&self, name: &str, target: Target<'_>, steps: impl IntoIterator<Item = Step>) -> Job {
        Job::new(StageName::in_phase(self.migration.stage.name(), name), target.name(), steps)
    }
}
