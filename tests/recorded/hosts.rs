//! The lab's three masters and two workers, as they answered after a deploy.

use crate::answer::Answer;
use crate::{backups, ssh};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const HOSTS: [(&str, u8); 5] =
    [("master-1", 11), ("master-2", 12), ("master-3", 13), ("worker-1", 21), ("worker-2", 22)];
/// The files of templates/probe whose answers are replayed.
const PROBES: [&str; 9] =
    ["host", "cluster", "etcd", "generated", "manifests", "workloads", "api-uses", "admission", "installation"];
/// Stands for NUL in the recordings, so that they are text.
const NUL: &str = "␀";

const LAST_OF_A_RESET: &str = "rm -rf /var/cache/kubelift /var/lib/kubelift /etc/kubelift";

type Edit = Box<dyn Fn(&str, &str, &mut Answer) + Send>;

pub struct Hosts {
    pub dir: TempDir,
    /// kubelift's environment has these too.
    pub variables: Vec<(String, String)>,
    sockets: TempDir,
    replay: Arc<Mutex<Replay>>,
}

#[derive(Default)]
struct Replay {
    edits: Vec<Edit>,
    /// The hosts that have been sent a script that changes something.
    changed: Vec<&'static str>,
    /// The hosts that have been sent a reset's last step.
    wiped: Vec<&'static str>,
    /// Every script, with the files in it decoded.
    received: String,
    /// The operators' bindings that runs have made, and the lines of the history.
    bindings: Vec<Value>,
    history: Vec<String>,
}

impl Replay {
    /// Answers the scripts about operators and the history, from what earlier ones have written.
    fn keep_books(&mut self, script: &str, has: impl Fn(&str) -> bool) -> Option<String> {
        let variable = |name: &str| shlex::Shlex::new(script.split_once(&format!("\n{name}="))?.1).next();
        let deleted =
            script.lines().find(|line| line.starts_with("own_kubectl delete clusterrolebinding ")).unwrap_or_default();
        self.bindings.retain(|binding| !deleted.contains(binding["metadata"]["name"].as_str().unwrap()));
        if has("probe/operators") {
            return Some(format!(
                "\0ca\0{}\0ca-key\0yes\0bindings\0{}\0complete\0yes",
                ca(),
                json!({ "items": self.bindings })
            ));
        } else if has("probe/history") {
            return Some(format!("\0runs\0{}\0complete\0yes", self.history.join("\n")));
        }
        self.bindings.extend(variable("BINDING").map(|text| serde_json::from_str(&text).unwrap()));
        self.history.extend(variable("ENTRIES"));
        None
    }
}

impl Hosts {
    pub fn new() -> Self {
        let (dir, sockets) = (TempDir::new().unwrap(), TempDir::new_in("/tmp").unwrap());
        let hosts = Self { dir, variables: Vec::new(), sockets, replay: Arc::default() };
        fs::copy(recording("cluster.yaml"), hosts.path("cluster.yaml")).unwrap();
        let program = hosts.sockets.path().join("ssh");
        // Another test's fork may hold this file open for writing, and it could then not be run.
        assert_cmd::Command::new("tee").arg(&program).write_stdin(ssh::PROGRAM).assert().success();
        fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
        for (name, last) in HOSTS {
            hosts.serve(&format!("192.0.2.{last}"), name, |_| {});
        }
        hosts
    }

    /// One more host answers at `address`. The inventory and the API do not know it yet.
    pub fn add_copy_of_worker_1(&self, name: &str, address: &str) {
        let (name, own_address) = (name.to_owned(), address.to_owned());
        self.serve(address, "worker-1", move |answer| {
            answer.0 = answer.0.replace("worker-1", &name).replace("192.0.2.21", &own_address);
            answer.set("machine-id", &name);
        });
    }

