//! Lists the settings that each Kubernetes minor takes, for `src/model/known.txt`: flags from the programs themselves, and
//! configuration keys from their Go types.

use crate::command::Run;
use crate::{Lab, VERSIONS};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Flags that `--help` leaves out. Each is listed for the minors that take it.
const HIDDEN: [(&str, &str, &str); 10] = [
    ("kube-apiserver", "apiserver-count", "int"),
    ("kube-apiserver", "audit-webhook-batch-initial-backoff", "duration"),
    ("kube-apiserver", "cloud-config", "string"),
    ("kube-apiserver", "cloud-provider", "string"),
    ("kube-apiserver", "default-watch-cache-size", "int"),
    ("kube-apiserver", "enable-logs-handler", "bool"),
    ("kube-apiserver", "kubelet-port", "uint"),
    ("kube-apiserver", "kubelet-read-only-port", "uint"),
    ("kube-controller-manager", "allow-untagged-cloud", "bool"),
    ("kube-controller-manager", "node-sync-period", "duration"),
];
/// So it does with the controllers' older names.
const ALIASES: &str = "attachdetach bootstrapsigner cloud-node-lifecycle clusterrole-aggregation cronjob csrapproving \
    csrcleaner csrsigning daemonset deployment disruption endpoint endpointslice endpointslicemirroring ephemeral-volume \
    garbagecollector horizontalpodautoscaling job legacy-service-account-token-cleaner namespace nodeipam nodelifecycle \
    persistentvolume-binder persistentvolume-expander podgc pv-protection pvc-protection replicaset replicationcontroller \
    resource-claim-controller resourcequota root-ca-cert-publisher route service serviceaccount serviceaccount-token \
    statefulset storage-version-gc svm tokencleaner ttl ttl-after-finished";
/// A repository, and a file of its types.
const TYPES: [(&str, &str); 6] = [
    ("kubelet", "config/v1beta1/types.go"),
    ("kube-proxy", "config/v1alpha1/types.go"),
    ("component-base", "config/v1alpha1/types.go"),
    ("component-base", "logs/api/v1/types.go"),
    ("component-base", "tracing/api/v1/types.go"),
    ("api", "core/v1/types.go"),
];
/// A scheduler's metrics name every feature gate, also those that have left `--help`.
const METRICS: &str = r#"ip link set lo up
"$0" --master=http://127.0.0.1:1 --leader-elect=false --authentication-skip-lookup --authorization-always-allow-paths=/metrics 2>/dev/null &
curl -fsk --noproxy '*' --retry 20 --retry-delay 1 --retry-all-errors https://127.0.0.1:10259/metrics
kill -KILL $!"#;

#[derive(clap::Args)]
pub struct Sources {
    /// Holds clones of Kubernetes' repositories api, component-base, kube-proxy and kubelet
    #[arg(long, value_name = "DIR")]
    repositories: PathBuf,
    /// An etcd binary. Give one of each series
    #[arg(long, value_name = "FILE", required = true)]
    etcd: Vec<PathBuf>,
}

/// The minors in which a program has a name of some kind with a type.
#[derive(Default)]
struct Table(BTreeMap<[String; 4], BTreeSet<u32>>);

impl Sources {
    pub fn list(&self, lab: &Lab) -> Result<String> {
        let mut table = Table::default();
        let latest: BTreeMap<u32, &str> =
            VERSIONS.iter().map(|it| Ok((it[2..4].parse()?, *it))).collect::<Result<_>>()?;
        for (minor, version) in &latest {
            let binaries = lab.binaries(version)?;
            table.add_flags(&binaries, *minor)?;
            table.add_gates(&binaries, *minor)?;
        }
        let oldest = *latest.keys().next().context("there is no version")?;
        for minor in
            (oldest..).take_while(|minor| self.git("kubelet", &["rev-parse", &format!("v0.{minor}.0")]).is_ok())
        {
            self.add_types(&mut table, minor)?;
        }
        self.etcd.iter().try_for_each(|binary| table.add_etcd(binary))?;
        Ok(table.to_text())
    }

    fn git(&self, repository: &str, arguments: &[&str]) -> Result<String> {
        Command::new("git").arg("-C").arg(self.repositories.join(repository)).args(arguments).run()
    }

