//! What every command takes that works on the nodes in turn.

use anyhow::{Result, bail};
use clap::Args;

use super::Usage;
use super::session::Session;
use crate::facts::Facts;
use crate::model::NodeName;
use crate::plan::Plan;

#[derive(Args)]
pub struct Rolling {
    /// Stop once this node is back in service. Run the command without this flag to do the rest
    #[arg(long, value_name = "NODE")]
    stop_after: Option<NodeName>,
}

impl Rolling {
    /// etcd's leader usually goes last, and the fullest worker first. Which nodes come before the stop must depend on neither.
    pub fn prepare(&self, session: &Session<'_>, facts: &mut Facts) -> Result<()> {
        let Some(name) = &self.stop_after else { return Ok(()) };
        if session.described.node(name).is_none() {
            bail!(Usage(format!("--stop-after: {name} is not in the inventory")));
        }
        facts.hosts.values_mut().for_each(|host| host.etcd.leader = false);
        facts.has_a_stop = true;
        Ok(())
    }

    pub fn cut(&self, mut plan: Plan) -> Plan {
        self.stop_after.iter().for_each(|name| plan.stop_after(name));
        plan
    }
}
