//! What is known about a variant before any package is chosen.

use super::cards;
use super::offers::Offers;
use super::toolchain::Toolchain;
use crate::ecosystem::abi_policy::AbiPolicy;
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::distro::Distro;
use crate::ecosystem::gpu::architecture::Architecture;
use crate::lockfile::{Bases, System};
use crate::manifest::catalog::Catalog;
use crate::manifest::image::{Base, Variant};
use crate::manifest::recipe::Recipe;
use crate::manifest::tools::{DistroRelease, TOOLS};
use crate::resolve::advice::Indexes;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::version::{Version, VersionReq};

pub struct Target<'a> {
    pub name: &'a Name,
    pub variant: &'a Variant,
    pub platform: Platform,
    pub catalog: &'a Catalog<'a>,
    pub distro: Distro,
    pub suite_name: &'a Name,
    pub suite: &'static DistroRelease,
    pub base_image: Option<&'a BaseImage>,
    /// In the image's order, each with the way the image spells it.
    pub architectures: Vec<(Architecture, String)>,
    pub toolchain: Option<Toolchain>,
    pub(super) offers: Offers,
}

impl<'a> Target<'a> {
    pub fn new(
        name: &'a Name,
        variant: &'a Variant,
        platform: Platform,
        catalog: &'a Catalog<'a>,
        bases: &'a Bases,
    ) -> Result<Self> {
        let base_image = variant.base.image.as_ref().map(|name| &bases[name][&platform]);
        let (distro, suite_name) = system(variant, base_image)?;
        for (name, origin) in variant.base_images() {
            let image = &bases[name][&platform];
            if (image.distro, &image.suite) != (distro, suite_name) {
                let message = format!(
                    "this image is {} {}, and the project is built on {distro} {suite_name}",
                    image.distro, image.suite
                );
                return Err(origin.invalid(message).help("name an image of the same release"));
            }
        }
        let suites = &TOOLS.releases[&distro];
        let suite = suites.get(suite_name).ok_or_else(|| {
            let error = variant.base_origin().invalid(format!("unknown {distro} suite `{suite_name}`"));
            error.suggest(suite_name, suites.keys())
        })?;
        Ok(Self {
            name,
            variant,
            platform,
            catalog,
            distro,
            suite_name,
            suite,
            base_image,
            architectures: cards::architectures(variant, catalog.tree)?,
            toolchain: Toolchain::of(variant, suite)?,
            offers: Offers::default(),
        })
    }

    /// Its `[base]`.
    pub fn indexes(&self) -> Indexes {
        let Base { components, image, keys, .. } = &self.variant.base;
        let (suite, components, image) = (self.suite_name.clone(), components.clone(), image.clone());
        Indexes {
            system: System { distro: self.distro, suite, platform: self.platform, components, image },
            keys: keys.clone(),
        }
    }

    /// The glibc that code is compiled for.
    pub fn glibc(&self) -> &Version {
        self.variant.toolchain.glibc.as_ref().map_or(&self.suite.glibc, AbiPolicy::glibc)
    }

    /// As much of Python's version as is known before anything is pinned.
    pub fn python(&self) -> &Version {
        self.variant.python_version().and_then(VersionReq::named).unwrap_or(&self.suite.python)
    }

    pub fn glibc_origin(&self) -> Origin {
        match self.variant.toolchain.glibc {
            Some(_) => self.variant.origin.key("toolchain").key("glibc"),
            None => self.variant.base_origin(),
        }
    }

    /// The version of a recipe that the base image has. No other can be chosen then.
    pub fn preinstalled(&self, recipe: &Recipe) -> Option<Version> {
        recipe.version_in(self.base_image?)
    }

    /// The architectures as keys and compilers get them: sorted, each once.
    pub fn sorted_architectures(&self) -> Vec<Architecture> {
        Architecture::merged(self.architectures.iter().map(|(architecture, _)| architecture))
    }

    /// The toolchain's GCC, else the one that the image forces, else the distro's default or another: if it is supported.
    pub fn gcc(&self, supported: &VersionReq) -> Option<&Version> {
        if let Some(toolchain) = &self.toolchain {
            return Some(&toolchain.gcc).filter(|gcc| supported.matches(gcc));
        }
        let allowed = |gcc: &&Version| self.variant.gpu.gcc.as_ref().is_none_or(|forced| forced == *gcc);
        self.suite.gcc.iter().filter(allowed).find(|gcc| supported.matches(gcc))
    }
}

/// Beside an image, `distro` and `suite` can only confirm what it is.
fn system<'a>(variant: &'a Variant, image: Option<&'a BaseImage>) -> Result<(Distro, &'a Name)> {
    let (Base { distro, suite, .. }, origin) = (&variant.base, variant.origin.key("base"));
    match image {
        None => distro.zip(suite.as_ref()).ok_or_else(|| {
            let missing = if distro.is_none() { "distro" } else { "suite" };
            origin.invalid(format!("missing key `{missing}`")).help("a base has `distro` and `suite`, or else `image`")
        }),
        Some(image) if distro.is_none_or(|own| own == image.distro) && suite.iter().all(|own| *own == image.suite) => {
            Ok((image.distro, &image.suite))
        }
        Some(image) => Err(origin
            .key("image")
            .invalid(format!("this image is {} {}, which `distro` and `suite` do not say", image.distro, image.suite))
            .help("remove those two keys")),
    }
}