    /// `adapt` makes the answers of the recorded `host` those of the host at `address`.
    fn serve(&self, address: &str, host: &'static str, adapt: impl Fn(&mut Answer) + Send + Sync + 'static) {
        let replay = self.replay.clone();
        let shell = move |script: &str, stdout: &mut File, stderr: &mut File| {
            run(&replay, host, &adapt, script, stdout, stderr)
        };
        ssh::serve(&self.sockets.path().join(address), Arc::new(shell));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// From now on, changes the answers to `probe` of each host whose name starts with `hosts`.
    pub fn edit(&self, hosts: &'static str, probe: &'static str, edit: impl Fn(&mut Answer) + Send + 'static) {
        let chosen = move |host: &str, asked: &str, answer: &mut Answer| {
            if host.starts_with(hosts) && asked == probe {
                edit(answer)
            }
        };
        self.replay.lock().unwrap().edits.push(Box::new(chosen));
    }

    /// Makes the hosts those of another cluster with the same name, nodes and addresses.
    pub fn give_another_id(&self) {
        for probe in ["host", "cluster"] {
            self.edit("", probe, |answer| answer.replace(&id(), "another"));
        }
    }

    pub fn edit_inventory(&self, old: &str, new: &str) {
        let text = self.read("cluster.yaml");
        assert!(text.contains(old), "the inventory has no {old}:\n{text}");
        fs::write(self.path("cluster.yaml"), text.replacen(old, new, 1)).unwrap();
    }

    pub fn received(&self) -> String {
        self.replay.lock().unwrap().received.clone()
    }

    pub fn forget_what_was_received(&self) {
        self.replay.lock().unwrap().received.clear();
    }

    pub fn forget_the_id(&self) {
        self.edit_inventory(&format!("cluster_id: {}\n", id()), "");
    }

    pub fn kubelift(&self, arguments: &str) -> Command {
        let path = format!("{}:{}", self.sockets.path().display(), std::env::var("PATH").unwrap());
        let mut kubelift = Command::new(env!("CARGO_BIN_EXE_kubelift"));
        kubelift.envs(self.variables.clone()).args(arguments.split(' ')).current_dir(&self.dir).env("PATH", path);
        kubelift
    }

    /// Runs kubelift, which must exit with `code`, and returns all that it has printed.
    #[track_caller]
    pub fn run(&self, arguments: &str, code: i32) -> String {
        self.run_in("", arguments, code)
    }

    #[track_caller]
    pub fn run_in(&self, dir: &str, arguments: &str, code: i32) -> String {
        let output = self.kubelift(arguments).current_dir(self.path(dir)).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "kubelift {arguments}\n{text}");
        text
    }

    /// kubelift must exit with `code`, say all of `words`, and change no host.
    #[track_caller]
    pub fn says(&self, arguments: &str, code: i32, words: &[&str]) -> String {
        self.replay.lock().unwrap().changed.clear();
        let text = self.run(arguments, code);
        assert!(words.iter().all(|word| text.contains(word)), "kubelift {arguments} does not say {words:?}:\n{text}");
        assert_eq!(self.replay.lock().unwrap().changed, [""; 0], "kubelift {arguments}");
        text
    }
}

/// The recorded cluster's ca.crt.
pub fn ca() -> String {
    let kubeconfig: Value = serde_yaml::from_str(&recorded("master-1", "kubeconfig").0).unwrap();
    let authority = kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    String::from_utf8(BASE64_STANDARD.decode(authority).unwrap()).unwrap()
}

/// The recorded cluster's.
pub fn id() -> String {
    let inventory = fs::read_to_string(recording("cluster.yaml")).unwrap();
    inventory.lines().find_map(|line| line.strip_prefix("cluster_id: ")).unwrap().into()
}

fn recording(name: &str) -> PathBuf {
    Path::new(ROOT).join("tests/recorded/answers").join(name)
}

pub fn recorded(host: &str, probe: &str) -> Answer {
    let path = recording(&format!("{host}.{probe}.txt"));
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    Answer(text.replace(NUL, "\0"))
}

