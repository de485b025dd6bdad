//! The scenarios that CI runs. Those of the pod networks are in network_scenarios.rs.

use crate::scenario::{Check, scenario};
use crate::{
    access, addons, backup, certificates, checks, cilium, deploy, hardening, keys, kruise, lease, maintenance,
    membership, operators, predicted, reset, restore, rotation, safety, sections, settings, shields, systems, timer,
    transport, undo, upgrade,
};
use anyhow::Result;
use lab::{Cni, Layout, Os};

const DEFAULT_IGNORED: &str = "Port-6443,CoreDNSUnsupportedPlugins";
const CUSTOM_IGNORED: &str = "Port-6443,CoreDNSUnsupportedPlugins,DirAvailable--var-lib-etcd,Swap,blah-blah-blah";

#[test]
#[ignore = "needs root and the lab"]
fn three_masters_by_default() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("a dry run changes no disk", deploy::dry_run_changes_nothing),
            ("killed during init", |s| deploy::kill_during(s, "init", &["master-1"])),
            ("killed during a master's join", |s| deploy::kill_during(s, "join", &["master-2", "master-3"])),
            ("the same command finishes the job", checks::deploys),
            ("every master votes in etcd", checks::every_master_votes),
            ("no join secret is left", checks::no_join_secret_is_left),
            ("the simulator predicts this state", predicted::after_the_deploy),
            ("it is hardened", hardening::holds),
            ("the default errors are ignored", |s| checks::finalized_ignores(s, DEFAULT_IGNORED)),
            ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-2")),
            ("no pod can reach the machine's kernel", shields::hold),
            ("the kubeconfig works", checks::kubeconfig_works),
            ("a second deploy does nothing", checks::second_deploy_does_nothing),
            ("an operator has a name in the audit log, and is revoked", operators::one_is_revoked),
            ("the history has the killed runs too", |s| {
                operators::history_is(s, &["deploy killed", "deploy killed", "deploy done", "kubeconfig done"])
            }),
            ("a stale mark of a join on every node is only cleared", safety::stale_marks_are_only_cleared),
            ("an etcd voter that never started stops a restart", safety::an_unstarted_voter_stops_a_restart),
            ("a worker survives a reboot", deploy::worker_survives_reboot),
            ("the API outlives a master", deploy::api_outlives_a_master),
            ("a failed maintenance stops an upgrade, and is resumed", maintenance::a_failed_one_stops_an_upgrade),
            ("a cordon that an operator sets during a run stays", maintenance::a_later_cordon_stays),
            ("CoreDNS and a kubelet are tuned by hand", upgrade::tune),
            ("a budget that spares no pod is named", upgrade::a_tight_budget_is_named),
            ("an upgrade's dry run changes nothing", upgrade::dry_run_changes_nothing),
            ("killed twice, the upgrade finishes and redoes nothing", upgrade::survives_kills),
            ("all is upgraded, and nothing is left behind", upgrade::is_complete),
            ("the tuning survived", upgrade::tuning_survived),
            ("the backup is whole", backup::is_whole),
            ("a second upgrade plans nothing", upgrade::nothing_is_due),
            ("nor does a deploy", checks::nothing_to_deploy),
            ("the status is right", upgrade::status_is_right),
            ("pods still reach each other", |s| s.lab.check_pod_network("worker-1", "master-2")),
            ("an unreachable master is not taken for dead", safety::an_unreachable_master_is_not_taken_for_dead),
            ("a master is removed", |s| membership::is_removed(s, "master-3", "master-1")),
            ("the simulator predicts this state too", |s| {
                predicted::after_the_upgrade_and_the_removal_of(s, "master-3")
            }),
        ],
    )
}

pub const CUSTOM: &[Check] = &[
    ("a stray file stops the run", deploy::stray_file_is_refused),
    ("foreign etcd data is refused even with `all`", deploy::foreign_etcd_is_refused),
    ("the setting lets it deploy, through a short round of chaos", |s| {
        deploy::ignore(s, CUSTOM_IGNORED)?;
        s.chaos().survives("deploy", 5, 1)
    }),
    ("the merged list is recorded", |s| checks::finalized_ignores(s, CUSTOM_IGNORED)),
    ("the stray files are still there", deploy::stray_files_remain),
    ("every master votes in etcd", checks::every_master_votes),
    ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-2")),
    ("every kubeadm upgrade gets the list", |s| upgrade::kubeadm_ignores(s, CUSTOM_IGNORED)),
    ("the API takes every converted kind", addons::converted_objects_are_accepted),
    ("a failed release says why, and can be run again", addons::a_failed_release_can_be_run_again),
    ("the scheduler honours a pod's terms and a policy's", addons::the_scheduler_honours_both),
    ("a converted definition loses no field", addons::a_custom_resource_reads_back_whole),
    ("a DaemonSet moves to Kruise with its pod", addons::moves_to_kruise),
    ("Kruise takes a changed value", kruise::takes_a_changed_value),
];

