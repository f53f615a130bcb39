//! `verify --release`.

use fs_err as fs;

use super::{Layer, Report, compare};
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::publication::{Publication, Trigger};
use crate::build::store::{CacheTag, LocalImage, Suffix, artifact};
use crate::build::unit::BuildUnit;
use crate::derivation::Stage;
use crate::host::git;
use crate::host::tree::on_disk;
use crate::host::workspace::{Workspace, lock_path};
use crate::ops::publish::lock_digest;
use crate::ops::publish::release::{ARCHIVE, archive};
use crate::ops::{Selection, lock};
use crate::render::provenance::{self, BuildInfo};
use crate::types::diff::few;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::platform::Platform;

const ENVGEN: &str = env!("CARGO_PKG_VERSION");

/// What the registry has of a release.
struct Published<'a> {
    name: &'a str,
    key: Digest,
    files: LocalImage,
    info: BuildInfo,
    subjects: Vec<Digest>,
}

/// With the report comes what else the release was built with, if that is not this envgen or engine.
///
/// A checkout of the release's commit is built as it is, so an edit shows. From any other, that commit is checked out.
pub fn release(
    gctx: &GlobalContext<'_>,
    image: Option<&str>,
    selection: Selection<'_>,
    name: &str,
    settings: Settings<'_>,
) -> Result<(Report, Option<String>)> {
    let (image, variant, platform) = place(gctx.workspace, image, selection)?;
    let published = Published::read(gctx, (&image, &variant, platform), name)?;
    let (root, scratch, mut other) = (&gctx.workspace.root, gctx.cache.scratch()?, None);
    if let Some((commit, head)) = published.info.commit.as_ref().zip(git::head(root))
        && *commit != head
    {
        gctx.say(&format!("Checking out {commit}, of which {name} was made"));
        git::check_out(root, commit, scratch.path())?;
        let folder = scratch.path().join(on_disk(&git::prefix(root).unwrap_or_default()));
        other = Some(Workspace::find(&folder)?.unwrap_or_else(|| Workspace::at(&folder)));
    }
    let gctx = &GlobalContext { workspace: other.as_ref().unwrap_or(gctx.workspace), ..*gctx };

    let with_advice = |error: Error| published.other_envgen().into_iter().fold(error, Error::help);
    let image = gctx.workspace.image(Some(&image)).map_err(with_advice)?;
    let locked = lock::fresh(gctx.workspace, &image).map_err(with_advice)?;
    let variant = Selection { variant: Some(&variant), platform: Some(platform) }.variant(&image, &locked)?;
    let unit = &BuildUnit::new(gctx.workspace, &image, variant)?;
    let publication = Publication { unit, trigger: Trigger::Tag(name) };
    if publication.key() != published.key {
        return Err(with_advice(published.other_inputs(gctx.workspace, &image.name)?));
    }

    let mut builder = Builder::new(gctx, unit, Settings { no_cache: true, ..settings })?;
    let advice = published.other_engine(gctx, &builder)?.or(published.other_envgen());
    if let Some(inputs) = gctx.stores.find(&publication.inputs())? {
        gctx.say("Taking its inputs from the registry");
        gctx.stores.pull(inputs)?;
    }
    Ok((published.compare(gctx, &mut builder, publication)?, advice))
}

/// The image and the variant may be gone from today's workspace, so it is asked only for what is not given.
fn place(workspace: &Workspace, image: Option<&str>, selection: Selection<'_>) -> Result<(Name, Name, Platform)> {
    let name = |typed: &str| typed.parse::<Name>().map_err(Error::invalid);
    let today = workspace.image(image);
    let image = match (&today, image.zip(selection.variant)) {
        (Ok(today), _) => today.name.clone(),
        (Err(_), Some((image, _))) => name(image)?,
        (Err(error), None) => return Err(error.clone()),
    };
    let variant = match selection.variant {
        Some(variant) => name(variant)?,
        None => today.as_ref().map_err(Error::clone)?.variant(None)?.0.clone(),
    };
    let first = || today.ok()?.variants.get(&variant)?.platforms.first().copied();
    let platform = selection.platform.or_else(first).unwrap_or(Platform::Amd64);
    Ok((image, variant, platform))
}

impl<'a> Published<'a> {
    fn read(gctx: &GlobalContext<'_>, place: (&Name, &Name, Platform), name: &'a str) -> Result<Self> {
        let tag = CacheTag::published(place, Some(name), Some(Suffix::Files), Digest::of(""));
        let found = gctx.stores.find_any(&tag)?.ok_or_else(|| {
            Error::failed(format!("the registry has no release {name} of {} ({})", place.0, place.1))
                .note(format!("its provenance would be in {tag}"))
                .help("check the name, the variant and the login. envgen 0.1 kept no provenance")
        })?;
        let (key, files) = (found.key(), gctx.stores.pull(found)?);
        let statement = files.manifest.layers.iter().find(|file| file.media_type == provenance::MEDIA_TYPE);
        let statement = statement.map(|file| fs::read(files.blob(&file.digest))).transpose()?.unwrap_or_default();
        let (info, subjects) = provenance::read(&statement).ok_or_else(|| {
            Error::failed(format!("{tag} has no provenance that this envgen can read")).help("upgrade envgen")
        })?;
        Ok(Self { name, key, files, info, subjects })
    }

