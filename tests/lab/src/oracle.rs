//! The inventory against KubeMarine: what each derives from the same file, and how fast. No host is involved.

use crate::usage::Usage;
use crate::{Kubelift, Run};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(clap::Args)]
pub struct Oracle {
    /// A Python that has the package kubemarine
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// Holds enrich.py and examples/
    #[arg(long, default_value = "../shared/kubemarine")]
    folder: PathBuf,
}

impl Oracle {
    pub fn bench(&self) -> Result<()> {
        let kubelift = Kubelift::build("release")?;
        let ours = |arguments: &str, file: &Path| {
            let mut command = Command::new(kubelift.binary());
            command.args(arguments.split(' ')).arg("-c").arg(file).env("PASS", "none");
            command
        };
        for name in ["allinone", "minimal", "miniha", "typical", "full"] {
            let file = self.folder.join(format!("examples/{name}-cluster.yaml"));
            let theirs = derived(&serde_json::from_str(&self.enrich(&file).run()?)?);
            let found = derived(&serde_json::from_str(&ours("config show -o json", &file).run()?)?);
            ensure!(found == theirs, "{name}: kubelift derives {found:#}, and KubeMarine {theirs:#}");
            println!("{name}: agrees");
        }
        let scratch = std::env::temp_dir().join(format!("kubelift-bench-{}.yaml", std::process::id()));
        let with = |nodes| fs::write(&scratch, inventory(nodes)).map(|()| scratch.as_path());
        let plan = "deploy --dry-run --offline";
        let (small, large) = (best(&mut ours(plan, with(500)?), 3)?, best(&mut ours(plan, with(5000)?), 3)?);
        let (show, theirs) = (best(&mut ours("config show", with(2000)?), 3)?, best(&mut self.enrich(&scratch), 1)?);
        fs::remove_file(&scratch)?;
        for (what, Usage { seconds, peak_megabytes, .. }) in
            [("plan, 500", small), ("plan, 5000", large), ("show, 2000", show), ("KubeMarine, 2000", theirs)]
        {
            println!("{what} nodes: {seconds:.3} s, {peak_megabytes:.0} MB");
        }
        println!("speedup {:.0} growth {:.1}", theirs.seconds / show.seconds, large.seconds / small.seconds);
        Ok(())
    }

    fn enrich(&self, file: &Path) -> Command {
        let mut command = Command::new(&self.python);
        command.arg(self.folder.join("enrich.py")).arg(file).env("PASS", "none");
        command
    }
}

/// What both must agree on. Only kubelift spells out the cluster's name as a certificate name; kubeadm adds it anyway.
fn derived(inventory: &Value) -> Value {
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let set = |list: &Value| BTreeSet::from_iter(each(list).iter().filter_map(|item| Some(item.as_str()?.to_owned())));
    let node = |node: &Value| json!([node["name"], set(&node["roles"]), node["internal_address"], node["address"]]);
    let (services, kubeadm) = (&inventory["services"], &inventory["services"]["kubeadm"]);
    let mut names = set(&kubeadm["apiServer"]["certSANs"]);
    names.retain(|name| inventory["cluster_name"] != **name);
    let ignored = services["kubeadm_flags"]["ignorePreflightErrors"].as_str().unwrap_or_default();
    json!({
        "nodes": Vec::from_iter(each(&inventory["nodes"]).iter().map(node)),
        "endpoint": kubeadm["controlPlaneEndpoint"],
        "subnets": [kubeadm["networking"]["podSubnet"], kubeadm["networking"]["serviceSubnet"]],
        "certificate names": names,
        "ignored": BTreeSet::from_iter(ignored.split(',')),
    })
}

/// A balancer, three control planes, and workers.
fn inventory(nodes: usize) -> String {
    let node = |index: usize| {
        let role = ["balancer", "control-plane", "control-plane", "control-plane"].get(index).unwrap_or(&"worker");
        format!(
            "- name: node-{index}\n  internal_address: 198.18.{}.{}\n  roles: [{role}]\n",
            index / 250,
            index % 250 + 1
        )
    };
    let nodes: String = (0..nodes).map(node).collect();
    format!(
        "cluster_name: k8s.example.com\nnode_defaults: {{keyfile: /dev/null, username: root}}\nservices: {{kubeadm: {{networking: {{podSubnet: 10.0.0.0/8}}}}}}\nnodes:\n{nodes}"
    )
}

fn best(command: &mut Command, runs: usize) -> Result<Usage> {
    Usage::quickest((0..runs).map(|_| Usage::of(command.stdout(Stdio::null()).stderr(Stdio::null()))))
}
