//! `kubelift config import`

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::session::Session;
use super::{Common, init};
use crate::facts::{Generated, GeneratorProbe, Installation, Unusable};
use crate::inventory::{Inventory, escape_templates};
use crate::model::{Host, Passthrough};
use crate::procedure::import;
use crate::support::yaml;
use crate::ui::Log;

#[derive(Args)]
pub struct Import {
    /// The SSH address of one of the cluster's control-plane hosts
    address: Host,
    /// The SSH user [default: from your ssh configuration]
    #[arg(long, alias = "username")]
    user: Option<String>,
    /// The SSH private key [default: from your ssh configuration]
    #[arg(long, value_name = "FILE")]
    keyfile: Option<String>,
    /// The known_hosts file [default: from your ssh configuration]
    #[arg(long, value_name = "FILE")]
    known_hosts: Option<String>,
}

impl Import {
    pub async fn run(self, common: &Common, log: &Log) -> Result<()> {
        let (path, login) = (common.inventory(), self.login()?);
        init::check_is_new(path)?;
        // A placeholder inventory, only for connecting. The real internal address is not known yet, and is not used.
        let node = json!({ "name": "host", "internal_address": "127.0.0.1", "connect_to": self.address.to_string(), "roles": "control-plane" });
        let mut alone = json!({ "cluster_name": "import", "node_defaults": login, "nodes": [node] });
        escape_templates(&mut alone);
        let session = Session::of(Inventory::parse(path, yaml::emit(&alone).as_bytes())?, common, log)?;
        let mut facts = session.observe().await;
        match facts.unusable.values().next() {
            Some(Unusable::Unreachable(error)) => bail!("{}: {error}\n  fix: {}", self.address, error.fix()),
            Some(Unusable::Unsupported(what)) => bail!("{} is not supported: {what}", self.address),
            None => {}
        }
        let probe = import::Import::new(path, &facts, &self.address, &login)?.probe()?;
        let probes = facts.hosts.keys().map(|name| GeneratorProbe { node: name.clone(), ..probe.clone() }).collect();
        facts.generated = Generated::read(probes, &session.fleet).await;
        let import = import::Import::new(path, &facts, &self.address, &login)?;
        init::create(path, &import.inventory(&Installation::read(import.api, &session.fleet).await?)?)?;
        log.info(&format!(
            "Wrote {0}. Its first comments list what kubelift leaves alone. Next: kubelift deploy --dry-run -c {0}",
            path.display()
        ));
        Ok(())
    }

    /// Makes paths absolute, because a flag's path is relative to the working directory, but an inventory's path is
    /// relative to the inventory.
    fn login(&self) -> Result<Passthrough> {
        let mut login = Passthrough::from_iter(self.user.iter().map(|user| ("username".into(), user.as_str().into())));
        for (key, path) in [("keyfile", &self.keyfile), ("known_hosts", &self.known_hosts)] {
            let Some(path) = path else { continue };
            let whole = if path.starts_with('~') { path.into() } else { std::path::absolute(path)? };
            login.insert(key.into(), whole.to_string_lossy().into());
        }
        Ok(login)
    }
}
