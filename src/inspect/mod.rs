//! What can be wrong with an image that has been built, or with a build that has failed.

pub mod advice;
pub mod audit;
pub mod device_code;
pub mod host_leaks;
