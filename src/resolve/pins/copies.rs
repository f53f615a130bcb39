//! Finds a library that a variant has from two places. A process gets whichever it loads first.

use std::collections::BTreeMap;

use crate::ecosystem::gpu::NVIDIA;
use crate::ecosystem::python::Wheel;
use crate::lockfile::Role;
use crate::resolve::LockedVariant;
use crate::resolve::expand::AskedWheels;
use crate::types::error::{Error, Result, list};

const HAZARD: &str = "a process gets whichever it loads first";

pub(super) fn in_wheels(asked: &AskedWheels, wheels: &[Wheel]) -> Vec<String> {
    let (origin, mut warnings) = (&asked.origin, Vec::new());
    let mut by_cuda: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
    for Wheel { name, version, .. } in wheels {
        for (_, package, beside) in asked.copies.iter().filter(|(start, ..)| name.starts_with(start)) {
            warnings.push(format!(
                "{origin}: the wheel {name} {version} brings a second {package}, beside {package} {beside}; {HAZARD}"
            ));
        }
        if let Some(major) = NVIDIA.cuda_of_wheel(name) {
            by_cuda.entry(major).or_default().push(name);
        }
    }
    if let Some(cuda) = &asked.cuda {
        warnings.extend(by_cuda.into_iter().filter(|(major, _)| *major != cuda.number(0)).map(|(major, names)| {
            format!(
                "{origin}: the image has CUDA {cuda}, and these wheels are for CUDA {major}: {}; to get others, ask for \
                 another version, or set `index` under [python]",
                list(names)
            )
        }));
    }
    warnings
}

/// Refuses what would fail only when the extension is compiled.
pub(super) fn check_frameworks(asked: &AskedWheels, wheels: &[Wheel]) -> Result<()> {
    let Some(cuda) = &asked.cuda else { return Ok(()) };
    for Wheel { name, version, .. } in wheels.iter().filter(|wheel| asked.builds_with.contains(&wheel.name)) {
        let Some(start) = NVIDIA.frameworks.get(name) else { continue };
        let mut telling = wheels.iter().filter(|wheel| wheel.name.starts_with(start));
        if let Some(major) =
            telling.find_map(|wheel| NVIDIA.cuda_of_wheel(&wheel.name)).filter(|own| *own != cuda.number(0))
        {
            let message =
                format!("{name} {version} is for CUDA {major}, so its extensions cannot be compiled with CUDA {cuda}");
            return Err(Error::failed(message).at(asked.origin.place("")).help(format!(
                "ask for `cuda = \"{major}\"` under [packages]; or under [python], require another version of {name}, \
                 or set `index` to one for CUDA {}",
                cuda.number(0)
            )));
        }
    }
    Ok(())
}

/// A package whose own source is on conda-forge is solved together with the others, and so has no second version.
pub(super) fn in_conda(variant: LockedVariant<'_>) -> Vec<String> {
    let Some(libraries) = variant.conda(None).into_iter().find(|one| one.role == Role::Libraries) else {
        return Vec::new();
    };
    let own =
        variant.environment.dev_packages().into_iter().filter(|package| variant.conda_sources(package).is_empty());
    own.filter_map(|package| {
        let (name, version) = (&package.name, &package.version);
        let copy = libraries.get(name).or_else(|| libraries.get(&format!("lib{name}")))?;
        Some(format!(
            "`{}`: the conda package {} {} brings a second {name}, beside {name} {version}; {HAZARD}",
            variant.name, copy.name, copy.version
        ))
    })
    .collect()
}
