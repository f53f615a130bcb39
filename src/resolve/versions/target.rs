//! What is known about a variant before any package is chosen.

use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::distro::Distro;
use crate::ecosystem::gpu::NVIDIA;
use crate::manifest::catalog::Catalog;
use crate::manifest::image::{Base, Variant};
use crate::manifest::recipe::Recipe;
use crate::manifest::tools::{DistroRelease, TOOLS};
use crate::types::error::{Result, list};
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
    pub architectures: Vec<(Version, String)>,
}

impl<'a> Target<'a> {
    pub fn new(
        name: &'a Name,
        variant: &'a Variant,
        platform: Platform,
        catalog: &'a Catalog<'a>,
        base_image: Option<&'a BaseImage>,
    ) -> Result<Self> {
        let (distro, suite_name) = system(variant, base_image)?;
        let suites = &TOOLS.releases[&distro];
        let suite = suites.get(suite_name).ok_or_else(|| {
            let error = variant.base_origin().invalid(format!("unknown {distro} suite `{suite_name}`"));
            error.suggest(suite_name, suites.keys())
        })?;
        let architectures = variant.gpu.architectures.iter().enumerate().map(|(index, written)| {
            let origin = variant.origin.key("gpu").key("architectures").key(index);
            architecture(&written.to_string()).map_err(|why| {
                origin
                    .invalid(why)
                    .help(format!("write sm_75 as \"75\", or name a card: {}", list(NVIDIA.cards.keys())))
            })
        });
        let architectures = architectures.collect::<Result<_>>()?;
        Ok(Self { name, variant, platform, catalog, distro, suite_name, suite, base_image, architectures })
    }

    /// The version of a recipe that the base image has. No other can be chosen then.
    pub fn preinstalled(&self, recipe: &Recipe) -> Option<Version> {
        recipe.version_in(self.base_image?)
    }

    /// The architectures as keys and compilers get them: sorted, each once.
    pub fn sorted_architectures(&self) -> Vec<Version> {
        let mut sorted: Vec<Version> = self.architectures.iter().map(|(number, _)| number.clone()).collect();
        sorted.sort();
        sorted.dedup();
        sorted
    }

    /// The GCC that the image forces, else the distro's default, else another of the distro's: whichever is supported.
    pub fn gcc(&self, supported: &VersionReq) -> Option<&Version> {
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

fn architecture(text: &str) -> Result<(Version, String), String> {
    if let Some((card, number)) = NVIDIA.cards.iter().find(|(card, _)| card.eq_ignore_ascii_case(text)) {
        return Ok((number.clone(), format!("the {card} (sm_{number})")));
    }
    let bare = text.strip_prefix("sm_").unwrap_or(text);
    let digits = bare.strip_suffix(['a', 'f']).unwrap_or(bare);
    if (2..=3).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit()) {
        Ok((bare.parse()?, format!("sm_{bare}")))
    } else if text == "native" {
        Err("`native` cannot work: an image build sees no GPU".to_owned())
    } else {
        Err(format!("`{text}` is not a GPU architecture"))
    }
}
