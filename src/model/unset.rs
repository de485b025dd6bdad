//! Inventory values whose environment variables are not set. A command fails only if it uses one of them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::support::secrets::secret;
use crate::support::yaml::error::{InventoryError, InventoryErrors};

#[derive(Debug, Clone, Default)]
pub struct Unset {
    pub(crate) file: PathBuf,
    /// The error for each value, by the name of its placeholder.
    pub(crate) values: BTreeMap<String, InventoryError>,
}

impl Unset {
    /// Fails if `used` contains the placeholder of any unset value.
    pub fn check_against(&self, used: &impl Serialize) -> Result<(), InventoryErrors> {
        let text = if self.values.is_empty() { String::new() } else { serde_json::json!(used).to_string() };
        self.check(|name, _| text.contains(&secret(name)))
    }

    /// Fails if any unset value is within one of `sections`.
    pub fn check_sections(&self, sections: &[&str]) -> Result<(), InventoryErrors> {
        self.check(|_, error| sections.iter().any(|section| error.path.starts_with(section)))
    }

    fn check(&self, is_used: impl Fn(&str, &InventoryError) -> bool) -> Result<(), InventoryErrors> {
        let used = self.values.iter().filter(|(name, error)| is_used(name, error));
        let errors = Vec::from_iter(used.map(|(_, error)| error.clone()));
        if errors.is_empty() { Ok(()) } else { Err(InventoryErrors::new(&self.file, errors)) }
    }
}
