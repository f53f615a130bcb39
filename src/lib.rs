//! envgen turns recipes and an image file into a lock, and both into a Dockerfile.
//!
//! The command line and the file formats are the stable interface; the library exposes only [`main`].
//!
//! Each module imports only from those above it. Those down to `inspect` touch no file, network, process, clock or
//! environment variable. `tests/envgen/architecture.rs` holds the code to both rules.

// Small values that are checked once, when they are read.
mod types;

// Other people's formats.
mod ecosystem;

// What people write.
mod manifest;

// The pins, and their file.
mod lockfile;

// Manifests and the old lock give the new lock.
mod resolve;

// Manifests and the lock give the stages and their keys.
mod derivation;

// Two sets of derivations give what to rebuild, and why.
mod plan;

// Derivations as a Dockerfile, and the other files that envgen writes.
mod render;

// What can be wrong with an image that has been built.
mod inspect;

// This machine.
mod host;

// Downloads, and the clients of indexes and registries.
mod net;

// Engines, the stores of images, and the builder that drives them.
mod build;

// One function for each command.
mod ops;

// Arguments and reports.
mod cli;

#[cfg(any(test, fuzzing))]
#[path = "../fuzz/targets.rs"]
mod fuzz;

pub use cli::main;
