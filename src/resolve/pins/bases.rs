//! Pins the base images.

use std::collections::BTreeMap;

use crate::lockfile::{Bases, Lock};
use crate::manifest::image::Image;
use crate::resolve::{PackageSource, Upgrade};
use crate::types::error::Result;

pub fn bases(image: &Image, old: &Lock, upgrade: &Upgrade, source: &mut dyn PackageSource) -> Result<Bases> {
    let (mut bases, none) = (Bases::new(), BTreeMap::new());
    let named = image.variants.values().flat_map(|variant| variant.base_images().map(move |image| (variant, image)));
    for (variant, (name, origin)) in named {
        let before = if upgrade.debs.is_all() { &none } else { old.bases.get(name).unwrap_or(&none) };
        let pins = bases.entry(name.clone()).or_default();
        for &platform in &variant.platforms {
            let pin = match pins.get(&platform).or(before.get(&platform)) {
                Some(pin) => pin.clone(),
                None => {
                    // All platforms come from one index, even if the tag has moved since.
                    let mut exact = name.clone();
                    exact.digest = pins.values().chain(before.values()).map(|pin| pin.index).next().or(name.digest);
                    let found = source.base_image(&exact, platform);
                    let mut pin = found.map_err(|error| error.at(origin.place("")))?;
                    // As the lock lists them.
                    pin.debs.sort_by(|a, b| (&a.name, &a.version, &a.arch).cmp(&(&b.name, &b.version, &b.arch)));
                    pin
                }
            };
            pins.insert(platform, pin);
        }
    }
    Ok(bases)
}
