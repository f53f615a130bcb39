//! What can be wrong with an image that has been built.

pub mod audit;
pub mod host_leaks;
