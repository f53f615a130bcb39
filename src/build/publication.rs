//! What one variant publishes on one occasion, and under which tags.

use super::store::{CacheTag, Suffix};
use super::unit::BuildUnit;
use crate::derivation::Stage;
use crate::manifest::image::{On, Publish};
use crate::manifest::script::Script;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list};

/// In the tags of what the nightly pipeline publishes.
const NIGHTLY: &str = "nightly";

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger<'a> {
    Main,
    Nightly,
    Tag(&'a str),
}

#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub unit: &'a BuildUnit<'a>,
    pub trigger: Trigger<'a>,
}

impl<'a> Publication<'a> {
    /// The error says why nothing is published.
    pub fn new(unit: &'a BuildUnit<'a>, trigger: Trigger<'a>) -> Result<Self> {
        let (own, (image, variant, _)) = (Self { unit, trigger }, unit.place());
        let (message, fix) = match (trigger, own.settings()) {
            _ if !unit.may_be_published() => {
                (format!("the variant `{variant}` may not be published"), "add it to `publish-variants`")
            }
            (Trigger::Nightly, _) if !own.is_on(On::Nightly) => {
                ("only the main branch and tags publish".to_owned(), "add \"nightly\" to `on` under [project.publish]")
            }
            (Trigger::Tag(tag), Some(publish)) if !publish.is_release(tag) => (
                format!("the tag {tag} is no release, since it is not like {}", list(&publish.tags)),
                "add a pattern to `tags` under [project.publish]",
            ),
            _ => return Ok(own),
        };
        Err(Error::failed(message).help(format!("{fix} in images/{image}.toml")))
    }

    pub fn settings(&self) -> Option<&'a Publish> {
        self.unit.image.variants[self.unit.variant.name].project.as_ref()?.publish.as_ref()
    }

    fn is_on(&self, on: On) -> bool {
        self.settings().is_some_and(|publish| publish.on.contains(&on))
    }

    /// The name of what never changes once it is published.
    pub fn release(&self) -> Option<&'a str> {
        if let Trigger::Tag(tag) = self.trigger { Some(tag) } else { None }
    }

    fn label(&self) -> Option<&'a str> {
        self.release().or((self.trigger == Trigger::Nightly).then_some(NIGHTLY))
    }

    fn tag(&self, suffix: Option<Suffix>, key: Digest) -> CacheTag {
        CacheTag::published(self.unit.place(), self.label(), suffix, key)
    }

    /// In the order in which they are written.
    pub fn images(&self) -> Vec<(Stage, CacheTag)> {
        let stages = [(Stage::Dev, Some(Suffix::Dev)), (Stage::Runtime, None)].into_iter();
        let tagged = |(stage, suffix)| Some((self.tag(suffix, self.unit.stages.get(&stage)?.key), stage));
        stages.filter_map(tagged).map(|(tag, stage)| (stage, tag)).collect()
    }

    /// The project's command, if this is an occasion for it, and where it is recorded that it has run.
    pub fn command(&self) -> Option<(&'a Script, CacheTag)> {
        let on = match self.trigger {
            Trigger::Main => On::Main,
            Trigger::Nightly => On::Nightly,
            Trigger::Tag(_) => On::Tag,
        };
        let command = self.settings().filter(|_| self.is_on(on))?.run.as_ref()?;
        let key = Digest::of_document(&(command, self.unit.key(&Stage::Artifacts)));
        Some((command, CacheTag::uploaded(&self.unit.id(), self.label(), key)))
    }

    /// Covers all that a release has.
    pub fn key(&self) -> Digest {
        Digest::of_document(&(self.unit.key(&Stage::Dev), self.unit.stages.shipped_key()))
    }

    /// Where a release has its artifacts, SBOMs and provenance.
    pub fn files(&self) -> Option<CacheTag> {
        self.release().map(|_| self.tag(Some(Suffix::Files), self.key()))
    }

    pub fn inputs(&self) -> CacheTag {
        self.tag(Some(Suffix::Inputs), self.key())
    }

    /// All that shows it to be done, each with whether it takes the project.
    pub fn tags(&self) -> Vec<(CacheTag, bool)> {
        let has_project = self.unit.variant.environment.project.is_some();
        let images = self.images().into_iter().map(|(stage, tag)| (tag, stage != Stage::Dev));
        let others = self.command().map(|(_, tag)| tag).into_iter().chain(self.files());
        images.chain(others.map(|tag| (tag, has_project))).collect()
    }

    /// The parts of a tag are joined by dashes, which names can have too.
    pub fn check_tags(&self) -> Result<()> {
        let (image, variant) = (self.unit.image, self.unit.variant.name);
        let own = [Some(&**variant), self.label()].into_iter().flatten().collect::<Vec<_>>().join("-");
        let suffixes = Vec::from_iter(Suffix::ALL.map(Suffix::word).into_iter().chain(["arm64"]));
        let is_taken = own.rsplit_once('-').is_some_and(|(_, last)| suffixes.contains(&last))
            || image.publish_variants.iter().any(|other| other != variant && **other == own)
            || self.release() == Some(NIGHTLY) && self.is_on(On::Nightly);
        if is_taken {
            let endings = list(suffixes.iter().map(|suffix| format!("-{suffix}")));
            return Err(Error::failed(format!("the tag {}:{own} could be that of another image", image.name)).help(
                format!("rename the variant or the release: it cannot spell another's tag, or end in {endings}"),
            ));
        }
        Ok(())
    }
}
