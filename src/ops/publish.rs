//! `ci publish`: the last job of a pipeline, and the only one whose results users take.

use super::build;
use super::ci::{Event, Pipeline};
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::engine::{Run, Secrets};
use crate::build::store::{CacheTag, Place};
use crate::build::unit::BuildUnit;
use crate::derivation::Part;
use crate::derivation::Stage;
use crate::host::cache::variable;
use crate::host::progress;
use crate::manifest::image::Publish;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list};

/// Returns the references of what it has published.
pub fn publish(pipeline: &Pipeline<'_>, unit: &BuildUnit<'_>, settings: Settings<'_>) -> Result<Vec<String>> {
    let (&Pipeline { gctx, event, release }, image, variant) = (pipeline, &unit.image.name, unit.variant.name);
    if event != Event::Main {
        return Err(Error::failed("only the main branch and tags publish").help("run this job with --event main"));
    }
    if !unit.may_be_published() {
        return Err(Error::failed(format!("the variant `{variant}` may not be published"))
            .help(format!("add it to `publish-variants` in images/{image}.toml")));
    }
    unit.check_tags(release)?;
    build::prepare_push(gctx, unit, &Stage::Dev)?;
    gctx.stores.check_push(image)?;
    let (images, uploaded) = (unit.published(release), unit.uploaded(release));
    if let Some(release) = release {
        for cache_tag in images.iter().map(|(_, cache_tag)| cache_tag).chain(&uploaded) {
            if gctx.stores.key(cache_tag)?.is_some_and(|key| key != cache_tag.key) {
                return Err(already_released(release, cache_tag));
            }
        }
    }
    let todo = pipeline.todo(unit)?;
    if !todo.suites.is_empty() {
        return Err(Error::failed(format!("these suites of `{variant}` have not passed: {}", list(&todo.suites)))
            .help("run `envgen ci test` first"));
    }
    if !todo.publish {
        gctx.say("It is published already");
        return Ok(Vec::new());
    }

    let mut builder = Builder::new(gctx, unit, Settings { no_cache: false, ..pipeline.settings(settings) })?;
    let compiled = builder.stored_compiled()?;
    let made_of = |stage: &Stage, digest: Digest| {
        compiled.filter(|_| *stage == Stage::Runtime).map(|compiled| CacheTag::made_of(digest, compiled))
    };
    // A release of what the main branch has published is that very image, unless the suites have run on another build.
    for (stage, cache_tag) in unit.published(None).iter().filter(|_| release.is_some()) {
        let Some(found) = gctx.stores.find(cache_tag)? else { continue };
        if made_of(stage, found.digest())
            .map_or(Ok(true), |record| gctx.stores.find(&record).map(|found| found.is_some()))?
        {
            builder.adopt(stage, found)?;
        }
    }
    let mut missing = Vec::new();
    for (stage, cache_tag) in &images {
        if gctx.stores.find(cache_tag)?.is_some() {
            continue;
        }
        // A release that has lost a layer is mended only with the bytes that it had.
        let digest = builder.image(stage)?.digest();
        if let Some(release) = release
            && gctx.stores.digest(cache_tag)?.is_some_and(|published| published != digest)
        {
            return Err(already_released(release, cache_tag));
        }
        missing.push((stage, cache_tag));
    }
    // The tags come last, so that a command that fails is tried again. One that has succeeded is not.
    if let Some((command, cache_tag)) = unit.publish_command().zip(uploaded)
        && gctx.stores.find(&cache_tag)?.is_none()
    {
        // Should it fail halfway, users have part of this build, and a revert must publish again.
        if release.is_none() {
            gctx.stores.record(Place::Registry, &CacheTag { key: Digest::of("begun"), ..cache_tag.clone() })?;
        }
        run_command(gctx, &mut builder, command, release)?;
        gctx.stores.record(Place::Registry, &cache_tag)?;
    }
    for (stage, cache_tag) in missing {
        let image = builder.image(stage)?;
        made_of(stage, image.digest()).iter().try_for_each(|record| gctx.stores.record(Place::Registry, record))?;
        gctx.stores.put(Place::Registry, cache_tag, image)?;
    }
    let mut references = Vec::new();
    for (_, cache_tag) in &images {
        references
            .extend(gctx.stores.digest(cache_tag)?.map(|digest| gctx.stores.reference(cache_tag, digest)).transpose()?);
    }
    Ok(references)
}

fn already_released(release: &str, cache_tag: &CacheTag) -> Error {
    Error::failed(format!("the release {release} is published already, with other bytes"))
        .note(format!("the registry has it as {cache_tag}"))
        .help("users rely on a release staying as it is: publish this as a new one")
}

fn run_command(
    gctx: &GlobalContext<'_>,
    builder: &mut Builder<'_>,
    publish: &Publish,
    release: Option<&str>,
) -> Result<()> {
    let secret = |name: &str| {
        let missing = || Error::failed(format!("`publish` needs ${name}")).help("give the publish job that secret");
        Ok((name.to_owned(), variable(name).ok_or_else(missing)?))
    };
    let secrets = Secrets::new(publish.secrets.iter().map(|name| secret(name)).collect::<Result<_>>()?);
    let variant = format!("ENVGEN_VARIANT={}", builder.unit.variant.name);
    let release = format!("ENVGEN_RELEASE={}", release.unwrap_or_default());
    let command =
        ["env", "--chdir=/bundle/artifacts", &variant, &release, "bash", "-euo", "pipefail", "-c", &publish.run];

    let image = builder.runnable(&Stage::Artifacts, Part::Bundle)?;
    gctx.say("Running the project's `publish`");
    let command = command.map(str::to_owned);
    let run = Run { image: &image, command: &command, secrets: Some(&secrets), network: true, ..Run::default() };
    let show = |line: &str| {
        (gctx.progress)(progress::Event::Output(line));
        Ok(())
    };
    match builder.engine.run(&run, show)? {
        Some(0) => Ok(()),
        _ => {
            Err(Error::failed("the project's `publish` failed, so no image was published").help("its output is above"))
        }
    }
}
