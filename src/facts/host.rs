//! One host, as its probe found it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::ca::ca_before_rotations;
use super::damage::Damage;
use super::etcd::Etcd;
use super::firewall::Ufw;
use super::marks::{self, LastUpgrade, Mark, SWAP_DIR};
use super::network::Network;
use super::probe::Probe;
use super::records::Records;
use super::scheduled_backup::ScheduledBackup;
use crate::manifest::StaticPod;
pub use crate::model::kubeadm_files::manifest_path;
use crate::model::{Cluster, Cni, HostPort, Node, NodeName, OsFamily, Version, containerd, version_in};
use crate::support::shell::{Script, template};

pub const API_PORT: u16 = 6443;
pub const EMULATION_FLAG: &str = "emulated-version";
pub const HAPROXY_CONFIG: &str = "/etc/haproxy/haproxy.cfg";
const KUBELET_MARGIN: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Platform {
    pub family: OsFamily,
    pub arch: Arch,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selinux {
    Disabled,
    Permissive,
    Enforcing,
}

/// The serialized fields go into the digest of a plan's basis, so they must include nothing that changes by itself, and
/// no secret.
#[derive(Debug, Clone, Serialize)]
pub struct HostFacts {
    pub platform: Platform,
    pub kernel: (u32, u32),
    pub cpus: u32,
    pub memory_mib: u64,
    /// Swap is on, or fstab turns it on at boot.
    pub swap: bool,
    pub cgroup_v2: bool,
    #[serde(skip)]
    pub selinux: Selinux,
    /// The kernel has BTF type information, for BPF programs.
    #[serde(skip)]
    pub has_btf: bool,
    #[serde(skip)]
    pub needs_reboot: bool,
    #[serde(skip)]
    pub machine_id: Option<String>,
    #[serde(skip)]
    pub product_uuid: Option<String>,
    /// On dnf hosts, the distribution and major version that select Docker's package repository, such as `rhel` and 9.
    #[serde(skip)]
    pub release: Option<(&'static str, u32)>,
    /// The containerd that the package manager would install on a host that has none.
    #[serde(skip)]
    pub offered_containerd: Option<Version>,
    pub has_curl: bool,
    /// The host has an HTTP proxy, and the operator has not set one for containerd.
    pub has_proxy: bool,
    /// Every way to name an installed package: with and without version, and what it provides.
    #[serde(skip)]
    pub packages: BTreeSet<String>,
    #[serde(skip)]
    pub modules: BTreeSet<String>,
    /// By path under /proc/sys.
    pub sysctls: BTreeMap<String, String>,
    pub units: BTreeMap<String, Unit>,
    pub binaries: BTreeMap<String, Version>,
    /// The directory that holds the kubelet: where packages, kubelift or an operator put it.
    pub bin_dir: String,
    #[serde(skip)]
    pub files: BTreeMap<String, File>,
    /// The mode and digest of each file that the inventory delivers or names, by path. `None` for an absent file.
    #[serde(skip)]
    pub stamps: BTreeMap<String, Option<Stamp>>,
    /// The kubelet has a serving certificate signed by the cluster's CA.
    #[serde(skip)]
    pub has_serving_certificate: bool,
    /// Which of the inventory's third-party files and runtimes exist.
    pub present: BTreeSet<String>,
    /// The cluster's first CA, as `first_ca` gives it.
    pub ca: Option<String>,
    /// The texts of ca.crt, ca-chain.pem and sa.pub.
    #[serde(skip)]
    pub ca_certificates: Option<String>,
    #[serde(skip)]
    pub ca_chain: Option<String>,
    #[serde(skip)]
    pub token_keys: Option<String>,
    /// The host is a worker whose ca.crt differs from the control planes'.
    #[serde(skip)]
    pub has_outdated_ca: bool,
    pub has_kubelet_conf: bool,
    /// An upgrade has staged binaries on the host, in /var/cache/kubelift.
    pub has_staged: bool,
    /// File names. The first is the one that containerd uses.
    pub cni_configs: Vec<String>,
    pub cni_plugins: BTreeSet<String>,
    /// New interfaces get strict reverse-path filtering: `net.ipv4.conf.default.rp_filter` is 1.
    pub strict_rp_filter: bool,
    /// The directories that hold the host's CA and etcd data, if the host has them.
    pub certificates_dir: Option<String>,
    pub etcd_dir: Option<String>,
    /// The entries of `etcd_dir`, or else of the etcd directory that the inventory names.
    pub etcd_entries: Vec<String>,
    /// The API server uses an external etcd. The field `etcd` then describes the first external member that serves.
    #[serde(skip)]
    pub(super) uses_external_etcd: bool,
    /// The output of `containerd config default`, in the newest format. Read only if kubelift did not write
    /// containerd's configuration.
    #[serde(skip)]
    pub containerd_defaults: toml::Table,
    /// Pending marks for work that the API and etcd show to be complete. These marks have been removed from `files`.
    pub stale_marks: Vec<&'static str>,
    pub api_server: Probe<Version>,
    /// The node name in the kubelet's client certificate.
    pub kubelet_name: Option<NodeName>,
    /// The address at which the kubelet reaches the API.
    #[serde(skip)]
    pub kubelet_server: Option<HostPort>,
    #[serde(skip)]
    pub etcd: Etcd,
    #[serde(skip)]
    pub network: Network,
    #[serde(skip)]
    pub ufw: Ufw,
    #[serde(skip)]
    pub free_mib: u64,
    /// Free space on the filesystem that holds, or will hold, etcd's data directory.
    #[serde(skip)]
    pub free_for_etcd_mib: u64,
    /// The filesystems that hold the data of etcd, the kubelet and containerd.
    #[serde(skip)]
    pub disks: Vec<Disk>,
    #[serde(skip)]
    pub(super) damage: Damage,
    /// Seconds ahead of the operator's clock.
    #[serde(skip)]
    pub clock_offset: i64,
    /// When the first of the control plane's certificates expires.
    #[serde(skip)]
    pub expiry: Option<Timestamp>,
    /// When the first of the certificates that kubeadm can renew expires.
    #[serde(skip)]
    pub renewable_expiry: Option<Timestamp>,
    /// The newest comes first.
    #[serde(skip)]
    pub scheduled_backups: Vec<ScheduledBackup>,
    pub has_expired: bool,
    /// The kubelet's client certificate is missing, or so close to expiry that the kubelet must have failed to rotate
    /// it.
    pub kubelet_is_expiring: bool,
    /// The names and addresses in the API server's certificate.
    pub api_names: BTreeSet<String>,
    /// Steps of an earlier run that are still going.
    #[serde(skip)]
    pub busy: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct File {
    pub content: String,
    /// The file is not world-readable, so it may hold a secret.
    pub private: bool,
}

#[derive(Debug, Clone)]
pub struct Disk {
    /// The directory that was asked about.
    pub path: String,
    pub used_percent: u64,
}

/// Identifies a file whose content the probe does not fetch.
#[derive(Debug, Clone, PartialEq)]
pub struct Stamp {
    pub mode: u32,
    pub digest: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Unit {
    pub active: bool,
    pub enabled: bool,
}

pub fn probe(cluster: &Cluster, node: &Node) -> Script {
    let named = node.select(&cluster.kubernetes.named_files).map(|file| &file.path);
    let root =
        cluster.containerd.config_of(node).get("root").and_then(|root| root.as_str()).unwrap_or("/var/lib/containerd");
    Damage::add_to_probe(node, Records::script())
        .set("CONTAINERD_ROOT", root)
        .set_lines("STAMPED", node.select(&cluster.files).map(|file| &file.path).chain(named))
        .set_lines("SYSCTLS", node.select(&cluster.sysctls).map(|sysctl| sysctl_path(&sysctl.name)))
        .set_lines(
            "PATHS",
            node.select(&cluster.downloads.files)
                .map(|file| file.destination.as_str())
                .chain(cluster.containerd.paths_of_runc(node).map(|(_, path)| path)),
        )
        .set("ETCD_DIR", cluster.kubernetes.etcd_dir())
        .set("WANTS_EXTERNAL_ETCD", cluster.kubernetes.external_etcd().map_or("", |_| "yes"))
        .set("CERTIFICATES_DIR", cluster.kubernetes.certificates_dir())
        .include(template!("host/needs-reboot.sh"))
        .include(template!("probe/host.sh"))
}

/// Converts a name to its path under /proc/sys as sysctl does: if the first separator is a dot, dots and slashes are
/// swapped.
pub fn sysctl_path(name: &str) -> String {
    if name.chars().find(|c| matches!(c, '.' | '/')) == Some('/') {
        return name.to_owned();
    }
    name.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}

impl HostFacts {
    /// A freshly installed host that has the address given to `node`.
    pub fn bare(node: &Node, platform: Platform) -> Self {
        let address = node.internal_address;
        Self {
            kernel: (6, 1),
            cpus: 2,
            memory_mib: 4096,
            cgroup_v2: true,
            free_mib: 20 << 10,
            free_for_etcd_mib: 20 << 10,
            clock_offset: 0,
            network: Network {
                addresses: [address].into(),
                links: vec![(address.into(), "eth0".into())],
                default_link: Some(
                    if node.address.to_string() == address.to_string() { "eth0" } else { "eth1" }.into(),
                ),
                ..Network::default()
            },
            ..Self::on(platform, &Records::parse(b""))
        }
    }

    /// Fails with a description of a host that kubelift cannot manage.
    pub fn parse(records: &Records) -> Result<Self, String> {
        let release = |key: &str| {
            let value = records.text("os").lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches(['"', '\''])
        };
        let family =
            [release("ID"), release("ID_LIKE")].iter().flat_map(|ids| ids.split(' ')).find_map(|id| match id {
                "debian" | "ubuntu" => Some(OsFamily::Debian),
                "rhel" | "centos" | "fedora" => Some(OsFamily::Rhel),
                _ => None,
            });
        let family = family.ok_or_else(|| format!("it runs {:?}", release("PRETTY_NAME")))?;
        let arch = match records.text("arch") {
            "x86_64" => Arch::Amd64,
            "aarch64" | "arm64" => Arch::Arm64,
            other => return Err(format!("its processor is {other:?}")),
        };
        if !records.has("systemd") {
            return Err("it does not run systemd".into());
        }
        let system = if release("ID") == "centos" { "centos" } else { "rhel" };
        let major = release("VERSION_ID").split('.').next().and_then(|major| major.parse().ok());
        let major = major.filter(|_| family == OsFamily::Rhel && release("ID") != "fedora");
        Ok(Self { release: major.map(|major| (system, major)), ..Self::on(Platform { family, arch }, records) })
    }

    fn on(platform: Platform, records: &Records) -> Self {
        let lines = |name: &str| records.text(name).lines().map(str::to_owned);
        let text = |name: &str| records.has(name).then(|| records.text(name).to_owned());
        let number = |name: &str| records.text(name).split_whitespace().find_map(|word| word.parse::<u64>().ok());
        let mut kernel = records.text("kernel").split(['.', '-']).map(|part| part.parse().unwrap_or_default());
        let least_free = |name: &str| {
            let each =
                records.text(name).lines().filter_map(|line| line.split_whitespace().nth(3)?.parse::<u64>().ok());
            each.min().unwrap_or_default() >> 10
        };
        let (expiry, now) = (records.text("expiry").lines().filter_map(not_after).min(), Timestamp::now());
        let files = records.under("file ").filter_map(|(name, content)| file(name, content)).collect();
        let network = Network::parse(records);
        Self {
            platform,
            kernel: (kernel.next().unwrap_or_default(), kernel.next().unwrap_or_default()),
            cpus: records.text("cpus").parse().unwrap_or_default(),
            memory_mib: number("memory").unwrap_or_default() >> 10,
            swap: records.has("swaps"),
            selinux: match records.text("selinux") {
                "1" => Selinux::Enforcing,
                "0" => Selinux::Permissive,
                _ => Selinux::Disabled,
            },
            has_btf: !records.has("no-btf"),
            cgroup_v2: records.text("cgroup") == "cgroup2fs",
            needs_reboot: records.has("needs-reboot"),
            machine_id: lines("machine-id").next(),
            product_uuid: lines("product-uuid").next(),
            release: None,
            offered_containerd: version_in(records.text("offered-containerd")),
            has_curl: records.has("curl"),
            has_proxy: records.has("proxy"),
            packages: records.text("packages").split([' ', ',', '\n']).map(str::to_owned).collect(),
            modules: lines("modules").map(|name| name.replace('-', "_")).collect(),
            sysctls: records.under("sysctl ").map(|(path, value)| (path.into(), value.trim().into())).collect(),
            units: records.text("units").split("\n\n").filter_map(unit).collect(),
            binaries: records
                .under("program ")
                .filter_map(|(name, said)| Some((name.into(), version_in(said)?)))
                .collect(),
            bin_dir: records.text("kubelet-path").strip_suffix("/kubelet").unwrap_or("/usr/bin").into(),
            api_server: api_server(records, &files, &network),
            damage: Damage::parse(records, &files, &network),
            disks: records.text("disks").lines().filter_map(disk).collect(),
            files,
            stamps: records.under("stamp ").map(|(path, said)| (path.into(), stamp(said))).collect(),
            has_serving_certificate: records.has("serving-certificate"),
            present: lines("present").collect(),
            ca: ca_before_rotations(records.text("ca-certificates").as_bytes()).or(records
                .text("ca")
                .split_whitespace()
                .next()
                .map(str::to_owned)),
            ca_certificates: text("ca-certificates"),
            ca_chain: text("ca-chain"),
            token_keys: text("token-keys"),
            has_outdated_ca: false,
            has_staged: records.has("staged"),
            has_kubelet_conf: records.has("kubelet-conf"),
            cni_configs: lines("cni-configs")
                .filter(|name| [".conf", ".conflist", ".json"].iter().any(|ending| name.ends_with(ending)))
                .collect(),
            cni_plugins: lines("cni-plugins").collect(),
            strict_rp_filter: records.text("rp-filter") == "1",
            certificates_dir: lines("pki-dir").next(),
            etcd_dir: lines("etcd-dir").next(),
            etcd_entries: lines("etcd-entries").collect(),
            uses_external_etcd: records.has("external-etcd"),
            containerd_defaults: records
                .text("containerd-defaults")
                .parse()
                .map(containerd::in_newest_format)
                .unwrap_or_default(),
            stale_marks: Vec::new(),

            kubelet_name: records.text("kubelet-certificate").lines().find_map(kubelet_name),
            kubelet_server: records
                .text("kubeconfig kubelet")
                .lines()
                .find_map(|line| line.trim().strip_prefix("server: https://")?.parse().ok()),
            etcd: Etcd::parse(records),
            network,
            ufw: Ufw::parse(records),
            free_mib: least_free("free"),
            free_for_etcd_mib: least_free("etcd-free"),
            clock_offset: records
                .text("clock")
                .parse::<i64>()
                .map_or(0, |now| now.saturating_sub(Timestamp::now().as_second())),
            expiry,
            renewable_expiry: records.text("renewable-expiry").lines().filter_map(not_after).min(),
            scheduled_backups: records
                .text("scheduled-backups")
                .split(' ')
                .rev()
                .filter_map(ScheduledBackup::parse)
                .collect(),
            has_expired: expiry.is_some_and(|expiry| expiry <= now),
            kubelet_is_expiring: records.has("kubelet-conf")
                && records
                    .text("kubelet-certificate")
                    .lines()
                    .find_map(not_after)
                    .is_none_or(|end| now.duration_until(end) < KUBELET_MARGIN),
            api_names: records.text("api-names").split([',', '\n']).filter_map(certified_name).collect(),
            busy: lines("busy").collect(),
        }
    }

    pub fn content(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(|file| file.content.as_str())
    }

    pub fn is_our_file(&self, path: &str) -> bool {
        self.content(path).is_some_and(|content| content.starts_with(marks::HEADER))
    }

    pub fn mark(&self) -> Option<Mark> {
        serde_json::from_str(self.content(marks::MARK)?).ok()
    }

    pub fn last_upgrade(&self) -> Option<LastUpgrade> {
        serde_json::from_str(self.content(marks::LAST_UPGRADE)?).ok()
    }

    pub(super) fn is_pending(&self, work: &str) -> bool {
        self.files.contains_key(&marks::pending(work))
    }

    /// A restart of the host's static pods was interrupted.
    pub fn has_interrupted_restart(&self) -> bool {
        self.is_pending(marks::SWAP)
    }

    pub fn unit(&self, service: &str) -> Unit {
        self.units.get(service).copied().unwrap_or_default()
    }

    pub fn binary(&self, name: &str) -> Option<Version> {
        self.binaries.get(name).copied()
    }

    /// The pod network that a new pod gets here, by the name of its configuration.
    pub fn cni(&self) -> Option<Cni> {
        let file = self.cni_configs.first()?;
        Some(Cni::KNOWN.into_iter().find(|cni| file.contains(cni.key())).unwrap_or(Cni::Other))
    }

    pub fn has_etcd_data(&self) -> bool {
        self.etcd_entries.iter().any(|entry| entry == "member")
    }

    /// The component's manifest. If an interrupted restart has moved it away, returns the copy from before the restart.
    pub fn manifest(&self, component: &str) -> Option<&str> {
        let before =
            || self.content(&format!("{SWAP_DIR}/old/{component}.yaml")).filter(|_| self.has_interrupted_restart());
        self.content(&manifest_path(component)).or_else(before)
    }

    pub fn static_pod(&self, component: &str) -> Option<StaticPod> {
        StaticPod::parse(self.manifest(component)?)
    }

    /// The lowest version among the host's Kubernetes components. `None` during a trial, when the components still
    /// emulate the earlier minor version.
    pub fn control_plane_version(&self) -> Option<Version> {
        let tags = StaticPod::KUBERNETES.iter().filter_map(|name| version_in(self.static_pod(name)?.tag()));
        tags.chain(self.api_server.up()).min().filter(|_| self.trial_version().is_none())
    }

    /// The version on trial, if any. An `emulated-version` flag that the operator set does not count: in a trial, the
    /// kubelet is also older than the components.
    pub fn trial_version(&self) -> Option<Version> {
        StaticPod::KUBERNETES.iter().find_map(|name| {
            let pod = self.static_pod(name).filter(|pod| pod.flag(EMULATION_FLAG).is_some())?;
            version_in(pod.tag()).filter(|tag| self.binary("kubelet").is_some_and(|kubelet| kubelet.minor < tag.minor))
        })
    }

    /// One of the lists of what kubelift has put on the host, which `reset` undoes.
    pub fn ledger(&self, list: &str) -> BTreeSet<&str> {
        self.content(&format!("{}/{list}", marks::LEDGER)).into_iter().flat_map(str::lines).collect()
    }

    pub fn api_address(&self, node: &Node) -> SocketAddr {
        let address = self.static_pod("kube-apiserver").and_then(|server| server.address());
        address.unwrap_or(SocketAddr::new(node.internal_address, API_PORT))
    }

    /// Whether kubelift's haproxy on this host serves other hosts, and not only the local kubelet.
    pub fn is_balancer(&self) -> bool {
        let config = self.content(HAPROXY_CONFIG).filter(|_| self.is_our_file(HAPROXY_CONFIG)).unwrap_or_default();
        let mut binds = config.lines().filter_map(|line| line.trim().strip_prefix("bind ")?.split(' ').next());
        let unit = self.unit("haproxy");
        (unit.active || unit.enabled)
            && binds.any(|bind| !bind.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_loopback()))
    }

    pub fn has_static_pod(&self, component: &str) -> bool {
        self.files.contains_key(&manifest_path(component))
    }
}

fn api_server(records: &Records, files: &BTreeMap<String, File>, network: &Network) -> Probe<Version> {
    let server =
        files.get(&manifest_path("kube-apiserver")).and_then(|file| StaticPod::parse(&file.content)?.address());
    let version =
        records.json::<serde_json::Value>("api-version").ok().and_then(|it| version_in(it["gitVersion"].as_str()?));
    match version {
        Some(version) => Probe::Up(version),
        None if server.is_some_and(|address| network.is_taken(address)) => Probe::of_failure(records, "api-failure"),
        None => Probe::Down,
    }
}

fn kubelet_name(subject: &str) -> Option<NodeName> {
    subject.split_once("system:node:")?.1.split([',', '/', ' ']).next()?.parse().ok()
}

fn unit(properties: &str) -> Option<(String, Unit)> {
    let name = properties.lines().find_map(|line| line.strip_prefix("Id=")?.strip_suffix(".service"))?;
    let is = |property: &str| properties.lines().any(|line| line == property);
    Some((name.into(), Unit { active: is("ActiveState=active"), enabled: is("UnitFileState=enabled") }))
}

fn file(name: &str, content: &str) -> Option<(String, File)> {
    let (mode, path) = name.split_once(' ')?;
    let private = u32::from_str_radix(mode, 8).ok()? & 0o004 == 0;
    Some((path.into(), File { content: content.into(), private }))
}

/// Computes usage as `df` does, without the blocks that are reserved for root.
fn disk(line: &str) -> Option<Disk> {
    let mut words = line.split_whitespace();
    let (used, free) = (words.next()?.parse::<u64>().ok()?, words.next()?.parse::<u64>().ok()?);
    let used_percent = used.saturating_mul(100).checked_div(used.saturating_add(free))?;
    Some(Disk { path: Vec::from_iter(words).join(" "), used_percent })
}

fn stamp(said: &str) -> Option<Stamp> {
    let mut words = said.split_whitespace();
    Some(Stamp { mode: u32::from_str_radix(words.next()?, 8).ok()?, digest: words.next()?.into() })
}

fn certified_name(entry: &str) -> Option<String> {
    match entry.trim().split_once(':')? {
        ("DNS", name) => Some(name.to_lowercase()),
        ("IP Address", address) => Some(address.parse::<IpAddr>().ok()?.to_string()),
        _ => None,
    }
}

fn not_after(line: &str) -> Option<Timestamp> {
    let date = line.strip_prefix("notAfter=")?.strip_suffix(" GMT")?;
    Timestamp::strptime("%b %e %H:%M:%S %Y %z", format!("{date} +0000")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(os: &str, arch: &str) -> Result<HostFacts, String> {
        HostFacts::parse(&Records::parse(format!("motd\0os\0{os}\0arch\0{arch}\n\0systemd\0yes").as_bytes()))
    }

    #[test]
    fn tells_platforms_apart() {
        let rocky = host("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", "aarch64").unwrap();
        assert_eq!(rocky.platform, Platform { family: OsFamily::Rhel, arch: Arch::Arm64 });
        assert_eq!(host("ID=alpine\nPRETTY_NAME=\"Alpine\"", "x86_64").unwrap_err(), "it runs \"Alpine\"");
        assert_eq!(host("ID=ubuntu", "riscv64").unwrap_err(), "its processor is \"riscv64\"");
    }

    #[test]
    fn finds_versions() {
        let said =
            ["Kubernetes v1.33.4", "v4.2.0+g0646808", "containerd github.com/containerd/containerd/v2 1.7.24~ds1 1.7"];
        assert_eq!(said.map(|text| version_in(text).unwrap().to_string()), ["v1.33.4", "v4.2.0", "v1.7.24"]);
    }

    #[test]
    fn reads_expiry_dates() {
        assert_eq!(not_after("notAfter=Jan  5 10:00:01 2028 GMT").unwrap().to_string(), "2028-01-05T10:00:01Z");
    }

    #[test]
    fn a_sysctl_may_name_an_interface_with_a_dot() {
        assert_eq!(sysctl_path("net.ipv4.conf.eth0/7.rp_filter"), "net/ipv4/conf/eth0.7/rp_filter");
        assert_eq!(sysctl_path("net/ipv4/conf/eth0.7/rp_filter"), "net/ipv4/conf/eth0.7/rp_filter");
    }
}