    fn add_types(&self, table: &mut Table, minor: u32) -> Result<()> {
        let tag = format!("v0.{minor}.0");
        let files = TYPES.iter().map(|(repository, file)| self.git(repository, &["show", &format!("{tag}:{file}")]));
        let types = GoTypes::parse(&files.collect::<Result<String>>()?)?;
        for (program, root) in [("kubelet", "KubeletConfiguration"), ("kube-proxy", "KubeProxyConfiguration")] {
            let mut keys = vec![("apiVersion".to_owned(), "string"), ("kind".to_owned(), "string")];
            types.flatten("", root, &mut keys)?;
            for (path, of_type) in keys.iter().filter(|(path, _)| !path.is_empty()) {
                table.add(program, "key", path, of_type, minor);
            }
        }
        let groups = self.git("api", &["grep", "const GroupName", &tag, "--", "*/register.go"])?;
        for [version, group] in captures(r#"/(v\w+)/register.go:const GroupName = "(.+)""#, &groups)? {
            table.add("kube-apiserver", "api", &format!("{group}/{version}"), "-", minor);
        }
        for own in ["apiextensions.k8s.io", "apiregistration.k8s.io"] {
            ["v1", "v1beta1"]
                .iter()
                .for_each(|it| table.add("kube-apiserver", "api", &format!("{own}/{it}"), "-", minor));
        }
        Ok(())
    }
}

impl Table {
    fn add(&mut self, program: &str, kind: &str, name: &str, of_type: &str, minor: u32) {
        self.0.entry([program, kind, name, of_type].map(String::from)).or_default().insert(minor);
    }

    fn add_flags(&mut self, binaries: &Path, minor: u32) -> Result<()> {
        let mut helps = String::new();
        for program in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"] {
            let help = said(&binaries.join(program), &["--help"])?;
            for [name, of_type] in captures(r"(?m)^(?:  -\w, |      )--([\w.-]+)( \S+|) {2,}", &help)? {
                self.add(program, "flag", name, flag_type(of_type.trim()), minor);
            }
            helps += &help;
        }
        for (program, name, of_type) in HIDDEN {
            if !said(&binaries.join(program), &[&format!("--{name}=1"), "--help"])?.contains("unknown flag") {
                self.add(program, "flag", name, of_type, minor);
            }
        }
        let aliases = Vec::from_iter(ALIASES.split(' '));
        let refusal =
            said(&binaries.join("kube-controller-manager"), &[&format!("--controllers=none,{}", aliases.join(","))])?
                .replace('\\', "");
        ensure!(refusal.contains("\"none\""), "the controller manager does not name unknown controllers: {refusal}");
        for alias in aliases.into_iter().filter(|alias| !refusal.contains(&format!("\"{alias}\""))) {
            self.add("kube-controller-manager", "controller", alias, "-", minor);
        }
        for (program, kind, list) in [
            ("kube-apiserver", "plugin", r"list of admission plugins: ([\w, ]+)"),
            ("kube-controller-manager", "controller", r"All controllers: ([\w, -]+)"),
            ("kubernetes", "cipher", r"(?:Preferred|Insecure) values: ([\w, ]+)"),
        ] {
            let names = captures(list, &helps)?.into_iter().flat_map(|[names]| names.split(", "));
            names.for_each(|name| self.add(program, kind, name.trim(), "-", minor));
        }
        Ok(())
    }

    fn add_gates(&mut self, binaries: &Path, minor: u32) -> Result<()> {
        let scheduler = binaries.join("kube-scheduler");
        let metrics = Command::new("unshare").args(["--net", "sh", "-c", METRICS]).arg(&scheduler).run()?;
        for [name, stage, default] in captures(r#"feature_enabled\{name="(\w+)",stage="(\w*)"\} (\d)"#, &metrics)? {
            let other = format!("--feature-gates={name}={}", default == "0");
            let is_locked = !["ALPHA", "BETA"].contains(&stage)
                && said(&scheduler, &[&other, "--leader-elect-resource-lock=none"])?.contains("is locked to");
            let state =
                format!("{}{}", if is_locked { "always-" } else { "" }, if default == "1" { "on" } else { "off" });
            self.add("kubernetes", "gate", name, &state, minor);
        }
        // kubeadm takes either value of a locked gate from a file.
        let help = said(&binaries.join("kubeadm"), &["init", "--help"])?;
        for [name, default] in captures(r"(\w+)=true\|false \(.*default=(\w+)", &help)? {
            self.add("kubeadm", "gate", name, if default == "true" { "on" } else { "off" }, minor);
        }
        Ok(())
    }

    /// Its help gives no types, so each flag is tried.
    fn add_etcd(&mut self, binary: &Path) -> Result<()> {
        let version = said(binary, &["--version"])?;
        let minor = version.split('.').nth(1).context("it is no etcd")?.parse()?;
        let help = said(binary, &["--help"])? + "\n  --experimental-snapshot-catchup-entries\n";
        for [name] in BTreeSet::from_iter(captures(r"(?m)^ +--([a-z0-9-]+)(?: |$)", &help)?) {
            let answer = |value: &str| said(binary, &[&format!("--{name}={value}"), "--version"]);
            let answers = [answer("true")?, answer("7")?, answer("7s")?];
            let of_type = match answers.each_ref().map(|answer| answer.contains("etcd Version:")) {
                _ if answers[0].contains("provided but not defined") => continue,
                [true, false, false] => "bool",
                [false, true, false] => "int",
                [false, false, true] => "duration",
                _ => "string",
            };
            self.add("etcd", "flag", name, of_type, minor);
        }
        Ok(())
    }

    fn to_text(&self) -> String {
        let lines = self.0.iter().flat_map(|(words, minors)| {
            let minors = Vec::from_iter(minors.iter().copied());
            let line = |run: &[u32]| format!("{} {} {}\n", words.join(" "), run[0], run[run.len() - 1]);
            Vec::from_iter(minors.chunk_by(|a, b| a + 1 == *b).map(line))
        });
        let head =
            "# Made by `cargo lab known`. Program, kind, name, type, and the first and last minor that have it.\n";
        head.to_owned() + &lines.collect::<String>()
    }
}

