//! The scenarios of the pod networks and of Kruise. They run against whichever agents the lab serves.

use crate::scenario::{Check, scenario};
use crate::{checks, cilium, kruise, migration, network, reset, traffic, upgrade};
use anyhow::Result;
use lab::{Cni, Layout};

const TWO_LINKS: &[Check] = &[
    ("each host gets a second link, with its default route", network::add_public_links),
    ("it deploys", checks::deploys),
    ("pods reach each other over the internal link", |s| s.lab.check_pod_network("worker-1", "master-1")),
    ("a changed value is applied, also over what others wrote", network::takes_a_changed_value),
];

const WORKLOADS: &[Check] = &[
    ("a DaemonSet serves a hostPort", traffic::host_ports_answer),
    ("a network policy holds under Calico alone", |s| {
        traffic::policy_holds_on(s, "worker-1", "master-1", network::chosen(s)? == "calico")
    }),
    ("it needs consent", migration::policies_need_consent),
];

const STAGES: &[Check] = &[
    ("killed in stage 1, it finishes, and no request fails", migration::first_stage),
    ("the hostPort still answers", traffic::host_ports_answer),
    ("so in stage 2, and nothing of the old network is left", migration::second_stage),
    ("the policy holds", traffic::cilium_enforces_the_policy),
    ("so in stage 3, and nothing of kube-proxy is left", migration::third_stage),
    ("the policy still holds", traffic::cilium_enforces_the_policy),
    ("node ports answer from outside", traffic::node_ports_answer),
];

#[test]
#[ignore = "needs root and the lab"]
fn from_calico() -> Result<()> {
    let first_stage = &STAGES[..2];
    scenario(Layout { cni: Cni::Calico, ..Layout::new(1, 2) }, &[TWO_LINKS, WORKLOADS, first_stage].concat())
}

#[test]
#[ignore = "needs root and the lab"]
fn on_flannel() -> Result<()> {
    let then: &[Check] = &[(
        "a Cilium that crashes fails the run soon, taints no node, and is rolled back",
        migration::a_cilium_that_cannot_start_keeps_no_pod_off_a_node,
    )];
    scenario(Layout { cni: Cni::Flannel, ..Layout::new(1, 1) }, &[TWO_LINKS, then].concat())
}

/// Left out of CI, and run by `tests/run --long`.
mod long {
    use super::*;

    /// On hosts with two links.
    const DEPLOYED: &[Check] = TWO_LINKS.split_at(2).0;

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_cilium() -> Result<()> {
        scenario(
            Layout { cni: Cni::Cilium, ..Layout::new(1, 2) },
            &[
                ("the hosts are bare", reset::note_bare_hosts),
                ("it deploys on the oldest Cilium", cilium::deploys_the_oldest),
                ("it has no kube-proxy", cilium::has_full_function),
                ("a jump of two minors is refused", cilium::a_jump_is_refused),
                ("a missing image stops a change before any agent is touched", cilium::a_missing_image_is_found_first),
                ("Cilium moves up a minor, and no request fails", cilium::upgrades_itself),
                ("a second deploy does nothing", checks::second_deploy_does_nothing),
                ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-1")),
                ("node ports answer from outside", traffic::node_ports_answer),
                ("a network policy blocks", traffic::cilium_enforces_the_policy),
                ("the egress gateway changes the source address", cilium::egress_gateway_works),
                ("Kubernetes moves up a minor, and no request to a Service fails", cilium::outlasts_an_upgrade),
                ("a removed node is reachable, and free of Cilium", |s| cilium::leaves_a_removed_node(s, "worker-2")),
                ("Cilium goes over to tc filters, as before Linux 6.6", cilium::goes_over_to_filters),
                ("so is one that is removed then", |s| cilium::leaves_a_removed_node(s, "worker-1")),
                ("and so is the last, after a reset", |s| {
                    s.run("reset -y", 0).and_then(|_| cilium::has_left(s, "master-1"))
                }),
            ],
        )
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn from_flannel() -> Result<()> {
        scenario(Layout { cni: Cni::Flannel, ..Layout::new(1, 2) }, &[DEPLOYED, WORKLOADS, STAGES].concat())
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn migration_in_stages() -> Result<()> {
        let then: &[Check] = &[
            ("it upgrades", upgrade::upgrades),
            ("a new node joins, and nothing has come back", migration::a_new_node_joins),
        ];
        scenario(Layout { cni: Cni::Calico, ..Layout::new(3, 2) }, &[DEPLOYED, WORKLOADS, STAGES, then].concat())
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn migration_with_reboots() -> Result<()> {
        // A reboot would take the second link.
        let then: &[Check] = &[("one command does all stages", migration::all_stages_at_once_with_reboots)];
        scenario(Layout { cni: Cni::Calico, ..Layout::new(1, 2) }, &[&DEPLOYED[1..], then].concat())
    }

    const ROLLED_BACK: &[Check] = &[
        (
            "after the whole of stage 1, a killed rollback restores the first state, and no request fails",
            migration::a_whole_first_stage_is_rolled_back,
        ),
        (
            "so does one from half way, where a broken node has stopped the roll",
            migration::a_broken_node_stops_the_roll_and_rollback_restores_all,
        ),
        ("the hostPort still answers", traffic::host_ports_answer),
    ];

    #[test]
    #[ignore = "needs root and the lab"]
    fn rolled_back_to_calico() -> Result<()> {
        scenario(Layout { cni: Cni::Calico, ..Layout::new(1, 2) }, &[DEPLOYED, WORKLOADS, ROLLED_BACK].concat())
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn rolled_back_to_flannel() -> Result<()> {
        scenario(Layout { cni: Cni::Flannel, ..Layout::new(1, 2) }, &[DEPLOYED, WORKLOADS, ROLLED_BACK].concat())
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn kruise_rolls() -> Result<()> {
        scenario(
            Layout::new(1, 2),
            &[
                ("it deploys with a DaemonSet of Kubernetes' own kind", kruise::deploys),
                ("the DaemonSet moves to Kruise", kruise::takes_over),
                ("Kruise takes a changed value", kruise::takes_a_changed_value),
                ("a new image stops at the partition, and then goes on in place", kruise::rolls_as_planned),
            ],
        )
    }
}