#[test]
#[ignore = "needs root and the lab"]
fn three_masters_with_custom_ignored_errors() -> Result<()> {
    let then: &[Check] = &[
        ("killed once, the key's rotation finishes", keys::rotates_through_a_kill),
        ("a trial is rolled back, and loses no write", undo::a_trial_is_rolled_back),
    ];
    scenario(Layout::new(3, 1), &[CUSTOM, then].concat())
}

pub const SINGLE_NODE: &[Check] = &[
    ("it deploys, and the host receives exactly the plan", transport::deploy_sends_the_plan),
    ("with no pod network named, it has Cilium and no kube-proxy", cilium::has_full_function),
    ("it takes ordinary pods", deploy::takes_ordinary_pods),
    ("pods reach each other by name", |s| s.lab.check_pod_network("master-1", "master-1")),
    ("a second deploy does nothing", checks::second_deploy_does_nothing),
    ("a stored use of a removed API stops an upgrade", upgrade::removed_api_is_refused),
];

#[test]
#[ignore = "needs root and the lab"]
fn single_node() -> Result<()> {
    let before: &[Check] = &[
        ("the host has swap in its fstab", systems::add_swap),
        ("it is bare", reset::note_bare_hosts),
        ("encryption is left to the operator", settings::encryption_is_off),
    ];
    let then: &[Check] = &[
        ("no boot brings swap back", systems::swap_stays_off),
        ("a stale plan is refused", settings::stale_plan_is_refused),
        ("the saved plan restarts only the API server", settings::saved_plan_restarts_only_api_servers),
        ("settings that cannot change are refused", settings::fixed_ones_are_refused),
        ("certificates are renewed", certificates::are_renewed),
        ("it is backed up, under an alarm that is named", restore::takes_a_backup),
        ("a damaged backup is refused", restore::damaged_backup_is_refused),
        ("so is a restore into another directory", safety::a_restore_into_another_directory_is_refused),
        ("killed once, a restore in place finishes", restore::in_place_after_a_kill),
        ("the timer takes a backup", timer::takes_a_backup_when_started),
        ("credentials are copied", rotation::copy_credentials),
        ("the CAs are replaced", |s| {
            s.run("certs rotate -y", 0).and_then(|_| rotation::old_certificates_are_refused(s))
        }),
        ("a missing image stops a change before any agent is touched", cilium::a_missing_image_is_found_first),
        ("Cilium goes over to tc filters, as before Linux 6.6", cilium::goes_over_to_filters),
        ("a reset leaves only what is not ours", reset::leaves_only_what_is_not_ours),
        ("and nothing of Cilium", |s| cilium::has_left(s, "master-1")),
    ];
    let layout = Layout { version: "1.31.4".into(), cni: Cni::Cilium, ..Layout::new(1, 0) };
    scenario(layout, &[before, SINGLE_NODE, then].concat())
}

pub const KEEPALIVED: &[Check] = &[
    ("it deploys", checks::deploys),
    ("the kubeconfig works", checks::kubeconfig_works),
    ("a second deploy does nothing", checks::second_deploy_does_nothing),
    ("the virtual IP fails over", deploy::vip_fails_over),
];

#[test]
#[ignore = "needs root and the lab"]
fn keepalived_on_balancers() -> Result<()> {
    let before: &[Check] = &[("the inventory gets KubeMarine's sections", sections::write)];
    let between: &[Check] = &[
        ("the hosts have those settings", sections::hosts_have_them),
        ("the cluster has them", sections::the_cluster_has_them),
        ("changes to them are applied", sections::changes_are_applied),
        ("an account that leaves loses its token and binding", sections::an_account_that_leaves_loses_its_rights),
    ];
    let (deploy, rest) = KEEPALIVED.split_at(1);
    scenario(Layout { os: Os::Debian12, ..membership::two_balancers() }, &[before, deploy, between, rest].concat())
}

#[test]
#[ignore = "needs root and the lab"]
fn bare_hosts() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("kubeadm 1.31 accepts the rendered files", |s| deploy::kubeadm_accepts(s, "1.31.4")),
            ("kubeadm 1.32 accepts them", |s| deploy::kubeadm_accepts(s, "1.32.3")),
            ("kubeadm 1.33 accepts them", |s| deploy::kubeadm_accepts(s, "1.33.4")),
            ("kubeadm 1.34 accepts them", |s| deploy::kubeadm_accepts(s, "1.34.3")),
            ("a cloned machine is named", systems::clones_are_named),
            ("a key in ssh-agent logs in", access::agent),
            ("so does one with a passphrase", access::passphrase),
            ("so does a password, and sudo gets it too", access::passwords),
            ("a wrong one is tried on two hosts of four", access::wrong_passwords_lock_no_account),
            ("sudo's refusals are told apart", access::sudo_says_what_it_wants),
            ("root needs no sudo", access::root_without_sudo),
            ("50 hosts answer through a bastion", access::bastion),
            ("hardened hosts answer", access::hardened),
            ("there is one run at a time, and Ctrl-C ends it in two steps", lease::one_run_at_a_time),
            ("a kill frees the lease at once", lease::a_kill_frees_it),
        ],
    )
}
