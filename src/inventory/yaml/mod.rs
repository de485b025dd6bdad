//! YAML with positions: parsing, merging, templates and edits.

pub mod edit;
pub mod encoding;
pub mod error;
pub mod field;
pub mod merge;
mod nesting;
pub mod origins;
pub mod parse;
pub mod secrets;
pub mod shape;
pub mod template;
pub mod tree;
