//! The compiler and the glibc that a variant's code is compiled with.

use crate::manifest::image::Variant;
use crate::manifest::toolchain::{Compiler, Family};
use crate::manifest::tools::DistroRelease;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::version::Version;

/// A compiler from conda-forge.
pub struct Toolchain {
    pub compiler: Compiler,
    /// The major version of the compiler, or for Clang that of the GCC whose C++ library it uses.
    pub gcc: Version,
    /// The line that brings it.
    pub origin: Origin,
}

impl Toolchain {
    /// The distribution's compilers cannot link for another glibc, so that alone brings one too.
    pub fn of(variant: &Variant, suite: &DistroRelease) -> Result<Option<Self>> {
        let (toolchain, origin) = (&variant.toolchain, variant.origin.key("toolchain"));
        if let Some(policy) = toolchain.glibc.as_ref().filter(|policy| *policy.glibc() > suite.glibc) {
            return Err(origin
                .key("glibc")
                .invalid(format!("what is compiled for glibc {} would not run on the base", policy.glibc()))
                .at(variant.base_origin().place(format!("it has glibc {}", suite.glibc)))
                .help("name an older glibc, or use a newer suite"));
        }
        let usual = variant.gpu.gcc.as_ref().unwrap_or(&suite.gcc[0]).clone();
        let Some(compiler) = toolchain.compiler.clone() else {
            let compiler = Compiler { family: Family::Gcc, version: usual.clone() };
            return Ok(toolchain.glibc.as_ref().map(|_| Self { compiler, gcc: usual, origin: origin.key("glibc") }));
        };
        let gcc = if compiler.family == Family::Gcc { compiler.version.truncated(1) } else { usual };
        if variant.gpu.gcc.as_ref().is_some_and(|forced| *forced != gcc) {
            return Err(origin
                .key("compiler")
                .invalid("the image names two versions of GCC")
                .at(variant.origin.key("gpu").key("gcc").place(""))
                .help("remove `gcc` under [gpu]: nvcc uses the toolchain's compiler"));
        }
        Ok(Some(Self { compiler, gcc, origin: origin.key("compiler") }))
    }

    pub fn clang(&self) -> Option<&Version> {
        (self.compiler.family == Family::Clang).then_some(&self.compiler.version)
    }
}
