//! Other people's formats.

pub mod abi_policy;
pub mod base_image;
pub mod cmake;
pub mod conda;
pub mod cpe;
pub mod deb;
pub mod distro;
pub mod dockerignore;
pub mod elf;
pub mod gitignore;
pub mod glob;
pub mod gpu;
pub mod netrc;
pub mod oci;
pub mod patch;
pub mod python;
