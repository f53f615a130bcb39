//! Holds what a version works with against what the image has.

use super::Target;
use crate::ecosystem::conda::{GLIBC, Package};
use crate::ecosystem::gpu::NVIDIA;
use crate::manifest::recipe::Supports;
use crate::types::document::Origin;
use crate::types::error::{Result, list};
use crate::types::version::{Version, VersionReq};

/// One key of `[supports]` that the image does not meet.
pub struct Unsupported {
    pub key: &'static str,
    pub supported: String,
    pub given: String,
    pub origin: Origin,
    pub way_out: &'static str,
}

pub fn check(supports: &Supports, target: &Target<'_>) -> Result<Vec<Unsupported>> {
    let (gpu, mut found) = (target.variant.origin.key("gpu"), Vec::new());
    let mut refuse =
        |key, supported, given, origin, way_out| found.push(Unsupported { key, supported, given, origin, way_out });

    if let Some(glibc) = supports.glibc.as_ref().filter(|glibc| !glibc.matches(target.glibc())) {
        let (given, way_out) = match target.variant.toolchain.glibc {
            Some(_) => (format!("glibc {}", target.glibc()), "compile for another glibc"),
            None => (
                format!("glibc {} ({} {})", target.glibc(), target.distro, target.suite_name),
                "use another suite, set `glibc` under [toolchain]",
            ),
        };
        refuse("glibc", format!("glibc {glibc}"), given, target.glibc_origin(), way_out);
    }
    if let Some(gcc) = supports.gcc.as_ref().filter(|gcc| target.gcc(gcc).is_none()) {
        let (given, origin, way_out) = why_no_gcc(gcc, target)?;
        refuse("gcc", format!("GCC {gcc}"), given, origin, way_out);
    }
    if let Some((supported, toolchain)) = supports.clang.as_ref().zip(target.toolchain.as_ref())
        && let Some(clang) = toolchain.clang().filter(|clang| !supported.matches(clang))
    {
        refuse(
            "clang",
            format!("Clang {supported}"),
            format!("Clang {clang}"),
            toolchain.origin.clone(),
            "use another compiler",
        );
    }
    if let Some((supported, driver)) = supports.driver.as_ref().zip(target.variant.gpu.driver.as_ref())
        && !supported.matches(driver)
    {
        refuse(
            "driver",
            format!("driver {supported}"),
            format!("driver {driver}"),
            gpu.key("driver"),
            "upgrade the driver",
        );
    }
    for (index, (architecture, given)) in target.architectures.iter().enumerate() {
        let is_lacking = |all: &&Vec<VersionReq>| !all.iter().any(|one| one.matches(&architecture.number));
        if let Some(supported) = supports.architectures.as_ref().filter(is_lacking) {
            // A comma parts the alternatives here, so it cannot also join the bounds of one.
            let alternatives =
                supported.iter().map(|one| one.to_string().trim_start_matches('=').replace(", ", " and "));
            let origin = gpu.key("architectures").key(index);
            refuse(
                "architectures",
                format!("sm {}", list(alternatives)),
                given.clone(),
                origin,
                "drop that architecture",
            );
        }
    }
    Ok(found)
}

/// What the image has, where it says so, and the way out.
fn why_no_gcc(supported: &VersionReq, target: &Target<'_>) -> Result<(String, Origin, &'static str)> {
    let forced = target.variant.origin.key("gpu").key("gcc");
    let offered = format!("GCC {} ({} {})", list(&target.suite.gcc), target.distro, target.suite_name);
    match (&target.toolchain, &target.variant.gpu.gcc) {
        (Some(toolchain), _) if toolchain.clang().is_some() => {
            Ok((format!("the C++ library of GCC {}", toolchain.gcc), toolchain.origin.clone(), "set `gcc` under [gpu]"))
        }
        (Some(toolchain), _) => Ok((
            format!("GCC {}", toolchain.gcc),
            toolchain.origin.clone(),
            "name another `compiler` under [toolchain]",
        )),
        (None, Some(gcc)) if supported.matches(gcc) => Err(forced
            .invalid(format!("there is no GCC {gcc}, only {offered}"))
            .help(format!("remove `gcc` to get one that fits, or write compiler = \"gcc {gcc}\" under [toolchain]"))),
        (None, Some(gcc)) => Ok((format!("GCC {gcc}"), forced, "remove `gcc` to get one that fits")),
        (None, None) => {
            Ok((offered, target.variant.base_origin(), "use another suite, set `compiler` under [toolchain]"))
        }
    }
}

/// What a file of conda-forge needs, and the image lacks.
pub struct Unmet {
    /// Else it is glibc.
    pub is_cuda: bool,
    pub given: String,
    pub needed: String,
}

pub fn unmet(file: &Package, cuda: Option<&Version>, target: &Target<'_>) -> Option<Unmet> {
    if let Some(cuda) = cuda {
        let is_of_another = NVIDIA.conda_constraints(cuda).iter().any(|spec| spec.excludes(file));
        let own = is_of_another.then(|| "the CUDA of its own version".to_owned());
        if let Some(needed) = own.or_else(|| file.unmet(&NVIDIA.conda.release, &cuda.series(2)).cloned()) {
            return Some(Unmet { is_cuda: true, given: format!("CUDA {cuda}"), needed });
        }
    }
    let needed = file.unmet(GLIBC, &target.glibc().to_string())?.clone();
    Some(Unmet { is_cuda: false, given: format!("glibc {}", target.glibc()), needed })
}
