//! The real binary, against an `ssh` that replays what the lab's hosts have answered. See docs/lab.md.

mod answer;
mod backups;
mod hosts;
mod identity;
mod illness;
mod large;
mod local_files;
mod operators;
mod pull_request;
mod rotation;
mod secrets;
mod ssh;
mod unfinished;
mod upkeep;
