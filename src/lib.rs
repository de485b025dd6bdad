//! The product is the `kubelift` command. Nothing here is a stable API: it is public only for the tests.

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod yaml;

mod backup;
mod bundle;
mod component;
mod digest;
mod facts;
mod holes;
mod manifest;
mod plan;
mod procedure;
mod run;
mod shell;
mod ssh;
mod terminal;
mod ui;
