//! This machine: its files, its git and its settings.

pub mod cache;
mod digests;
pub mod export;
pub mod file_lock;
mod generated;
pub mod git;
pub mod globs;
mod listing;
pub mod logins;
pub mod mirrors;
pub mod parallel;
pub mod process;
pub mod progress;
mod sharing;
pub mod tarball;
pub mod tree;
pub mod workspace;
