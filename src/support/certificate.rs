//! X.509 certificates in PEM.

use x509_parser::pem::Pem;
use x509_parser::x509::AttributeTypeAndValue;

use super::digest::Digest;

#[derive(Debug, Clone, PartialEq)]
pub struct Certificate {
    /// The digest of its DER encoding.
    pub digest: Digest,
    pub organization: Option<String>,
    pub unit: Option<String>,
    pub is_self_issued: bool,
}

impl Certificate {
    /// The certificates in the file's order. Unreadable ones are left out.
    pub fn all_in(pem: &[u8]) -> Vec<Self> {
        Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(|block| Self::parse(&block)).collect()
    }

    fn parse(block: &Pem) -> Option<Self> {
        let certificate = block.parse_x509().ok()?;
        let text = |attribute: Option<&AttributeTypeAndValue<'_>>| Some(attribute?.as_str().ok()?.to_owned());
        Some(Self {
            digest: Digest::of(&block.contents),
            organization: text(certificate.subject().iter_organization().next()),
            unit: text(certificate.subject().iter_organizational_unit().next()),
            is_self_issued: certificate.subject() == certificate.issuer(),
        })
    }
}
