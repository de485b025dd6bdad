//! The bindings and tokens that `rbac.accounts` has ever created. They are found by their field manager, so kubelift
//! keeps no list.

use anyhow::{Context, Result};

use super::marks::{ACCOUNTS_MANAGER, APPLIED_PREFIX};
use super::{ApiFacts, Records, ask};
use crate::ssh::Fleet;
use crate::support::shell::template;

#[derive(Debug, Clone, PartialEq)]
pub struct Credential {
    pub kind: String,
    /// Empty for a ClusterRoleBinding.
    pub namespace: String,
    pub name: String,
}

impl Credential {
    pub async fn read_all(api: Option<&ApiFacts>, fleet: &Fleet) -> Result<Vec<Self>> {
        let Some(api) = api.filter(|api| api.applied.contains_key(&format!("{APPLIED_PREFIX}accounts"))) else {
            return Ok(Vec::new());
        };
        Self::read(api, fleet, |_, managers| managers.split(' ').any(|manager| manager == ACCOUNTS_MANAGER)).await
    }

    /// The Secrets that hold a long-lived service account token, whoever created them.
    pub async fn read_tokens(api: &ApiFacts, fleet: &Fleet) -> Result<Vec<Self>> {
        Self::read(api, fleet, |kind, _| kind == "Secret").await
    }

    /// `is_wanted` gets an object's kind and its field managers.
    async fn read(api: &ApiFacts, fleet: &Fleet, is_wanted: fn(&str, &str) -> bool) -> Result<Vec<Self>> {
        let probe = Records::script().include(template!("probe/credentials.sh"));
        let records = ask(fleet, &api.via, probe).await.context("cannot list the accounts' bindings and tokens")?;
        let parse = |line: &str| {
            let [kind, namespace, name, managers] = Vec::from_iter(line.split('\t'))[..] else { return None };
            is_wanted(kind, managers).then(|| Self {
                kind: kind.into(),
                namespace: namespace.into(),
                name: name.into(),
            })
        };
        Ok(records.text("credentials").lines().filter_map(parse).collect())
    }
}
