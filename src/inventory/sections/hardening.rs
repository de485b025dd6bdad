//! `hardening`: which of the settings under `measures` in defaults.yaml become defaults.

use serde_json::Value;

use super::policies::{ADMISSION, AUDIT};
use crate::inventory::yaml::field::Field;
use crate::inventory::{Live, Stored, replaced};
use crate::manifest::each;
use crate::model::{ENCRYPTION_FLAG, Hardening, Measure, POLICY_DIR, api_server_flag, minors};
use crate::support::yaml::tree::{Kind, Tree, truth};

const AUDIT_POLICY: &str = "services/audit/cluster_policy";
const CORRUPTION_CHECK: &str = "services/kubeadm/etcd/local/extraEnvs";
const RESERVATION: &str = "services/kubeadm_kubelet/systemReserved";
pub const ADMISSION_PLUGINS: &str = "enable-admission-plugins";
pub const NODE_RESTRICTION: &str = "NodeRestriction";
/// The sections that become a configuration file of the API server, each with the flag that names the file.
const FILES: [(&str, &str); 3] =
    [("services/encryption", ENCRYPTION_FLAG), (AUDIT_POLICY, AUDIT.0), ("rbac/pss", ADMISSION.0)];
/// Pairs of a path fragment and words. A hardening setting whose path contains the fragment is skipped if the
/// inventory's component settings contain any of the words.
const CONFLICTS: [(&str, &[&str]); 4] = [
    ("etcd/local/extraArgs/cipher-suites", &["TLS1.3"]),
    (CORRUPTION_CHECK, &["corrupt-check-time", "CORRUPT_CHECK_TIME"]),
    (RESERVATION, &["reservedMemory", "reservedSystemCPUs"]),
    ("shutdownGracePeriod", &["shutdownGracePeriod"]),
];

/// Removes `measures` from the defaults, and copies each setting that applies to its own path in the defaults.
pub fn choose_defaults(defaults: &mut Tree, user: &Tree, live: &Live) -> Hardening {
    let measures = defaults.entries_mut(&[]).and_then(|sections| sections.shift_remove("measures")).unwrap_or_default();
    let switch = |measure: Measure| {
        let section = user.get("hardening");
        Some((measure, truth(section.get(measure.key()).as_text().or(section.as_text())?)?))
    };
    let mut hardening =
        Hardening { switches: Measure::ALL.into_iter().filter_map(switch).collect(), ..Hardening::default() };
    let components =
        ["kubeadm", "kubeadm_kubelet", "kubeadm_patches"].map(|key| user.find(&["services", key]).to_json());
    let written = Value::from_iter(components.into_iter().chain([user.get("pools").to_json()])).to_string();
    for measure in Measure::ALL {
        for (path, setting) in settings(&measures, measure) {
            let keys = Vec::from_iter(path.split('/'));
            let chosen = match hardening.switches.get(&measure) {
                Some(is_on) => is_on.then(|| setting.clone()),
                None if (0..keys.len()).any(|end| replaced::is_marked(user.find(&keys[..end]))) => None,
                None if measure == Measure::Encryption && live.is_being_encrypted => Some(setting.clone()),
                None => implicit_default(live.stored.as_ref(), path, setting),
            };
            let is_external = !user.find(&["services", "kubeadm", "etcd", "external"]).is_null();
            let is_overridden = conflicts_with(path, &written)
                || path == RESERVATION && is_own_reservation(user.find(&keys), setting, &hardening)
                || path.contains("/etcd/") && (is_external || live.has_external_etcd == Some(true));
            if let Some(setting) = chosen.filter(|_| !is_overridden) {
                hardening.scales_reservation |= path == RESERVATION;
                defaults.set(&keys, setting);
            }
        }
    }
    if hardening.scales_reservation {
        // The finalized inventory spells out the reservation. With this switch it still describes the same cluster.
        hardening.switches.insert(Measure::SystemReservation, true);
        defaults.set(
            &["hardening", Measure::SystemReservation.key()],
            Kind::Scalar { text: "true".into(), plain: true }.into(),
        );
    }
    hardening
}

fn is_own_reservation(written: &Tree, ours: &Tree, hardening: &Hardening) -> bool {
    let is_ours = written.to_json() == ours.to_json() && hardening.has(Measure::SystemReservation, false);
    !written.is_null() && !is_ours
}

/// Drops the first rule of kubelift's audit policy for a cluster that predates that rule, because adding the rule would
/// restart the API servers.
pub fn keep_audit_rules(defaults: &mut Tree, hardening: &Hardening, live: &Live) {
    let policy = defaults.entries_mut(&["services", "audit", "cluster_policy"]);
    if let Some(Tree { kind: Kind::List(rules), .. }) = policy.and_then(|policy| policy.get_mut("rules"))
        && !hardening.has(Measure::Audit, !live.audit_omits_secrets)
    {
        rules.remove(0);
    }
}

