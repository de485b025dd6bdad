//! The kubeadm preflight checks whose errors count as warnings.

use std::collections::HashSet;
use std::fmt;

const ALL: &str = "all";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IgnoredChecks(Vec<String>);

impl IgnoredChecks {
    /// Joins comma-separated lists. Of names that differ only in case, the first is kept.
    pub fn merge<'a>(lists: impl IntoIterator<Item = &'a str>) -> IgnoredChecks {
        let mut seen = HashSet::new();
        let names = lists.into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let names: Vec<&str> = names.filter(|name| !name.is_empty() && seen.insert(name.to_lowercase())).collect();
        // kubeadm refuses `all` beside other names.
        let names = if seen.contains(ALL) { vec![ALL] } else { names };
        IgnoredChecks(names.into_iter().map(str::to_owned).collect())
    }

    pub fn covers(&self, name: &str) -> bool {
        self.0.iter().any(|ignored| ignored == ALL || ignored.to_lowercase() == name.to_lowercase())
    }
}

impl fmt::Display for IgnoredChecks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}