fn run(
    replay: &Mutex<Replay>,
    host: &'static str,
    adapt: impl Fn(&mut Answer),
    script: &str,
    stdout: &mut File,
    stderr: &mut File,
) -> io::Result<u32> {
    let has = |template: &str| {
        let text = fs::read_to_string(format!("{ROOT}/templates/{template}.sh")).unwrap();
        script.contains(text.trim_start_matches("#!/bin/sh\n"))
    };
    replay.lock().unwrap().received.extend([script.to_owned()].into_iter().chain(files_in(script)));
    if [script.to_owned()].into_iter().chain(files_in(script)).any(|text| text.contains(LAST_OF_A_RESET)) {
        replay.lock().unwrap().wiped.push(host);
    }
    if has("run/lease") && script.contains("\nhold\n") {
        stderr.write_all(b"held\n")?;
        loop {
            std::thread::sleep(Duration::from_millis(100));
            stderr.write_all(b"\n")?;
        }
    }
    if has("run/detach") || has("run/write") {
        replay.lock().unwrap().changed.push(host);
        return Ok(0);
    }
    // A drain finds its Node gone, and no pod.
    if has("cluster/request") {
        if !script.contains("request GET") {
            replay.lock().unwrap().changed.push(host);
        }
        return stdout
            .write_all(if script.contains("/nodes/") { b"{}404" } else { br#"{"items": []}200"# })
            .map(|()| 0);
    }
    if script.contains("\ncat /var/lib/kubelift/backups/scheduled/") {
        let whole = backups::stream(&Answer(String::new()));
        let kept = if script.contains("_v0.0.0.gz") { &whole[..100] } else { &whole };
        return flate2::write::GzEncoder::new(stdout, Default::default()).write_all(kept).map(|()| 0);
    }
    if script.contains("/run/kubelift/render/") {
        return stdout.write_all(b"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: rendered}\n").map(|()| 0);
    }
    if let Some(answer) = replay.lock().unwrap().keep_books(script, has) {
        return stdout.write_all(answer.as_bytes()).map(|()| 0);
    }
    let is_kubeconfig = script.contains("kubeadm kubeconfig user").then_some("kubeconfig");
    let probe = PROBES.into_iter().find(|probe| has(&format!("probe/{probe}"))).or(is_kubeconfig);
    let mut answer = match probe {
        Some(probe) => {
            // An import's draft has other settings than the inventory, and kubeadm makes something else of them.
            let name = if probe == "generated" && script.contains("SHARED=yes") && is_import(script) {
                "import"
            } else {
                probe
            };
            record(host, name, script);
            recorded(host, name)
        }
        None if has("cluster/backup") => Answer(String::new()),
        None if has("probe/credentials") => Answer("\0complete\0yes".into()),
        // No download is missing, and no port is blocked.
        None => {
            let urls = script
                .split(['\n', '\''])
                .map(|word| word.trim_start_matches("URLS="))
                .filter(|word| word.starts_with("http"));
            Answer(urls.map(|url| format!("\0{url}\0status 200")).collect::<String>() + "\0complete\0yes")
        }
    };
    if probe == Some("host") {
        answer.set("clock", &jiff::Timestamp::now().as_second().to_string());
        adapt(&mut answer);
    }
    if probe == Some("host") && replay.lock().unwrap().wiped.contains(&host) {
        answer.wipe();
        return stdout.write_all(answer.0.as_bytes()).map(|()| 0);
    }
    let unrecorded =
        ["credentials", "drift", "resources", "old-network"].into_iter().find(|probe| has(&format!("probe/{probe}")));
    let asked = probe.or(has("cluster/backup").then_some("backup")).or(unrecorded).unwrap_or_default();
    replay.lock().unwrap().edits.iter().for_each(|edit| edit(host, asked, &mut answer));
    stdout.write_all(&if asked == "backup" { backups::stream(&answer) } else { answer.0.into() }).map(|()| 0)
}

fn is_import(script: &str) -> bool {
    files_in(script)
        .filter(|file| file.contains("KubeletConfiguration"))
        .all(|file| !file.contains("imageGCHighThresholdPercent"))
}

fn files_in(script: &str) -> impl Iterator<Item = String> {
    script.lines().filter_map(|line| String::from_utf8(BASE64_STANDARD.decode(line).ok()?).ok())
}

/// Where KUBELIFT_RECORD_WITH names the lab's program, an answer that is missing is taken from the running lab.
fn record(host: &str, probe: &str, script: &str) {
    let path = recording(&format!("{host}.{probe}.txt"));
    let Some(lab) = std::env::var_os("KUBELIFT_RECORD_WITH").filter(|_| !path.exists()) else { return };
    let said = assert_cmd::Command::new(lab).args(["ssh", host, "--", "sh -s"]).write_stdin(script).assert().success();
    let said = String::from_utf8_lossy(&said.get_output().stdout).replacen("--kubelift-begins--\n", "", 1);
    // The recording is to hold no key, and its certificates are never to expire.
    let lasting = |line: &str| match (line.split_once("client-key-data:"), line.split_once("notAfter=")) {
        (Some((margin, _)), _) => format!("{margin}client-key-data: bm9uZQ==\n"),
        (_, Some((start, _))) => format!("{start}notAfter=Jan  1 00:00:00 2099 GMT\n"),
        _ => line.into(),
    };
    fs::write(path, said.split_inclusive('\n').map(lasting).collect::<String>().replace('\0', NUL)).unwrap();
}