/// By pflag's name for it.
fn flag_type(name: &str) -> &str {
    match name {
        "" => "bool",
        "int" | "int64" => "int",
        "int32" | "Level" => "int32",
        "uint" | "uint32" | "uint64" => "uint",
        "float" | "float32" => "float",
        "duration" | "quantity" | "ip" => name,
        "mapStringString" | "stringToString" => "pairs",
        _ => "string",
    }
}

/// Each struct's fields as their JSON name and type, and what each other type stands for.
struct GoTypes {
    structs: BTreeMap<String, Vec<(String, String)>>,
    others: BTreeMap<String, String>,
}

impl GoTypes {
    fn parse(source: &str) -> Result<Self> {
        let mut structs = BTreeMap::new();
        for [name, body] in captures(r"(?ms)^type (\w+) struct \{\n(.*?)^\}", source)? {
            let fields = captures(r#"(?m)^\t(?:\w+ +)?([^/\s]+) +`json:"(\w*)"#, body)?;
            let fields = fields.into_iter().map(|[of_type, key]| (key.to_owned(), of_type.to_owned()));
            structs.entry(name.to_owned()).or_insert(fields.collect());
        }
        let others = captures(r"(?m)^type (\w+) (\S+)$", source)?.into_iter();
        Ok(Self { structs, others: others.map(|[name, meant]| (name.to_owned(), meant.to_owned())).collect() })
    }

    /// `PATH[]` stands for a list's items, and `PATH.*` for a map's values.
    fn flatten(&self, path: &str, of_type: &str, keys: &mut Vec<(String, &'static str)>) -> Result<()> {
        let of_type = of_type.trim_start_matches('*');
        let mut note = |kind| keys.push((path.to_owned(), kind));
        if let Some(item) = of_type.strip_prefix("[]") {
            note("list");
            return self.flatten(&format!("{path}[]"), item, keys);
        } else if let Some((_, value)) = of_type.strip_prefix("map[").and_then(|rest| rest.split_once(']')) {
            note("map");
            return self.flatten(&format!("{path}.*"), value, keys);
        }
        match of_type.rsplit('.').next().unwrap_or(of_type) {
            "TypeMeta" => {}
            "string" | "Time" => note("string"),
            "bool" => note("bool"),
            "int" | "int64" => note("int"),
            "int32" => note("int32"),
            "uint32" | "uint64" => note("uint"),
            "float32" | "float64" => note("float"),
            "Duration" => note("duration"),
            "Quantity" | "QuantityValue" => note("quantity"),
            "TimeOrMetaDuration" => note("any"),
            name if self.others.contains_key(name) => self.flatten(path, &self.others[name], keys)?,
            name => {
                note("object");
                for (key, of_type) in
                    self.structs.get(name).with_context(|| format!("{path} has the unknown type {name}"))?
                {
                    self.flatten([path, key].join(".").trim_matches('.'), of_type, keys)?;
                }
            }
        }
        Ok(())
    }
}

/// Both of its outputs, whatever its status. It has no network, should it start after all.
fn said(binary: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("unshare").args(["--net", "timeout", "20"]).arg(binary).args(arguments).output()?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn captures<'a, const N: usize>(pattern: &str, text: &'a str) -> Result<Vec<[&'a str; N]>> {
    Ok(Regex::new(pattern)?.captures_iter(text).map(|found| found.extract().1).collect())
}