/// Refuses a switch that is a template. The defaults depend on the switches, so those are read before templates are
/// rendered.
pub fn check(section: Field, hardening: &Hardening) {
    let section = section.of_any_form();
    let switches = if section.is_map() { section.clone().keys(&Measure::ALL.map(Measure::key), &[]) } else { section };
    for measure in Measure::ALL {
        let switch = if switches.is_map() { switches.get(measure.key()) } else { switches.clone() };
        if switch.flag().is_some_and(|is_on| hardening.switches.get(&measure) != Some(&is_on)) {
            switch.fail("write true or false here, not a template, because the defaults depend on it");
        }
    }
}

/// Whether NodeRestriction stays among the admission plugins that the inventory lists.
pub fn keeps_node_restriction(hardening: &Hardening, live: &Live) -> bool {
    hardening.has(Measure::NodeRestriction, live.stored.as_ref().is_none_or(has_node_restriction))
}

/// The measures that kubeadm's stored configuration lacks, both in kubelift's form and in any equivalent form.
pub fn lacking(defaults: &Tree, live: &Live) -> Vec<Measure> {
    let Some(stored) = &live.stored else { return Vec::new() };
    let is_absent = |(path, _): (&str, &Tree)| match stored_value(stored, path) {
        _ if path.contains("/etcd/") && live.has_external_etcd == Some(true) => false,
        // etcd 3.7 ignores the `EXPERIMENTAL` name that earlier versions used.
        check if path == CORRUPTION_CHECK && check["name"].to_string().contains("EXPERIMENTAL") => {
            live.version.is_some_and(|version| version.minor >= minors::ETCD_3_7_FROM)
        }
        Value::Null => !conflicts_with(path, &serde_json::json!([stored.cluster, stored.kubelet]).to_string()),
        value => {
            value == "0s" && !stored.kubelet.contains_key("shutdownGracePeriodByPodPriority")
                || path.ends_with("/profiling") && value.as_str().and_then(truth) == Some(true)
        }
    };
    let lacks = |measure: &Measure| match measure {
        Measure::NodeRestriction => !has_node_restriction(stored),
        Measure::Audit if live.audit_omits_secrets => true,

        _ => settings(defaults.get("measures"), *measure).any(is_absent),
    };
    Measure::ALL.into_iter().filter(lacks).collect()
}

fn settings(measures: &Tree, measure: Measure) -> impl Iterator<Item = (&str, &Tree)> {
    let entries = if let Kind::Map(entries) = &measures.get(measure.key()).kind { Some(entries) } else { None };
    entries.into_iter().flatten().map(|(path, setting)| (path.as_str(), setting))
}

/// The default for one setting if the inventory has no switch for it. A new cluster gets the setting, and a running
/// cluster keeps it only if `stored` has it.
fn implicit_default(stored: Option<&Stored>, path: &str, setting: &Tree) -> Option<Tree> {
    // kubeadm stores the KubeletConfiguration a moment after the ClusterConfiguration, so it may still be empty.
    let Some(stored) = stored.filter(|stored| !(path.contains("kubelet") && stored.kubelet.is_empty())) else {
        return Some(setting.clone());
    };
    let (found, ours) = (stored_value(stored, path), setting.to_json());
    if path == CORRUPTION_CHECK {
        let mut variable = Tree::default();
        ["name", "value"]
            .iter()
            .for_each(|key| variable.set(&[key], Tree::text(found[key].as_str().unwrap_or_default())));
        return (found["value"] == ours[0]["value"]).then(|| Kind::List(vec![variable]).into());
    }
    let is_ours = match FILES.iter().any(|(section, _)| *section == path) {
        true => found.as_str().is_some_and(|file| file.starts_with(POLICY_DIR)),
        false => found == ours || found.as_str() == setting.as_text() && found.is_string(),
    };
    is_ours.then(|| setting.clone())
}

/// The cluster's stored value for a setting. For a setting that becomes a file, this is the file's path.
fn stored_value(stored: &Stored, path: &str) -> Value {
    if let Some((_, flag)) = FILES.iter().find(|(section, _)| *section == path) {
        return api_server_flag(&stored.cluster, flag).into();
    }
    let mut keys = path.split('/').skip(1);
    let document = Value::from(if keys.next() == Some("kubeadm") { &stored.cluster } else { &stored.kubelet }.clone());
    let found = keys.fold(&document, |parent, key| match each(parent).find(|flag| flag["name"] == key) {
        Some(flag) => &flag["value"],
        None => &parent[key],
    });
    let is_the_check =
        |variable: &&Value| variable["name"].as_str().is_some_and(|it| it.ends_with("_CORRUPT_CHECK_TIME"));
    if path == CORRUPTION_CHECK { each(found).find(is_the_check).cloned().unwrap_or_default() } else { found.clone() }
}

fn conflicts_with(path: &str, written: &str) -> bool {
    let own_file = FILES.iter().filter(|(section, _)| *section == path).map(|(_, flag)| flag);
    let others = CONFLICTS.iter().filter(|(part, _)| path.contains(part)).flat_map(|(_, words)| *words);
    own_file.chain(others).any(|word| written.contains(word))
}

fn has_node_restriction(stored: &Stored) -> bool {
    api_server_flag(&stored.cluster, ADMISSION_PLUGINS).is_none_or(|plugins| plugins.contains(NODE_RESTRICTION))
}
