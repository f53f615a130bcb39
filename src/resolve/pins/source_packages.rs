//! Looks up the source packages that format 1 of the lock did not keep. One that cannot be found stays unknown.

use crate::lockfile::Lock;
use crate::resolve::PackageSource;
use crate::resolve::expand::AskedDebs;

pub(super) fn complete(lock: &mut Lock, questions: &[AskedDebs], source: &mut dyn PackageSource) {
    for asked in questions {
        let set = &lock.deb_sets[&asked.id];
        if lock.debs_of(set).all(|deb| deb.source.is_some()) {
            continue;
        }
        let Ok(index) = source.index(asked.sources(), asked.question.system.platform) else { break };
        for digest in set.waves.concat() {
            let Some(deb) = lock.debs.get_mut(&digest).filter(|deb| deb.source.is_none()) else { continue };
            let listed = index.debs(&deb.name).into_iter().find(|listed| listed.version == deb.version);
            deb.source = listed.map_or_else(|| source.source_package(deb), |listed| listed.source);
        }
    }
    for (name, platforms) in &mut lock.bases {
        for (platform, image) in
            platforms.iter_mut().filter(|(_, image)| image.debs.iter().any(|deb| deb.source.is_none()))
        {
            let mut exact = name.clone();
            exact.digest = Some(image.index);
            let read = source.base_image(&exact, *platform).map(|image| image.debs).unwrap_or_default();
            for deb in &mut image.debs {
                deb.source = read.iter().find(|other| other.name == deb.name).and_then(|other| other.source.clone());
            }
        }
    }
}
