//! `kubelift config init`

use std::io::Write;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Args;
use dialoguer::Input;

use super::Usage;
use crate::inventory::default_version;
use crate::inventory::{Inventory, Live};
use crate::model::{Host, Version};
use crate::support::{terminal, yaml};
use crate::ui::Log;

#[derive(Args)]
pub struct Init {
    /// The DNS name of the cluster's API. It need not resolve
    #[arg(long)]
    name: Option<Host>,
    /// The control-plane nodes' addresses: one, or three for high availability
    #[arg(long, visible_alias = "masters", alias = "master", value_name = "IP,…", value_delimiter = ',')]
    control_planes: Vec<IpAddr>,
    /// The workers' addresses. With none, the control planes run workloads too
    #[arg(long, alias = "worker", value_name = "IP,…", value_delimiter = ',')]
    workers: Vec<IpAddr>,
    /// The SSH user [default: from your ssh configuration]
    #[arg(long, alias = "username")]
    user: Option<String>,
    /// The SSH private key [default: from your ssh configuration]
    #[arg(long, value_name = "FILE")]
    keyfile: Option<String>,
    /// The version to deploy [default: a supported one that this kubelift knows]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<Version>,
}

impl Init {
    pub fn run(mut self, path: &Path, log: &Log) -> Result<()> {
        check_is_new(path)?;
        if self.control_planes.is_empty() {
            if !terminal::can_ask() {
                bail!(Usage(
                    "there is no terminal to ask on; pass --control-planes, and see --help for the rest".into()
                ));
            }
            self.ask()?;
        }
        self.kubernetes_version.get_or_insert(default_version());
        let cluster = Inventory::parse(path, self.text().as_bytes())?.enrich(&Live::default())?;
        create(path, &self.text())?;
        cluster.warnings.iter().for_each(|warning| log.info(&format!("warning: {warning}")));
        log.info(&format!("Wrote {0}. Next: kubelift deploy --dry-run -c {0}", path.display()));
        Ok(())
    }

    fn ask(&mut self) -> Result<()> {
        if self.name.is_none() {
            let name = Input::new().with_prompt("The DNS name of the cluster's API").default(self.name().to_string());
            self.name =
                name.validate_with(|text: &String| text.parse::<Host>().map(drop)).interact_text()?.parse().ok();
        }
        self.control_planes = addresses("The control planes' IP addresses (one, or three)", false)?;
        if self.workers.is_empty() {
            self.workers = addresses("The workers' IP addresses (none to run workloads on the control planes)", true)?;
        }
        for (answer, question) in [(&mut self.user, "The SSH user"), (&mut self.keyfile, "The SSH key's file")] {
            if answer.is_none() {
                let text: String = Input::new()
                    .with_prompt(format!("{question} (empty to use your ssh configuration)"))
                    .allow_empty(true)
                    .interact_text()?;
                *answer = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
            }
        }
        Ok(())
    }

    fn name(&self) -> String {
        self.name.as_ref().map_or("k8s.internal".into(), Host::to_string)
    }

    fn text(&self) -> String {
        let word = |text: &str| {
            let mut value = text.into();
            crate::inventory::escape_templates(&mut value);
            yaml::emit(&value).trim_end().to_owned()
        };
        let setting = |key: &str, value: &Option<String>, example: &str| match value {
            Some(value) => format!("  {key}: {}\n", word(value)),
            None => format!("  # {key}: {example}\n"),
        };
        let nodes = |kind: &str, roles: &str, addresses: &[IpAddr]| -> String {
            let node = |(index, address): (usize, &IpAddr)| {
                format!(
                    "  - name: {kind}-{}\n    internal_address: {}\n    roles: [{roles}]\n",
                    index + 1,
                    word(&address.to_string())
                )
            };
            addresses.iter().enumerate().map(node).collect()
        };
        let roles = if self.workers.is_empty() { "control-plane, worker" } else { "control-plane" };
        [
            "# `kubelift config show` prints this with every default, and `kubelift deploy --dry-run` the plan.\n"
                .into(),
            format!("cluster_name: {}\n\n", word(&self.name())),
            "# Root, or a user with sudo. What is left out comes from your ssh's own settings.\n".into(),
            format!(
                "node_defaults:\n{}{}",
                setting("username", &self.user, "ubuntu"),
                setting("keyfile", &self.keyfile, "~/.ssh/id_ed25519")
            ),
            format!(
                "\nnodes:\n{}{}",
                nodes("master", roles, &self.control_planes),
                nodes("worker", "worker", &self.workers)
            ),
            self.kubernetes_version
                .map(|version| format!("\nservices:\n  kubeadm:\n    kubernetesVersion: {version}\n"))
                .unwrap_or_default(),
            "\n# The pod network is Cilium, unless `plugins` names another.\n".into(),
        ]
        .concat()
    }
}

pub fn check_is_new(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        bail!(Usage(format!(
            "{} is there already, and was not overwritten; name another file with -c",
            path.display()
        )));
    }
    Ok(())
}

/// Writes the file atomically, and fails if it exists.
pub fn create(path: &Path, text: &str) -> Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(text.as_bytes())?;
        file.persist_noclobber(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn addresses(question: &str, may_be_none: bool) -> Result<Vec<IpAddr>> {
    let parse = |text: &String| -> Result<Vec<IpAddr>, String> {
        let words = text.split([',', ' ']).filter(|word| !word.is_empty());
        let all: Vec<IpAddr> = words
            .map(|word| word.parse().map_err(|_| format!("{word} is not an IP address")))
            .collect::<Result<_, _>>()?;
        if all.is_empty() && !may_be_none { Err("give at least one address".into()) } else { Ok(all) }
    };
    let input = Input::new()
        .with_prompt(question)
        .allow_empty(may_be_none)
        .validate_with(|text: &String| parse(text).map(drop));
    Ok(parse(&input.interact_text()?).unwrap_or_default())
}
