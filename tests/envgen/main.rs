//! Tests that write a small workspace, run the binary, and check what it says.
//!
//! Those marked `ignore` need a container engine and Debian's mirror. `scripts/test` sets both up and runs them.

mod architecture;
mod audit;
mod bases;
mod checkouts;
mod compatibility;
mod daily;
mod downloads;
mod engines;
mod existing;
mod explaining;
mod faults;
mod files;
mod gpus;
mod hazards;
mod indexes;
mod keys;
mod leaks;
mod limits;
mod locking;
mod logging;
mod logins;
mod losses;
mod mistakes;
mod offline;
mod out_dir;
mod pipelines;
mod planning;
mod publishing;
mod registry;
mod rendering;
mod replay;
mod repositories;
mod resolving;
mod saved;
mod shipped;
mod shipping;
mod starting;
mod support;
mod text;
mod updating;
mod variants;
mod verdicts;
mod verify;
mod wheels;
