//! kubelift's verdicts on settings, against those of the real programs, which run as plain processes on one host.

use crate::scenario::Scenario;
use anyhow::{Context, Result, ensure};
use lab::{Host, Run};
use serde_json::{Map, Value};
use std::fs;
use std::process::Command;

pub const VERSIONS: [&str; 4] = ["1.34.3", "1.33.4", "1.32.3", "1.31.4"];
/// How many settings each inventory of a version is offered. Few show what one needs; many, what two do to each other.
const OFFERED: [usize; 3] = [60, 200, 500];
const PLACES: [(&str, &[&str]); 7] = [
    ("kubeadm", &["kubeadm"]),
    ("etcd", &["kubeadm", "etcd", "local", "extraArgs"]),
    ("kube-apiserver", &["kubeadm", "apiServer", "extraArgs"]),
    ("kube-controller-manager", &["kubeadm", "controllerManager", "extraArgs"]),
    ("kube-scheduler", &["kubeadm", "scheduler", "extraArgs"]),
    ("kubelet", &["kubeadm_kubelet"]),
    ("kube-proxy", &["kubeadm_kube-proxy"]),
];

struct Setting {
    program: &'static str,
    values: Map<String, Value>,
    /// Where kubelift refuses it, the program itself may well start.
    harms_the_cluster: bool,
}

fn settings() -> Result<Vec<Setting>> {
    let (mut program, mut all) = ("", Vec::new());
    for line in include_str!("files/settings.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix('[') {
            program = name.trim_end_matches(']');
            continue;
        }
        let pattern = line.trim_start_matches("! ");
        let (start, rest) = pattern.split_once('<').unwrap_or((pattern, ">"));
        let (choices, end) = rest.split_once('>').context("a `<` has no `>`")?;
        for choice in choices.split('|') {
            let values = serde_yaml::from_str(&format!("{{{start}{choice}{end}}}")).context(line)?;
            all.push(Setting { program, values, harms_the_cluster: line.starts_with('!') });
        }
    }
    Ok(all)
}

fn merge(into: &mut Value, from: &Map<String, Value>) {
    for (key, value) in from {
        match value {
            Value::Object(inner) if into[key].is_object() => merge(&mut into[key], inner),
            _ => into[key] = value.clone(),
        }
    }
}

impl Setting {
    fn added_to(&self, inventory: &Value) -> Value {
        let mut inventory = inventory.clone();
        let path = PLACES.iter().filter(|(program, _)| *program == self.program).flat_map(|(_, path)| *path);
        merge(path.fold(&mut inventory["services"], |value, key| &mut value[key]), &self.values);
        inventory
    }
}

struct Bench<'a> {
    s: &'a Scenario,
    host: Host<'a>,
    plain: Value,
}

impl<'a> Bench<'a> {
    fn of(s: &'a Scenario, version: &str) -> Result<Self> {
        let host = s.lab.host("master-1")?;
        host.write("/opt/programs/run", include_str!("files/programs.sh"))?;
        host.sh("bash /opt/programs/run clear")?;
        Command::new("cp").arg("-rT").arg(s.lab.binaries(version)?).arg(host.path("/opt/programs")?).run()?;
        let mut plain: Value = serde_yaml::from_str(&fs::read_to_string(s.lab.inventory())?)?;
        plain["services"]["kubeadm"]["kubernetesVersion"] = format!("v{version}").into();
        Ok(Self { s, host, plain })
    }

    fn kubelift(&self, arguments: &str, inventory: &Value) -> Result<String> {
        fs::write(self.s.lab.folder().join("compared.yaml"), inventory.to_string())?;
        let mut kubelift = Command::new(self.s.kubelift.binary());
        kubelift.args(arguments.split(' ')).args(["-c", "compared.yaml"]).current_dir(self.s.lab.folder()).run()
    }

    fn is_accepted(&self, inventory: &Value) -> bool {
        self.kubelift("config validate", inventory).is_ok()
    }

    /// Has kubeadm write each program's files, from those that kubelift renders.
    fn prepare(&self, inventory: &Value) -> Result<()> {
        let rendered = self.s.lab.folder().join("compared");
        let _ = fs::remove_dir_all(&rendered);
        self.kubelift("deploy --dry-run --offline --render-dir compared", inventory)?;
        let configuration = fs::read_to_string(rendered.join("master-1/run/kubelift/kubeadm-init.yaml"))?;
        self.host.ssh("bash /opt/programs/run prepare").run_with(configuration.as_bytes())?;
        let proxy = configuration.split("\n---\n").find(|document| document.contains("kind: KubeProxyConfiguration"));
        self.host.write("/run/programs/kube-proxy.yaml", proxy.context("kube-proxy has no configuration")?)?;
        PLACES[1..].iter().try_for_each(|(program, _)| self.set(program, &Map::new()))
    }

