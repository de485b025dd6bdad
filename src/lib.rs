//! The product is the `kubelift` command. Nothing here is a stable API: it is public only for the tests.

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod support;

mod action;
mod backup;
mod facts;
mod manifest;
mod plan;
mod procedure;
mod run;
mod ssh;
mod ui;
