//! Names the `.deb` packages that need a newer glibc than the image compiles for.

use crate::ecosystem::deb::Deb;
use crate::manifest::tools::TOOLS;
use crate::resolve::LockedVariant;
use crate::types::error::list;
use crate::types::version::Version;

fn glibc(deb: &Deb) -> Option<Version> {
    deb.depends.split_once("libc6 (>= ")?.1.split([')', '-', '~']).next()?.parse().ok()
}

pub(super) fn warning(variant: LockedVariant<'_>) -> Option<String> {
    let (lock, environment) = (variant.lock, variant.environment);
    let (ceiling, project) = environment.glibc.as_ref().zip(environment.project.as_ref())?;
    let debs = lock
        .debs_of(&lock.deb_sets[lock.ungrafted(&project.debs)])
        .filter(|deb| !TOOLS.debs.runtime.contains(&deb.name));
    let above = debs.filter_map(|deb| Some(format!("{} ({})", deb.name, glibc(deb).filter(|own| own > ceiling)?)));
    let above = Some(list(above)).filter(|names| !names.is_empty())?;
    Some(format!(
        "`{}` compiles for glibc {ceiling}, and [apt] run brings what needs a newer one: {above}; to ship such a library, \
         take it from a recipe or [conda]",
        variant.name
    ))
}