    /// Gives a program these values too, as they stand.
    fn set(&self, program: &str, values: &Map<String, Value>) -> Result<()> {
        let file = |ending| self.host.path(&format!("/run/programs/{program}.{ending}"));
        let mut document: Value = serde_yaml::from_str(&fs::read_to_string(file("yaml")?)?)?;
        let Some(command) = document["spec"]["containers"][0]["command"].as_array() else {
            merge(&mut document, values);
            return Ok(fs::write(file("json")?, document.to_string())?);
        };
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        // As kubeadm does, each replaces the flag of its name.
        let is_kept = |flag: &String| !values.keys().any(|name| flag.starts_with(&format!("--{name}=")));
        let added = values.iter().map(|(name, value)| format!("--{name}={}", text(value)));
        let flags = command[1..].iter().map(text).filter(is_kept).chain(added);
        Ok(fs::write(file("flags")?, flags.map(|flag| flag + "\n").collect::<String>())?)
    }

    fn start(&self, programs: &str) -> Result<String> {
        self.host.sh(&format!("bash /opt/programs/run start {programs}"))
    }
}

/// Goes on after a failure, to report them all.
pub fn on_each(s: &Scenario, versions: &[&str], check: fn(&Scenario, &str) -> Result<()>) -> Result<()> {
    let failed = |version: &&&str| check(s, version).inspect_err(|error| eprintln!("{version}: {error:#}")).is_err();
    let failed = Vec::from_iter(versions.iter().filter(failed));
    ensure!(failed.is_empty(), "the verdicts differ on {failed:?}");
    Ok(())
}

pub fn what_we_accept_starts(s: &Scenario, version: &str) -> Result<()> {
    let seed = std::env::var("KUBELIFT_LAB_SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
    let mut random = fastrand::Rng::with_seed(seed ^ version.replace('.', "").parse::<u64>()?);
    let (bench, mut settings, mut failures) = (Bench::of(s, version)?, settings()?, Vec::new());
    for offered in OFFERED {
        random.shuffle(&mut settings);
        let (mut inventory, mut taken) = (bench.plain.clone(), Vec::<&Setting>::new());
        for setting in settings.iter().take(offered) {
            let is_new =
                !taken.iter().any(|it| it.program == setting.program && it.values.keys().eq(setting.values.keys()));
            if is_new && bench.is_accepted(&setting.added_to(&inventory)) {
                inventory = setting.added_to(&inventory);
                taken.push(setting);
            }
        }
        eprintln!("{version}: {} settings of {offered} are accepted", taken.len());
        ensure!(!taken.is_empty(), "kubelift accepts nothing");
        let all = "etcd kube-apiserver kube-proxy kube-scheduler kube-controller-manager kubelet";
        let started = bench.prepare(&inventory).and_then(|()| bench.start(all));
        failures.extend(started.err().map(|error| format!("{error:#}\nwith {}", inventory["services"])));
    }
    ensure!(failures.is_empty(), "seed {seed}:\n{}", failures.join("\n\n"));
    Ok(())
}

pub fn what_we_refuse_does_not(s: &Scenario, version: &str) -> Result<()> {
    let (bench, settings, mut started) = (Bench::of(s, version)?, settings()?, Vec::new());
    bench.prepare(&bench.plain)?;
    for (program, _) in &PLACES[1..] {
        let own = settings.iter().filter(|setting| setting.program == *program && !setting.harms_the_cluster);
        let refused = Vec::from_iter(own.filter(|setting| !bench.is_accepted(&setting.added_to(&bench.plain))));
        for setting in &refused {
            bench.set(program, &setting.values)?;
            started.extend(
                bench.start(program).ok().map(|_| format!("{program} {}", Value::from(setting.values.clone()))),
            );
        }
        eprintln!("{version}: {} settings of {program} are refused", refused.len());
        // The next programs need it, and a bench on which nothing starts would prove nothing.
        bench.set(program, &Map::new())?;
        bench.start(program)?;
    }
    ensure!(started.is_empty(), "kubelift refuses what works: {started:#?}");
    Ok(())
}
