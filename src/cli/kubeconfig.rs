//! `kubelift kubeconfig`

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use jiff::{Span, SpanRelativeTo};

use super::history::Entry;
use super::session::Session;
use super::{Common, Exit, Output, operator, record};
use crate::action::api::operators;
use crate::action::control_plane::kubeconfig::Person;
use crate::facts::{Facts, Operator, Operators, RunOutcome};
use crate::support::yaml;
use crate::ui::{self, Log, access_text};

#[derive(Args)]
pub struct Kubeconfig {
    /// Issue a kubeconfig for this user instead. It has no rights until an RBAC binding names the user or one of the
    /// user's groups
    #[arg(long, value_name = "NAME", value_parser = subject)]
    user: Option<String>,
    /// A group of that user. May be given several times
    #[arg(long = "group", value_name = "GROUP", value_parser = subject, requires = "user")]
    groups: Vec<String>,
    /// How long the user's kubeconfig is valid, up to 365d. It cannot be revoked before it expires
    #[arg(long, value_name = "TIME", default_value = "8h", value_parser = seconds, requires = "user")]
    ttl: u32,
    /// List the operators' kubeconfigs that are valid
    #[arg(long, conflicts_with = "user")]
    list: bool,
    /// Revoke every kubeconfig of this operator, or the kubeconfig with this id
    #[arg(long, value_name = "NAME", conflicts_with_all = ["user", "list"])]
    revoke: Option<String>,
}

impl Kubeconfig {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = Session::open(common, log)?;
        let Some(facts) = session.observe_trusted().await else { return Ok(Exit::Failed) };
        let cluster = &session.described;
        let operators = operator::list(&session, cluster).await?;
        if let Some(name) = &self.revoke {
            return revoke(&session, &facts, &operators, name).await;
        }
        if self.list {
            match common.output {
                Output::Text | Output::Prometheus | Output::Markdown => {
                    ui::print(&access_text::operators(&operators.valid))
                }
                Output::Json => ui::print_json(&operators.valid)?,
            }
            return Ok(Exit::Done);
        }
        let kubeconfig = match self.user.map(|name| Person { name, groups: self.groups, seconds: self.ttl }) {
            Some(person) => {
                let issued = operator::issue(&session, &operators.via, &person).await?;
                operator::with_addresses(&issued, cluster, &operators.via, &person.name)?
            }
            None => operator::kubeconfig(&session, cluster, &operators).await?.context(operator::NO_CA_KEY)?,
        };
        match common.output {
            Output::Text | Output::Prometheus | Output::Markdown => ui::print(&yaml::emit(&kubeconfig)),
            Output::Json => ui::print_json(&kubeconfig)?,
        }
        Ok(Exit::Done)
    }
}

/// Takes no lease, so that a run in progress cannot delay a revocation.
async fn revoke(session: &Session<'_>, facts: &Facts, operators: &Operators, name: &str) -> Result<Exit> {
    let is_named = |operator: &&Operator| operator.name == name || operator.id == name;
    let revoked = Vec::from_iter(operators.valid.iter().filter(is_named).cloned());
    if revoked.is_empty() {
        bail!("no valid kubeconfig has the name or the id {name}\n  fix: `kubelift kubeconfig --list` shows them");
    }
    let (via, count) = (&operators.via, ui::count(revoked.len(), "kubeconfig"));
    session.fleet.read(via, &operators::revoke(&revoked).to_string()).await.with_context(|| via.to_string())?;
    let left = Operators::read(&session.fleet, via).await?.valid;
    ensure!(!left.iter().any(|it| is_named(&it)), "a kubeconfig of {name} is still valid; run this again");
    let entry = Entry::begin(session, facts, None, record::run_id()?, format!("Revoke {count} of {name}")).await;
    entry.end(RunOutcome::Done).await;
    match session.common.output {
        Output::Text | Output::Prometheus | Output::Markdown => ui::print(&format!("Revoked {count}.\n")),
        Output::Json => ui::print_json(&revoked)?,
    }
    Ok(Exit::Done)
}

/// Refuses reserved names. Kubernetes and kubelift give those rights already, and `system:masters` bypasses RBAC.
fn subject(text: &str) -> Result<String, &'static str> {
    if text.starts_with("system:") || text.starts_with("kubelift:") || text == "kube-apiserver-kubelet-client" {
        return Err(
            "this name is reserved and already has rights; for an administrator's kubeconfig, leave --user out",
        );
    }
    let is_name = !text.is_empty() && text.len() <= 64 && !text.contains(|c: char| c.is_control() || ",\"".contains(c));
    is_name.then(|| text.into()).ok_or("expected a name of up to 64 characters, without a comma or `\"`")
}

fn seconds(text: &str) -> Result<u32, &'static str> {
    let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    let seconds = duration.and_then(|duration| duration.as_secs().try_into().ok());
    seconds.filter(|seconds| (1..=365 * 86_400).contains(seconds)).ok_or("expected a time from 1s to 365d, such as 8h")
}
