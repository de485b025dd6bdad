//! Differences between texts, as a plan shows them.

use similar::TextDiff;

pub fn unified(old: &str, new: &str, context_lines: usize) -> String {
    TextDiff::from_lines(old, new).unified_diff().context_radius(context_lines).missing_newline_hint(false).to_string()
}
