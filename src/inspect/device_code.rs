//! Compares the device code that was compiled with what was asked for.

use std::collections::{BTreeMap, BTreeSet};

use crate::ecosystem::elf::DeviceCode;
use crate::ecosystem::gpu::architecture::Architecture;
use crate::types::error::list;

pub const FIX: &str = "make its build take the architectures from $CUDAARCHS or $GPU_ARCHITECTURES";

/// `files` are those of the project that have kernels. The architectures of a loose PTX or cubin file are not known.
pub fn warning(files: &BTreeMap<String, BTreeSet<DeviceCode>>, asked: &[Architecture]) -> Option<String> {
    let names = |cards: &BTreeSet<u32>| list(cards.iter().map(|card| format!("sm_{card}")));
    let wanted: BTreeSet<u32> = asked.iter().map(Architecture::card).collect();
    if files.is_empty() {
        return Some(format!(
            "the image is for {}, and the project has no device code; if it has kernels, turn its GPU switch on under \
             [project.build]",
            names(&wanted)
        ));
    }
    // A project may compile a kernel for only the cards that can run it.
    let found: BTreeSet<u32> = files.values().flatten().map(|code| code.architecture()).collect();
    let is_other =
        |code: &BTreeSet<DeviceCode>| code.iter().map(|code| code.architecture()).collect::<BTreeSet<_>>() != wanted;
    let (example, _) = files.iter().find(|(_, code)| !code.is_empty() && is_other(code)).filter(|_| found != wanted)?;
    Some(format!(
        "the image is for {}, and the project has device code for {}, as in {example}; {FIX}",
        names(&wanted),
        names(&found)
    ))
}