    fn other_envgen(&self) -> Option<String> {
        let version = &self.info.envgen;
        (version != ENVGEN).then(|| format!("it was built with envgen {version}, and this is {ENVGEN}: use that one"))
    }

    /// Another version of the engine may give the same digests. Another engine does not.
    fn other_engine(&self, gctx: &GlobalContext<'_>, builder: &Builder<'_>) -> Result<Option<String>> {
        let (then, now) = (&self.info.engine, builder.describe_engine());
        let advice = format!("it was built with {then}, and this is {now}: use that one");
        if then.split(' ').next() != Some(builder.engine.program()) {
            return Err(Error::failed(format!("this engine cannot give the digests of {}", self.name)).help(advice));
        }
        if *then == now {
            return Ok(None);
        }
        gctx.warn(&format!("{} may come out with other digests, since {advice}", self.name));
        Ok(Some(advice))
    }

    /// Keys are in the images, so no build could give their digests.
    fn other_inputs(&self, workspace: &Workspace, image: &Name) -> Result<Error> {
        let BuildInfo { commit, dirty, lock, .. } = &self.info;
        let mut notes = Vec::new();
        if lock_digest(workspace, image)? != *lock {
            notes.push(format!("{} had the SHA-256 {lock}", lock_path(image)));
        }
        let edits = few(git::edits(&workspace.root, true).unwrap_or_default());
        notes.extend(edits.map(|edits| format!("these differ from the commit: {edits}")));
        notes.extend(dirty.then(|| "it was published from a checkout with edits".to_owned()));
        let help = match commit {
            Some(commit) => {
                format!("use a clean checkout of {commit}, with its tags, its submodules and what `include` names")
            }
            None => "it was published from outside a git checkout, so use a copy of those files".to_owned(),
        };
        Ok(Error::failed(format!("these are not the sources that {} was built from", self.name))
            .notes(notes)
            .help(help))
    }

    fn compare(
        &self,
        gctx: &GlobalContext<'_>,
        builder: &mut Builder<'_>,
        publication: Publication<'_>,
    ) -> Result<Report> {
        let (stages, mut report, mut images) =
            (&publication.unit.stages, Report::new(builder.describe_engine()), Vec::new());
        for (stage, tag) in publication.images() {
            let found = gctx.stores.find(&tag)?.filter(|found| self.subjects.contains(&found.digest()));
            images.push((stage, found.ok_or_else(|| self.replaced(&tag.to_string()))?));
        }
        let mut others = self.files.manifest.layers.iter().filter(|file| file.media_type != provenance::MEDIA_TYPE);
        if !others.all(|file| self.subjects.contains(&file.digest)) {
            return Err(self.replaced("one of its files"));
        }

        gctx.say(&format!("Building {} again, without cache", self.name));
        // What several stages are built on is built once.
        for stage in [Stage::Sdk, Stage::Dev, Stage::Compiled].iter().filter(|stage| stages.get(stage).is_some()) {
            builder.image(stage)?;
        }
        let mut explain = |stage: &Stage, pair: [&LocalImage; 2]| -> Result<()> {
            for index in 0..pair[0].manifest.layers.len().min(pair[1].manifest.layers.len()) {
                report.differences.extend(compare::layers(pair, Layer { stages, stage, index })?);
            }
            report.differences.extend(compare::configurations(pair, stage)?);
            Ok(())
        };
        let mut digests = Vec::new();
        for (stage, found) in images {
            let (released, rebuilt) = (found.digest(), builder.image(&stage)?);
            if rebuilt.digest() != released {
                explain(&stage, [&gctx.stores.pull(found)?, rebuilt])?;
            }
            digests.push((stage, [released, rebuilt.digest()]));
        }
        if let Some(released) = self.files.manifest.layers.iter().find(|file| file.media_type == ARCHIVE) {
            let (name, rebuilt) = archive(gctx, builder, publication, &self.info)?;
            digests.push((Stage::Artifacts, [released.digest, rebuilt.digest]));
            let alone = |file| artifact(gctx.cache, self.key, vec![(name.clone(), file)]);
            explain(&Stage::Artifacts, [&alone(released.clone())?, &alone(rebuilt)?])?;
        }
        digests.into_iter().for_each(|(stage, digests)| report.add(&stage, digests));
        Ok(report)
    }

    fn replaced(&self, what: &str) -> Error {
        Error::failed(format!("{what} is not what the provenance of {} names", self.name))
            .help("it has been deleted or replaced in the registry: find out by whom, and do not use it")
    }
}
