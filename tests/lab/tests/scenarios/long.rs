//! The scenarios that are left out of CI, and run by `tests/run --long`.

use crate::ci::{CUSTOM, KEEPALIVED, SINGLE_NODE};
use crate::scenario::{Check, scenario};
use crate::*;
use anyhow::Result;
use lab::{Cni, Layout};

#[test]
#[ignore = "needs root and the lab"]
fn later_life() -> Result<()> {
    scenario(
        Layout::new(3, 2),
        &[
            ("the hosts are bare", reset::note_bare_hosts),
            ("encryption is left to the operator", settings::encryption_is_off),
            ("one master is deployed", membership::one_master),
            ("it grows to 3 + 2, and nothing restarts", membership::grows),
            ("a stale plan is refused", settings::stale_plan_is_refused),
            ("an API server flag changes, and no request fails", settings::no_request_fails),
            ("the first master dies, and is removed", membership::dead_master_is_removed),
            ("a new one takes its place", |s| {
                s.lab.wipe("master-1")?;
                settings::give_keys(&s.lab.host("master-1")?)?;
                membership::comes_back(s, "master-1")
            }),
            ("certificates are renewed for 3 minutes, and expire", certificates::expire),
            ("they are renewed with the API down", certificates::are_renewed_from_expired),
            ("it is backed up", restore::takes_a_backup),
            ("a damaged backup is refused", restore::damaged_backup_is_refused),
            ("every master is wiped, and restored", restore::onto_wiped_masters),
            ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-2")),
            ("a reset leaves only what is not ours", reset::leaves_only_what_is_not_ours),
            ("the same hosts take a new cluster", |s| {
                s.lab.hosts("master")?.iter().try_for_each(settings::give_keys)?;
                checks::deploys(s).and_then(|()| checks::nothing_to_deploy(s))
            }),
            ("its pods reach each other too", |s| s.lab.check_pod_network("worker-1", "master-2")),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn applications_stay_up() -> Result<()> {
    scenario(
        Layout::new(1, 3),
        &[
            ("it deploys", checks::deploys),
            ("what the plan says of each workload comes true", applications::each_fate_is_foretold),
            (
                "through reboots and a kill in mid-surge, no request fails",
                applications::serve_through_reboots_and_kills,
            ),
            ("no mark of a drain is left", applications::nothing_is_left_behind),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn kubelets_restart() -> Result<()> {
    scenario(
        Layout::new(1, 2),
        &[
            ("it deploys", checks::deploys),
            (
                "a kubelet setting changes, and only what the plan names blinks",
                applications::only_what_the_plan_names_blinks,
            ),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn maintained() -> Result<()> {
    scenario(
        Layout::new(3, 2),
        &[
            ("it deploys", checks::deploys),
            ("the status says that all is well", maintenance::is_healthy),
            ("a drain waits for a budget, or passes over a named one", maintenance::tight_budgets),
            ("a failed script stops the roll, and the hooks surround each turn", maintenance::hooks_run),
            ("through kills, every host reboots unnoticed", maintenance::reboots_are_unnoticed),
            ("a trial is unnoticed, through kills", undo::trial),
            ("so is its rollback", undo::rollback_of_the_trial),
            ("so is a second trial, and completing it", undo::second_trial_is_completed),
            ("a full rollback needs a flag, and takes every node back", undo::full_rollback),
            ("two masters are wiped, and every command names the lost quorum", quorum::is_lost),
            ("through kills, two commands bring three masters back", quorum::is_rebuilt),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn patched() -> Result<()> {
    scenario(
        Layout { version: "1.34.0".into(), ..Layout::new(1, 1) },
        &[
            ("it deploys", checks::deploys),
            ("packages are upgraded, and only a host that asks for it reboots", maintenance::packages),
            ("a patch release is rolled back with no write lost", undo::patch_rollback),
            ("encrypted backups are pruned, and one is restored", backup::encrypted_and_pruned),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn as_found() -> Result<()> {
    scenario(
        Layout::new(1, 2),
        &[
            ("the hosts are hardened, and behind a proxy", faults::set_up),
            ("the proxy and the watch for secrets start", |s| faults::start_proxy(s).and_then(|()| secrets::watch(s))),
            ("a corrupt download is named", faults::corrupt_download),
            ("a full disk is named", faults::full_disk),
            (
                "a run outlasts flaky mirrors and a cut link, around a frozen worker",
                faults::flaky_mirrors_a_cut_link_and_a_frozen_worker,
            ),
            ("a reboot is named, and the next run finishes", faults::reboot_in_mid_run),
            ("every command runs at the highest verbosity", secrets::every_command_runs),
            ("no secret is in any output, log, plan or process list", secrets::none_is_found),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn locked_up() -> Result<()> {
    scenario(
        keys::layout(),
        &[
            ("the mirror wants a login, and the inventory has files and encryption", keys::set_up),
            ("the watch for secrets starts", secrets::watch),
            ("a missing file is refused", keys::a_missing_file_is_refused),
            ("it deploys, encrypted and with that file in force", keys::deploys),
            ("the kubelets serve the cluster's certificates", keys::kubelets_have_the_clusters_certificates),
            ("unnoticed, it gains a master and rotates its key through kills", keys::gains_a_master_and_rotates),
            ("a hand edit of the file is undone, and restarts its user", keys::a_changed_file_restarts_its_users),
            ("a file that crashes the API server is named by its log", keys::a_crash_is_named),
            ("a person has the rights of their groups", keys::a_person_has_the_rights_of_their_groups),
            ("charts are pulled with a login", keys::charts_want_a_login),
            ("a backup from before the rotation is restored", keys::an_older_backup_brings_its_key),
            ("no secret is in any output, log, plan or process list", secrets::none_is_found),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn compared() -> Result<()> {
    use compared::{VERSIONS, what_we_accept_starts, what_we_refuse_does_not};
    scenario(
        Layout { version: VERSIONS[0].into(), ..Layout::new(1, 0) },
        &[
            ("it deploys", checks::deploys),
            ("what kubelift accepts starts", |s| compared::on_each(s, &VERSIONS, what_we_accept_starts)),
            ("what it refuses does not", |s| {
                compared::on_each(s, &[VERSIONS[0], VERSIONS[3]], what_we_refuse_does_not)
            }),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn from_the_first_release() -> Result<()> {
    released::carry_on::<0>()
}

#[test]
#[ignore = "needs root and the lab"]
fn from_the_last_release() -> Result<()> {
    released::carry_on::<1>()
}

#[test]
#[ignore = "needs root and the lab"]
fn from_the_package() -> Result<()> {
    package::build()?;
    scenario(
        Layout { cni: Cni::Cilium, ..Layout::new(1, 1) },
        &[
            ("the .deb installs on a bare host", package::is_installed),
            ("it deploys from there", package::deploys_from_that_host),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn own_directories() -> Result<()> {
    scenario(
        Layout::new(2, 2),
        &[
            ("the hosts are bare", reset::note_bare_hosts),
            ("it deploys with other directories for the certificates and etcd", safety::deploys_with_own_directories),
            ("the API server reaches a kubelet", |s| s.lab.check_pod_network("worker-1", "master-2")),
            ("certificates are renewed", |s| s.run("certs renew -y", 0).map(drop)),
            ("it is backed up and restored", |s| {
                s.run("backup backup.tar.gz", 0)?;
                s.run("restore backup.tar.gz -y", 0).and_then(|_| checks::nothing_to_deploy(s))
            }),
            ("an absent or lost canary stops the upgrade", safety::a_lost_canary_stops_the_roll),
            ("with the canary back it finishes", upgrade::upgrades),
            ("a master is removed", |s| membership::is_removed(s, "master-2", "master-1")),
            ("a reset leaves the hosts bare", reset::leaves_them_bare),
        ],
    )
}

/// The one to run on a new machine before any real agent.
#[test]
#[ignore = "needs root and the lab"]
fn shielded() -> Result<()> {
    scenario(
        Layout::new(1, 1),
        &[("it deploys", checks::deploys), ("no pod can reach the machine's kernel", shields::hold)],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn dnf() -> Result<()> {
    scenario(Layout::new(1, 0), &[("a deploy installs with dnf, and a reset removes that", faults::dnf)])
}

#[test]
#[ignore = "needs root and the lab"]
fn reconfigured() -> Result<()> {
    scenario(
        Layout { version: "1.31.4".into(), ..Layout::new(1, 0) },
        &[
            ("the host is bare", reset::note_bare_hosts),
            ("a reset cleans up after a failed deploy", reset::cleans_up_a_failed_deploy),
            ("it deploys", checks::deploys),
            ("killed once, deploy applies every kind of setting", settings::every_kind_is_applied),
            ("they are taken back", settings::every_kind_is_taken_back),
            ("bad ones are undone", settings::bad_ones_are_undone),
            ("hand edits show, and are undone", settings::drift_shows_and_is_undone),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn repaired() -> Result<()> {
    scenario(
        Layout::new(3, 2),
        &[
            ("the hosts are bare", reset::note_bare_hosts),
            ("it deploys", checks::deploys),
            ("an unlisted Node stays, and a listed worker is removed", membership::unlisted_node_is_only_reported),
            ("the worker comes back", |s| membership::comes_back(s, "worker-2")),
            ("a reinstalled master joins again", membership::reinstalled_master_joins),
            ("killed once, the first master's removal finishes", membership::live_master_is_removed),
            ("the master comes back", |s| membership::comes_back(s, "master-1")),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn custom_ignored_errors_upgraded() -> Result<()> {
    let then: &[Check] = &[
        ("it upgrades, and leaves that pod alone", addons::upgrades_around_kruises_pod),
        ("a second upgrade plans nothing", upgrade::nothing_is_due),
        ("the DaemonSet moves back with its pod", addons::moves_back),
        ("add-ons that are turned off are removed", addons::is_removed),
    ];
    scenario(Layout::new(3, 1), &[CUSTOM, then].concat())
}

#[test]
#[ignore = "needs root and the lab"]
fn three_minors() -> Result<()> {
    let then: &[Check] = &[
        ("one command goes up three minors", |s| upgrade::upgrades_with(s, "--allow-removed-apis")),
        ("plain kubeadm can go on from there", upgrade::kubeadm_finds_nothing_to_restart),
        ("no upgrade brought kube-proxy back", cilium::has_full_function),
    ];
    scenario(Layout { version: "1.31.4".into(), cni: Cni::Cilium, ..Layout::new(1, 0) }, &[SINGLE_NODE, then].concat())
}

#[test]
#[ignore = "needs root and the lab"]
fn keepalived_on_masters() -> Result<()> {
    scenario(Layout { vip: true, ..Layout::new(3, 0) }, KEEPALIVED)
}

#[test]
#[ignore = "needs root and the lab"]
fn added_balancer() -> Result<()> {
    scenario(
        membership::two_balancers(),
        &[
            ("a second balancer joins, and nothing restarts on the master", membership::a_balancer_joins),
            ("both reboot, and no request fails", maintenance::balancers_take_turns),
            ("the virtual IP fails over", deploy::vip_fails_over),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn dead_endpoint() -> Result<()> {
    scenario(
        Layout::new(1, 0),
        &[
            ("it deploys", checks::deploys),
            ("an address that does not answer is not taken", sections::a_dead_endpoint_is_not_taken),
            ("one that does is, also by pods that run", sections::running_pods_follow_the_endpoint),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn plain_kubeadm() -> Result<()> {
    scenario(
        Layout::new(1, 2),
        &[
            ("kubeadm alone makes a cluster", |s| lab::serial::deploy(&s.lab, lab::DEFAULT_VERSION)),
            ("a flag that an upgrade would drop stops it", foreign::hand_added_flag_is_refused),
            ("it upgrades around a dead worker, and keeps its setup", foreign::upgrades_around_a_dead_worker),
            ("a second upgrade plans nothing", upgrade::nothing_is_due),
            ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "worker-2")),
            ("deploy takes it over only when asked", foreign::is_adopted_only_when_asked),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn enforced() -> Result<()> {
    scenario(
        Layout { version: lab::NEXT_VERSION.into(), ..Layout::new(3, 0) },
        &[
            ("it deploys", checks::deploys),
            ("the plan shows the restart, what moves, and what fits nowhere", enforced::the_plan_shows_what_moves),
            ("a StatefulSet's new pod has four terms", enforced::a_new_pod_has_four_terms),
            ("so it has while an API server is down", enforced::also_while_an_api_server_is_down),
            ("too large a pod is refused", enforced::too_large_a_pod_is_refused),
            ("an edit is drift, and bad rules are refused", enforced::an_edit_is_drift_and_bad_rules_are_refused),
            ("generated pods get what `manifests` gives them", enforced::the_api_merges_as_manifests_does),
            ("without policies, nothing of them is left", enforced::is_removed),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn from_kubeadm() -> Result<()> {
    scenario(
        Layout::new(3, 2),
        &[
            ("kubeadm alone makes a cluster", |s| lab::serial::deploy(&s.lab, lab::DEFAULT_VERSION)),
            ("it is imported", |s| switching::is_imported(s, &["127.0.0.1:16443", "kube-system/lab-network"])),
            ("it is adopted, and nothing restarts", switching::is_adopted_without_a_restart),
            ("it is upgraded under the probes", switching::upgrades_under_the_probes),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn from_hand_edits() -> Result<()> {
    scenario(
        Layout::new(1, 1),
        &[
            ("kubeadm alone makes a cluster", |s| lab::serial::deploy(&s.lab, lab::DEFAULT_VERSION)),
            ("its files are edited", switching::edit_by_hand),
            ("it is imported", |s| {
                switching::is_imported(s, &["z-audit", "SSL_CERT_FILE", "maxPods: 77", "env.KUBELIFT_SECRET_1"])
            }),
            ("it is adopted, and nothing restarts", switching::is_adopted_without_a_restart),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn from_kubespray() -> Result<()> {
    scenario(
        Layout::new(3, 2),
        &[
            ("a cluster is laid out as Kubespray does", crate::kubespray::lay_out),
            ("it is imported", |s| {
                switching::is_imported(s, &["Kubespray", "external:", "maxPods: 90", "node-master-2.pem"])
            }),
            ("it is adopted, and nothing restarts", switching::is_adopted_without_a_restart),
            ("a bare worker's failed join is named, and resumed", crate::kubespray::a_failed_join_is_named_and_resumed),
            ("a bare master joins", crate::kubespray::a_master_joins),
            ("both are like their siblings", crate::kubespray::new_nodes_are_like_their_siblings),
            ("both outlive the first master", crate::kubespray::new_nodes_outlive_the_first_master),
            ("both leave again", crate::kubespray::new_nodes_leave),
            ("root's copy of admin.conf is renewed", crate::kubespray::roots_copy_is_renewed),
            ("an upgrade brings graceful restarts", crate::kubespray::graceful_restarts_come_with_an_upgrade),
            ("its rollback would restore etcd, and is refused", |s| {
                switching::refuses_to_restore_external_etcd(s, "upgrade --rollback --allow-data-loss -y")
            }),
            ("it is upgraded under the probes", switching::upgrades_under_the_probes),
            ("its etcd is watched, backed up and never changed", switching::external_etcd_is_watched_and_not_changed),
            (
                "after a reset, a new cluster takes that etcd once it is empty",
                switching::a_new_cluster_takes_the_same_etcd,
            ),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn air_gapped() -> Result<()> {
    scenario(
        Layout { cni: Cni::Cilium, ..Layout::new(1, 1) },
        &[
            ("the mirror keeps only what `artifacts` lists", switching::mirror_gets_only_what_is_listed),
            ("it deploys", checks::deploys),
            ("it upgrades", upgrade::upgrades),
            ("it is imported", |s| {
                switching::is_imported(s, &["k8s.lab.test", "maxPods: 77", "cluster_policy", "encryption:"])
            }),
            ("with that inventory, nothing restarts", switching::is_adopted_without_a_restart),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn unfinished_join() -> Result<()> {
    scenario(
        Layout::new(2, 0),
        &[
            ("the power fails during init", |s| deploy::cut_power_during(s, "init", "master-1")),
            ("the power fails during a master's join", |s| deploy::cut_power_during(s, "join", "master-2")),
            ("the operator has files there", |s| safety::put_own_files(s, "master-2")),
            ("the same command finishes the job", checks::deploys),
            ("only what the join made has gone", |s| safety::own_files_remain(s, "master-2")),
            ("every master votes in etcd", checks::every_master_votes),
            ("a second deploy does nothing", checks::second_deploy_does_nothing),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn untouched() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("it deploys, with a backup every minute", timer::deploy_with_frequent_backups),
            ("it is hardened", hardening::holds),
            ("no backup fills a small disk", timer::a_small_disk_is_not_filled),
            ("only the newest backups stay", timer::keeps_only_the_newest),
            ("the latest is restored, after a key's rotation", timer::the_latest_is_restored_after_a_rotation),
            (
                "near their end, certificates fail a check, and maintain and deploy renew them",
                timer::deploy_and_maintain_renew,
            ),
            ("the certificates last six minutes", timer::shorten_the_certificates),
            ("no timer renews during a run, or while a control plane is down", timer::renewal_waits),
            ("the cluster outlives those certificates", timer::outlives_its_certificates),
            ("a reset removes the timer and its backups", timer::reset_removes_it),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn hardened_later() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("it deploys without hardening", hardening::deploy_without),
            (
                "the defaults change nothing, and the status says what it lacks",
                hardening::a_running_cluster_stays_as_it_is,
            ),
            ("it is hardened after a backup, and no request fails", hardening::is_turned_on),
            ("that backup is restored, and encrypted again", hardening::a_backup_from_before_is_encrypted_again),
            ("a further plugin shares the admission file", hardening::a_further_plugin_shares_the_admission_file),
            ("a variable reaches the hosts, and no output", hardening::a_variable_reaches_the_hosts_and_nothing_else),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn ill() -> Result<()> {
    scenario(
        Layout::new(3, 2),
        &[
            ("it deploys, and has no problem", illness::deploy),
            ("each illness is named, and repaired", illness::each_is_named_and_repaired),
            ("a resource that the API does not serve is refused", illness::an_unserved_resource_is_refused),
            (
                "the key is rotated in a tight etcd, and the old one is gone",
                illness::the_key_is_rotated_in_a_tight_etcd,
            ),
            (
                "a mirror that is down stops a maintenance before any drain",
                illness::a_mirror_that_is_down_stops_the_first_drain,
            ),
            (
                "a CPU policy changes through a drain, and is no hand edit",
                illness::a_cpu_policy_changes_through_a_drain,
            ),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn late_containerd() -> Result<()> {
    crate::late_runtime::is_deployed_imported_and_upgraded()
}

#[test]
#[ignore = "needs root and the lab"]
fn companions() -> Result<()> {
    crate::companions::are_supplied()
}

#[test]
#[ignore = "needs root and the lab"]
fn rotated() -> Result<()> {
    crate::rotation::locks_out_whoever_has_left()
}

#[test]
#[ignore = "needs root and the lab"]
fn production() -> Result<()> {
    crate::production::serves_on_its_first_day()
}
