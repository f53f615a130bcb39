//! Pins the base images. That comes first, since they decide what recipes can be chosen.

use std::collections::BTreeMap;

use super::PackageSource;
use crate::ecosystem::base_image::BaseImage;
use crate::lockfile::Lock;
use crate::manifest::image::{Image, Variant};
use crate::types::error::Result;
use crate::types::platform::Platform;
use crate::types::reference::Reference;

type Bases = BTreeMap<Reference, BTreeMap<Platform, BaseImage>>;

fn wanted(image: &Image) -> impl Iterator<Item = (&Variant, &Reference, Platform)> {
    let named = image.variants.values().filter_map(|variant| Some((variant, variant.base.image.as_ref()?)));
    named.flat_map(|(variant, name)| variant.platforms.iter().map(move |platform| (variant, name, *platform)))
}

/// The first base image that a lock lacks.
pub fn unpinned_base<'a>(image: &'a Image, lock: &Lock) -> Option<(&'a Reference, Platform)> {
    let is_pinned =
        |name: &Reference, platform: &Platform| lock.bases.get(name).is_some_and(|pins| pins.contains_key(platform));
    wanted(image).map(|(_, name, platform)| (name, platform)).find(|(name, platform)| !is_pinned(name, platform))
}

pub(super) fn pin(image: &Image, old: &Lock, outside: &mut dyn PackageSource) -> Result<Bases> {
    let (mut bases, none) = (Bases::new(), BTreeMap::new());
    for (variant, name, platform) in wanted(image) {
        let (before, pins) = (old.bases.get(name).unwrap_or(&none), bases.entry(name.clone()).or_default());
        let pin = match pins.get(&platform).or(before.get(&platform)) {
            Some(pin) => pin.clone(),
            None => {
                // All platforms come from one index, even if the tag has moved since.
                let mut exact = name.clone();
                exact.digest = pins.values().chain(before.values()).map(|pin| pin.index).next().or(name.digest);
                outside.base_image(&exact, platform).map_err(|error| error.at(variant.base_origin().place("")))?
            }
        };
        pins.insert(platform, pin);
    }
    Ok(bases)
}
