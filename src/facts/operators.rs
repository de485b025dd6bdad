//! The administrators' certificates that kubelift has issued. Each has its rights through a binding of its own.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::marks::OPERATOR_LABEL;
use super::records::{List, Records};
use crate::model::NodeName;
use crate::ssh::Fleet;
use crate::support::certificate::Certificate;
use crate::support::digest::Digest;
use crate::support::shell::template;

/// A stored format: the annotation of the certificate's binding.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Operator {
    /// Names the certificate's own group, and the binding.
    pub id: String,
    pub name: String,
    pub machine: String,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// The digests of this certificate, and of the CA certificate that signed it.
    pub certificate: Digest,
    pub ca: Digest,
}

pub struct Operators {
    /// The control plane that answered.
    pub via: NodeName,
    /// The oldest comes first.
    pub valid: Vec<Operator>,
    /// Their certificates have expired, or their CA has been replaced.
    pub lapsed: Vec<Operator>,
    /// The digest of the CA's certificate that signs now. `None` where the CA's key is not on the host.
    pub signer: Option<Digest>,
}

impl Operators {
    pub async fn read(fleet: &Fleet, via: &NodeName) -> Result<Self> {
        let probe = Records::script().set("LABEL", OPERATOR_LABEL).include(template!("probe/operators.sh"));
        let records = super::ask(fleet, via, probe).await?;
        let trusted =
            Vec::from_iter(Certificate::all_in(records.text("ca").as_bytes()).into_iter().map(|it| it.digest));
        let described =
            |binding: &Value| serde_json::from_str(binding["metadata"]["annotations"][OPERATOR_LABEL].as_str()?).ok();
        let mut all: Vec<Operator> = records.json::<List>("bindings")?.items.iter().filter_map(described).collect();
        all.sort_by_key(|operator| operator.issued);
        let (valid, lapsed) = all.into_iter().partition(|it| it.expires > Timestamp::now() && trusted.contains(&it.ca));
        Ok(Self {
            via: via.clone(),
            valid,
            lapsed,
            signer: trusted.into_iter().next().filter(|_| records.has("ca-key")),
        })
    }
}
