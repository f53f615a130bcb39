//! `doctor`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{lock, security};
use crate::build::GlobalContext;
use crate::build::engine::{Engine, TOOLKIT_HELP, gpu_cards};
use crate::build::store::CacheTag;
use crate::manifest::image::Image;
use crate::net::http::Failure;
use crate::resolve::Locked;
use crate::types::diff::few;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::{Location, Registry};
use crate::types::version::Version;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    /// Some commands will do less.
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub state: State,
    pub found: String,
    pub fix: Option<String>,
}

impl Check {
    fn ok(name: &str, found: impl Into<String>) -> Self {
        Self { name: name.to_owned(), state: State::Ok, found: found.into(), fix: None }
    }

    fn but(self, state: State, fix: impl Into<String>) -> Self {
        Self { state, fix: Some(fix.into()), ..self }
    }

    fn failed(name: &str, error: &Error) -> Self {
        let report = error.report();
        let found = [&report.message].into_iter().chain(&report.notes).cloned().collect::<Vec<_>>().join("; ");
        Self { state: State::Failed, fix: report.help.clone(), ..Self::ok(name, found) }
    }
}

pub fn doctor(gctx: &GlobalContext<'_>, engine: Option<Engine>) -> Result<Vec<Check>> {
    let engine = Engine::find(engine);
    let mut checks = vec![match &engine {
        Ok((engine, None)) => Check::ok("engine", engine.describe(None)),
        Ok((_, Some(cannot_build))) => Check { state: State::Warning, ..Check::failed("engine", cannot_build) },
        Err(error) => Check::failed("engine", error),
    }];

    let mut images = Vec::new();
    for name in gctx.workspace.image_names()? {
        let subject = format!("image {name}");
        match gctx.workspace.image(Some(&name)).and_then(|image| Ok((lock::fresh(gctx.workspace, &image)?, image))) {
            Ok((locked, image)) => {
                checks.push(Check::ok(&subject, "its lock is up to date"));
                checks.extend(
                    lock::mended(&locked)
                        .map(|found| Check::ok(&subject, found).but(State::Warning, lock::TAKE_RECIPES)),
                );
                let advice = format!("run `envgen update {name} --security`");
                checks.extend(
                    pending_fixes(gctx, &image, &locked)
                        .map(|found| Check::ok(&subject, found).but(State::Warning, advice)),
                );
                images.push((locked, image));
            }
            Err(error) => checks.push(Check::failed(&subject, &error)),
        }
    }
    checks.extend(gpus(engine.ok().map(|(engine, _)| engine), &images));
    checks.extend(mirrors(gctx, &images)?);
    if gctx.stores.has_registry() {
        checks.push(match gctx.stores.find(&CacheTag::done("compiled", Digest::of(""))) {
            Ok(_) if gctx.stores.is_hidden() => Check::ok("registry", "its cache does not exist yet, or is private")
                .but(State::Warning, "push to it, or log in with an account that may read it"),
            Ok(_) => Check::ok("registry", "it can be read"),
            Err(error) => Check::failed("registry", &error),
        });
    }
    let cache = gctx.cache.scratch().map(|_| format!("{} can be written", gctx.cache.root.display()));
    checks.push(cache.map_or_else(|error| Check::failed("cache", &error), |found| Check::ok("cache", found)));
    Ok(checks)
}

fn pending_fixes(gctx: &GlobalContext<'_>, image: &Image, locked: &Locked) -> Option<String> {
    match security::pending(gctx, image, locked) {
        Ok(names) => {
            Some(format!("security fixes are pending for {} of its .deb packages: {}", names.len(), few(&names)?))
        }
        Err(error) => Some(format!("it is not known whether security fixes are pending, since {error}")),
    }
}

fn gpus(engine: Option<Engine>, images: &[(Locked, Image)]) -> Vec<Check> {
    let cards = match gpu_cards() {
        Ok(cards) => cards,
        Err(error) => return vec![Check::failed("driver", &error)],
    };
    let Some([_, driver, _]) = cards.first() else {
        let fix = "GPU suites will be skipped; to run them, install NVIDIA's driver and container toolkit";
        return vec![Check::ok("gpu", "nvidia-smi lists none").but(State::Warning, fix)];
    };
    let mut checks: Vec<Check> = cards
        .iter()
        .map(|[name, _, capability]| Check::ok("gpu", format!("{name}, sm_{}", capability.replace('.', ""))))
        .collect();
    checks.push(Check::ok("driver", driver));
    if let Some(engine) = engine.filter(|engine| !engine.can_pass_gpus()) {
        let found = format!("{} cannot pass it to a container", engine.program());
        checks.push(Check::ok("gpu", found).but(State::Failed, TOOLKIT_HELP));
    }
    for (image, name, variant) in images
        .iter()
        .flat_map(|(_, image)| image.variants.iter().map(move |(name, variant)| (&image.name, name, variant)))
    {
        if let Some(needed) =
            variant.gpu.driver.as_ref().filter(|needed| driver.parse().is_ok_and(|found: Version| found < **needed))
        {
            let found = format!("{image} ({name}) is locked for {needed} or later");
            checks.push(
                Check::ok("driver", found)
                    .but(State::Warning, "upgrade the driver, or lower `driver` under [gpu] and lock again"),
            );
        }
    }
    checks
}

/// Each is asked about one file that a lock pins.
fn mirrors(gctx: &GlobalContext<'_>, images: &[(Locked, Image)]) -> Result<Vec<Check>> {
    let downloads = images.iter().flat_map(|(locked, _)| locked.variants()).flat_map(|variant| variant.downloads());
    let pinned = downloads.flat_map(|download| download.locations).filter_map(|location| match location {
        Location::Registry(registry, path) => Some((registry, path)),
        _ => None,
    });
    let pinned: BTreeMap<Registry, String> = pinned.collect();
    let check = |registry: Registry| {
        let (name, fix) = (
            format!("mirror {}", registry.scheme()),
            format!("check the network, or name a mirror in {}", registry.variable()),
        );
        let Some(url) = gctx.mirrors.get(registry).map(|url| gctx.mirrors.show(url)) else {
            return Ok(Check::ok(&name, gctx.mirrors.why_none(registry)).but(State::Warning, fix));
        };
        let path = if gctx.fetcher.http.offline { None } else { pinned.get(&registry) };
        Ok(match path.map(|path| gctx.fetcher.why_unreachable(registry, path).map(|why| (path, why))) {
            Some(Some((_, Failure::Local(error)))) => return Err(error),
            Some(Some((path, why))) => Check::ok(&name, format!("{url} does not give {path}: {why}"))
                .but(State::Failed, why.help().map_or(fix, str::to_owned)),
            Some(None) => Check::ok(&name, format!("{url} answers")),
            None => Check::ok(&name, format!("{url}, not asked")),
        })
    };
    let usual = [Registry::Debian, Registry::DebianSecurity, Registry::Pypi, Registry::CondaForge];
    Registry::ALL
        .into_iter()
        .filter(|registry| usual.contains(registry) || pinned.contains_key(registry))
        .map(check)
        .collect()
}
